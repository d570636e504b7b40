//! Holds back the rows that a delta reads a second time.
//!
//! A delta must read the rows at its position again, since more may have come with the same stamp, and
//! also those with no stamp. Their hashes are kept with the position, so each is delivered once.

use engine::{
    DeltaProcess, Result,
    arrow::{
        array::{AsArray, BooleanArray},
        compute::filter,
    },
    source::SourceRows,
};

use super::scale::Scale;
use crate::sources::{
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
    /// The fields by which a row is known again.
    identity: Vec<usize>,
    /// Sorted. Each hash stands for one row, so rows that are all alike are still counted.
    known: Vec<u64>,
    /// At the first of equal hashes, how many of them have been met.
    met: Vec<u32>,
    memo: Vec<u64>,
    sink: &'a mut dyn Sink,
}

impl<'a> Sieve<'a> {
    pub fn new(
        layout: &'a Layout<'a>,
        field: usize,
        window: Window,
        known: Vec<u64>,
        sink: &'a mut dyn Sink,
    ) -> Self {
        // An edit must come through where rows overwrite, and must not count again where they add up.
        let overwrites = matches!(layout.shape.process, DeltaProcess::After | DeltaProcess::AfterDelete);
        let identity = match overwrites || layout.key.is_empty() {
            true => (0..layout.shape.fields.len()).collect(),
            false => layout.key.iter().copied().filter(|key| *key != field).chain([field]).collect(),
        };
        Self { layout, field, window, identity, met: vec![0; known.len()], known, memo: Vec::new(), sink }
    }

    pub fn into_memo(mut self) -> Vec<u64> {
        self.memo.sort_unstable();
        self.memo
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
        let hashes = match self.known.is_empty() && !ticks.iter().any(comes_again) {
            true => vec![0; ticks.len()],
            false => {
                sample::wide_hashes(self.layout.shape, self.identity.iter().copied(), &rows, ticks.len())
            }
        };
        let is_new = |(tick, hash): (Option<i64>, u64)| {
            if tick.is_some() && tick < from {
                return false;
            }
            let is_known = self.meets_again(hash);
            let is_due = to.is_none() || tick <= to;
            if (is_known || is_due) && comes_again(tick) {
                self.memo.push(hash);
            }
            is_due && !is_known
        };
        let new: Vec<bool> = ticks.iter().zip(hashes).map(is_new).collect();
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
