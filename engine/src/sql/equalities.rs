//! Finds the rows that a query asks for by value before their other columns are read.

use datafusion::{
    arrow::{
        array::{BooleanBufferBuilder, Scalar},
        compute::kernels::cmp::eq,
    },
    logical_expr::{BinaryExpr, Expr, Operator},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    field::FieldType,
    storage::{BATCH_ROWS, Segment},
    table::Column,
    value::Value,
};

/// The conditions of the form `field = constant`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Equalities(Vec<(Column, Value)>);

impl Equalities {
    /// `read` are the fields that the query reads. There are none unless most of those can be spared.
    pub fn among(filters: &[Expr], read: &[&Column]) -> Self {
        let equality = |filter: &Expr| {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = filter else { return None };
            let (name, value) = (&left.try_as_col()?.name, right.as_literal()?);
            let column = read.iter().find(|column| column.name == *name)?;
            let is_plain =
                column.field_type() != FieldType::Float && column.field_type().arrow() == value.data_type();
            Some(((*column).clone(), Value::try_from(value.clone()).ok().filter(|_| is_plain)?))
        };
        let found = filters.iter().filter_map(equality).collect_vec();
        Self(if 2 * found.len() < read.len() { found } else { Vec::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Leaves out rows that do not meet them. Some with a NULL may stay, for the query to filter.
    pub fn narrow(&self, mut segment: Segment) -> Result<Segment> {
        for (column, value) in &self.0 {
            let (value, mut mask) =
                (Scalar::new(Value::column([value], column.field_type())?), BooleanBufferBuilder::new(0));
            for rows in segment.read(std::slice::from_ref(column), BATCH_ROWS)? {
                mask.append_buffer(eq(rows?.column(0), &value)?.values());
            }
            segment = segment.filter(&mask.finish());
        }
        Ok(segment)
    }
}
