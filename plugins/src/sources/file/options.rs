//! The settings of a file source, and their checks.

use engine::{Problem, Variables, convert::Spelling};
use serde::Deserialize;

use super::listing::{self, has_wildcard};
use crate::sources::{SourceDef, shape::Shape, shape::folded};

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

pub fn check(def: &SourceDef, name: &str, variables: &dyn Variables) -> Vec<Problem> {
    let mut problems = Vec::new();
    let Some(file) = &def.file else { return problems };
    if let Err(cause) = listing::pattern(file, variables) {
        problems.push(Problem::new(cause).under(&["file"]));
    }
    if let Some(Err(cause)) = def.sheet.as_ref().map(|sheet| sheet.text(variables)) {
        problems.push(Problem::new(cause).under(&["sheet"]));
    }
    if def.delta.is_none() && has_wildcard(file, variables) {
        problems.push(
            Problem::new("a source whose `file` has a wildcard must say what each file holds")
                .help(
                    "add `delta: full` if each is the whole current state, or else `delta: new`, `after`, \
                     `after_delete`, `additive` or `before_after`",
                )
                .under(&["file"]),
        );
    }

    // A pattern that leaves the extension open may match any format.
    let named = Some(Format::of(&file.0)).filter(|format| *format != Format::Csv || file.0.ends_with(".csv"));
    if let Some(format) = def.format.or(named) {
        let is_table = matches!(format, Format::Csv | Format::Xlsx);
        let idle = [
            ("separator", def.separator.is_some() && format != Format::Csv),
            ("encoding", def.encoding.is_some() && matches!(format, Format::Parquet | Format::Xlsx)),
            ("header", def.header == Some(false) && !is_table),
            ("sheet", def.sheet.is_some() && format != Format::Xlsx),
            ("record_mode", def.record_mode.is_some() && format == Format::Debezium),
        ];
        let format = format!("{format:?}").to_lowercase();
        problems.extend(idle.into_iter().filter(|(_, idle)| *idle).map(|(key, _)| {
            Problem::new(format!("`{key}` has no meaning in a {format} file"))
                .help("leave it out, or say with `format` what the file is")
                .under(&[key])
        }));
    }

    let shape = Shape::new(name, def);
    let (fields, modes) = shape.wanted.split_at(shape.fields.len());
    let is_placed = |name: &str| {
        name.parse::<usize>().is_ok() || fields.iter().any(|field| folded(&field.name) == folded(name))
    };
    if let Some(lost) = modes.iter().find(|mode| def.header == Some(false) && !is_placed(&mode.name)) {
        problems.push(
            Problem::new(format!("without a header, nothing says where the column `{}` is", lost.name))
                .help("give its number, as in `record_mode: 1`, or list it among the fields")
                .under(&["record_mode"]),
        );
    }
    problems
}
