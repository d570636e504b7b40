//! Keeps the active data in few, well-filled files, so that a late night is as quick as an early one.

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    error::Result,
    fold::Rules,
    reconcile::{Scope, Step, reconcile},
    storage::{Heat, Segment, Writer},
    table::Table,
};

/// Segments that are not large are merged, once a partition has this many of them.
const CROWD: usize = 12;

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
    writer: &Writer<'_>,
) -> Result<Vec<Segment>> {
    let grain = writer.grain();
    let crowd = if urgency == Urgency::Now { 2 } else { CROWD };
    let (mut kept, candidates): (Vec<_>, Vec<_>) = active
        .into_iter()
        .partition(|segment| segment.file.cold || grain.is_dense(segment) && grain.is_large(segment));
    let by_partition = candidates.into_iter().map(|segment| (segment.partition(table), segment));

    let mut victims = Vec::new();
    for (_, segments) in
        &by_partition.sorted_by(|a, b| a.0.cmp(&b.0)).chunk_by(|(partition, _)| partition.clone())
    {
        let segments = segments.map(|(_, segment)| segment).collect_vec();
        let crowded = segments.len() >= crowd;
        for segment in segments {
            if crowded || !grain.is_dense(&segment) { &mut victims } else { &mut kept }.push(segment);
        }
    }
    kept.extend(rewrite(table, victims, Heat::Hot, writer)?);
    Ok(kept)
}

/// The same active rows in new files, sorted by key.
pub(super) fn rewrite(
    table: &Table,
    mut rows: Vec<Segment>,
    heat: Heat,
    writer: &Writer<'_>,
) -> Result<Vec<Segment>> {
    rows.retain(|segment| !segment.is_empty());
    let steps = [Step::Rows { segments: Arc::new(rows), rules: &Rules::RESTORING, new: true }];
    Ok(reconcile(table, &[], &steps, &Scope::Rewrite(heat), writer)?.active)
}
