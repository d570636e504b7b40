//! Cuts dates and timestamps down to the start of a period, over their whole range.

use std::{cell::Cell, str::FromStr, sync::Arc};

use chrono::{Datelike, NaiveDate};
use datafusion::arrow::{
    array::{ArrayRef, AsArray},
    datatypes::{DataType, Date32Type, TimestampMicrosecondType},
    error::ArrowError,
};
use serde::{Deserialize, Serialize};

use crate::error::Result;

pub const SECOND: i64 = 1_000_000;
pub const MICROS_A_DAY: i64 = 86_400 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Period {
    Months(u32),
    Week,
    Micros(i64),
}

impl FromStr for Period {
    type Err = String;

    fn from_str(unit: &str) -> Result<Self, String> {
        Ok(match unit.to_lowercase().as_str() {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Week,
            "day" => Self::Micros(MICROS_A_DAY),
            "hour" => Self::Micros(3600 * SECOND),
            "minute" => Self::Micros(60 * SECOND),
            "second" => Self::Micros(SECOND),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => {
                return Err(format!(
                    "`{unit}` is not a period; use year, quarter, month, week, day, hour, minute or second"
                ));
            }
        })
    }
}

impl Period {
    /// `values` are dates or timestamps in microseconds, and keep their type.
    pub fn truncate(self, values: &ArrayRef) -> Result<ArrayRef> {
        // Neighbouring rows mostly have the same day.
        let last = Cell::new(None);
        let first_day = |day: i32| match last.get() {
            Some((same, first)) if same == day => Ok(first),
            _ => self.first_day(day).inspect(|first| last.set(Some((day, *first)))),
        };
        if values.data_type() == &DataType::Date32 {
            let days = values.as_primitive::<Date32Type>();
            return Ok(Arc::new(days.try_unary::<_, Date32Type, _>(first_day)?));
        }
        let truncate = |micros: i64| match self {
            Self::Micros(length) => Ok(micros - micros.rem_euclid(length)),
            _ => first_day(micros.div_euclid(MICROS_A_DAY) as i32).map(|day| i64::from(day) * MICROS_A_DAY),
        };
        let micros = values.as_primitive::<TimestampMicrosecondType>();
        Ok(Arc::new(micros.try_unary::<_, TimestampMicrosecondType, _>(truncate)?))
    }

    fn first_day(self, day: i32) -> Result<i32, ArrowError> {
        let first = || match self {
            Self::Micros(_) => Some(day),
            // Day 0 was a Thursday.
            Self::Week => day.checked_sub((day.rem_euclid(7) + 3) % 7),
            Self::Months(1) => Some(day - NaiveDate::from_epoch_days(day)?.day0().cast_signed()),
            Self::Months(months) => {
                let date = NaiveDate::from_epoch_days(day)?;
                Some(date.with_day0(0)?.with_month0(date.month0() / months * months)?.to_epoch_days())
            }
        };
        first().ok_or_else(|| ArrowError::InvalidArgumentError("a date is out of range".to_owned()))
    }
}
