//! Computes the parts of a request, and deals with bad rows as the DTP says.

use std::collections::HashSet;

use itertools::Itertools;

use super::{
    feed::Feed,
    hold::{Reasons, RowRef},
    route::{Job, Route},
    transfer::Moved,
};
use crate::{
    definition::ErrorMode,
    draft::Draft,
    error::{Error, Result},
    ledger::{Part, Request},
    report::counted,
    source::STRETCH_ROWS,
    stack::{self, Stacked},
    storage::{Segment, Slot},
    table::{Hidden, Kind},
    value::Value,
};

const MAX_ERRORS: u64 = 100;
/// How many bad rows a failure names.
const NAMED: usize = 5;
/// How many bad rows are followed up, in case later images take them back.
const MOST_TRACED: usize = 1 << 20;

/// What the rows are, which decides how many of them may be bad.
#[derive(Clone, Copy)]
pub enum Attempt<'a> {
    /// With the stacks that hold earlier rows of the DTP.
    First(&'a [Job]),
    /// They come from the error stack, and go back there if they are still bad.
    Retry,
}

pub struct Computed {
    /// One for each job, yet to be given their places.
    pub parts: Vec<Part>,
    /// The stacked rows that are bad themselves.
    pub errors: u64,
}

impl Route<'_> {
    pub fn compute(&self, draft: &Draft<'_>, jobs: &[Job], attempt: Attempt<'_>) -> Result<Computed> {
        let def = &self.dtp.def;
        let (allowed, waiting): (usize, &[Job]) = match attempt {
            Attempt::Retry => (usize::MAX, &[]),
            Attempt::First(_) if !def.errors.stacks() => (0, &[]),
            Attempt::First(stacks) => {
                (def.max_errors.unwrap_or(MAX_ERRORS) as usize, if self.keeps_order() { stacks } else { &[] })
            }
        };
        let has_images =
            |job: &Job| job.feeds.iter().any(|feed| feed.segment.mode().is_none_or(|mode| mode.retracts()));
        let may_mend = self.dtp.flow.logged && jobs.iter().any(has_images);
        let limit = allowed.saturating_add(match def.errors {
            _ if may_mend => MOST_TRACED,
            ErrorMode::Abort => 1,
            _ => NAMED + 1,
        });
        let transfer = |jobs: &[Job], limit| -> Result<Vec<Moved>> {
            jobs.iter().map(|job| self.transfer(draft, job, limit)).collect()
        };

        let mut rest = jobs.to_vec();
        for Job { feeds, dropped, .. } in &mut rest {
            dropped.iter().for_each(|&(feed, position)| _ = feeds[feed].segment.rows.remove(position));
        }
        let mut moved = transfer(&rest, limit)?;
        let mut held = bad_rows(&moved);
        let mut mended = HashSet::new();
        if may_mend && (1..limit).contains(&held.len()) {
            mended = self.mended(&rest, &held)?;
            held.retain(|row, _| !mended.contains(row));
            take_out(&mut rest, mended.iter());
        }
        let errors = held.len();
        if errors > allowed {
            return Err(self.too_many(jobs, &held, errors >= limit)?);
        }
        if errors > 0 || !waiting.is_empty() {
            self.hold_companions(&rest, &mut held, waiting)?;
        }
        if held.len() > errors || !mended.is_empty() {
            take_out(&mut rest, held.keys());
            moved = transfer(&rest, 1)?;
            // Only a volatile expression can judge a row differently the second time.
            if let turned_bad = bad_rows(&moved)
                && !turned_bad.is_empty()
            {
                return Err(self.too_many(jobs, &turned_bad, true)?);
            }
        }

        let mut records = 0;
        let mut parts = Vec::new();
        for (index, (job, moved)) in jobs.iter().zip(moved).enumerate() {
            let stack = self.write_stack(draft, job, index, &held, &mut records)?;
            parts.push(Part {
                receipt: job.receipt.clone(),
                rules: self.program.rules.clone(),
                rows: draft.set(moved.segments),
                count: moved.count,
                stacked: crate::storage::count(&stack),
                stack: draft.set(stack),
                ..Part::default()
            });
        }
        Ok(Computed { parts, errors: errors as u64 })
    }

    /// The stacked rows of a part, as a job.
    pub fn stack_job(&self, request: &Request, part: &Part) -> Result<Job> {
        let mut feeds = self.feeds(part.stack, request.id)?;
        for feed in &mut feeds {
            feed.earlier = feed.segment.slot(&Hidden::Earlier.id()) == Slot::Constant { is: Some(1) };
        }
        Ok(Job {
            receipt: part.receipt.clone(),
            selection: self.own(&request.selection),
            feeds,
            opening: request.opening,
            ..Job::default()
        })
    }

    /// `records` counts the rows of the jobs so far.
    fn write_stack(
        &self,
        draft: &Draft<'_>,
        job: &Job,
        index: usize,
        held: &Reasons,
        records: &mut u64,
    ) -> Result<Vec<Segment>> {
        let (mut pieces, first) = (Vec::<(bool, Stacked)>::new(), *records);
        for (number, feed) in job.feeds.iter().enumerate() {
            let rows = held
                .range((index, number, 0)..=(index, number, u32::MAX))
                .map(|(row, reason)| (row.2, reason))
                .collect_vec();
            if !rows.is_empty() {
                let mut stacked = Stacked::read(
                    &feed.segment.with_rows(rows.iter().map(|row| row.0).collect()),
                    &self.program.source,
                )?;
                for (note, (position, reason)) in stacked.notes.iter_mut().zip(rows) {
                    if !note.fault.is_unreadable() {
                        note.fault.reason.clone_from(reason);
                    }
                    note.fault.file = note.fault.file.take().or_else(|| self.file_of(feed));
                    let record = *records + feed.segment.rows.rank(position);
                    note.record.get_or_insert(record);
                    note.row.get_or_insert(record - first - 1);
                }
                pieces.push((feed.earlier, stacked));
            }
            *records += feed.segment.len();
        }
        let mut rows = 0;
        let files = pieces.into_iter().chunk_by(|(earlier, piece)| {
            rows += piece.notes.len();
            (*earlier, rows / STRETCH_ROWS)
        });
        let write = |((earlier, _), pieces): (_, itertools::Group<'_, _, _, _>)| {
            let pieces = pieces.map(|(_, piece)| piece).collect_vec();
            stack::write(&draft.writer, &self.program.source, &pieces, earlier)
        };
        files.into_iter().map(write).flatten_ok().collect()
    }

    fn file_of(&self, feed: &Feed) -> Option<String> {
        match &self.source.requests.get(&feed.request)?.origin {
            crate::ledger::Origin::Load { file, .. } => file.clone(),
            _ => None,
        }
    }

    fn too_many(&self, jobs: &[Job], bad: &Reasons, more: bool) -> Result<Error> {
        let (name, def) = (&self.dtp.name, &self.dtp.def);
        if def.errors == ErrorMode::Abort {
            let reason = bad.values().next().map_or("", String::as_str);
            return Ok(Error::refused(
                format!("DTP `{name}` met a bad row, and loaded nothing: {reason}"),
                format!("`errors: fail` names the rows, and so does `deltachain simulate {name}`"),
            ));
        }
        let found =
            format!("{}{}", if more { "at least " } else { "" }, counted(bad.len() as u64, "bad row"));
        let past = if def.errors.stacks() {
            format!(", past its `max_errors` of {},", def.max_errors.unwrap_or(MAX_ERRORS))
        } else {
            ",".to_owned()
        };
        let named: Vec<String> =
            bad.iter().take(NAMED).map(|(row, reason)| self.describe(jobs, *row, reason)).try_collect()?;
        let first = bad.keys().next().map(|row| jobs[row.0].feeds[row.1].request).unwrap_or_default();
        let correct = match self.program.source.kind {
            Kind::Psa => format!("correct the file and run `deltachain replace-request {first} FILE`"),
            _ => format!("correct the rows in `{}`", self.source.name),
        };
        let tolerate = if def.errors.stacks() {
            "raise `max_errors`"
        } else {
            "set `errors: stack_green` to load the good rows"
        };
        Ok(Error::refused(
            format!("DTP `{name}` met {found}{past} and loaded nothing:\n{}", named.join("\n")),
            format!("{correct}, or {tolerate}"),
        ))
    }

    fn describe(&self, jobs: &[Job], (job, number, position): RowRef, reason: &str) -> Result<String> {
        const SHOWN_FIELDS: usize = 12;
        let feeds = &jobs[job].feeds;
        let feed = &feeds[number];
        let fields = &self.program.source.fields;
        let used = self
            .program
            .expressions()
            .flat_map(|expression| &expression.inputs)
            .chain(&self.program.source.key);
        let shown = used
            .filter_map(|&index| fields.get(index))
            .unique_by(|field| &field.id)
            .take(SHOWN_FIELDS)
            .cloned()
            .collect_vec();
        let row = feed.segment.with_rows([position].into()).read_all(&shown)?;
        let cell = |(field, values): (&crate::table::Column, _)| {
            Value::at(values, 0).map(|value| format!("{} = {value}", field.spelling))
        };
        let cells: Vec<String> = shown.iter().zip(row.columns()).map(cell).try_collect()?;

        let record = feeds[..number].iter().map(|feed| feed.segment.len()).sum::<u64>()
            + feed.segment.rows.rank(position);
        let place = match self.file_of(feed) {
            Some(file) => format!("row {record} of {file} (request {})", feed.request),
            None => format!("a row of `{}`", self.source.name),
        };
        Ok(format!("  {place}: {reason} ({})", cells.join(", ")))
    }
}

fn bad_rows(moved: &[Moved]) -> Reasons {
    let of_job = |(job, moved): (usize, &Moved)| {
        moved
            .bad
            .iter()
            .map(move |(feed, row)| ((job, *feed, row.position), row.reason.clone()))
            .collect_vec()
    };
    moved.iter().enumerate().flat_map(of_job).collect()
}

fn take_out<'a>(jobs: &mut [Job], rows: impl Iterator<Item = &'a RowRef>) {
    for &(job, feed, position) in rows {
        jobs[job].feeds[feed].segment.rows.remove(position);
    }
}
