//! `undo`: reverses a run's commits by bringing earlier records back. It reads no rows.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::{
    catalog::{Commit, Effect},
    context::Context,
    draft::Draft,
    engine::Engine,
    error::{Error, Result},
    ids::{CommitId, ObjectId, RequestId, RunId},
    ledger::{Deleted, Head, Ledger, LogEntry, Origin, Request},
    mode::RecordMode,
    reconcile::IMAGE_ORDER,
    report::Report,
    source::Tracking,
    storage::Segment,
    table::Kind,
};

impl Engine {
    /// `family` is a run, then the runs that its steps started. With `cascade`, it also reverses
    /// whatever has built on the run since.
    pub fn undo(&self, context: Context<'_>, family: &[RunId], cascade: bool) -> Result<Report> {
        let run = family.first().copied().unwrap_or_default();
        self.change_any(context, |draft| {
            let commits = entangled(&draft, run, family)?;
            let name = |commit: &Commit| match (commit.run, &commit.command) {
                (Some(run), _) => format!("run {run}"),
                (None, command) => format!("`{}`", command.as_deref().unwrap_or_default()),
            };
            let others = commits.iter().filter(|commit| !is_of(commit, family)).map(name).unique().join(", ");
            if !others.is_empty() && !cascade {
                return Err(Error::refused(
                    format!("later work has built on run {run}: {others}"),
                    format!(
                        "`deltachain undo {run} --cascade` reverses that too; `delete-request` takes \
                         out one request and keeps the later ones"
                    ),
                ));
            }
            let mut report = Report::default();
            report.note(format!("undid run {run}{}{others}", if others.is_empty() { "" } else { ", and " }));

            let mut first_writes = BTreeMap::<&ObjectId, CommitId>::new();
            for commit in &commits {
                for object in &commit.wrote {
                    first_writes.entry(object).or_insert(commit.id);
                }
                // Fetching again needs the source's history, which this fails without.
                for source in &commit.fetched_from {
                    draft.check_horizon(source, CommitId(commit.id.0 - 1))?;
                }
            }
            let mut restored = Vec::new();
            for (object, first) in first_writes {
                let earlier = draft.ledger_at(object, CommitId(first.0 - 1))?;
                restored.push((restore(&draft, &earlier, &mut report)?, earlier));
            }
            let fetched = fetched_entries(&draft, &restored.iter().map(|(ledger, _)| ledger).collect_vec())?;
            for (ledger, earlier) in &mut restored {
                reverse_log(&draft, ledger, earlier, fetched.get(&ledger.id).copied().unwrap_or_default())?;
            }
            let ledgers = restored.iter().map(|(ledger, _)| ledger).collect_vec();
            draft.commit_undo(&ledgers, commits.iter().map(|commit| commit.id).collect(), report)
        })
    }
}

fn is_of(commit: &Commit, family: &[RunId]) -> bool {
    commit.run.is_some_and(|run| family.contains(&run))
}

/// The run's commits, and all later ones that wrote the same objects or fetched from the PSAs it
/// loaded, with the rest of their runs. What follows a store gets a correction instead.
fn entangled(draft: &Draft<'_>, run: RunId, family: &[RunId]) -> Result<Vec<Commit>> {
    let mut runs = BTreeSet::from_iter(family.iter().copied());
    let mut is_psa = BTreeMap::new();
    loop {
        let since: Vec<Vec<Commit>> =
            runs.iter().map(|run| draft.catalog().commits_since(*run)).try_collect()?;
        let all = since.into_iter().max_by_key(Vec::len).unwrap_or_default();
        let (mut written, mut taken) = (BTreeSet::new(), Vec::new());
        for commit in all.into_iter().filter(|commit| commit.effect == Effect::Change) {
            let builds_on = commit.wrote.iter().any(|object| written.contains(object))
                || commit.fetched_from.iter().any(|object| written.contains(object) && is_psa[object]);
            if builds_on || commit.run.is_some_and(|run| runs.contains(&run)) {
                for object in commit.wrote.iter().filter(|object| written.insert((*object).clone())) {
                    if !is_psa.contains_key(object) {
                        is_psa.insert(
                            object.clone(),
                            draft.ledger(object)?.head.shape.is_some_and(|shape| shape.kind == Kind::Psa),
                        );
                    }
                }
                taken.push(commit);
            }
        }
        if !taken.iter().any(|commit| is_of(commit, family)) {
            let state =
                if draft.catalog().is_undone(run)? { "has been undone already" } else { "changed no data" };
            return Err(Error::refused(
                format!("run {run} {state}"),
                "`deltachain history` lists the runs, and `show RUN` what each did",
            ));
        }
        let known = runs.len();
        runs.extend(taken.iter().filter_map(|commit| commit.run));
        if runs.len() == known {
            return Ok(taken);
        }
    }
}

/// Today's ledger with the requests, marks and active data of `earlier`.
fn restore(draft: &Draft<'_>, earlier: &Ledger, report: &mut Report) -> Result<Ledger> {
    let mut ledger = draft.ledger(&earlier.id)?;
    let newer = std::mem::replace(&mut ledger.requests, earlier.requests.clone()).into_values();
    let newer = newer.filter(|request| !earlier.requests.contains_key(&request.id)).collect_vec();
    ledger.marks = earlier.marks.clone();
    ledger.head.active = earlier.head.active;
    if ledger.head.generation != earlier.head.generation {
        (ledger.head, ledger.log) =
            (Head { outbox: ledger.head.outbox.take(), ..earlier.head.clone() }, earlier.log.clone());
    }

    // A delivery that cannot be read again stays, and so do those before it, to keep their order.
    let source = draft
        .table_of(&ledger.id)
        .filter(|table| table.kind == Kind::Psa)
        .map(|table| draft.context.host.source(&table.name))
        .transpose()?;
    let is_lost = |request: &Request| match &request.origin {
        Origin::Load { marks, .. } if request.deleted.is_none() => {
            !source.as_ref().is_some_and(|source| source.can_repeat(marks))
        }
        _ => false,
    };
    let staying = newer
        .iter()
        .rposition(|request| request.replaces.is_empty() && is_lost(request))
        .map_or(0, |last| last + 1);
    // A source that cannot go back has let go of all before today's position.
    let tracking = source.as_ref().map(|source| source.tracking());
    if tracking != Some(Tracking::Position { rewinds: false })
        && (staying == 0 || tracking == Some(Tracking::Files))
    {
        (ledger.head.position, ledger.head.was_reset) =
            (earlier.head.position.clone(), earlier.head.was_reset);
    }

    for (index, mut request) in newer.into_iter().enumerate() {
        let (id, name) = (request.id, &ledger.name);
        let stays =
            index < staying && request.replaces.is_empty() && request.deleted != Some(Deleted::WithItsCause);
        match &request.origin {
            _ if request.deleted == Some(Deleted::WithItsCause) => {}
            Origin::Load { file, marks } if stays => {
                report.note(format!(
                    "request {id} of `{name}` stays, unfetched: {} could not be read again in its turn",
                    file.as_deref().unwrap_or("it")
                ));
                ledger.marks.extend(marks.clone());
            }
            Origin::Load { file: Some(file), .. } if request.replaces.is_empty() => {
                report.note(format!("{file} will load again"))
            }
            _ => report.note(format!("deleted request {id} of `{name}`")),
        }
        if stays {
            (request.deleted, request.replaced_by) = (None, None);
        } else {
            (request.deleted, request.parts, request.rewind) =
                (Some(Deleted::WithItsCause), Vec::new(), None);
        }
        ledger.requests.insert(id, request);
    }
    Ok(ledger)
}

/// For each object, the newest entry of its change log that something has fetched.
fn fetched_entries(draft: &Draft<'_>, restored: &[&Ledger]) -> Result<BTreeMap<ObjectId, RequestId>> {
    let untouched = draft.object_ids().filter(|id| restored.iter().all(|ledger| ledger.id != **id));
    let untouched: Vec<Ledger> = untouched.map(|id| draft.ledger(id)).try_collect()?;
    let mut fetched = BTreeMap::<ObjectId, RequestId>::new();
    for request in restored.iter().copied().chain(&untouched).flat_map(|ledger| ledger.requests.values()) {
        let newest =
            request.parts.iter().flat_map(|part| part.receipt.readings()).map(|reading| reading.entry).max();
        if let Some((source, newest)) = request.source().zip(newest) {
            fetched.entry(source.clone()).and_modify(|entry| *entry = newest.max(*entry)).or_insert(newest);
        }
    }
    Ok(fetched)
}

/// Drops the newer entries that nothing has fetched, and logs the reverse of the others.
fn reverse_log(draft: &Draft<'_>, ledger: &mut Ledger, earlier: &Ledger, fetched: RequestId) -> Result<()> {
    ledger.log.retain(|id, _| earlier.log.contains_key(id) || *id <= fetched);
    let newer = ledger
        .log
        .iter()
        .filter(|(id, _)| !earlier.log.contains_key(id))
        .map(|(_, entry)| entry.clone())
        .collect_vec();
    for entry in newer.into_iter().rev() {
        let reverse = |image: &Segment| {
            image.clone().with_mode(match image.mode() {
                Some(RecordMode::Before) => RecordMode::After,
                Some(RecordMode::Reverse) => RecordMode::New,
                Some(RecordMode::New) => RecordMode::Reverse,
                _ => RecordMode::Before,
            })
        };
        let images = draft.segments(entry.images)?;
        let images = images
            .iter()
            .map(reverse)
            .sorted_by_key(|image| IMAGE_ORDER.iter().position(|mode| image.mode() == Some(*mode)));
        ledger.log.insert(
            draft.next_id(),
            LogEntry { images: draft.set(images.collect()), before: entry.after, after: entry.before },
        );
    }
    Ok(())
}
