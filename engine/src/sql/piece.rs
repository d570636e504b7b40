//! A segment's rows as queries see them.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray},
    datatypes::{Field, Int64Type, Schema, SchemaRef},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    field::FieldType,
    ids::RequestId,
    mode::{RecordMode, flip_signs},
    storage::{BATCH_ROWS, Segment},
    table::{Column, Hidden, batch},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Output {
    Field(Column),
    /// A field that shows with its sign reversed in X and R rows.
    KeyFigure(Column),
    Request,
    Record,
    Mode,
}

impl Output {
    pub(super) fn schema(outputs: &[Self]) -> SchemaRef {
        Arc::new(Schema::new(outputs.iter().map(Self::field).collect_vec()))
    }

    pub(super) fn field(&self) -> Field {
        let (name, field_type) = match self {
            Self::Field(column) | Self::KeyFigure(column) => (column.name.as_str(), column.field_type()),
            Self::Request => ("_request", FieldType::Int),
            Self::Record => ("_record", FieldType::Int),
            Self::Mode => ("_mode", FieldType::Text),
        };
        Field::new(name, field_type.arrow(), true)
    }
}

/// A segment, with its request and the number of that request's rows before it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Piece {
    pub segment: Segment,
    pub request: RequestId,
    pub offset: u64,
}

impl Piece {
    pub(super) fn read(
        self,
        outputs: Vec<Output>,
        schema: SchemaRef,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let stored = |output: &Output| match output {
            Output::Field(column) | Output::KeyFigure(column) => Some(column.clone()),
            _ => None,
        };
        let needs_mode = outputs.iter().any(|output| matches!(output, Output::KeyFigure(_) | Output::Mode));
        let columns =
            outputs.iter().filter_map(stored).chain(needs_mode.then(|| Hidden::Mode.column())).collect_vec();
        let mut done = self.offset as i64;
        Ok(self.segment.read(&columns, BATCH_ROWS)?.map(move |read| {
            let read = read?;
            let (rows, first) = (read.num_rows(), done + 1);
            done += rows as i64;
            let modes = || read.column(read.num_columns() - 1).as_primitive::<Int64Type>().values();
            let mut stored = 0..;
            let mut next = || read.column(stored.next().unwrap_or_default());
            let column = |output: &Output| -> Result<ArrayRef> {
                Ok(match output {
                    Output::Field(_) => Arc::clone(next()),
                    Output::KeyFigure(_) => flip_signs(next(), modes())?,
                    Output::Request => Arc::new(Int64Array::from_value(self.request.0, rows)),
                    Output::Record => Arc::new(Int64Array::from_iter_values(first..first + rows as i64)),
                    Output::Mode => Arc::new(StringViewArray::from_iter_values(
                        modes().iter().map(|&code| RecordMode::from_code(code).letter()),
                    )),
                })
            };
            batch(&schema, outputs.iter().map(column).try_collect()?, rows)
        }))
    }
}
