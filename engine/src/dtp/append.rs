//! Makes requests of a plan, and adds them to the target.

use itertools::Itertools;

use super::{
    backstop::check_doubling,
    compute::Attempt,
    plan::{Consignment, DeletePrevious, Order, Plan},
    route::{Job, Route},
};
use crate::{
    definition::{ErrorMode, RequestChoice, Which},
    draft::Draft,
    error::{Error, Result},
    ids::RequestId,
    ledger::{Among, Origin, Part, Place, Receipt, Replaces, Request},
    report::{Failure, Report, counted},
    snapshot::Object,
    store::staging,
    table::Table,
};

/// From this many rows on, a replacement must bring at least half as many.
const GUARDED_ROWS: u64 = 100;

/// The rows that a request has brought, good or bad.
fn own_rows(request: &Request) -> u64 {
    request
        .parts
        .iter()
        .filter(|part| part.receipt != Receipt::Carried)
        .map(|part| part.count + part.stacked)
        .sum()
}

/// Why `new` is too small to replace `old`, if it is.
pub fn check_shrinking(table: &Table, new: &Request, old: &[&Request]) -> Option<String> {
    let (new_rows, old_rows) =
        (own_rows(new), old.iter().filter(|old| old.is_green()).map(|old| own_rows(old)).sum::<u64>());
    let shrinks = new_rows == 0 && old_rows > 0 || old_rows >= GUARDED_ROWS && new_rows * 2 < old_rows;
    (shrinks && !table.allow_shrink && !new.released)
        .then(|| format!("it has {}, and would replace {old_rows}", counted(new_rows, "row")))
}

pub fn shrink_help(id: RequestId) -> String {
    format!(
        "if that is right, run `deltachain release {id}` or set `allow_shrink: true`; \
         else deliver the whole data"
    )
}

impl Route<'_> {
    /// A request that fails takes those after it with it; the ones before it stay, and the report fails.
    pub fn append(
        &self,
        draft: &Draft<'_>,
        target: &mut Object,
        plan: Plan,
        order: &Order,
        report: &mut Report,
    ) -> Result<()> {
        report.notes.extend(plan.notes);
        let mut made = Vec::new();
        for consignment in plan.consignments {
            let request = match self.request(draft, target, consignment, order, &made, report) {
                Ok(request) => request,
                Err(error @ Error::Refused { .. })
                    if !made.is_empty() && self.choice(order) == RequestChoice::Each =>
                {
                    report.failure = Some(error.into());
                    break;
                }
                Err(error) => return Err(error),
            };
            let id = request.id;
            made.push(id);
            draft.fetches_from(&self.source.id);
            target.requests.insert(id, request);
            let replaced = target.settle(id)?;
            if !replaced.is_empty() {
                report.note(format!("replaced request {} of `{}`", replaced.iter().join(", "), target.name));
            }
        }
        // A later request of this run may have replaced the one that was held back.
        let held_back = made
            .iter()
            .map(|id| &target.requests[id])
            .find(|request| request.is_live() && request.red.is_some());
        if let Some(Request { id, red: Some(why), .. }) = held_back {
            let help = match held_back.map_or(0, Request::stacked) {
                0 => shrink_help(*id),
                _ => format!(
                    "see `deltachain errors {}`; `deltachain release {id}` lets the good rows through",
                    self.dtp.name
                ),
            };
            let reason = format!("request {id} of `{}` is red: {why}", target.name);
            report.failure.get_or_insert(Failure { reason, help: Some(help) });
        }
        report.requests.extend(made);
        Ok(())
    }

    /// `made` are the requests that the same run has added before it.
    fn request(
        &self,
        draft: &Draft<'_>,
        target: &Object,
        Consignment { selection, full, jobs, supersedes }: Consignment,
        order: &Order,
        made: &[RequestId],
        report: &mut Report,
    ) -> Result<Request> {
        let within = if target.table.delivers() { self.translated(&selection) } else { Default::default() };
        let origin = Origin::Dtp {
            dtp: self.id.clone(),
            source: self.source.id.clone(),
            within,
            variables: self.variables.clone(),
            definition: self.binding_definition(&order.selection),
        };
        let mut request = Request {
            selection,
            full,
            restarts: !supersedes.is_empty() && self.source.table.delivers(),
            opening: jobs.iter().any(|job| job.opening),
            ..draft.new_request(origin)
        };
        let place = |(number, job): (i64, &Job)| {
            let behind = job.receipt.place().cloned().unwrap_or(Place(vec![number]));
            job.place.clone().unwrap_or_else(|| Place::of(request.id).then(&behind))
        };
        let places = (1..).zip(&jobs).map(place).collect_vec();
        let read_places =
            places.iter().zip(&jobs).filter(|(_, job)| !job.receipt.is_passed()).map(|(place, _)| place);
        request.place = read_places.max().cloned().unwrap_or(request.place);

        let guarded = supersedes.is_empty();
        request.replaces = if full { self.replaces(target, order, made) } else { supersedes };
        let doomed = target.doomed_by(&request);

        let mut stacks = target.stacks(&self.id);
        stacks.retain(|(old, part)| part.place < request.place && !request.would_replace(old));
        let stacks: Vec<Job> =
            stacks.into_iter().map(|(old, part)| self.stack_job(old, part)).try_collect()?;
        let computed = self.compute(draft, &jobs, Attempt::First(&stacks))?;
        for (part, place) in computed.parts.into_iter().zip(places) {
            let kept = staging::kept(draft, &target.table, target, &place, part.rows)?;
            request.parts.push(Part { place, kept, ..part });
        }

        request.red = self.why_red(target, &request, guarded.then_some(&doomed), computed.errors);
        if guarded {
            self.carry(draft, &mut request, &doomed)?;
        }
        if self.dtp.sums() && !self.dtp.def.accumulate {
            let mut excused = if self.follows_full_loads() { self.full_loads(target) } else { Vec::new() };
            excused.extend(self.siblings().flat_map(|sibling| self.share_of(sibling, target)));
            check_doubling(draft, target, &request, &[doomed, excused].concat())?;
        }
        if request.stacked() > 0 {
            let waiting = request.stacked() - computed.errors;
            let behind =
                if waiting > 0 { format!(", and {waiting} more waiting with them") } else { String::new() };
            report.note(format!("{} on the error stack{behind}", counted(computed.errors, "bad row")));
        }
        if let DeletePrevious::After(_) = order.delete_previous
            && request.red.is_none()
        {
            request.replaces.retain(|rule| !matches!(rule.among, Among::Dtps(_)));
        }
        report.rows += own_rows(&request);
        Ok(request)
    }

    /// Why a request with `errors` bad rows, which would replace `doomed`, is held back.
    pub(super) fn why_red(
        &self,
        target: &Object,
        request: &Request,
        doomed: Option<&Vec<&Request>>,
        errors: u64,
    ) -> Option<String> {
        let stacks_red = self.dtp.def.errors == ErrorMode::StackRed && errors > 0;
        let stacked =
            || stacks_red.then(|| format!("it put {} on the error stack", counted(errors, "bad row")));
        doomed.and_then(|doomed| check_shrinking(&target.table, request, doomed)).or_else(stacked)
    }

    /// The rules by which a full request replaces earlier ones.
    fn replaces(&self, target: &Object, order: &Order, made: &[RequestId]) -> Vec<Replaces> {
        let mut rules = Vec::new();
        if target.table.snapshot {
            // Selections of different sources say nothing about each other.
            let feeders = self.snapshot.context.model.dtps_into(&target.name);
            let others = feeders.filter(|dtp| dtp.flow.full_loads && dtp.source.name != self.source.name);
            rules.push(Replaces::new(
                Which::Covered,
                Among::AllBut(others.map(|dtp| self.snapshot.dtp_id(dtp)).collect()),
            ));
        }
        if let DeletePrevious::Before(which) | DeletePrevious::After(which) = order.delete_previous {
            let spared = if self.choice(order) == RequestChoice::Each { Vec::new() } else { made.to_vec() };
            rules.push(Replaces { which, among: Among::Dtps(vec![self.id.clone()]), spared });
        }
        rules
    }
}
