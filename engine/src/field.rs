//! The types that a field can have.

use std::{fmt, str::FromStr};

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use serde::{Deserialize, Serialize};

/// The digits that hold every 64-bit integer.
const INT_DIGITS: u8 = 19;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum FieldType {
    Text,
    Int,
    Decimal { precision: u8, scale: u8 },
    Float,
    Bool,
    Date,
    Time,
    Timestamp,
}

impl FieldType {
    /// How a column of this type is held in memory.
    pub fn arrow(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8View,
            Self::Int => DataType::Int64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale.cast_signed()),
            Self::Float => DataType::Float64,
            Self::Bool => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        }
    }

    /// The field type nearest to the type of an SQL result.
    pub fn nearest(data_type: &DataType) -> Option<Self> {
        use DataType as T;
        Some(match data_type {
            T::Utf8 | T::LargeUtf8 | T::Utf8View => Self::Text,
            T::Boolean => Self::Bool,
            T::Date32 | T::Date64 => Self::Date,
            T::Time32(_) | T::Time64(_) => Self::Time,
            T::Timestamp(..) => Self::Timestamp,
            T::Dictionary(_, values) => return Self::nearest(values),
            T::Decimal32(p, s) | T::Decimal64(p, s) | T::Decimal128(p, s) | T::Decimal256(p, s) => {
                let precision = (*p).min(DECIMAL128_MAX_PRECISION);
                Self::Decimal { precision, scale: u8::try_from(*s).unwrap_or(0).min(precision) }
            }
            other if other.is_integer() => Self::Int,
            other if other.is_floating() => Self::Float,
            _ => return None,
        })
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Decimal { .. } | Self::Float)
    }

    /// Whether `wider` holds every value of this type unchanged.
    pub fn widens_to(self, wider: Self) -> bool {
        match (self, wider) {
            (Self::Decimal { precision, scale }, Self::Decimal { precision: p, scale: s }) => {
                s >= scale && p - s >= precision - scale
            }
            (Self::Int, Self::Decimal { precision, scale }) => precision - scale >= INT_DIGITS,
            (Self::Date, Self::Timestamp) => true,
            _ => self == wider,
        }
    }
}

impl FromStr for FieldType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word: String = text.to_lowercase().split_whitespace().collect();
        Ok(match word.as_str() {
            "text" => Self::Text,
            "int" => Self::Int,
            "float" => Self::Float,
            "bool" => Self::Bool,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" => Self::Timestamp,
            _ => match word.strip_prefix("decimal") {
                Some(digits) => return decimal(digits),
                None => return Err(unknown_type(text, &word)),
            },
        })
    }
}

fn decimal(digits: &str) -> Result<FieldType, String> {
    if digits.starts_with('(') && !digits.contains([')', ',']) {
        return Err(format!(
            "`decimal{digits}` ends at its comma, because it stands inside braces; \
             quote it: \"decimal{digits},2)\""
        ));
    }
    let parsed = || {
        let inside = digits.strip_prefix('(')?.strip_suffix(')')?;
        let (precision, scale) = inside.split_once(',').unwrap_or((inside, "0"));
        let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
        let valid = (1..=DECIMAL128_MAX_PRECISION).contains(&precision) && scale <= precision;
        valid.then_some(FieldType::Decimal { precision, scale })
    };
    parsed().ok_or_else(|| {
        format!(
            "`decimal{digits}` is not a type; give 1 to 38 digits and how many of them follow the point, \
             as in decimal(15,2)"
        )
    })
}

fn unknown_type(text: &str, word: &str) -> String {
    let meant = match word.split('(').next().unwrap_or(word) {
        "string" | "str" | "varchar" | "char" | "nvarchar" | "txt" => "did you mean `text`? ",
        "integer" | "bigint" | "smallint" | "long" | "int64" => "did you mean `int`? ",
        "numeric" | "number" | "money" | "dec" => "did you mean `decimal(15,2)`? ",
        "double" | "real" => "did you mean `float`? ",
        "boolean" => "did you mean `bool`? ",
        "datetime" => "did you mean `timestamp`? ",
        _ => "",
    };
    format!(
        "`{text}` is not a type; {meant}the types are text, int, decimal(p,s), float, bool, date, time \
         and timestamp"
    )
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Text => "text",
            Self::Int => "int",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
        })
    }
}

impl TryFrom<String> for FieldType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<FieldType> for String {
    fn from(field_type: FieldType) -> Self {
        field_type.to_string()
    }
}
