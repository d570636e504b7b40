//! `cleanup`: frees old history, and changes no figure.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use itertools::Itertools;

use crate::{
    context::Context,
    definition::Read,
    draft::Draft,
    dtp::{Position, fetched_places},
    engine::Engine,
    error::Result,
    ids::{CommitId, RequestId, SetId},
    ledger::{Ledger, Place, Receipt, Request},
    model::Dtp,
    report::{Report, counted, mebibytes},
    snapshot::Object,
    store::base::fold_into_base,
    table::Kind,
};

impl Engine {
    /// Frees what was done with by `before`, of one source or store or of all.
    pub fn cleanup(&self, context: Context<'_>, name: Option<&str>, before: DateTime<Utc>) -> Result<Report> {
        let tables = match name {
            Some(name) => vec![context.model.object(name)?],
            None => context.model.tables().filter(|table| table.kind != Kind::View).collect(),
        };
        self.change_any(context, |draft| {
            let version = draft.catalog().version_at(before)?;
            let (mut report, mut cleaned) = (Report::default(), Vec::new());
            for table in tables {
                let mut object = draft.object_as_defined(table)?;
                if let Some(breach) = object.breach() {
                    report.note(format!("`{}` is left as it is until it is rebuilt: {breach}", object.name));
                    continue;
                }
                object.horizon.version = object.horizon.version.max(version);
                let settled = draft.catalog().settled(&object.id, object.horizon.version)?;
                Cleanup { draft: &draft, settled, report: &mut report }.run(&mut object)?;
                if !object.changes()?.is_empty()
                    || draft.catalog().has_records_before(&object.id, object.horizon.version)?
                {
                    cleaned.push(object);
                }
            }
            let ledgers = cleaned.iter().map(|object| &object.ledger).collect_vec();
            let unused = unused_sets(&draft, &ledgers)?;
            let mut report = draft.commit_cleanup(&ledgers, unused, report)?;

            match self.folder.sweep(&self.catalog.read()?.file_names()?)? {
                Some(0) => {}
                Some(bytes) => report.note(format!("removed {} of files", mebibytes(bytes))),
                None => report.note("a query or a backup is reading, so the freed files go the next time"),
            }
            self.catalog.shrink()?;
            Ok(report)
        })
    }
}

struct Cleanup<'a> {
    draft: &'a Draft<'a>,
    /// The requests and log entries that are the same in every version from the horizon on.
    settled: HashSet<RequestId>,
    report: &'a mut Report,
}

impl Cleanup<'_> {
    fn run(&mut self, object: &mut Object) -> Result<()> {
        let is_done = |request: &&Request| self.settled.contains(&request.id) && request.cleaned.is_none();
        let dead = object.requests.values().filter(is_done).filter(|request| !request.is_live());
        let mut freed = dead
            .filter(|request| request.parts.iter().all(|part| part.applied.is_none()))
            .map(|request| request.id)
            .collect_vec();
        if object.table.kind == Kind::Psa {
            freed.extend(self.fetched_deliveries(object)?);
        }
        self.report.rows += freed.iter().map(|id| object.requests[id].rows()).sum::<u64>();
        freed.iter().for_each(|id| object.request_mut(*id).drop_rows());

        let gap = self.first_gap(object)?;
        let folded = fold_into_base(self.draft, object, &self.settled, gap.as_ref())?;
        let entries = self.free_log(object)?;
        self.forget_readings(object);
        if freed.len() + folded + entries > 0 {
            let log = if entries > 0 {
                format!(" and {entries} of its change log's entries")
            } else {
                String::new()
            };
            self.report.note(format!(
                "`{}`: freed {}{log}",
                object.name,
                counted((freed.len() + folded) as u64, "request")
            ));
        }
        Ok(())
    }

    /// The first place of a deleted request's part that its DTP is going to fetch again.
    fn first_gap(&self, store: &Object) -> Result<Option<Place>> {
        let mut gaps = Vec::new();
        for dtp in self
            .draft
            .context
            .model
            .dtps_into(&store.name)
            .filter(|dtp| dtp.is_delta() && dtp.source.delivers())
        {
            let (id, source) =
                (self.draft.dtp_id(dtp), self.draft.ledger(&self.draft.object_id(&dtp.source))?);
            let fetched = fetched_places(store, &id, &source.id, dtp.def.once);
            let due = source.deliveries().into_iter().filter(|(request, _)| request.cleaned.is_none());
            let due: HashSet<_> =
                due.map(|(_, part)| &part.place).filter(|place| !fetched.contains(place)).collect();
            let parts = store.requests_of(&id, dtp.def.once).flat_map(|request| &request.parts);
            gaps.extend(
                parts
                    .filter(|part| part.receipt.place().is_some_and(|place| due.contains(place)))
                    .map(|part| part.place.clone()),
            );
        }
        Ok(gaps.into_iter().min())
    }

    /// Each delta DTP from the object, with its target as it is and as an undo could make it.
    fn subscribers(&self, object: &Object) -> Result<Vec<(&Dtp, [Ledger; 2])>> {
        let subscriber = |dtp| {
            let dtp: &Dtp = dtp;
            let now = self.draft.ledger(&self.draft.object_id(&dtp.target))?;
            let then = self.draft.ledger_at(&now.id, object.horizon.version.max(now.horizon.version))?;
            Ok((dtp, [now, then]))
        };
        self.draft
            .context
            .model
            .dtps_from(&object.name)
            .filter(|dtp| dtp.is_delta())
            .map(subscriber)
            .collect()
    }

    fn held_back(&mut self, dtp: &Dtp, object: &Object, what: String) {
        self.report.note(format!(
            "DTP `{}` holds back {what} of `{}`, which it has not fetched",
            dtp.name, object.name
        ));
    }

    fn fetched_deliveries(&mut self, psa: &Object) -> Result<Vec<RequestId>> {
        let mut old = psa
            .deliveries()
            .into_iter()
            .map(|(request, _)| request)
            .filter(|request| self.settled.contains(&request.id))
            .collect_vec();
        if let Some(newest_full) = old.iter().rposition(|request| request.full) {
            old.remove(newest_full);
        }
        old.retain(|request| request.cleaned.is_none());
        let (mut free, mut held) = (old.clone(), Vec::new());
        for (dtp, targets) in self.subscribers(psa)? {
            let id = self.draft.dtp_id(dtp);
            let [now, then] =
                targets.each_ref().map(|target| fetched_places(target, &id, &psa.id, dtp.def.once));
            free.retain(|request| now.contains(&request.place) && then.contains(&request.place));
            held.push((dtp.clone(), old.iter().filter(|request| !now.contains(&request.place)).count()));
        }
        for (dtp, requests) in held.into_iter().filter(|(_, requests)| *requests > 0) {
            self.held_back(&dtp, psa, counted(requests as u64, "request"));
        }
        Ok(free.iter().map(|request| request.id).collect())
    }

    fn free_log(&mut self, store: &mut Object) -> Result<usize> {
        let old = store.log.keys().take_while(|id| self.settled.contains(id)).copied().collect_vec();
        let Some(&newest) = old.last() else { return Ok(0) };
        let (mut end, mut held) = (newest, Vec::new());
        for (dtp, targets) in self.subscribers(store)? {
            let id = self.draft.dtp_id(dtp);
            // A first run reads the active data, unless it is told otherwise.
            let unstarted = if dtp.def.read == Some(Read::Changelog) { RequestId::default() } else { newest };
            let [now, then] = targets.each_ref().map(|target| {
                let full_loads = target
                    .requests
                    .values()
                    .filter(|request| request.is_live() && request.source() == Some(&store.id));
                let read =
                    full_loads.flat_map(|request| &request.parts).flat_map(|part| part.receipt.readings());
                let start = read.map(|reading| reading.entry).min().unwrap_or(unstarted);
                Position::of(target, &id, dtp.def.once)
                    .map_or(start.min(unstarted), |position| position.done())
            });
            end = end.min(now).min(then);
            held.push((dtp.clone(), old.iter().filter(|entry| **entry > now).count()));
        }
        for (dtp, entries) in held.into_iter().filter(|(_, entries)| *entries > 0) {
            self.held_back(&dtp, store, format!("{entries} of the change log's entries"));
        }
        let freed = old.into_iter().take_while(|id| *id <= end).collect_vec();
        store.log.retain(|id, _| *id > end);
        store.horizon.log = freed.last().copied().unwrap_or(store.horizon.log);
        Ok(freed.len())
    }

    /// Old spans keep versions of their source and lookups alive. Only each DTP's position needs them.
    fn forget_readings(&self, store: &mut Object) {
        let spans = store
            .parts(|request| self.settled.contains(&request.id))
            .into_iter()
            .filter(|(_, part)| part.receipt.span().is_some());
        let positions: HashSet<_> = spans
            .into_grouping_map_by(|(request, _)| request.dtp().cloned())
            .fold(None, |_, _, (_, part)| Some(part.place.clone()))
            .into_values()
            .flatten()
            .collect();
        let cleaned = store
            .requests
            .values_mut()
            .filter(|request| request.cleaned.is_some() && self.settled.contains(&request.id));
        for part in
            cleaned.flat_map(|request| &mut request.parts).filter(|part| !positions.contains(&part.place))
        {
            if let Receipt::Span(span) = &mut part.receipt {
                for reading in span.from.iter_mut().chain([&mut span.to]) {
                    (reading.active, reading.lookups) = Default::default();
                }
            }
        }
    }
}

/// The lists of segments that no version from the horizons on refers to.
fn unused_sets(draft: &Draft<'_>, cleaned: &[&Ledger]) -> Result<Vec<SetId>> {
    if cleaned.is_empty() {
        return Ok(Vec::new());
    }
    let mut used = HashSet::new();
    for id in draft.object_ids() {
        let horizon: CommitId = match cleaned.iter().find(|ledger| ledger.id == *id) {
            Some(ledger) => {
                used.extend(ledger.sets());
                ledger.horizon.version
            }
            None => {
                used.extend(draft.ledger(id)?.sets());
                CommitId::default()
            }
        };
        used.extend(draft.past_sets(id, horizon)?);
    }
    let mut all = draft.catalog().set_ids()?;
    all.retain(|set| !used.contains(set));
    Ok(all)
}
