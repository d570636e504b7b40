//! The images that lead from one list of segments to another. Rows that both share are never read.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;

use crate::{
    draft::Draft,
    error::Result,
    fold::Rules,
    mode::RecordMode,
    reconcile::{Scope, Step, reconcile},
    storage::Segment,
    table::Table,
};

pub fn difference(
    table: &Table,
    old: &[Segment],
    new: &[Segment],
    draft: &Draft<'_>,
) -> Result<Vec<Segment>> {
    let (gone, come) = unshared(table, old, new);
    let all_as = |mode, segments: Vec<Segment>| segments.into_iter().map(move |rows| rows.with_mode(mode));
    if !table.is_keyed() {
        return Ok(all_as(RecordMode::Reverse, gone).chain(come).collect());
    }
    if gone.is_empty() {
        return Ok(all_as(RecordMode::New, come).collect());
    }
    // A row may have gone and come only because it was compacted, or computed again.
    let steps = [Step::Rows { segments: Arc::new(come), rules: &Rules::RESTORING, new: true }];
    Ok(reconcile(table, &gone, &steps, &Scope::All, draft.hands())?.images)
}

/// The rows that only `old` has, and those that only `new` has. A row that is there twice counts twice.
fn unshared(table: &Table, old: &[Segment], new: &[Segment]) -> (Vec<Segment>, Vec<Segment>) {
    let (mut gone, mut come) = (old.to_vec(), new.to_vec());
    let by_file: HashMap<&str, Vec<usize>> =
        old.iter().enumerate().map(|(index, segment)| (segment.file.name.as_str(), index)).into_group_map();
    for new in &mut come {
        for &index in by_file.get(new.file.name.as_str()).into_iter().flatten() {
            let old = &mut gone[index];
            if table.fields.iter().all(|field| old.slot(&field.id) == new.slot(&field.id)) {
                let shared = &old.rows & &new.rows;
                old.rows -= &shared;
                new.rows -= shared;
            }
        }
    }
    for segments in [&mut gone, &mut come] {
        segments.retain(|segment| !segment.is_empty());
    }
    (gone, come)
}
