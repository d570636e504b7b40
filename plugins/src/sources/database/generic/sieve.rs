//! Holds back the rows that a delta reads a second time.
//!
//! A delta must read the rows at its position again, since more may have come with the same stamp, and
//! also those with no stamp. Their hashes are kept with the position, so each is delivered once.

use engine::{
    Result,
    arrow::{
        array::{AsArray, BooleanArray},
        compute::filter,
    },
    source::SourceRows,
};

use super::{
    identity::{Identity, Remembered, edited_or_new},
    scale::Scale,
};
use crate::sources::{
    SourceDef,
    database::{collect::Sink, layout::Layout},
    sample,
};

/// In ticks. `None` is an open end.
#[derive(Clone, Copy)]
pub struct Window {
    /// Where this delta starts.
    pub from: Option<i64>,
    /// Where it ends. Later rows wait.
    pub to: Option<i64>,
    /// Where the next delta will start.
    pub next: Option<i64>,
}

pub struct Sieve<'a> {
    layout: &'a Layout<'a>,
    field: usize,
    window: Window,
    identity: Identity,
    before: Remembered,
    /// Whether a row was let through that could be an edit of a known one.
    has_suspect: bool,
    /// As in [`Remembered`], for the rows in the memo.
    newest: Option<i64>,
    /// Sorted. Each hash stands for one row, so rows that are all alike are still counted.
    known: Vec<u64>,
    /// At the first of equal hashes, how many of them have been met.
    met: Vec<u32>,
    memo: Vec<u64>,
    sink: &'a mut dyn Sink,
}

impl<'a> Sieve<'a> {
    pub fn new(
        def: &SourceDef,
        layout: &'a Layout<'a>,
        field: usize,
        window: Window,
        (known, before): (Vec<u64>, Remembered),
        sink: &'a mut dyn Sink,
    ) -> Self {
        let (identity, met) = (Identity::new(def, layout, field, &before), vec![0; known.len()]);
        let (has_suspect, newest, memo) = Default::default();
        Self { layout, field, window, identity, before, has_suspect, newest, known, met, memo, sink }
    }

    /// What the next delta must know.
    pub fn finish(mut self) -> Result<(Vec<u64>, Remembered)> {
        let met: usize = self.met.iter().map(|met| *met as usize).sum();
        if self.before.is_fragile && self.has_suspect && met < self.known.len() {
            return Err(edited_or_new(self.layout));
        }
        self.memo.sort_unstable();
        Ok((self.memo, self.identity.remembered(self.layout, self.newest)))
    }

    fn meets_again(&mut self, hash: u64) -> bool {
        let first = self.known.partition_point(|known| *known < hash);
        let is_left =
            self.met.get(first).is_some_and(|met| self.known.get(first + *met as usize) == Some(&hash));
        if is_left {
            self.met[first] += 1;
        }
        is_left
    }
}

impl Sink for Sieve<'_> {
    fn take(&mut self, rows: SourceRows, bytes: usize) -> Result<()> {
        let (ticks, Window { from, to, next }) = (Scale::column(&rows.columns[self.field])?, self.window);
        let comes_again = |tick: Option<i64>| tick.is_none() || tick >= next;
        let hash = |fields: &Vec<usize>| {
            sample::wide_hashes(self.layout.shape, fields.iter().copied(), &rows, ticks.len())
        };
        let hashes = match self.known.is_empty() && !ticks.iter().any(comes_again) {
            true => vec![0; ticks.len()],
            false => hash(&self.identity.fields),
        };
        let former: Vec<_> =
            self.identity.former.iter().filter(|_| !self.known.is_empty()).map(hash).collect();
        let is_new = |(row, tick): (usize, Option<i64>)| {
            if tick.is_some() && tick < from {
                return false;
            }
            let is_known = [&hashes].into_iter().chain(&former).any(|hashes| self.meets_again(hashes[row]));
            let is_due = to.is_none() || tick <= to;
            if (is_known || is_due) && comes_again(tick) {
                self.memo.push(hashes[row]);
                self.newest = self.newest.max(tick.or(Some(i64::MAX)));
            }
            self.has_suspect |= !is_known && tick <= self.before.newest;
            is_due && !is_known
        };
        let new: Vec<bool> = ticks.iter().enumerate().map(is_new).collect();
        self.sink.take(if new.contains(&false) { only(rows, new)? } else { rows }, bytes)
    }
}

fn only(SourceRows { columns, modes, faults }: SourceRows, kept: Vec<bool>) -> Result<SourceRows> {
    let places: Vec<usize> = (0..kept.len()).filter(|row| kept[*row]).collect();
    let mask = BooleanArray::from(kept);
    Ok(SourceRows {
        columns: columns.iter().map(|column| filter(column, &mask)).collect::<Result<_, _>>()?,
        modes: modes
            .map(|modes| filter(&modes, &mask))
            .transpose()?
            .map(|modes| modes.as_primitive().clone()),
        faults: faults
            .into_iter()
            .filter_map(|(row, fault)| Some((places.binary_search(&row).ok()?, fault)))
            .collect(),
    })
}
