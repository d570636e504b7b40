//! Why a text is not a value of its field.

use super::spelling::Spelling;
use crate::{definition::FieldDef, field::FieldType};

/// How much of a text a message shows.
const SHOWN_CHARS: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    Unreadable,
    /// SAP marks a number that was too long for its column with a leading `*`.
    Starred,
    TooLarge,
    LosesDigits,
    NoSuchDay,
    Serial,
    ShortYear,
    OffFormat,
    /// It has two readings, and no column to settle them.
    Ambiguous,
    /// It is written this way, and its column the other way.
    Spelled(Spelling),
}

impl Flaw {
    pub(super) fn explain(self, text: &str, field: &FieldDef) -> String {
        let (text, kind) = (quoted(text), field.field_type);
        match self {
            Self::Unreadable => format!("{text} is not {}", expected(kind)),
            Self::Starred => format!("{text} lost its first digits in the export, as the `*` shows"),
            Self::TooLarge => format!("{text} does not fit the type {kind}"),
            Self::LosesDigits if kind == FieldType::Date => {
                format!("{text} has a time of day; make the field a timestamp, or give it `round: true`")
            }
            Self::LosesDigits if kind == FieldType::Int => format!(
                "{text} has more decimals than int holds; make the field a decimal(21,2), which keeps the loaded \
                 rows, or give it `round: true`"
            ),
            Self::LosesDigits => {
                format!("{text} has more decimals than {kind} holds; `round: true` on the field rounds it")
            }
            Self::Serial => format!(
                "{text} seems to be a spreadsheet's day number; format the column as dates before saving"
            ),
            Self::NoSuchDay => format!(
                "{text} is not a day of the calendar; if it is written in another order or as a count, \
                 give the field a `format` such as \"%m.%d.%Y\" or `epoch_s`"
            ),
            Self::ShortYear => {
                format!("{text} has no four-digit year; give the field a `format` such as \"%d.%m.%y\"")
            }
            Self::OffFormat => {
                format!("{text} does not match the `format` {}", field.format.as_deref().unwrap_or_default())
            }
            Self::Ambiguous => format!("{text} can be read in two ways; write {}", expected(kind)),
            Self::Spelled(spelling) => format!(
                "{text} has {spelling}, but the column is read with {}; correct it, or {}",
                spelling.rival(),
                spelling.option()
            ),
        }
    }
}

fn expected(kind: FieldType) -> &'static str {
    match kind {
        FieldType::Text => "text",
        FieldType::Int => "a whole number",
        FieldType::Decimal { .. } | FieldType::Float => "a number",
        FieldType::Bool => "true or false",
        FieldType::Date => "a date such as 2027-01-31",
        FieldType::Time => "a time such as 23:59:59",
        FieldType::Timestamp => "a timestamp such as 2027-01-31 23:59:59",
    }
}

/// A user's text for a message: in backticks, shortened, and with no control characters.
pub fn quoted(text: &str) -> String {
    let mut shown = String::from("`");
    for (index, letter) in text.chars().enumerate() {
        match letter {
            _ if index == SHOWN_CHARS => return shown + "…`",
            _ if letter.is_control() => shown.extend(letter.escape_debug()),
            _ => shown.push(letter),
        }
    }
    shown + "`"
}
