//! Spells rows as CSV or JSON Lines.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use engine::{
    Error, FieldType, Result,
    arrow::{
        array::{Array, ArrayRef},
        util::display::{ArrayFormatter, FormatOptions},
    },
    convert,
    destination::Field,
};
use itertools::Itertools;

use crate::{destinations::DestinationDef, sources::Format, spreadsheet::looks_active};

pub struct Spelling<'a> {
    def: &'a DestinationDef,
    fields: &'a [Field],
    encoding: &'static encoding_rs::Encoding,
    /// `None` in JSON.
    separator: Option<char>,
}

impl<'a> Spelling<'a> {
    pub fn new(def: &'a DestinationDef, fields: &'a [Field]) -> Self {
        let usual = match &def.file {
            Some(file) if file.0.to_lowercase().contains(".tsv") => b'\t',
            _ if has_decimal_comma(def) => b';',
            _ => b',',
        };
        let separator = char::from(def.separator.map_or(usual, |separator| separator.0));
        Self {
            def,
            fields,
            encoding: def.encoding.map_or(UTF_8, |encoding| encoding.0),
            separator: (def.file_format() == Some(Format::Csv)).then_some(separator),
        }
    }

    /// The byte order mark of UTF-16, and the header.
    pub fn start(&self) -> Result<Vec<u8>> {
        let mut text =
            String::from(if [UTF_16LE, UTF_16BE].contains(&self.encoding) { "\u{feff}" } else { "" });
        if let Some(separator) = self.separator.filter(|_| self.def.header != Some(false)) {
            for (index, field) in self.fields.iter().enumerate() {
                text.extend((index > 0).then_some(separator));
                self.cell(&field.column, FieldType::Text, separator, &mut text);
            }
            text.push('\n');
        }
        self.encoded(text)
    }

    pub fn lines(&self, columns: &[ArrayRef]) -> Result<Vec<u8>> {
        // Users mean a fraction by `.%f`, as in Python.
        let formats = self.fields.iter().map(|field| Some(field.def.format.as_ref()?.replace(".%f", "%.6f")));
        let formats = formats.collect_vec();
        let options = formats.iter().map(Option::as_deref).map(|format| {
            FormatOptions::new()
                .with_date_format(format)
                .with_time_format(format)
                .with_timestamp_format(format)
        });
        let options = options.collect_vec();
        let formatters =
            columns.iter().zip(&options).map(|(values, options)| ArrayFormatter::try_new(values, options));
        let formatters: Vec<ArrayFormatter<'_>> = formatters.try_collect()?;
        let keys = self.fields.iter().map(|field| format!("{}:", json_text(&field.column))).collect_vec();

        let (mut text, mut value) = (String::new(), String::new());
        for row in 0..columns[0].len() {
            for (index, field) in self.fields.iter().enumerate() {
                let (field_type, is_null) = (field.def.field_type, columns[index].is_null(row));
                value.clear();
                formatters[index].value(row).write(&mut value)?;
                match self.separator {
                    Some(separator) => {
                        text.extend((index > 0).then_some(separator));
                        // Quotes tell an empty text from NULL, and a lone NULL from an empty line.
                        let is_blank = is_null || value.is_empty() && field.column == super::MODE_COLUMN;
                        if !is_blank || self.fields.len() == 1 {
                            self.cell(&value, field_type, separator, &mut text);
                        }
                    }
                    None => {
                        text.push(if index == 0 { '{' } else { ',' });
                        text.push_str(&keys[index]);
                        // JSON has no NaN and no infinity.
                        let is_number =
                            field_type.is_number() && value.ends_with(|c: char| c.is_ascii_digit());
                        match field_type {
                            _ if is_null => text.push_str("null"),
                            _ if is_number || field_type == FieldType::Bool => text.push_str(&value),
                            _ => text.push_str(&json_text(&value)),
                        }
                    }
                }
            }
            text.push_str(if self.separator.is_some() { "\n" } else { "}\n" });
        }
        self.encoded(text)
    }

    fn cell(&self, value: &str, field_type: FieldType, separator: char, out: &mut String) {
        let respelled = match field_type {
            FieldType::Text if self.def.escape_formulas != Some(false) && looks_active(value) => {
                Some(format!("'{value}"))
            }
            _ if field_type.is_number() && has_decimal_comma(self.def) => Some(value.replace('.', ",")),
            _ => None,
        };
        let value = respelled.as_deref().unwrap_or(value);
        // A spreadsheet may split at another separator than the file's, and so find a formula.
        let splits = |c| {
            c == separator
                || matches!(c, '"' | '\n' | '\r' | '\t' | ';')
                || c == ',' && field_type == FieldType::Text
        };
        if value.is_empty() || value.contains(splits) || value.starts_with(' ') || value.ends_with(' ') {
            out.extend(["\"", &value.replace('"', "\"\""), "\""]);
        } else {
            out.push_str(value);
        }
    }

    fn encoded(&self, text: String) -> Result<Vec<u8>> {
        if self.encoding == UTF_8 {
            return Ok(text.into_bytes());
        }
        // The library reads UTF-16, but does not write it.
        if [UTF_16LE, UTF_16BE].contains(&self.encoding) {
            let bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(bytes).collect());
        }
        match self.encoding.encode(&text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => {
                let line = text.lines().find(|line| self.encoding.encode(line).2).unwrap_or_default();
                let lost = line.chars().find(|c| self.encoding.encode(&c.to_string()).2).unwrap_or_default();
                Err(Error::refused(
                    format!(
                        "{} has no `{lost}`, which is in the row {}",
                        self.encoding.name(),
                        convert::quoted(line)
                    ),
                    "leave `encoding` out to write UTF-8, or replace the character under `transform`",
                ))
            }
        }
    }
}

fn has_decimal_comma(def: &DestinationDef) -> bool {
    def.decimal.is_some_and(|mark| mark.0 == convert::Spelling::DecimalComma)
}

fn json_text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
