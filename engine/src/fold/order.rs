//! Compares the rows of two lists of columns.

use std::cmp::Ordering;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, DynComparator, MAX_INLINE_VIEW_LEN, StringViewArray, make_comparator},
    buffer::{NullBuffer, ScalarBuffer},
    compute::SortOptions,
    datatypes::{ArrowNativeType, DataType},
};
use itertools::Itertools;

use crate::error::Result;

/// NULL equals NULL, and comes first.
pub struct RowOrder(Vec<ColumnOrder>);

pub struct ColumnOrder {
    values: Values,
    /// `None` if neither side has a NULL.
    nulls: Option<[Option<NullBuffer>; 2]>,
}

/// Arrow's own comparator is a call through a pointer for each cell, which costs more than comparing.
enum Values {
    Texts([StringViewArray; 2]),
    Days([ScalarBuffer<i32>; 2]),
    Longs([ScalarBuffer<i64>; 2]),
    Decimals([ScalarBuffer<i128>; 2]),
    Other(DynComparator),
}

fn natives<T: ArrowNativeType>(column: &ArrayRef) -> ScalarBuffer<T> {
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// A view starts with its text's length and first four bytes. A short text is all in it.
fn is_short(view: u128) -> bool {
    view as u32 <= MAX_INLINE_VIEW_LEN
}

#[inline(always)]
fn same_text([own, other]: &[StringViewArray; 2], left: usize, right: usize) -> bool {
    match (own.views()[left], other.views()[right]) {
        (own, other) if is_short(own) => own == other,
        (first, second) => first as u64 == second as u64 && own.value(left) == other.value(right),
    }
}

impl ColumnOrder {
    pub fn new(left: &ArrayRef, right: &ArrayRef) -> Result<Self> {
        let sides = [left, right];
        let values = match Some(left.data_type()).filter(|own| *own == right.data_type()) {
            Some(DataType::Utf8View) => Values::Texts(sides.map(|side| side.as_string_view().clone())),
            Some(DataType::Date32) => Values::Days(sides.map(natives)),
            Some(DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..)) => {
                Values::Longs(sides.map(natives))
            }
            Some(DataType::Decimal128(..)) => Values::Decimals(sides.map(natives)),
            _ => Values::Other(make_comparator(left, right, SortOptions::default())?),
        };
        let has_nulls = sides.iter().any(|side| side.null_count() > 0);
        Ok(Self { values, nulls: has_nulls.then(|| sides.map(|side| side.nulls().cloned())) })
    }

    /// The order of two cells, if one is NULL.
    #[inline(always)]
    fn by_nulls(&self, left: usize, right: usize) -> Option<Ordering> {
        let [own, other] = self.nulls.as_ref()?;
        let is_valid =
            |nulls: &Option<NullBuffer>, row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let (own, other) = (is_valid(own, left), is_valid(other, right));
        (!(own && other)).then(|| own.cmp(&other))
    }

    #[inline(always)]
    fn by_values(&self, left: usize, right: usize) -> Ordering {
        match &self.values {
            Values::Texts([own, other]) => match (own.views()[left], other.views()[right]) {
                (own, other) if own == other && is_short(own) => Ordering::Equal,
                (own, other) if is_short(own) && is_short(other) => {
                    StringViewArray::inline_key_fast(own).cmp(&StringViewArray::inline_key_fast(other))
                }
                (first, second) => {
                    let start = |view: u128| ((view >> 32) as u32).swap_bytes();
                    start(first).cmp(&start(second)).then_with(|| own.value(left).cmp(other.value(right)))
                }
            },
            Values::Days([own, other]) => own[left].cmp(&other[right]),
            Values::Longs([own, other]) => own[left].cmp(&other[right]),
            Values::Decimals([own, other]) => own[left].cmp(&other[right]),
            Values::Other(compare) => compare(left, right),
        }
    }

    /// Keeps the pairs of a left and a right row whose cells are equal.
    pub fn retain_equal(&self, pairs: &mut Vec<(u32, u32)>) {
        fn retain(pairs: &mut Vec<(u32, u32)>, equal: impl Fn(usize, usize) -> bool) {
            pairs.retain(|&(left, right)| equal(left as usize, right as usize));
        }
        match (&self.nulls, &self.values) {
            (None, Values::Days([own, other])) => retain(pairs, |left, right| own[left] == other[right]),
            (None, Values::Longs([own, other])) => retain(pairs, |left, right| own[left] == other[right]),
            (None, Values::Decimals([own, other])) => retain(pairs, |left, right| own[left] == other[right]),
            (None, Values::Texts(texts)) => retain(pairs, |left, right| same_text(texts, left, right)),
            _ => retain(pairs, |left, right| self.equal(left, right)),
        }
    }

    #[inline(always)]
    fn equal(&self, left: usize, right: usize) -> bool {
        match (self.by_nulls(left, right), &self.values) {
            (Some(order), _) => order.is_eq(),
            (None, Values::Texts(texts)) => same_text(texts, left, right),
            (None, _) => self.by_values(left, right).is_eq(),
        }
    }
}

impl RowOrder {
    pub fn new(left: &[ArrayRef], right: &[ArrayRef]) -> Result<Self> {
        Ok(Self(left.iter().zip(right).map(|(left, right)| ColumnOrder::new(left, right)).try_collect()?))
    }

    #[inline(always)]
    pub fn compare(&self, left: usize, right: usize) -> Ordering {
        for column in &self.0 {
            let order = match column.by_nulls(left, right) {
                Some(order) => order,
                None => column.by_values(left, right),
            };
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }

    #[inline(always)]
    pub fn equal(&self, left: usize, right: usize) -> bool {
        for column in &self.0 {
            if !column.equal(left, right) {
                return false;
            }
        }
        true
    }
}
