//! Plans a delta DTP that follows a change log.

use std::ops::Bound;

use itertools::Itertools;

use super::{
    feed::Feed,
    plan::{Consignment, Intent, Order, Plan},
    route::{Job, Route},
};
use crate::{
    definition::{Init, Read, RequestChoice, Which},
    error::Result,
    ids::{ObjectId, RequestId},
    ledger::{Among, Ledger, Part, Reading, Receipt, Replaces, Request, Span},
    mode::RecordMode,
    snapshot::Object,
};

/// How far a DTP has followed its source's change log.
pub struct Position<'a> {
    pub last: &'a Span,
    /// The parts of deleted requests, whose spans are to be fetched again.
    holes: Vec<(&'a Request, &'a Part, &'a Span)>,
}

impl<'a> Position<'a> {
    /// `None` before the DTP's first run.
    pub fn of(target: &'a Ledger, dtp: &'a ObjectId, once: bool) -> Option<Self> {
        let parts = target
            .requests_of(dtp, once)
            .flat_map(|request| request.parts.iter().map(move |part| (request, part)));
        let mut spans =
            parts.filter_map(|(request, part)| Some((request, part, part.receipt.span()?))).collect_vec();
        spans.drain(..spans.iter().rposition(|(.., span)| span.from.is_none())?);
        let (_, _, last) = *spans.iter().max_by_key(|(_, part, _)| &part.place)?;
        let (fetched, deleted): (Vec<_>, Vec<_>) =
            spans.into_iter().partition(|(request, ..)| request.has_fetched(once));
        let holes = deleted
            .into_iter()
            .filter(|(_, hole, _)| fetched.iter().all(|(_, part, _)| part.place != hole.place));
        Some(Self { last, holes: holes.unique_by(|(_, part, _)| &part.place).collect() })
    }

    /// The newest log entry up to which it needs none.
    pub fn done(&self) -> RequestId {
        let holes = self.holes.iter().filter_map(|(.., span)| span.from.as_ref());
        holes.chain([&self.last.to]).map(|reading| reading.entry).min().unwrap_or_default()
    }
}

impl Route<'_> {
    pub(super) fn plan_spans(&self, target: &Object, order: &Order) -> Result<Plan> {
        let (def, source) = (&self.dtp.def, self.source);
        let definition = self.definition(&order.selection);
        let looks_up = !def.lookup.is_empty();
        let now = self.reading(source.last_entry(), looks_up);
        let span = |from: Option<&Reading>, to: &Reading, passed| Span {
            from: from.cloned(),
            to: to.clone(),
            definition: definition.clone(),
            passed,
        };
        let consign =
            |jobs| Consignment { selection: order.selection.clone(), jobs, ..Consignment::default() };
        let has_share = target.requests_of(&self.id, def.once).any(|request| request.deleted.is_none());
        let position = Position::of(target, &self.id, def.once)
            .filter(|position| has_share || position.holes.iter().all(|(.., span)| span.from.is_some()));

        let Some(position) = position.filter(|_| order.intent != Intent::Rebuild) else {
            let marks = order.intent == Intent::Mark
                || order.intent == Intent::Fetch && def.init == Init::WithoutData;
            if marks {
                let start = self.read_by_full_load(target).filter(|_| order.intent != Intent::Mark);
                let job = self.span_job(target, span(None, &start.unwrap_or(now), true), order)?;
                let note = format!(
                    "marked the changes of `{}` as fetched; the next run takes those that follow",
                    source.name
                );
                return Ok(Plan { consignments: vec![consign(vec![job])], notes: vec![note] });
            }
            let nothing_yet = source.last_entry() == RequestId::default() && !has_share;
            return if nothing_yet {
                Ok(Plan::default())
            } else {
                self.start_over(target, span(None, &now, false), order, None)
            };
        };

        let cause =
            self.cause_to_start_over(&position, target, order).filter(|_| order.intent != Intent::Mark);
        if let Some(cause) = cause {
            return self.start_over(target, span(None, &now, false), order, Some(cause));
        }

        let marks = order.intent == Intent::Mark;
        let mut jobs = Vec::new();
        for (_, part, hole) in &position.holes {
            let job = self.span_job(target, Span { passed: marks, ..(*hole).clone() }, order)?;
            jobs.push(Job { place: Some(part.place.clone()), ..job });
        }
        let from = &position.last.to;
        let entries = source
            .log
            .range((Bound::Excluded(from.entry), Bound::Unbounded))
            .map(|(id, _)| *id)
            .collect_vec();
        let choice = self.choice(order);
        let mut ends = match choice {
            RequestChoice::All => Vec::new(),
            RequestChoice::One => entries.iter().take(1).copied().collect(),
            RequestChoice::Each => entries.clone(),
            RequestChoice::Last => entries[entries.len().saturating_sub(2)..].to_vec(),
        };
        let redefined = position.last.definition != definition;
        if ends.is_empty() && (!entries.is_empty() || from.lookups != now.lookups || redefined) {
            ends.push(now.entry);
        }
        let mut from = from.clone();
        for &end in &ends {
            let passed = marks || choice == RequestChoice::Last && end != now.entry;
            let mut to = self.reading(end, looks_up);
            if passed && !marks {
                to.lookups.clone_from(&from.lookups);
            }
            jobs.push(self.span_job(target, span(Some(&from), &to, passed), order)?);
            from = to;
        }

        let mut plan = Plan::default();
        match choice {
            RequestChoice::One => {
                plan.consignments.extend(jobs.into_iter().take(1).map(|job| consign(vec![job])))
            }
            RequestChoice::Each => plan.consignments.extend(jobs.into_iter().map(|job| consign(vec![job]))),
            _ => plan.consignments.extend((!jobs.is_empty()).then(|| consign(jobs))),
        }
        if marks && !plan.consignments.is_empty() {
            plan.notes.push(format!("marked the changes of `{}` as fetched", source.name));
        }
        Ok(plan)
    }

    fn cause_to_start_over(&self, position: &Position<'_>, target: &Object, order: &Order) -> Option<String> {
        let base = target.base().filter(|base| base.is_live());
        let is_lost = |(request, part, span): &(&Request, &Part, &Span)| {
            span.from.is_none()
                || request.cleaned.is_some()
                || base.is_some_and(|base| base.place >= part.place)
        };
        if position.last.definition != self.definition(&order.selection) {
            return Some(format!("DTP `{}` or the shape of what it reads was edited", self.dtp.name));
        }
        (position.holes.iter().any(is_lost) || position.done() < self.source.horizon.log)
            .then(|| format!("DTP `{}` cannot go on from where it was", self.dtp.name))
    }

    /// Whether it has followed a change log, and must now read all of its source again.
    pub fn starts_over(&self, target: &Object, order: &Order) -> bool {
        let position = Position::of(target, &self.id, self.dtp.def.once).filter(|_| self.dtp.follows_log());
        position.is_some_and(|position| self.cause_to_start_over(&position, target, order).is_some())
    }

    /// The rules that replace what the DTP has brought so far, and the full loads that it went on from.
    pub(super) fn superseding(&self, target: &Object, which: Which) -> Vec<Replaces> {
        let mut supersedes = vec![Replaces::new(which, Among::Dtps(vec![self.id.clone()]))];
        if self.dtp.def.init == Init::WithoutData {
            let dtps =
                self.full_loads(target).into_iter().filter_map(Request::dtp).unique().cloned().collect();
            supersedes.push(Replaces::new(Which::Covered, Among::Dtps(dtps)));
        }
        supersedes
    }

    /// Reads all of the source, in place of whatever the DTP has brought so far.
    fn start_over(&self, target: &Object, span: Span, order: &Order, cause: Option<String>) -> Result<Plan> {
        let jobs = vec![self.span_job(target, span, order)?];
        Ok(Plan {
            consignments: vec![Consignment {
                selection: order.selection.clone(),
                full: false,
                jobs,
                supersedes: self.superseding(target, Which::All),
            }],
            notes: cause
                .map(|cause| format!("{cause}, so it recomputes its share of `{}`", target.name))
                .into_iter()
                .collect(),
        })
    }

    /// What the earliest full load between the same pair saw.
    fn read_by_full_load(&self, target: &Object) -> Option<Reading> {
        let readings = self
            .full_loads(target)
            .into_iter()
            .flat_map(|request| &request.parts)
            .flat_map(|part| part.receipt.readings());
        let earliest = readings.min_by_key(|reading| reading.entry)?;
        let mut lookups = self.lookups_now();
        lookups
            .iter_mut()
            .for_each(|(store, set)| *set = earliest.lookups.get(store).copied().unwrap_or(*set));
        Some(Reading { lookups, ..earliest.clone() })
    }

    fn span_job(&self, target: &Object, span: Span, order: &Order) -> Result<Job> {
        let feeds = match &span.from {
            _ if span.passed => Vec::new(),
            None if self.dtp.def.read == Some(Read::Changelog) => self.everything()?,
            None => {
                let as_new = |feed: Feed| Feed { segment: feed.segment.with_mode(RecordMode::New), ..feed };
                self.everything()?.into_iter().map(as_new).collect()
            }
            Some(from) => {
                let mut feeds = self.looked_up_anew(from, &span.to, &order.selection)?;
                let full_loads = if self.follows_full_loads() { self.full_loads(target) } else { Vec::new() };
                let in_span =
                    self.source.log.iter().filter(|(id, _)| **id > from.entry && **id <= span.to.entry);
                for (&id, entry) in in_span {
                    let saw_it = |full: &&&Request| {
                        full.parts.iter().flat_map(|part| part.receipt.readings()).any(|at| at.entry >= id)
                    };
                    let except =
                        full_loads.iter().filter(saw_it).map(|full| full.selection.clone()).collect_vec();
                    feeds.extend(
                        self.feeds(entry.images, id)?
                            .into_iter()
                            .map(|feed| Feed { except: except.clone(), ..feed }),
                    );
                }
                feeds
            }
        };
        Ok(Job { receipt: Receipt::Span(span), selection: order.selection.clone(), feeds, ..Job::default() })
    }
}
