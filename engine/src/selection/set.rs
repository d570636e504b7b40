//! The set of values that a condition on one field selects.

use std::{cmp::Ordering, fmt, ops::Bound};

use datafusion::arrow::{
    array::{ArrayRef, make_comparator},
    buffer::BooleanBuffer,
    compute::SortOptions,
};
use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};

use crate::{error::Result, field::FieldType, value::Value};

/// A place between values: just below one, or just above it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Cut(Value, Side);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Side {
    Below,
    Above,
}

/// Rising cuts, at each of which membership flips. It starts outside, and NULL is the lowest value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueSet(Vec<Cut>);

impl ValueSet {
    pub fn all() -> Self {
        Self(vec![Cut(Value::Null, Side::Below)])
    }

    pub fn of(values: impl IntoIterator<Item = Value>) -> Self {
        let around = |value: Value| [Cut(value.clone(), Side::Below), Cut(value, Side::Above)];
        Self(values.into_iter().sorted().dedup().flat_map(around).collect()).closed()
    }

    /// Both ends are inclusive. An open start leaves NULL out.
    pub fn between(from: Option<Value>, to: Option<Value>) -> Self {
        let start = from.map_or(Cut(Value::Null, Side::Above), |from| Cut(from, Side::Below));
        match to.map(|to| Cut(to, Side::Above)) {
            Some(end) if end <= start => Self::default(),
            end => Self([start].into_iter().chain(end).collect()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn or(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a || b)
    }

    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a && b)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a && !b)
    }

    fn combine(&self, other: &Self, inside: impl Fn(bool, bool) -> bool) -> Self {
        let (mut in_left, mut in_right, mut cuts) = (false, false, Vec::new());
        for cut in self.0.iter().merge_join_by(&other.0, Ord::cmp) {
            in_left ^= cut.has_left();
            in_right ^= cut.has_right();
            if inside(in_left, in_right) != (cuts.len() % 2 == 1) {
                let (EitherOrBoth::Left(cut) | EitherOrBoth::Right(cut) | EitherOrBoth::Both(cut, _)) = cut;
                cuts.push(cut.clone());
            }
        }
        Self(cuts).closed()
    }

    /// Drops pairs of cuts with no value between them, so that `1, 2, 3` equals `1 to 3`.
    fn closed(self) -> Self {
        let mut cuts: Vec<Cut> = Vec::with_capacity(self.0.len());
        for cut in self.0 {
            match cuts.last() {
                Some(Cut(last, Side::Above)) if cut.1 == Side::Below && last.is_just_before(&cut.0) => {
                    cuts.pop();
                }
                _ => cuts.push(cut),
            }
        }
        Self(cuts)
    }

    /// The set as a source gets it, for the field at that place.
    pub fn condition(&self, field: usize) -> Condition {
        let bound = |cut: Option<&Cut>, inside: Side| {
            let (text, side) = match cut {
                None | Some(Cut(Value::Null, _)) => return Bound::Unbounded,
                Some(Cut(Value::Text(text), side)) => (text.clone(), side),
                Some(Cut(value, side)) => (value.to_string(), side),
            };
            if *side == inside { Bound::Included(text) } else { Bound::Excluded(text) }
        };
        let values = self.without(&Self::of([Value::Null]));
        let range = |cuts: &[Cut]| (bound(cuts.first(), Side::Below), bound(cuts.get(1), Side::Above));
        Condition { field, null: values != *self, ranges: values.0.chunks(2).map(range).collect() }
    }

    /// Which of the column's values are in the set.
    pub fn mask(&self, column: &ArrayRef, field_type: FieldType) -> Result<BooleanBuffer> {
        let cuts = Value::column(self.0.iter().map(|cut| &cut.0), field_type)?;
        let compare = make_comparator(&cuts, column, SortOptions::default())?;
        let sides: Vec<(usize, Side)> = self.0.iter().map(|cut| cut.1).enumerate().collect();
        Ok(BooleanBuffer::collect_bool(column.len(), |row| {
            let cuts_below = sides.partition_point(|&(cut, side)| match compare(cut, row) {
                Ordering::Equal => side == Side::Below,
                order => order.is_lt(),
            });
            cuts_below % 2 == 1
        }))
    }
}

/// Sets with more stretches than this are shown in part.
const SHOWN: usize = 20;

impl fmt::Display for ValueSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.len() % 2 == 1 && self.0.len() > 1 && self.0[0] == Self::all().0[0] {
            return write!(f, "not {}", Self::all().without(self));
        }
        let start = |Cut(value, side): &Cut| match (value, side) {
            (Value::Null, Side::Above) => None,
            (_, Side::Above) => Some(format!("above {value}")),
            (_, Side::Below) => Some(format!("from {value}")),
        };
        let end =
            |Cut(value, side): &Cut| format!("{} {value}", if *side == Side::Above { "to" } else { "below" });
        let stretch = |cuts: &[Cut]| match cuts {
            [from, to] if from.0 == to.0 => from.0.to_string(),
            [Cut(Value::Null, Side::Above)] => "not NULL".to_owned(),
            _ => start(&cuts[0]).into_iter().chain(cuts.get(1).map(end)).join(" "),
        };
        let count = self.0.len().div_ceil(2);
        let shown = self.0.chunks(2).take(SHOWN).map(stretch).join(", ");
        match count {
            1 => f.write_str(&shown),
            ..=SHOWN => write!(f, "[{shown}]"),
            _ => write!(f, "[{shown} and {} more]", count - SHOWN),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    fn number(value: i128) -> Value {
        Value::Number(value, 0)
    }

    fn random_set(random: &mut StdRng) -> ValueSet {
        let mut end = || random.random_bool(0.8).then(|| number(random.random_range(0..8)));
        let range = ValueSet::between(end(), end());
        let listed = ValueSet::of([end(), end()].map(|value| value.unwrap_or(Value::Null)));
        if random.random() { range.or(&listed) } else { ValueSet::all().without(&range) }
    }

    #[test]
    fn set_operations_agree_with_membership() {
        let values: Vec<Value> = (-1..9).map(number).chain([Value::Null]).collect();
        let column = Value::column(&values, FieldType::Int).unwrap();
        let members = |set: &ValueSet| set.mask(&column, FieldType::Int).unwrap();
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let (a, b) = (random_set(&mut random), random_set(&mut random));
            assert_eq!(members(&a.or(&b)), &members(&a) | &members(&b), "{a} or {b}");
            assert_eq!(members(&a.and(&b)), &members(&a) & &members(&b), "{a} and {b}");
            let rest = a.without(&b);
            assert_eq!(members(&rest), &members(&a) & &!&members(&b), "{a} without {b}");
            assert_eq!(rest.is_empty(), members(&rest).count_set_bits() == 0, "{a} without {b}");
        }
    }

    #[test]
    fn sets_read_as_they_were_written() {
        let one = ValueSet::of([Value::Text("it's".into())]);
        assert_eq!(one.to_string(), "'it''s'");
        assert_eq!(ValueSet::all().without(&one).to_string(), "not 'it''s'");
        assert_eq!(ValueSet::of([1, 2, 3, 7].map(number)).to_string(), "[from 1 to 3, 7]");
        assert_eq!(ValueSet::between(None, Some(number(4))).to_string(), "to 4");
    }
}

/// What a load's filter lets through in one field.
#[derive(Debug, Clone)]
pub struct Condition {
    /// Its place among the source's fields.
    pub field: usize,
    pub null: bool,
    /// Rising, with the values in their plain spelling.
    pub ranges: Vec<(Bound<String>, Bound<String>)>,
}
