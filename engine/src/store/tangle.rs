//! Sorts a store whose keys came in no order, once nights have paid as much for that as sorting costs.

use itertools::Itertools;

use super::compact::rewrite;
use crate::{
    draft::Draft,
    error::Result,
    mode::RecordMode,
    reconcile::{Bounds, sample_keys},
    storage::{Heat, Segment, count},
    table::{Column, Table},
};

/// Segments are tangled if more than so many of them could hold one key.
const MOST_OVERLAPPING: usize = 16;
/// Sorting costs about as much as reading all keys so many times.
const PATIENCE: usize = 32;
/// So many segments are sampled to see how a store's keys are spread.
const SAMPLED: usize = 3;

/// `images` are those of the latest change. `read_in_vain` counts the keys that changes have read,
/// and would not have in a sorted store.
pub fn untangle(
    table: &Table,
    mut active: Vec<Segment>,
    images: &[Segment],
    read_in_vain: &mut u64,
    draft: &Draft<'_>,
) -> Result<Vec<Segment>> {
    let is_tangled = tangled(table, &active, draft);
    let tangled = active.iter().zip(&is_tangled).filter(|(_, is)| **is).map(|(segment, _)| segment.clone());
    let tangled = tangled.collect_vec();
    if tangled.is_empty() {
        *read_in_vain = 0;
        return Ok(active);
    }
    *read_in_vain += waste(&table.key_columns(), &tangled, images, draft)?;
    if *read_in_vain >= count(&tangled) * draft.grain.at_most(PATIENCE) as u64 {
        *read_in_vain = 0;
        let mut is_tangled = is_tangled.into_iter();
        active.retain(|_| is_tangled.next() == Some(false));
        active.extend(rewrite(table, tangled, Heat::Hot, draft.hands())?);
    }
    Ok(active)
}

fn tangled(table: &Table, active: &[Segment], draft: &Draft<'_>) -> Vec<bool> {
    let (key, grain) = (table.key_columns(), draft.grain);
    let large =
        active.iter().enumerate().filter(|(_, segment)| !segment.file.cold && !grain.is_small(segment));
    let bounded = large
        .filter_map(|(index, segment)| Some((segment.partition(table), index, Bounds::of(segment, &key)?)));
    let mut tangled = vec![false; active.len()];
    for (_, partition) in
        &bounded.sorted_by(|a, b| a.0.cmp(&b.0)).chunk_by(|(partition, ..)| partition.clone())
    {
        let (segments, bounds): (Vec<_>, Vec<_>) =
            partition.map(|(_, index, bounds)| (index, bounds)).unzip();
        if deepest_overlap(&bounds) > grain.at_most(MOST_OVERLAPPING) {
            segments.into_iter().for_each(|index| tangled[index] = true);
        }
    }
    tangled
}

fn deepest_overlap(bounds: &[Bounds]) -> usize {
    let ends = bounds.iter().map(|bounds| &bounds.highest).sorted().collect_vec();
    let starts = bounds.iter().map(|bounds| &bounds.lowest).sorted().enumerate();
    starts.map(|(before, start)| before + 1 - ends.partition_point(|end| *end < start)).max().unwrap_or(0)
}

/// About how many keys a change has read that a sorted store would have spared it. That is none if
/// it has many keys from all over.
fn waste(key: &[Column], tangled: &[Segment], images: &[Segment], draft: &Draft<'_>) -> Result<u64> {
    let new = images.iter().filter(|image| !image.mode().is_some_and(RecordMode::retracts)).collect_vec();
    let bounds = new.iter().map(|image| Bounds::of(image, key)).collect_vec();
    let Some(span) = Bounds::around(bounds.iter().map(Option::as_ref)) else { return Ok(0) };
    let was_read = |segment: &&Segment| Bounds::overlap(Some(&span), Bounds::of(segment, key).as_ref());
    let segments = tangled.iter().filter(was_read).collect_vec();
    let read: u64 = segments.iter().map(|segment| segment.len()).sum();

    let sampled = segments.iter().step_by(segments.len().div_ceil(SAMPLED).max(1));
    let sample: Vec<_> =
        sampled.map(|segment| sample_keys(segment, key, draft.grain)).flatten_ok().try_collect()?;
    let in_span = sample.iter().filter(|key| (&span.lowest..=&span.highest).contains(key)).count();
    let keys: u64 = new.iter().map(|image| image.len()).sum();
    let needed =
        (read * in_span as u64 / sample.len().max(1) as u64).min(keys * draft.grain.file_rows as u64);
    Ok(read.saturating_sub(needed))
}
