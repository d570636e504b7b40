//! The values of a delta field as whole numbers, which are called ticks here.

use std::ops::Bound;

use chrono::DateTime;
use engine::{
    FieldType, Result,
    arrow::{
        array::{ArrayRef, AsArray, Int64Array},
        compute::{CastOptions, cast_with_options},
        datatypes::DataType,
    },
    source::Condition,
};
use serde::{Deserialize, Serialize};

use crate::sources::settings::Interval;

const DAY: i64 = 86_400_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    Counter,
    Days,
    Micros,
}

impl Scale {
    pub fn of(field_type: FieldType) -> Option<Self> {
        match field_type {
            FieldType::Int | FieldType::Decimal { scale: 0, .. } => Some(Self::Counter),
            FieldType::Date => Some(Self::Days),
            FieldType::Timestamp => Some(Self::Micros),
            _ => None,
        }
    }

    /// A part of a day counts as a day.
    pub fn ticks(self, interval: Option<Interval>) -> i64 {
        match interval {
            None => 0,
            Some(Interval::Steps(steps)) => steps.into(),
            Some(Interval::Time(span)) => -self.at(-(span.0.as_micros() as i64)),
        }
    }

    /// The tick that a moment lies in.
    pub fn at(self, micros: i64) -> i64 {
        if self == Self::Days { micros.div_euclid(DAY) } else { micros }
    }

    pub fn column(values: &ArrayRef) -> Result<Int64Array> {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        Ok(cast_with_options(values, &DataType::Int64, &exact)?.as_primitive().clone())
    }

    /// A tick in its field's plain spelling.
    pub fn spell(self, tick: i64) -> Option<String> {
        Some(match self {
            Self::Counter => tick.to_string(),
            Self::Days => DateTime::from_timestamp_micros(tick.checked_mul(DAY)?)?.date_naive().to_string(),
            Self::Micros => DateTime::from_timestamp_micros(tick)?.naive_utc().to_string(),
        })
    }

    /// Both ends are inclusive.
    pub fn between(self, field: usize, from: Option<i64>, to: Option<i64>, null: bool) -> Condition {
        let bound = |tick: Option<i64>| {
            tick.and_then(|tick| self.spell(tick)).map_or(Bound::Unbounded, Bound::Included)
        };
        Condition { field, null, ranges: vec![(bound(from), bound(to))] }
    }
}
