//! The partitions of a store: ranges of one field that get data files of their own.

use std::str::FromStr;

use datafusion::arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use crate::{calendar::Period, error::Result, field::FieldType, problem::Problem};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Partition {
    /// An index into the table's fields.
    pub field: usize,
    /// `None`: each value is a partition.
    period: Option<Period>,
}

impl Partition {
    /// Reads `plant` or `month(day)`. `find` gives a field's index and type.
    pub fn parse(
        text: &str,
        find: impl Fn(&str) -> Result<(usize, FieldType), Problem>,
    ) -> Result<Self, Problem> {
        let Some((unit, name)) = text.trim().strip_suffix(')').and_then(|call| call.split_once('(')) else {
            return Ok(Self { field: find(text.trim())?.0, period: None });
        };
        let period = Period::from_str(unit.trim()).map_err(Problem::new)?;
        match find(name.trim())? {
            (field, FieldType::Date | FieldType::Timestamp) => Ok(Self { field, period: Some(period) }),
            (_, other) => Err(Problem::new(format!("`{name}` is {other}, so it has no {unit}"))
                .help(format!("partition by a date or a timestamp, or by `{name}` itself"))),
        }
    }

    /// The partition of each of the field's values.
    pub fn of(self, values: &ArrayRef) -> Result<ArrayRef> {
        self.period.map_or_else(|| Ok(values.clone()), |period| period.truncate(values))
    }
}
