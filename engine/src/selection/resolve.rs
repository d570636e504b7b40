//! Turns a filter as it is written into a selection.

use datafusion::arrow::array::ArrayRef;

use super::{Selection, ValueSet};
use crate::{
    calendar::MICROS_A_DAY,
    convert,
    definition::{ConditionDef, FilterDef},
    error::{Error, Result},
    field::FieldType,
    fit::fit,
    problem::Problem,
    table::{Column, Table},
    value::Value,
    variables::{Template, Variables},
};

pub struct Resolver<'a> {
    pub variables: &'a dyn Variables,
    /// Gives the one column of a query.
    pub query: &'a dyn Fn(&Template) -> Result<ArrayRef>,
}

impl Resolver<'_> {
    pub fn resolve(&self, filter: &FilterDef, table: &Table) -> Result<Selection> {
        let condition = |(name, condition): (&String, &ConditionDef)| {
            let resolve = || {
                let column = table.field(name)?;
                Ok((column.id.clone(), self.values(condition, column)?))
            };
            resolve().map_err(|error| match error {
                Error::Invalid(problem) => problem.under(&["filter", name]).into(),
                other => other,
            })
        };
        filter.iter().map(condition).collect()
    }

    fn values(&self, condition: &ConditionDef, column: &Column) -> Result<ValueSet> {
        Ok(match condition {
            ConditionDef::Null => ValueSet::of([Value::Null]),
            ConditionDef::Value(value) => {
                let (first, last) = self.span(value, column)?;
                ValueSet::between(Some(first), Some(last))
            }
            ConditionDef::AnyOf(conditions) => {
                conditions.iter().try_fold(ValueSet::default(), |set, next| {
                    self.values(next, column).map(|next| set.or(&next))
                })?
            }
            ConditionDef::Range { from, to } => {
                let from = from.as_ref().map(|from| self.span(from, column)).transpose()?;
                let to = to.as_ref().map(|to| self.span(to, column)).transpose()?;
                let set = ValueSet::between(from.map(|span| span.0), to.map(|span| span.1));
                if set.is_empty() && !condition.moves() {
                    let problem = format!("the range for `{}` ends before it starts", column.spelling);
                    return Err(Problem::new(problem).help("swap `from` and `to`").into());
                }
                set
            }
            ConditionDef::Not(condition) => ValueSet::all().without(&self.values(condition, column)?),
            ConditionDef::Sql(query) => {
                let values = fit(&(self.query)(query)?, column.field_type())?;
                ValueSet::of(
                    (0..values.len()).map(|row| Value::at(&values, row)).collect::<Result<Vec<_>>>()?,
                )
            }
        })
    }

    /// The first and last value that a text stands for: a date is all of that day in a timestamp field.
    fn span(&self, template: &Template, column: &Column) -> Result<(Value, Value)> {
        let text = template.text(self.variables).map_err(Problem::new)?;
        if column.field_type() == FieldType::Timestamp
            && text.trim().len() <= "2027-01-31".len()
            && let Ok(date) = convert::value(&text, &FieldType::Date.into())
            && let Value::Date(day) = Value::try_from(date)?
        {
            let start = i64::from(day) * MICROS_A_DAY;
            return Ok((Value::Timestamp(start), Value::Timestamp(start + MICROS_A_DAY - 1)));
        }
        let value = convert::value(&text, &column.def).map_err(|cause| {
            Problem::new(format!("the filter on `{}` cannot be read: {cause}", column.spelling))
        })?;
        let value = Value::try_from(value)?;
        Ok((value.clone(), value))
    }
}
