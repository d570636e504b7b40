//! What a fold holds for each key: for most columns a row to take the value from, for summed ones
//! the value itself.

use std::{cmp::Ordering, sync::Arc};

use datafusion::arrow::{
    array::{
        Array, ArrayRef, AsArray, Decimal128Array, DynComparator, Float64Array, Int64Array, UInt32Array,
        make_comparator,
    },
    buffer::{BooleanBuffer, NullBuffer, ScalarBuffer},
    compute::{SortOptions, take},
    datatypes::{ArrowNativeType, Decimal128Type, Float64Type, Int64Type},
};

use crate::{definition::UpdateRule, error::Result, field::FieldType};

/// How a row meets its key.
#[derive(Clone, Copy)]
pub struct Meeting {
    pub row: usize,
    pub group: usize,
    /// Whether the key had no row before.
    pub first: bool,
    pub retracts: bool,
    /// Whether its values are to be subtracted.
    pub negated: bool,
}

impl Meeting {
    /// Whether the row's value takes the place of the standing one. `beats` compares the two.
    fn takes(self, rule: UpdateRule, beats: impl Fn(Ordering) -> bool) -> bool {
        match rule {
            _ if self.first => true,
            _ if self.retracts => false,
            UpdateRule::Overwrite | UpdateRule::Sum => true,
            UpdateRule::Keep => false,
            UpdateRule::Min => beats(Ordering::Less),
            UpdateRule::Max => beats(Ordering::Greater),
        }
    }
}

const NO_ROW: u32 = u32::MAX;

/// For each key, the row whose value stands. Columns with the same rules share one.
pub struct Picks {
    rows: Vec<u32>,
    /// The column, if a rule needs its values compared.
    compared: Option<(ArrayRef, DynComparator)>,
    /// The rows that have no value to give, if there are any.
    unavailable: Option<BooleanBuffer>,
}

impl Picks {
    pub fn new(
        groups: usize,
        compared: Option<&ArrayRef>,
        unavailable: Option<BooleanBuffer>,
    ) -> Result<Self> {
        let comparator = |values: &ArrayRef| {
            make_comparator(values, values, SortOptions::default())
                .map(|compare| (Arc::clone(values), compare))
        };
        Ok(Self { rows: vec![NO_ROW; groups], compared: compared.map(comparator).transpose()?, unavailable })
    }

    pub fn row(&self, group: usize) -> Option<usize> {
        (self.rows[group] != NO_ROW).then_some(self.rows[group] as usize)
    }

    pub fn clear(&mut self, group: usize) {
        self.rows[group] = NO_ROW;
    }

    pub fn apply(&mut self, rule: UpdateRule, at: Meeting) {
        let beats = |wanted: Ordering| {
            self.compared.as_ref().is_some_and(|(values, compare)| {
                let standing = self.row(at.group).filter(|&row| values.is_valid(row));
                values.is_valid(at.row) && standing.is_none_or(|row| compare(at.row, row) == wanted)
            })
        };
        let keeps = !at.first && self.unavailable.as_ref().is_some_and(|rows| rows.value(at.row));
        if !keeps && at.takes(rule, beats) {
            self.rows[at.group] = at.row as u32;
        }
    }

    pub fn indices(&self, groups: &[u32]) -> UInt32Array {
        let rows: Vec<u32> = groups.iter().map(|&group| self.rows[group as usize]).collect();
        if rows.contains(&NO_ROW) {
            rows.into_iter().map(|row| (row != NO_ROW).then_some(row)).collect()
        } else {
            rows.into()
        }
    }
}

pub fn take_rows(values: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    Ok(take(values, rows, None)?)
}

pub trait Number: ArrowNativeType {
    /// `None` on overflow.
    fn plus(self, other: Self, negated: bool) -> Option<Self>;
}

impl Number for i128 {
    fn plus(self, other: Self, negated: bool) -> Option<Self> {
        if negated { self.checked_sub(other) } else { self.checked_add(other) }
    }
}

impl Number for f64 {
    fn plus(self, other: Self, negated: bool) -> Option<Self> {
        let sum = if negated { self - other } else { self + other };
        // NaN and infinity could never be subtracted again.
        sum.is_finite().then_some(sum)
    }
}

pub struct Totals<T: Number> {
    input: ScalarBuffer<T>,
    nulls: Option<NullBuffer>,
    totals: Vec<Option<T>>,
}

impl<T: Number> Totals<T> {
    fn new(input: ScalarBuffer<T>, values: &ArrayRef, groups: usize) -> Self {
        Self { input, nulls: values.nulls().cloned(), totals: vec![None; groups] }
    }

    /// False on overflow.
    fn apply(&mut self, rule: UpdateRule, at: Meeting) -> bool {
        let value =
            self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at.row)).then(|| self.input[at.row]);
        let total = &mut self.totals[at.group];
        if rule == UpdateRule::Sum {
            *total = total.unwrap_or_default().plus(value.unwrap_or_default(), at.negated);
            return total.is_some();
        }
        let beats =
            |wanted| value.is_some_and(|new| total.is_none_or(|old| new.partial_cmp(&old) == Some(wanted)));
        if at.takes(rule, beats) {
            *total = value;
        }
        true
    }

    fn is_zero(&self, group: usize) -> bool {
        self.totals[group].unwrap_or_default() == T::default()
    }
}

/// A column that some part sums.
pub enum Sums {
    Exact(Totals<i128>),
    Float(Totals<f64>),
}

impl Sums {
    /// `None` if the values are no numbers.
    pub fn new(values: &ArrayRef, groups: usize) -> Option<Self> {
        if let Some(floats) = values.as_primitive_opt::<Float64Type>() {
            return Some(Self::Float(Totals::new(floats.values().clone(), values, groups)));
        }
        let digits = match values.as_primitive_opt::<Int64Type>() {
            Some(integers) => integers.values().iter().map(|&value| i128::from(value)).collect(),
            None => values.as_primitive_opt::<Decimal128Type>()?.values().clone(),
        };
        Some(Self::Exact(Totals::new(digits, values, groups)))
    }

    /// False on overflow.
    pub fn apply(&mut self, rule: UpdateRule, at: Meeting) -> bool {
        match self {
            Self::Exact(totals) => totals.apply(rule, at),
            Self::Float(totals) => totals.apply(rule, at),
        }
    }

    pub fn clear(&mut self, group: usize) {
        match self {
            Self::Exact(exact) => exact.totals[group] = None,
            Self::Float(float) => float.totals[group] = None,
        }
    }

    /// Floats leave rounding errors behind, which `roughly` passes over.
    pub fn is_zero(&self, group: usize, roughly: bool) -> bool {
        match self {
            Self::Exact(totals) => totals.is_zero(group),
            Self::Float(totals) => roughly || totals.is_zero(group),
        }
    }

    /// The totals of `groups`, or the first group whose total does not fit the type.
    pub fn column(&self, groups: &[u32], field_type: FieldType) -> Result<ArrayRef, u32> {
        let exact = match self {
            Self::Float(float) => {
                return Ok(Arc::new(
                    groups.iter().map(|&group| float.totals[group as usize]).collect::<Float64Array>(),
                ));
            }
            Self::Exact(exact) => exact,
        };
        let total = |row: usize| exact.totals[groups[row] as usize];
        let nulls = NullBuffer::new(BooleanBuffer::collect_bool(groups.len(), |row| total(row).is_some()));
        let totals = (0..groups.len()).map(|row| total(row).unwrap_or_default()).collect();
        exact_column(totals, Some(nulls), field_type).map_err(|row| groups[row])
    }
}

/// Totals as a column of integers or decimals, or the first row whose total does not fit the type.
pub fn exact_column(
    totals: Vec<i128>,
    nulls: Option<NullBuffer>,
    field_type: FieldType,
) -> Result<ArrayRef, usize> {
    let range = match field_type {
        FieldType::Decimal { precision, .. } => {
            1 - 10_i128.pow(precision.into())..=10_i128.pow(precision.into()) - 1
        }
        _ => i64::MIN.into()..=i64::MAX.into(),
    };
    if let Some(row) = totals.iter().position(|total| !range.contains(total)) {
        return Err(row);
    }
    Ok(match field_type {
        FieldType::Decimal { .. } => {
            Arc::new(Decimal128Array::new(totals.into(), nulls).with_data_type(field_type.arrow()))
        }
        _ => Arc::new(Int64Array::new(totals.into_iter().map(|total| total as i64).collect(), nulls)),
    })
}
