//! Which parts belong in a store's active data.

use crate::{
    error::Result,
    ids::SetId,
    ledger::{Cleaned, Origin, Part, Request},
    reconcile::Step,
    snapshot::{Object, Snapshot},
};

/// A part, with the rows of it that belong in the active data.
pub type Wanted<'a> = (&'a Request, &'a Part, Option<SetId>);

/// The rows of a part that belong in the active data. A selective deletion has none, but takes part.
pub fn wanted(store: &Object, request: &Request, part: &Part) -> Option<SetId> {
    let shows = |request: &Request| request.activated || !store.table.defers();
    let replacer = |request: &Request| store.requests.get(&request.replaced_by?);
    let replaced = std::iter::successors(replacer(request), |request| replacer(request)).any(shows);
    let takes_part = match request.origin {
        _ if request.cleaned == Some(Cleaned::Folded) || !store.table.is_keyed() => false,
        Origin::Archive => false,
        // Emptying a store replaces all before it, and leaves nothing to do.
        Origin::Delete => !request.selection.is_everything(),
        _ => part.rows != SetId::EMPTY,
    };
    (takes_part && request.deleted.is_none() && request.red.is_none() && shows(request) && !replaced)
        .then_some(part.rows)
}

/// The steps that fold `parts`. `is_new` picks those whose keys are to be reconciled.
pub fn steps<'a>(
    snapshot: &Snapshot<'_>,
    parts: &[Wanted<'a>],
    is_new: impl Fn(&Wanted<'a>) -> bool,
) -> Result<Vec<Step<'a>>> {
    let mut steps = Vec::new();
    for entry @ &(request, part, wanted) in parts {
        match wanted {
            Some(_) if request.is_deletion() => steps.push(Step::Delete(&request.selection)),
            Some(set) => steps.push(Step::Rows {
                segments: snapshot.segments(set)?,
                rules: &part.rules,
                new: is_new(entry),
            }),
            None => {}
        }
    }
    Ok(steps)
}
