//! Computes all of a store's requests again from its feeders.

use itertools::Itertools;

use super::{
    correct::{Recompute, correct},
    plan::{DeletePrevious, Intent, Order},
    route::Route,
    run::run,
};
use crate::{
    definition::Which,
    draft::Draft,
    error::{Error, Result},
    ids::{RequestId, SetId},
    ledger::{Among, Cleaned, Deleted, Origin, Receipt, Request},
    model::Dtp,
    query::Planner,
    report::Report,
    snapshot::Object,
    table::Kind,
};

/// Computes all requests of a store again. `sources` are those of its DTPs.
pub fn refeed_all(
    draft: &Draft<'_>,
    store: &mut Object,
    sources: &[Object],
    report: &mut Report,
) -> Result<()> {
    let feeders = draft.context.model.dtps_into(&store.name).collect_vec();
    let unfolded = clear(draft, store, &feeders, report)?;
    // Deltas first: one that carried on from full loads takes their place.
    for dtp in feeders.iter().sorted_by_key(|dtp| !dtp.is_delta()) {
        let source = sources.iter().find(|source| source.name == dtp.source.name);
        source.map(|source| refeed(draft, store, dtp, source, report)).transpose()?;
    }
    for id in unfolded {
        let request = store.request_mut(id);
        request.cleaned = (!request.is_live()).then_some(Cleaned::Dropped);
    }
    report
        .failure
        .take()
        .map_or(Ok(()), |failure| Err(Error::refused(failure.reason, failure.help.unwrap_or_default())))
}

/// Drops what cannot be carried into the rebuilt store. Gives the requests that were folded into its
/// base, whose rows are now missing.
fn clear(
    draft: &Draft<'_>,
    store: &mut Object,
    feeders: &[&Dtp],
    report: &mut Report,
) -> Result<Vec<RequestId>> {
    let reshaped = store.breach().is_some();
    store.adopt_shape();
    if reshaped {
        (store.head.active, store.head.generation) = (SetId::EMPTY, draft.next_id());
        store.log.clear();
        report.note(
            "its shape has changed, so its change log starts anew, and what it feeds is \
             recomputed with the next delta",
        );
    }
    let is_fed = |request: &Request| {
        feeders.iter().any(|dtp| {
            request.dtp() == Some(&draft.dtp_id(dtp))
                && request.source() == Some(&draft.object_id(&dtp.source))
        })
    };
    let (mut unfolded, mut deleted) = (Vec::new(), Vec::new());
    for request in store.requests.values_mut() {
        let goes = match request.origin {
            Origin::Base { .. } => true,
            Origin::Archive => reshaped,
            Origin::Dtp { .. } => !is_fed(request),
            Origin::Load { .. } => true,
            Origin::Delete => false,
        };
        if goes && request.deleted.is_none() {
            request.deleted = Some(Deleted::WithItsCause);
            deleted.push(request.id);
            if request.dtp().is_some() && request.replaced_by.is_none() {
                report.note(format!("deleted request {}, whose DTP no longer feeds the store", request.id));
            }
        }
        if request.cleaned == Some(Cleaned::Folded) {
            request.cleaned = None;
            unfolded.push(request.id);
        }
        if reshaped {
            request.parts.iter_mut().for_each(|part| part.applied = None);
        }
    }
    deleted.into_iter().try_for_each(|id| store.settle(id).map(drop))?;
    if reshaped {
        store.requests.values_mut().filter(|request| !request.is_live()).for_each(Request::drop_rows);
    }
    Ok(unfolded)
}

fn refeed(
    draft: &Draft<'_>,
    store: &mut Object,
    dtp: &Dtp,
    source: &Object,
    report: &mut Report,
) -> Result<()> {
    let id = draft.dtp_id(dtp);
    let own = store
        .requests
        .values()
        .filter(|request| request.dtp() == Some(&id) && request.is_live())
        .cloned()
        .collect_vec();
    let today = || Planner::new(draft).selection(&dtp.def.filter, &source.table);
    let fetch = |store: &mut Object, saved: Option<&str>, delete_previous, selection, report: &mut Report| {
        let route = Route::new(draft, dtp, source, &store.table, saved)?;
        run(draft, &route, store, &Order { intent: Intent::Rebuild, delete_previous, selection }, report)
    };

    if dtp.follows_log() {
        return fetch(store, None, DeletePrevious::Nowhere, today()?, report);
    }
    if source.table.kind == Kind::Psa || dtp.is_delta() {
        correct(draft, store, source, Recompute::All(&id), report)?;
        // What still waits is fetched as the DTP's last run would have.
        let rule = own
            .last()
            .and_then(|last| last.replaces.iter().find(|rule| matches!(rule.among, Among::Dtps(_))));
        let would_double =
            dtp.flow.full_loads && rule.is_none() && !own.is_empty() && !store.table.snapshot && dtp.sums();
        if dtp.is_delta() && !dtp.filter_moves() && !would_double {
            let first = (own.is_empty() && dtp.flow.full_loads && dtp.sums() && !dtp.def.accumulate)
                .then_some(Which::Covered);
            let delete_previous =
                rule.map(|rule| rule.which).or(first).map_or(DeletePrevious::Nowhere, DeletePrevious::Before);
            fetch(store, None, delete_previous, today()?, report)?;
        }
        return Ok(());
    }

    // A store or a view is not what it was, so each selection is read as it is today.
    if dtp.def.accumulate {
        if own
            .iter()
            .flat_map(|request| &request.parts)
            .any(|part| part.rows == SetId::EMPTY && part.count > 0 && part.receipt != Receipt::Carried)
        {
            return Err(store.cleaned_away(own[0].id, "cannot be read from its source again"));
        }
        report.note(format!(
            "the requests of `{}` stay as they are: it accumulates states that its source no longer has",
            dtp.name
        ));
        return Ok(());
    }
    let skipped = if dtp.filter_moves() { 0 } else { own.len().saturating_sub(1) };
    for (index, request) in own.iter().enumerate().skip(skipped) {
        if own[index + 1..].iter().all(|newer| !newer.selection.covers(&request.selection)) {
            let (which, selection) = if dtp.filter_moves() {
                (Which::Covered, request.selection.clone())
            } else {
                (Which::All, today()?)
            };
            fetch(store, request.variables(), DeletePrevious::Before(which), selection, report)?;
        }
    }
    Ok(())
}
