//! Keeps a store's active data equal to its live requests, applied in order.

pub mod archive;
pub mod base;
mod compact;
mod parts;
pub mod staging;
mod tangle;

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    draft::Draft,
    error::Result,
    ledger::{LogEntry, Request},
    reconcile::{Reconciled, Scope, reconcile},
    report::Changes,
    snapshot::Object,
    storage::Segment,
};

pub use compact::{Urgency, compact};
use parts::steps;
pub use parts::wanted;

/// Brings the active data up to date with the ledger, and logs the net change. Gives `None` if it
/// was up to date, or the store has no active data.
pub fn catch_up(draft: &Draft<'_>, store: &mut Object) -> Result<Option<Changes>> {
    let Some(reconciled) = reconcile_difference(draft, store)? else { return Ok(None) };
    archive::check_locks(store, &reconciled.images)?;
    let changes = reconciled.changes();

    let applied =
        |request: &Request| request.parts.iter().map(|part| wanted(store, request, part)).collect_vec();
    let applied = store.requests.values().map(applied).collect_vec();
    for (request, applied) in store.requests.values_mut().zip(applied) {
        request.parts.iter_mut().zip(applied).for_each(|(part, applied)| part.applied = applied);
    }
    let before = store.head.active;
    let active = compact(&store.table, reconciled.active, Urgency::Amortised, draft)?;
    let active = tangle::untangle(
        &store.table,
        active,
        &reconciled.images,
        &mut store.ledger.head.read_in_vain,
        draft,
    )?;
    store.head.active = draft.set(active);
    if store.table.logs() && changes != Changes::default() {
        let entry = LogEntry { images: draft.set(reconciled.images), before, after: store.head.active };
        store.log.insert(draft.next_id(), entry);
    }
    Ok(Some(changes))
}

/// Picks the least work that applies what is missing and withdraws what no longer belongs.
fn reconcile_difference(draft: &Draft<'_>, store: &Object) -> Result<Option<Reconciled>> {
    let parts = store
        .parts(|_| true)
        .into_iter()
        .map(|(request, part)| (request, part, wanted(store, request, part)));
    let parts = parts.filter(|(_, part, wanted)| wanted.or(part.applied).is_some()).collect_vec();
    let Some(first_change) = parts.iter().position(|(_, part, wanted)| part.applied != *wanted) else {
        return Ok(None);
    };
    let (unchanged, rest) = parts.split_at(first_change);
    let changed = || rest.iter().filter(|(_, part, wanted)| part.applied != *wanted);
    let only_added = rest.iter().all(|(_, part, _)| part.applied.is_none());
    let active = draft.segments(store.head.active)?;

    if let [(request, ..)] = rest
        && only_added
        && request.is_deletion()
    {
        let rows =
            crate::parallel::map(&active, true, |segment| segment.select(&request.selection, &store.table))?;
        return Ok(Some(Reconciled::removing(&active, rows)));
    }

    let any_stays =
        parts.iter().any(|(request, part, wanted)| request.holds_rows() && part.applied == *wanted);
    let (scope, folded) = if changed().any(|(request, ..)| request.is_deletion()) {
        (Scope::All, &parts[..])
    } else if only_added {
        (Scope::Append, &parts[unchanged.len()..])
    } else if any_stays {
        let withdrawn = changed().filter_map(|(_, part, _)| part.applied).map(|set| draft.segments(set));
        let withdrawn: Vec<Arc<Vec<Segment>>> = withdrawn.try_collect()?;
        (
            Scope::Keys(Arc::new(withdrawn.iter().flat_map(|segments| segments.iter().cloned()).collect())),
            &parts[..],
        )
    } else {
        (Scope::All, &parts[..])
    };

    let steps = steps(draft, folded, |(_, part, wanted)| part.applied != *wanted)?;
    reconcile(&store.table, &active, &steps, &scope, draft.hands()).map(Some)
}
