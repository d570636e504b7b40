//! `rebuild`: computes a store afresh from its feeders, under today's definitions.

use itertools::Itertools;

use super::{activate::activate, delete_request::show, dtp::run};
use crate::{
    context::Context,
    definition::Which,
    draft::Draft,
    dtp::{DeletePrevious, Intent, Order, Recompute, Route, correct},
    engine::Engine,
    error::{Error, Result},
    ids::SetId,
    ledger::{Among, Cleaned, Deleted, Ledger, Origin, Receipt, Request},
    model::Dtp,
    parallel,
    query::Planner,
    report::Report,
    snapshot::Object,
    table::{Kind, Table},
};

impl Engine {
    /// For a source, it only takes over changed types, if the loaded rows fit them.
    pub fn rebuild(&self, context: Context<'_>, name: &str) -> Result<Report> {
        let table = context.model.object(name)?;
        self.change_any(context, |draft| {
            let mut report = Report::default();
            if table.kind == Kind::Psa {
                let psa = retyped(&draft, table, &mut report)?;
                return draft.commit(&[&psa], report);
            }
            let feeders = context.model.dtps_into(name).collect_vec();
            let sources = feeders.iter().map(|dtp| &dtp.source).unique_by(|source| &source.name);
            let sources: Vec<Object> =
                sources.map(|source| retyped(&draft, source, &mut report)).try_collect()?;

            let mut store = draft.object_as_defined(table)?;
            let unfolded = clear(&draft, &mut store, &feeders, &mut report)?;
            // Deltas first: one that carried on from full loads takes their place.
            for dtp in feeders.iter().sorted_by_key(|dtp| !dtp.is_delta()) {
                let source = sources.iter().find(|source| source.name == dtp.source.name);
                source.map(|source| refeed(&draft, &mut store, dtp, source, &mut report)).transpose()?;
            }
            for id in unfolded {
                let request = store.request_mut(id);
                request.cleaned = (!request.is_live()).then_some(Cleaned::Dropped);
            }
            if let Some(failure) = report.failure {
                return Err(Error::refused(failure.reason, failure.help.unwrap_or_default()));
            }

            report.note(format!("rebuilt `{}`", store.name));
            report.rows = 0;
            if store.table.defers() {
                activate(&draft, &mut store, &mut report)?;
                report.note(format!("`{}`: {}", store.name, report.changes.unwrap_or_default()));
            } else {
                show(&draft, &mut store, &mut report)?;
            }
            let psas = sources.iter().filter(|source| source.table.kind == Kind::Psa);
            let ledgers: Vec<&Ledger> = psas.chain([&store]).map(|object| &object.ledger).collect();
            draft.commit(&ledgers, report)
        })
    }
}

/// A feeder under today's definition. A PSA's files stay as they are, and are converted as they are read.
fn retyped(draft: &Draft<'_>, table: &Table, report: &mut Report) -> Result<Object> {
    let mut psa = draft.object_as_defined(table)?;
    let Some(breach) = psa.breach().filter(|_| table.kind == Kind::Psa) else { return draft.object(table) };
    for (request, part) in psa.deliveries() {
        let read = parallel::map(&draft.segments(part.rows)?, true, |segment| {
            segment.read_all(&psa.table.fields).map(drop)
        });
        read.map_err(|cause| match cause {
            Error::Computation(cause) => Error::refused(
                format!("request {} of `{}` does not fit the new types: {cause}", request.id, psa.name),
                "take the edit back, or define a new source",
            ),
            other => other,
        })?;
    }
    psa.adopt_shape();
    report.note(format!("`{}` is read in its new types: {breach}", psa.name));
    Ok(psa)
}

/// Drops what cannot be carried into the rebuilt store. Gives the requests that were folded into its
/// base, whose rows are now missing.
fn clear(
    draft: &Draft<'_>,
    store: &mut Object,
    feeders: &[&Dtp],
    report: &mut Report,
) -> Result<Vec<crate::RequestId>> {
    let reshaped = store.breach().is_some();
    store.adopt_shape();
    if reshaped {
        (store.head.active, store.head.generation) = (SetId::EMPTY, draft.next_id());
        store.log.clear();
        report.note("its shape has changed, so its change log starts anew, and what it feeds is recomputed with the next delta");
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
