//! Plans a DTP that reads requests: from a PSA or a staging store.

use std::collections::HashSet;

use itertools::Itertools;

use super::{
    plan::{Consignment, DeletePrevious, Intent, Order, Plan},
    route::{Job, Route},
};
use crate::{
    definition::{Init, RequestChoice, StoreType, Which},
    error::{Error, Result},
    ids::ObjectId,
    ledger::{Cleaned, Ledger, Part, Place, Receipt, Request},
    report::counted,
    selection::Selection,
    snapshot::Object,
};

/// The places of the source's parts that a delta DTP need not fetch.
pub fn fetched_places<'a>(
    target: &'a Ledger,
    dtp: &'a ObjectId,
    source: &ObjectId,
    once: bool,
) -> HashSet<&'a Place> {
    let requests = target
        .requests_of(dtp, once)
        .filter(|request| request.has_fetched(once) && request.source() == Some(source));
    requests.flat_map(|request| &request.parts).filter_map(|part| part.receipt.place()).collect()
}

/// The parts of one source request that wait.
struct Waiting<'a> {
    request: &'a Request,
    parts: Vec<&'a Part>,
    /// The DTP's filter within the request's own selection.
    selection: Selection,
    full: bool,
    read: bool,
}

impl Route<'_> {
    pub(super) fn plan_deliveries(&self, target: &Object, order: &Order) -> Result<Plan> {
        let (def, mut plan) = (&self.dtp.def, Plan::default());
        let mut waiting = self.waiting(target, order, &mut plan.notes);
        let first_run = !target.requests_of(&self.id, def.once).any(|request| request.has_fetched(def.once));
        let initialises = first_run && def.init == Init::WithoutData;
        if order.intent == Intent::Mark || initialises {
            if let Some(end) = self.read_by_full_loads(target).filter(|_| order.intent != Intent::Mark) {
                waiting.iter_mut().for_each(|waiting| waiting.parts.retain(|part| part.place <= end));
                waiting.retain(|waiting| !waiting.parts.is_empty());
            }
            plan.notes.push(format!(
                "marked {} of `{}` as fetched",
                counted(waiting.len() as u64, "request"),
                self.source.name
            ));
            let jobs =
                waiting.iter().flat_map(|waiting| &waiting.parts).map(|part| passed(part)).collect_vec();
            if initialises || !jobs.is_empty() {
                plan.consignments.push(Consignment {
                    selection: order.selection.clone(),
                    jobs,
                    ..Consignment::default()
                });
            }
            return Ok(plan);
        }

        let choice = self.choice(order);
        self.choose(&mut waiting, target, order, &mut plan.notes);
        let mut skipped = Vec::new();
        for waiting in waiting {
            if !waiting.read {
                // It keeps its place, in case it has to step in for the one that covers it.
                let in_place = |part: &&Part| Job {
                    place: self.old_place(target, &part.place).ok().flatten(),
                    ..passed(part)
                };
                skipped.extend(waiting.parts.iter().filter(|_| self.dtp.is_delta()).map(in_place));
                continue;
            }
            if waiting.request.cleaned.is_some() {
                return Err(Error::refused(
                    format!(
                        "DTP `{}` needs request {} of `{}`, but `cleanup` has freed its rows",
                        self.dtp.name, waiting.request.id, self.source.name
                    ),
                    format!(
                        "feed `{}` from a store that has the data, or start a delta from here with \
                         `deltachain mark-fetched {}`",
                        target.name, self.dtp.name
                    ),
                ));
            }
            let jobs = waiting.parts.iter().map(|part| {
                let place = if self.dtp.is_delta() { self.old_place(target, &part.place)? } else { None };
                Ok(Job { place, ..self.delivery_job(target, waiting.request, part, &order.selection)? })
            });
            let jobs = skipped.drain(..).map(Ok).chain(jobs).collect::<Result<Vec<_>>>()?;
            let full = waiting.full || !self.dtp.is_delta();
            // Two full deliveries in one request could neither replace each other nor be told apart.
            let stands_alone = choice == RequestChoice::Each
                || waiting.request.opening
                || waiting.request.restarts
                || waiting.full && (self.dtp.sums() || target.table.delivers());
            match plan.consignments.last_mut() {
                Some(last)
                    if !stands_alone
                        && (&last.selection, last.full) == (&waiting.selection, full)
                        && !last.jobs.iter().any(|job| job.opening) =>
                {
                    last.jobs.extend(jobs);
                }
                _ => plan.consignments.push(Consignment {
                    selection: waiting.selection,
                    full,
                    jobs,
                    supersedes: match waiting.request.restarts && !full {
                        true => self.superseding(target, Which::Overlapping),
                        false => Vec::new(),
                    },
                }),
            }
        }
        if !skipped.is_empty() {
            plan.consignments.push(Consignment {
                selection: order.selection.clone(),
                jobs: skipped,
                ..Consignment::default()
            });
        }
        Ok(plan)
    }

    fn waiting(&self, target: &Object, order: &Order, notes: &mut Vec<String>) -> Vec<Waiting<'_>> {
        let def = &self.dtp.def;
        let fetched = if self.dtp.is_delta() {
            fetched_places(target, &self.id, &self.source.id, def.once)
        } else {
            HashSet::new()
        };
        let unfetched =
            self.source.deliveries().into_iter().filter(|(_, part)| !fetched.contains(&part.place));
        let mut waiting = Vec::new();
        for (_, parts) in &unfetched.chunk_by(|(request, _)| request.id) {
            let (requests, parts): (Vec<&Request>, _) = parts.unzip();
            let request = requests[0];
            if request.red.is_none() {
                waiting.push(Waiting {
                    request,
                    parts,
                    selection: order.selection.and(request.within()),
                    // Rows that join a full request later are not the whole state again.
                    full: request.full && request.parts.iter().all(|part| !fetched.contains(&part.place)),
                    read: true,
                });
                continue;
            }
            let verb = if def.all_green { "passed over" } else { "stopped before" };
            notes.push(format!("{verb} the red request {} of `{}`", request.id, self.source.name));
            if !def.all_green {
                break;
            }
        }
        waiting
    }

    /// Leaves in `waiting` what this run deals with, and tells which of that it reads.
    fn choose(
        &self,
        waiting: &mut Vec<Waiting<'_>>,
        target: &Object,
        order: &Order,
        notes: &mut Vec<String>,
    ) {
        let choice = self.choice(order);
        if choice == RequestChoice::One {
            waiting.truncate(1);
        }
        // Older states would also be wrong in a sum, or where a deletion has just made room for the newest.
        let own_or_deletion = |request: &&Request| request.dtp() == Some(&self.id) || request.is_deletion();
        let follows_deletion = target
            .requests
            .values()
            .filter(|request| request.is_live())
            .rfind(own_or_deletion)
            .is_some_and(Request::is_deletion);
        let replaces = target.table.snapshot
            || order.delete_previous != DeletePrevious::Nowhere
            || !self.dtp.def.accumulate && (self.dtp.sums() || follows_deletion && !self.dtp.is_delta());
        for index in 0..waiting.len() {
            let (own, newer) = (&waiting[index], &waiting[index + 1..]);
            let may_skip = replaces && choice != RequestChoice::Each
                || own.request.cleaned.is_some() && !self.dtp.def.accumulate;
            let covers = |newer: &&Waiting<'_>| newer.full && newer.selection.covers(&own.selection);
            let is_void = (own.request.cleaned.is_some() || !self.dtp.is_delta())
                && newer
                    .iter()
                    .any(|newer| newer.request.restarts && newer.selection.overlaps(&own.selection));
            let reason = match newer.iter().rev().find(covers) {
                // What lies outside the filter is not worth a note.
                _ if own.selection.is_nothing() => None,
                _ if choice == RequestChoice::Last && !newer.is_empty() => {
                    Some("only the last is fetched".to_owned())
                }
                _ if is_void => Some("the source has begun anew since".to_owned()),
                Some(newer) if may_skip && own.request.full => {
                    Some(format!("request {} covers it", newer.request.id))
                }
                _ => continue,
            };
            notes.extend(reason.map(|reason| {
                format!("skipped request {} of `{}`: {reason}", own.request.id, self.source.name)
            }));
            waiting[index].read = false;
        }
    }

    pub(super) fn delivery_job(
        &self,
        target: &Object,
        request: &Request,
        part: &Part,
        filter: &Selection,
    ) -> Result<Job> {
        let mut feeds = self.feeds(part.shown(), request.id)?;
        if self.follows_full_loads() {
            let read_it =
                |full: &&Request| full.parts.iter().any(|own| own.receipt.place() == Some(&part.place));
            let except = self
                .full_loads(target)
                .into_iter()
                .filter(read_it)
                .map(|full| self.own(&full.selection))
                .collect_vec();
            feeds.iter_mut().for_each(|feed| feed.except.clone_from(&except));
        }
        let receipt = Receipt::Delivery { place: part.place.clone(), edition: Some(part.shown()) };
        Ok(Job { receipt, selection: filter.clone(), feeds, opening: request.opening, ..Job::default() })
    }

    /// The place up to which every earlier full load has read, if there was one.
    fn read_by_full_loads(&self, target: &Object) -> Option<Place> {
        let loads =
            self.full_loads(target).into_iter().into_group_map_by(|request| (request.dtp(), request.run));
        let end = |requests: Vec<&Request>| {
            requests
                .iter()
                .flat_map(|request| &request.parts)
                .filter_map(|part| part.receipt.place())
                .max()
                .cloned()
        };
        loads.into_values().filter_map(end).min()
    }

    /// Where a source's part goes that comes again, or later than a newer one.
    fn old_place(&self, target: &Object, source_place: &Place) -> Result<Option<Place>> {
        let requests = target
            .requests_of(&self.id, self.dtp.def.once)
            .filter(|request| request.source() == Some(&self.source.id));
        let parts = requests.flat_map(|request| request.parts.iter().map(move |part| (request, part)));
        let not_older = parts
            .filter(|(_, part)| part.receipt.place().is_some_and(|place| place >= source_place))
            .collect_vec();
        let folded = not_older
            .iter()
            .find(|(request, _)| request.cleaned == Some(Cleaned::Folded) && request.is_live());
        match folded {
            // A datamart's rows give the same result in any order.
            Some(_) if target.table.is(StoreType::Datamart) => return Ok(None),
            Some((request, _)) => {
                return Err(target.cleaned_away(request.id, "must come after data that is fetched now"));
            }
            None => {}
        }
        let base = target.base().filter(|base| base.is_live()).map(|base| &base.place);
        let places = not_older.iter().map(|(_, part)| part.place.head().then(source_place));
        Ok(places.filter(|place| base.is_none_or(|base| place > base)).min())
    }
}

fn passed(part: &Part) -> Job {
    Job { receipt: Receipt::Passed { place: part.place.clone() }, ..Job::default() }
}
