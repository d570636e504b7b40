//! Keeps the active data in few, well-filled files, so that a late night is as quick as an early one.

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    draft::Draft,
    error::Result,
    fold::Rules,
    reconcile::{Scope, Step, reconcile},
    spread::Hands,
    storage::{Heat, Segment, count},
    table::Table,
};

/// Segments of small or sparse files are merged, once a partition has this many of them.
const CROWD: usize = 24;
/// The newest of them stay, since their rows are the likeliest to change again.
const SPARED: usize = 8;
/// One change copies about so many files' worth of rows out of sparse files.
const MOST_FILES: u64 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Only where earlier work has paid for it.
    Amortised,
    /// Wherever there is something to merge.
    Now,
}

pub fn compact(
    table: &Table,
    active: Vec<Segment>,
    urgency: Urgency,
    draft: &Draft<'_>,
) -> Result<Vec<Segment>> {
    let (grain, is_urgent) = (draft.grain, urgency == Urgency::Now);
    // To pass over a dead row costs a small part of copying a live one, and rows that have just died
    // mostly have neighbours that soon will. So few dead rows in all are borne with for longer.
    let is_bloated = is_urgent || active.iter().map(dead_rows).sum::<u64>() * 4 > count(&active);
    let is_sparse = |segment: &Segment| {
        !grain.is_dense(segment) && (is_bloated || dead_rows(segment) > 3 * segment.len())
    };
    let (candidates, mut kept): (Vec<_>, Vec<_>) = active
        .into_iter()
        .partition(|segment| !segment.file.cold && (is_sparse(segment) || !grain.is_large(segment)));
    let sparse = candidates.iter().filter(|segment| is_sparse(segment));
    let sheds = is_bloated || sparse.map(dead_rows).sum::<u64>() >= 2 * grain.file_rows as u64;

    let by_partition = candidates.into_iter().map(|segment| (segment.partition(table), segment));
    let mut victims = Vec::new();
    for (_, segments) in
        &by_partition.sorted_by(|a, b| a.0.cmp(&b.0)).chunk_by(|(partition, _)| partition.clone())
    {
        let segments = segments.map(|(_, segment)| segment).collect_vec();
        let merged = match segments.len() {
            all @ 2.. if is_urgent => all,
            all if all >= grain.at_most(CROWD).max(4) => all - SPARED.min(all / 3),
            _ => 0,
        };
        for (place, segment) in segments.into_iter().enumerate() {
            if place < merged || sheds && is_sparse(&segment) { &mut victims } else { &mut kept }
                .push(segment);
        }
    }
    // Files that decay alike come due together, and one night is not to pay for them all.
    let mut sparse_rows = 0;
    kept.extend(victims.extract_if(.., |segment| {
        let waits = !is_urgent && is_sparse(segment) && sparse_rows >= MOST_FILES * grain.file_rows as u64;
        sparse_rows += if is_sparse(segment) { segment.len() } else { 0 };
        waits
    }));
    // A small delta needs no cluster, and the little that it has made due does not either.
    let spread = draft.spread.as_ref().filter(|spread| is_urgent || spread.has_worked());
    kept.extend(rewrite(table, victims, Heat::Hot, (&draft.writer, spread))?);
    Ok(kept)
}

fn dead_rows(segment: &Segment) -> u64 {
    u64::from(segment.file.rows) - segment.len()
}

/// The same active rows in new files, sorted by key.
pub(super) fn rewrite(
    table: &Table,
    mut rows: Vec<Segment>,
    heat: Heat,
    hands: Hands<'_>,
) -> Result<Vec<Segment>> {
    rows.retain(|segment| !segment.is_empty());
    let steps = [Step::Rows { segments: Arc::new(rows), rules: &Rules::RESTORING, new: true }];
    Ok(reconcile(table, &[], &steps, &Scope::Rewrite(heat), hands)?.active)
}
