//! Adds up rows by key as they stream by, ahead of a fold. Where rows only add exact numbers, the
//! fold of their subtotals is the fold of the rows.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, new_null_array},
        buffer::BooleanBuffer,
        compute::filter_record_batch,
        datatypes::{ArrowPrimitiveType, Decimal128Type, Int64Type},
    },
    logical_expr::EmitTo,
    physical_plan::aggregates::{
        group_values::{GroupValues, new_group_values},
        order::GroupOrdering,
    },
};
use hashbrown::HashMap;
use itertools::{Itertools, izip};

use super::{Form, Rules, Style, cells::exact_column};
use crate::{
    definition::UpdateRule,
    error::Result,
    field::FieldType,
    mode::RecordMode,
    storage::BATCH_ROWS,
    table::{batch, schema},
};

pub struct Subtotals<'a> {
    form: &'a Form<'a>,
    keys: Box<dyn GroupValues>,
    /// For each row of the last batch, where its group's totals start.
    groups: Vec<usize>,
    /// The columns of the form that are added up, the count among them.
    summed: Vec<usize>,
    /// Those of a group lie side by side, so that a row misses the cache once.
    totals: Totals,
}

/// Totals in 64 bits, of which twice as many fit in the cache, and apart from them what did not fit.
#[derive(Default)]
struct Totals {
    narrow: Vec<i64>,
    carried: HashMap<usize, i128>,
}

impl Totals {
    /// `None` on overflow.
    #[inline(always)]
    fn add(&mut self, at: usize, value: i128) -> Option<()> {
        match i64::try_from(value).ok().and_then(|value| self.narrow[at].checked_add(value)) {
            Some(total) => self.narrow[at] = total,
            None => self.carry(at, value)?,
        }
        Some(())
    }

    #[cold]
    fn carry(&mut self, at: usize, value: i128) -> Option<()> {
        let carried = self.carried.entry(at).or_default();
        *carried = carried.checked_add(value)?;
        Some(())
    }

    /// One that is out of range stays so.
    fn get(&self, at: usize) -> i128 {
        let carried = if self.carried.is_empty() { None } else { self.carried.get(&at) };
        carried.copied().unwrap_or(0).saturating_add(self.narrow[at].into())
    }

    fn bytes(&self) -> usize {
        self.narrow.capacity() * size_of::<i64>() + self.carried.allocation_size()
    }
}

impl<'a> Subtotals<'a> {
    /// Whether `rules` sum each of the form's `columns` exactly. Floats depend on the order of their rows.
    pub fn can_sum(form: &Form<'_>, rules: &Rules, mut columns: impl Iterator<Item = usize>) -> bool {
        rules.style == Style::Summing
            && !form.table.unique
            && columns.all(|column| {
                let column = &form.columns[column];
                rules.rule(&column.id) == UpdateRule::Sum
                    && matches!(column.field_type(), FieldType::Int | FieldType::Decimal { .. })
            })
    }

    pub fn new(form: &'a Form<'a>, summed: impl Iterator<Item = usize>) -> Result<Self> {
        let keys = new_group_values(schema(form.key()), &GroupOrdering::None)?;
        let summed = summed.chain([form.count()]).collect();
        Ok(Self { form, keys, groups: Vec::new(), summed, totals: Totals::default() })
    }

    pub fn bytes(&self) -> usize {
        self.keys.size() + self.totals.bytes()
    }

    /// `rows` has the columns of the form. X and R rows are subtracted.
    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut starts = (0..rows.num_rows()).step_by(BATCH_ROWS);
        starts
            .try_for_each(|start| self.add_batch(&rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start))))
    }

    fn add_batch(&mut self, rows: &RecordBatch) -> Result<()> {
        let (form, keys) = (self.form, &rows.columns()[..self.form.keys]);
        self.keys.intern(keys, &mut self.groups)?;
        let modes = rows.column(form.mode()).as_primitive::<Int64Type>().values();
        let negated = modes.iter().map(|&mode| RecordMode::from_code(mode).retracts()).collect_vec();
        let width = self.summed.len();
        self.totals.narrow.resize(self.keys.len() * width, 0);
        self.groups.iter_mut().for_each(|group| *group *= width);
        for (place, &column) in self.summed.iter().enumerate() {
            let totals = (&mut self.totals, place);
            let added = match form.columns[column].field_type() {
                FieldType::Int => add::<Int64Type>(totals, &self.groups, rows.column(column), &negated),
                _ => add::<Decimal128Type>(totals, &self.groups, rows.column(column), &negated),
            };
            added.map_err(|row| form.overflow(column, keys, row))?;
        }
        Ok(())
    }

    /// Takes out one additive row for each key, in the order in which the keys came, with the columns
    /// of the form. A key whose rows have cancelled out has one only `with_zeros`.
    pub fn drain(&mut self, with_zeros: bool) -> Result<RecordBatch> {
        let (form, rows) = (self.form, self.keys.len());
        if rows == 0 {
            return Ok(RecordBatch::new_empty(schema(&form.columns)));
        }
        let fresh = Self { summed: self.summed.clone(), ..Self::new(form, std::iter::empty())? };
        let Self { mut keys, summed, totals, .. } = std::mem::replace(self, fresh);
        let total = |group: usize, place: usize| totals.get(group * summed.len() + place);
        let is_kept = |group| with_zeros || (0..summed.len()).any(|place| total(group, place) != 0);
        let kept = BooleanBuffer::collect_bool(rows, is_kept);

        let mut columns = keys.emit(EmitTo::All)?;
        drop(keys);
        for column in form.keys..form.columns.len() {
            let field_type = form.columns[column].field_type();
            let values = match summed.iter().position(|summed| *summed == column) {
                Some(place) => {
                    exact_column((0..rows).map(|group| total(group, place)).collect(), None, field_type)
                        .map_err(|row| form.overflow(column, &columns, row))?
                }
                None if column == form.mode() => {
                    Arc::new(Int64Array::from_value(RecordMode::Additive as i64, rows))
                }
                None if column == form.owner() => Arc::new(Int64Array::from_value(0, rows)),
                None => new_null_array(&field_type.arrow(), rows),
            };
            columns.push(values);
        }
        Ok(filter_record_batch(
            &batch(&schema(&form.columns), columns, rows)?,
            &BooleanArray::new(kept, None),
        )?)
    }
}

/// Fails with the row at which a total overflows.
fn add<T: ArrowPrimitiveType<Native: Into<i128>>>(
    (totals, place): (&mut Totals, usize),
    groups: &[usize],
    values: &ArrayRef,
    negated: &[bool],
) -> Result<(), usize> {
    let values = values.as_primitive::<T>();
    let nulls = values.nulls().filter(|nulls| nulls.null_count() > 0);
    for (row, (&group, &value, &negated)) in izip!(groups, values.values(), negated).enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            let value: i128 = value.into();
            totals.add(group + place, if negated { -value } else { value }).ok_or(row)?;
        }
    }
    Ok(())
}
