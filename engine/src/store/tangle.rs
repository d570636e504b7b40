//! Sorts a store whose keys came in no order, once nights have paid as much for that as sorting costs.

use itertools::Itertools;

use super::compact::rewrite;
use crate::{
    error::Result,
    reconcile::Bounds,
    storage::{Heat, Segment, Writer},
    table::Table,
};

/// Large segments are tangled if more than so many of them could hold one key.
const MOST_OVERLAPPING: usize = 16;
/// Sorting costs about as much as reading all keys so many times.
const PATIENCE: usize = 32;

/// `tangled_for` counts the changes to the store that have left it tangled.
pub fn untangle(
    table: &Table,
    active: Vec<Segment>,
    tangled_for: &mut usize,
    writer: &Writer<'_>,
) -> Result<Vec<Segment>> {
    let key = table.key_columns();
    let large = |segment: &Segment| !segment.file.cold && !writer.grain().is_small(segment);
    let bounded = active.iter().enumerate().filter(|(_, segment)| large(segment));
    let bounded = bounded
        .filter_map(|(index, segment)| Some((segment.partition(table), index, Bounds::of(segment, &key)?)));
    let mut tangled = vec![false; active.len()];
    for (_, partition) in
        &bounded.sorted_by(|a, b| a.0.cmp(&b.0)).chunk_by(|(partition, ..)| partition.clone())
    {
        let (segments, bounds): (Vec<_>, Vec<_>) =
            partition.map(|(_, index, bounds)| (index, bounds)).unzip();
        if deepest_overlap(&bounds) > writer.grain().at_most(MOST_OVERLAPPING) {
            segments.into_iter().for_each(|index| tangled[index] = true);
        }
    }
    *tangled_for = if tangled.contains(&true) { *tangled_for + 1 } else { 0 };
    if *tangled_for < writer.grain().at_most(PATIENCE) {
        return Ok(active);
    }
    *tangled_for = 0;
    let mut tangled = tangled.into_iter();
    let (tangled, mut kept): (Vec<_>, Vec<_>) =
        active.into_iter().partition(|_| tangled.next() == Some(true));
    kept.extend(rewrite(table, tangled, Heat::Hot, writer)?);
    Ok(kept)
}

fn deepest_overlap(bounds: &[Bounds]) -> usize {
    let ends = bounds.iter().map(|bounds| &bounds.highest).sorted().collect_vec();
    let starts = bounds.iter().map(|bounds| &bounds.lowest).sorted().enumerate();
    starts.map(|(before, start)| before + 1 - ends.partition_point(|end| *end < start)).max().unwrap_or(0)
}
