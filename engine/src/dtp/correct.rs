//! Corrects what was built from a source's requests, after those were deleted, replaced or cut.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    carry::drop_outdated,
    compute::Attempt,
    route::{Job, Route},
};
use crate::{
    catalog::Space,
    draft::Draft,
    error::{Error, Result},
    ids::{ObjectId, RequestId, SetId},
    ledger::{Cleaned, Deleted, Origin, Part, Place, Receipt, Request, Status},
    query::Planner,
    report::{Report, counted},
    snapshot::Object,
    store::staging,
    table::Kind,
};

/// Which parts to compute again.
#[derive(Clone, Copy)]
pub enum Recompute<'a> {
    /// Those whose source has changed; of one DTP, or of all.
    Stale(Option<&'a ObjectId>),
    /// The same, but for those whose source request was replaced.
    StaleUnlessReplaced(&'a ObjectId),
    /// All of one DTP's, under today's definition.
    All(&'a ObjectId),
}

type Deliveries<'a> = HashMap<&'a Place, (&'a Request, &'a Part)>;

pub fn correct(
    draft: &Draft<'_>,
    target: &mut Object,
    source: &Object,
    which: Recompute<'_>,
    report: &mut Report,
) -> Result<()> {
    let (only, forced) = match which {
        Recompute::Stale(dtp) => (dtp, false),
        Recompute::StaleUnlessReplaced(dtp) => (Some(dtp), false),
        Recompute::All(dtp) => (Some(dtp), true),
    };
    let spares_replaced = matches!(which, Recompute::StaleUnlessReplaced(_));
    let replaced = source.parts(|request| spares_replaced && request.status() == Status::Replaced);
    let deliveries: Deliveries<'_> = replaced
        .into_iter()
        .chain(source.deliveries())
        .map(|delivery| (&delivery.1.place, delivery))
        .collect();
    let from_psa = source.table.kind == Kind::Psa;
    let concerned = |request: &Request| {
        request.source() == Some(&source.id)
            && request.deleted.is_none()
            && only.is_none_or(|dtp| request.dtp() == Some(dtp))
    };

    // Deleting a request brings back those that it replaced, which may have lost their source too.
    loop {
        let orphaned = |request: &&Request| {
            let mut read = request
                .parts
                .iter()
                .filter(|part| matches!(part.receipt, Receipt::Delivery { .. }))
                .peekable();
            let is_gone =
                |part: &Part| part.receipt.place().is_some_and(|place| !deliveries.contains_key(place));
            concerned(request)
                && (from_psa || request.is_live())
                && read.peek().is_some()
                && read.all(is_gone)
        };
        let orphans = target.requests.values().filter(orphaned).map(|request| request.id).collect_vec();
        if orphans.is_empty() {
            break;
        }
        for &id in &orphans {
            check_unfolded(target, id)?;
            if step_in(target.request_mut(id), &deliveries) {
                continue;
            }
            target.request_mut(id).deleted = Some(Deleted::WithItsCause);
            report.note(format!(
                "deleted request {id} of `{}`, since what it was built from is gone",
                target.name
            ));
        }
        orphans.into_iter().try_for_each(|id| target.settle(id).map(drop))?;
    }

    // A replaced request shows until the one that replaces it is activated.
    let shows =
        |request: &Request| from_psa && !forced && request.parts.iter().any(|part| part.applied.is_some());
    let live = target
        .requests
        .values()
        .filter(|request| concerned(request) && (request.is_live() || shows(request)));
    let mut work = Vec::new();
    for request in live {
        let mut stale = Vec::new();
        for (index, part) in request.parts.iter().enumerate() {
            let Receipt::Delivery { place, edition } = &part.receipt else { continue };
            match deliveries.get(place) {
                Some((cleaned, _)) if cleaned.cleaned.is_some() && forced => {
                    return Err(source.cleaned_away(cleaned.id, "is needed"));
                }
                Some((cleaned, _)) if cleaned.cleaned.is_some() => {}
                now if forced || now.map(|(_, part)| part.shown()) != *edition => stale.push(index),
                _ => {}
            }
        }
        work.extend((!stale.is_empty()).then_some((request.id, stale)));
    }
    for (id, stale) in work {
        check_unfolded(target, id)?;
        recompute(draft, target, source, &deliveries, (id, &stale), forced, report)?;
        if !forced {
            report.note(format!("corrected request {id} of `{}`", target.name));
        }
    }
    Ok(())
}

/// Lets the newest delivery that a request had skipped take the place of the one that it has lost.
fn step_in(request: &mut Request, deliveries: &Deliveries<'_>) -> bool {
    let selection = &request.selection;
    let fits = |part: &&mut Part| {
        let skipped =
            part.receipt.place().filter(|_| part.receipt.is_passed()).and_then(|place| deliveries.get(place));
        skipped.is_some_and(|(from, _)| from.cleaned.is_none() && from.within().covers(selection))
    };
    let Some(part) = request.parts.iter_mut().rfind(fits).filter(|_| request.cleaned.is_none()) else {
        return false;
    };
    part.receipt =
        Receipt::Delivery { place: part.receipt.place().cloned().unwrap_or_default(), edition: None };
    request.place = part.place.clone();
    true
}

fn check_unfolded(target: &Object, id: RequestId) -> Result<()> {
    let request = &target.requests[&id];
    match request.cleaned {
        Some(Cleaned::Folded) if request.is_live() => {
            Err(target.cleaned_away(id, "would have to be corrected"))
        }
        _ => Ok(()),
    }
}

/// Computes the `stale` parts of a request again, each in its place.
fn recompute(
    draft: &Draft<'_>,
    target: &mut Object,
    source: &Object,
    deliveries: &Deliveries<'_>,
    (id, stale): (RequestId, &[usize]),
    forced: bool,
    report: &mut Report,
) -> Result<()> {
    let mut request = target.requests[&id].clone();
    let Origin::Dtp { dtp, variables, .. } = request.origin.clone() else { return Ok(()) };
    let source_of =
        |index: usize| request.parts[index].receipt.place().and_then(|place| deliveries.get(place));
    let (present, gone): (Vec<usize>, Vec<usize>) =
        stale.iter().partition(|&&index| source_of(index).is_some());

    let (mut parts, mut verdict) = (Vec::new(), None);
    let mut selection = request.selection.clone();
    if !present.is_empty() {
        let defined =
            draft.dtp_of(&dtp).filter(|dtp| dtp.source.name == source.name && dtp.target.name == target.name);
        let defined = defined.ok_or_else(|| {
            Error::refused(
                format!(
                    "request {id} of `{}` must be corrected, but its DTP `{}` is no longer defined",
                    target.name,
                    draft.name_of(Space::Dtp, &dtp)
                ),
                format!("define it again, or take the request out with `deltachain delete-request {id}`"),
            )
        })?;
        let route = Route::new(draft, defined, source, &target.table, variables.as_deref())?;
        let sources = present.iter().filter_map(|&index| source_of(index)).collect_vec();
        let today = (forced && !defined.filter_moves())
            .then(|| Planner::new(draft).selection(&defined.def.filter, &source.table));
        let today = today.transpose()?;
        if let Some(today) = &today {
            selection = today.and(sources[0].0.within());
        }
        let filter = route.own(&selection);
        let mut jobs: Vec<Job> = sources
            .iter()
            .map(|(from, part)| route.delivery_job(target, from, part, &filter))
            .try_collect()?;
        // Corrections by hand hold for the rows that they were made on.
        let corrections = present.iter().zip(&jobs).map(|(&index, job)| {
            let part = &request.parts[index];
            if part.receipt == job.receipt { part.corrected } else { SetId::EMPTY }
        });
        let corrections = corrections.collect_vec();
        jobs.iter_mut()
            .zip(&corrections)
            .try_for_each(|(job, corrected)| route.apply_corrections(draft, job, *corrected))?;
        let first = &request.parts[present[0]].place;
        let earlier = target.stacks(&dtp).into_iter().filter(|(_, part)| part.place < *first);
        let stacks: Vec<Job> = earlier.map(|(old, part)| route.stack_job(old, part)).try_collect()?;
        let computed = route.compute(draft, &jobs, Attempt::First(&stacks))?;
        parts = computed.parts;
        parts.iter_mut().zip(corrections).for_each(|(part, corrected)| part.corrected = corrected);
        let stacked = parts.iter().map(|part| part.stacked).sum();
        if stacked > 0 {
            report.note(format!(
                "request {id} has {} on the error stack of `{}`",
                counted(stacked, "row"),
                defined.name
            ));
        }
        if let Origin::Dtp { within, definition, .. } = &mut request.origin {
            if target.table.delivers() {
                *within = route.translated(&selection);
            }
            if let Some(today) = &today {
                *definition = route.binding_definition(today);
            }
        }
        verdict = Some((route, computed.errors));
    }

    let emptied = |index: usize| {
        let place = request.parts[index].receipt.place().cloned().unwrap_or_default();
        (index, Part { receipt: Receipt::Delivery { place, edition: None }, ..Part::default() })
    };
    for (index, part) in gone.into_iter().map(emptied).chain(present.into_iter().zip(parts)).collect_vec() {
        let (place, applied) = (request.parts[index].place.clone(), request.parts[index].applied);
        // Rows that were retried from its error stack are in the new part, or back on the stack.
        for retried in request.parts.iter_mut().filter(|other| other.place.is_annex_of(&place)) {
            (retried.rows, retried.count, retried.kept) = (SetId::EMPTY, 0, None);
        }
        let kept = staging::kept(draft, &target.table, target, &place, part.rows)?;
        request.parts[index] = Part { place, applied, kept, ..part };
    }
    request.selection = selection;
    drop_outdated(draft, &target.table, &mut request)?;

    // What held the request back may be gone with its old rows.
    let was_red = request.red.is_some();
    if let Some((route, errors)) = verdict.filter(|_| was_red) {
        let untouched = request.parts.iter().enumerate().filter(|(index, _)| !stale.contains(index));
        let errors = errors + untouched.map(|(_, part)| part.stacked).sum::<u64>();
        request.red = route.why_red(target, &request, Some(&target.doomed_by(&request)), errors);
        report.note(match &request.red {
            Some(why) => format!("request {id} stays red: {why}; `deltachain release {id}` lets it through"),
            None if target.table.defers() => {
                format!("request {id} is green now, and the next activation applies it")
            }
            None => format!("request {id} is green now"),
        });
    }
    target.requests.insert(id, request);
    target.settle(id).map(drop)
}
