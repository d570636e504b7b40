//! Selective deletion in a staging store, which shows its requests as they are.

use crate::{
    definition::StoreType,
    draft::Draft,
    error::Result,
    ids::SetId,
    ledger::{Ledger, Place, Request},
    selection::Selection,
    snapshot::Object,
    storage::{Segment, count},
    table::Table,
};

/// The rows of `set` that none of `selections` takes; the same set if that is all of them.
fn cut(draft: &Draft<'_>, table: &Table, set: SetId, selections: &[&Selection]) -> Result<(SetId, u64)> {
    let before = draft.segments(set)?;
    let mut after: Vec<Segment> = before.to_vec();
    for (segment, selection) in itertools::iproduct!(0..after.len(), selections) {
        let taken = after[segment].select(selection, table)?;
        after[segment].rows -= taken;
    }
    let removed = count(&before) - count(&after);
    Ok((if removed == 0 { set } else { draft.set(after) }, removed))
}

/// Applies a new deletion to all parts, and counts the rows that reports lose.
pub fn delete(draft: &Draft<'_>, store: &mut Object, selection: &Selection) -> Result<u64> {
    let mut removed = 0;
    for request in store.ledger.requests.values_mut().filter(|request| request.deleted.is_none()) {
        let shows = request.is_green();
        for part in &mut request.parts {
            let (kept, rows) = cut(draft, &store.table, part.shown(), &[selection])?;
            part.kept = Some(kept).filter(|kept| *kept != part.rows);
            removed += if shows { rows } else { 0 };
        }
    }
    Ok(removed)
}

/// What the deletions placed after `place` leave of a part's rows, if they take any.
pub fn kept(
    draft: &Draft<'_>,
    table: &Table,
    ledger: &Ledger,
    place: &Place,
    rows: SetId,
) -> Result<Option<SetId>> {
    if !table.is(StoreType::Staging) {
        return Ok(None);
    }
    let applies = |request: &&Request| {
        request.is_deletion()
            && request.is_live()
            && request.place > *place
            && !request.selection.is_everything()
    };
    let selections: Vec<_> =
        ledger.requests.values().filter(applies).map(|request| &request.selection).collect();
    Ok(Some(cut(draft, table, rows, &selections)?.0).filter(|kept| *kept != rows))
}

/// Works out anew what is left of the parts that have lost rows, after a deletion was taken back.
pub fn restore(draft: &Draft<'_>, store: &mut Object) -> Result<()> {
    let ledger = store.ledger.clone();
    let parts = store.ledger.requests.values_mut().flat_map(|request| &mut request.parts);
    for part in parts.filter(|part| part.kept.is_some()) {
        part.kept = kept(draft, &store.table, &ledger, &part.place, part.rows)?;
    }
    Ok(())
}
