//! The archive: active rows in cold files, in ranges that are locked against changes.

use super::compact::rewrite;
use crate::{
    draft::Draft,
    error::{Error, Result},
    ledger::{Origin, Request},
    parallel,
    selection::Selection,
    snapshot::Object,
    storage::{Heat, Segment, count},
};

pub fn locks(store: &Object) -> impl Iterator<Item = &Request> {
    store.requests.values().filter(|request| matches!(request.origin, Origin::Archive) && request.is_live())
}

/// Refuses a change whose `images` lie in an archived range.
pub(super) fn check_locks(store: &Object, images: &[Segment]) -> Result<()> {
    for lock in locks(store) {
        for image in images {
            if !image.select(&lock.selection, &store.table)?.is_empty() {
                return Err(Error::refused(
                    format!(
                        "this would change rows of `{}` that request {} has archived ({})",
                        store.name, lock.id, lock.selection
                    ),
                    format!(
                        "`deltachain delete-request {}` unlocks them; `deltachain requests {}` shows what waits",
                        lock.id, store.name
                    ),
                ));
            }
        }
    }
    Ok(())
}

/// Moves rows to cold files or back, so that the cold ones are those in locked ranges. Counts the
/// rows that were moved.
pub fn arrange(draft: &Draft<'_>, store: &mut Object) -> Result<u64> {
    let locked: Vec<&Selection> = locks(store).map(|lock| &lock.selection).collect();
    let split = |segment: &Segment| {
        let mut inside = roaring::RoaringBitmap::new();
        for selection in &locked {
            inside |= segment.select(selection, &store.table)?;
        }
        let outside = &segment.rows - &inside;
        let (stays, moves) = if segment.file.cold { (inside, outside) } else { (outside, inside) };
        Ok((segment.with_rows(stays), segment.with_rows(moves)))
    };
    let (mut active, moving): (Vec<_>, Vec<_>) =
        parallel::map(&draft.segments(store.head.active)?, true, split)?.into_iter().unzip();
    let moved = count(&moving);
    if moved > 0 {
        let (thawing, freezing) = moving.into_iter().partition(|segment| segment.file.cold);
        active.extend(rewrite(&store.table, freezing, Heat::Cold, draft.hands())?);
        active.extend(rewrite(&store.table, thawing, Heat::Hot, draft.hands())?);
        store.head.active = draft.set(active);
    }
    Ok(moved)
}
