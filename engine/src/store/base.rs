//! A store's base: the fold of its oldest requests, which then need no rows of their own.

use std::collections::HashSet;

use itertools::Itertools;

use super::{
    compact::{Urgency, compact},
    parts::{Wanted, steps, wanted},
};
use crate::{
    draft::Draft,
    error::Result,
    fold::Rules,
    ids::{RequestId, SetId},
    ledger::{Cleaned, Origin, Part, Place, Request},
    reconcile::{Scope, reconcile},
    snapshot::Object,
    table::Kind,
};

/// Folds the longest start of the store's order that is `settled` and can no longer change, up to
/// the `gap` that a DTP has yet to fill. Counts the requests.
pub fn fold_into_base(
    draft: &Draft<'_>,
    store: &mut Object,
    settled: &HashSet<RequestId>,
    gap: Option<&Place>,
) -> Result<usize> {
    let ids = foldable(draft, store, settled, gap);
    let is_base = |id: &RequestId| matches!(store.requests[id].origin, Origin::Base { .. });
    let (old_base, requests): (Vec<RequestId>, Vec<RequestId>) = ids.iter().partition(|id| is_base(id));
    if requests.is_empty() {
        return Ok(0);
    }
    let parts: Vec<Wanted<'_>> = store
        .parts(|request| ids.contains(&request.id))
        .into_iter()
        .map(|(request, part)| (request, part, part.applied))
        .collect();
    let place = parts
        .iter()
        .map(|(_, part, _)| &part.place)
        .chain(ids.iter().map(|id| &store.requests[id].place))
        .max()
        .cloned()
        .unwrap_or_default();

    let is_everything = store
        .requests
        .values()
        .all(|request| ids.contains(&request.id) || request.parts.iter().all(|part| part.applied.is_none()));
    let rows = if is_everything {
        store.head.active
    } else {
        let base =
            draft.segments(old_base.first().map_or(SetId::EMPTY, |id| store.requests[id].parts[0].rows))?;
        let (scope, folded) = match parts.iter().any(|(request, ..)| request.is_deletion()) {
            true => (Scope::All, &parts[..]),
            false => (Scope::Append, &parts[old_base.len()..]),
        };
        let reconciled =
            reconcile(&store.table, &base, &steps(draft, folded, |_| true)?, &scope, draft.hands())?;
        draft.set(compact(&store.table, reconciled.active, Urgency::Amortised, draft)?)
    };

    let dtp = |id: &RequestId| match &store.requests[id].origin {
        Origin::Base { dtp } => Some(dtp.clone()),
        Origin::Dtp { dtp, .. } => Some(Some(dtp.clone())),
        _ => None,
    };
    let origin = Origin::Base { dtp: ids.iter().filter_map(dtp).all_equal_value().ok().flatten() };
    let applied = Some(rows).filter(|rows| *rows != SetId::EMPTY);
    let part = Part { place: place.clone(), rules: Rules::RESTORING, rows, applied, ..Part::default() };
    let base = Request { place, parts: vec![part], activated: true, run: None, ..draft.new_request(origin) };

    store.requests.retain(|id, _| !old_base.contains(id));
    store.requests.insert(base.id, base);
    for id in &requests {
        let request = store.request_mut(*id);
        request.drop_rows();
        request.cleaned = Some(Cleaned::Folded);
    }
    Ok(requests.len())
}

fn foldable(
    draft: &Draft<'_>,
    store: &Object,
    settled: &HashSet<RequestId>,
    gap: Option<&Place>,
) -> HashSet<RequestId> {
    // A staging store's requests are what it passes on, and a snapshot's are all there to be replaced.
    if !store.table.is_keyed() || store.table.delivers() || store.table.snapshot {
        return HashSet::new();
    }
    let replacing: HashSet<_> = store
        .requests
        .values()
        .filter(|request| request.full && !request.replaces.is_empty())
        .filter_map(Request::dtp)
        .collect();
    let can_change = |request: &Request| {
        let from_staging = request
            .source()
            .and_then(|source| draft.table_of(source))
            .is_some_and(|source| source.delivers() && source.kind != Kind::Psa);
        let waits = !request.activated && store.table.defers()
            || request.parts.iter().any(|part| part.applied != wanted(store, request, part));
        !request.is_green()
            || waits
            || request.stacked() > 0
            || from_staging
            || request.dtp().is_some_and(|dtp| replacing.contains(dtp))
    };
    let takes_part = |request: &&Request| {
        let is_applied = request.parts.iter().any(|part| part.applied.is_some());
        !matches!(request.origin, Origin::Archive)
            && request.cleaned.is_none()
            && (request.is_live() || is_applied)
    };
    let (mut fixed, others): (Vec<&Request>, Vec<&Request>) = store
        .requests
        .values()
        .filter(takes_part)
        .partition(|request| settled.contains(&request.id) && !can_change(request));

    // The fold must end before the first part that stays apart, and between requests.
    let mut first_apart = others.into_iter().flat_map(places).chain(gap).min();
    while let Some(end) = first_apart {
        let reaching_past = fixed.extract_if(.., |request| places(request).any(|place| place >= end));
        first_apart = reaching_past.flat_map(places).min();
    }
    fixed.iter().map(|request| request.id).collect()
}

fn places(request: &Request) -> impl Iterator<Item = &Place> {
    request.parts.iter().map(|part| &part.place).chain([&request.place])
}
