//! Single values, as the catalog keeps them in selections and file statistics.

use std::{cmp::Ordering, fmt};

use datafusion::{
    arrow::{
        array::{ArrayRef, new_empty_array},
        datatypes::i256,
        util::display::array_value_to_string,
    },
    common::ScalarValue,
};
use serde::{Deserialize, Serialize};

use crate::{
    calendar::MICROS_A_DAY,
    error::{Error, Result},
    field::FieldType,
    fit::fit,
};

/// Values are ordered as in Arrow, NULL first. A value keeps its place when its type is widened.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Null,
    Bool(bool),
    /// An integer or a decimal: its digits, and how many of them follow the point.
    Number(i128, u8),
    /// The bits, since JSON has no infinity.
    Float(u64),
    Date(i32),
    Timestamp(i64),
    Time(i64),
    Text(String),
}

impl Value {
    pub fn at(column: &ArrayRef, row: usize) -> Result<Self> {
        Self::try_from(ScalarValue::try_from_array(column, row)?)
    }

    pub fn column<'a>(values: impl IntoIterator<Item = &'a Self>, field_type: FieldType) -> Result<ArrayRef> {
        let data_type = field_type.arrow();
        let typed = |value: &Self| match value.scalar() {
            same if same.data_type() == data_type => Ok(same),
            other => Ok(ScalarValue::try_from_array(&fit(&other.to_array()?, field_type)?, 0)?),
        };
        let scalars = values.into_iter().map(typed).collect::<Result<Vec<_>>>()?;
        if scalars.is_empty() {
            Ok(new_empty_array(&data_type))
        } else {
            Ok(ScalarValue::iter_to_array(scalars)?)
        }
    }

    fn scalar(&self) -> ScalarValue {
        match self {
            Self::Null => ScalarValue::Null,
            Self::Bool(value) => ScalarValue::Boolean(Some(*value)),
            Self::Number(digits, scale) => match (i64::try_from(*digits), scale) {
                (Ok(integer), 0) => ScalarValue::Int64(Some(integer)),
                _ => ScalarValue::Decimal128(Some(*digits), 38, scale.cast_signed()),
            },
            Self::Float(bits) => ScalarValue::Float64(Some(f64::from_bits(*bits))),
            Self::Date(days) => ScalarValue::Date32(Some(*days)),
            Self::Timestamp(micros) => ScalarValue::TimestampMicrosecond(Some(*micros), None),
            Self::Time(micros) => ScalarValue::Time64Microsecond(Some(*micros)),
            Self::Text(text) => ScalarValue::Utf8View(Some(text.clone())),
        }
    }

    /// Whether no value of their type lies between this one and `next`.
    pub fn is_just_before(&self, next: &Self) -> bool {
        match (self, next) {
            (Self::Bool(false), Self::Bool(true)) => true,
            (Self::Number(a, scale), Self::Number(b, other)) => scale == other && a + 1 == *b,
            (Self::Date(a), Self::Date(b)) => a.checked_add(1) == Some(*b),
            _ => false,
        }
    }

    /// Orders values that cannot be compared.
    fn family(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Number(..) => 2,
            Self::Float(_) => 3,
            Self::Date(_) | Self::Timestamp(_) => 4,
            Self::Time(_) => 5,
            Self::Text(_) => 6,
        }
    }
}

impl TryFrom<ScalarValue> for Value {
    type Error = Error;

    fn try_from(scalar: ScalarValue) -> Result<Self> {
        Ok(match scalar {
            null if null.is_null() => Self::Null,
            ScalarValue::Boolean(Some(value)) => Self::Bool(value),
            ScalarValue::Int64(Some(value)) => Self::Number(value.into(), 0),
            ScalarValue::Decimal128(Some(digits), _, scale) => Self::Number(digits, scale.cast_unsigned()),
            ScalarValue::Float64(Some(value)) => Self::Float(value.to_bits()),
            ScalarValue::Date32(Some(days)) => Self::Date(days),
            ScalarValue::TimestampMicrosecond(Some(micros), _) => Self::Timestamp(micros),
            ScalarValue::Time64Microsecond(Some(micros)) => Self::Time(micros),
            ScalarValue::Utf8View(Some(text)) => Self::Text(text),
            other => return Err(Error::Computation(format!("no field can hold {other:?}"))),
        })
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        let scaled = |digits: i128, by: u8| {
            i256::from_i128(digits).wrapping_mul(i256::from_i128(10).wrapping_pow(by.into()))
        };
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Number(a, s), Self::Number(b, t)) if s == t => a.cmp(b),
            (Self::Number(a, s), Self::Number(b, t)) => scaled(*a, *t).cmp(&scaled(*b, *s)),
            (Self::Float(a), Self::Float(b)) => f64::from_bits(*a).total_cmp(&f64::from_bits(*b)),
            (Self::Date(a), Self::Date(b)) => a.cmp(b),
            (Self::Date(a), Self::Timestamp(b)) => {
                (i128::from(*a) * i128::from(MICROS_A_DAY)).cmp(&i128::from(*b))
            }
            (Self::Timestamp(_), Self::Date(_)) => other.cmp(self).reverse(),
            (Self::Timestamp(a), Self::Timestamp(b)) | (Self::Time(a), Self::Time(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => self.family().cmp(&other.family()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            other => {
                let column = other.scalar().to_array().ok();
                let text = column.and_then(|column| array_value_to_string(&column, 0).ok());
                f.write_str(text.as_deref().unwrap_or("?"))
            }
        }
    }
}
