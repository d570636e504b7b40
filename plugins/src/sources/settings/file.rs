//! How a file is to be read.

use engine::convert::Spelling;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[serde(alias = "tsv")]
    Csv,
    #[serde(alias = "json", alias = "ndjson")]
    Jsonl,
    Debezium,
    Parquet,
    Xlsx,
}

impl Format {
    /// The format that a file's extension stands for, before any `.gz` or `.zst`.
    pub fn of(name: &str) -> Self {
        let name = name.to_lowercase();
        match name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit('.').next() {
            Some("json" | "jsonl" | "ndjson") => Self::Jsonl,
            Some("parquet" | "pq") => Self::Parquet,
            Some("xlsx" | "xlsm") => Self::Xlsx,
            _ => Self::Csv,
        }
    }
}

/// What to do with a delivery that seems to have been loaded before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Duplicates {
    Load,
    Skip,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Separator(pub u8);

impl TryFrom<String> for Separator {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(Self(match text.to_lowercase().as_bytes() {
            b"tab" | b"\\t" => b'\t',
            b"comma" => b',',
            b"semicolon" => b';',
            b"pipe" => b'|',
            &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n\0".contains(&byte) => byte,
            _ => {
                return Err(format!(
                    "`{text}` is not a separator; give one character such as \";\", or `tab`"
                ));
            }
        }))
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct DecimalMark(pub Spelling);

impl TryFrom<String> for DecimalMark {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "." | "point" | "dot" => Ok(Self(Spelling::DecimalPoint)),
            "," | "comma" => Ok(Self(Spelling::DecimalComma)),
            _ => Err(format!("`{text}` is not a decimal mark; give \",\" or \".\"")),
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Encoding(pub &'static encoding_rs::Encoding);

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let find = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        find(&text).or_else(|| find(&text.replace(['-', '_'], ""))).map(Self).ok_or_else(|| {
            format!("`{text}` is not an encoding; give one such as windows-1252, utf-16le or shift_jis")
        })
    }
}
