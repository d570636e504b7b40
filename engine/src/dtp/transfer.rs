//! Turns a job's source rows into segments of the target.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use datafusion::arrow::{array::RecordBatch, compute::concat_batches};
use itertools::Itertools;
use roaring::RoaringBitmap;

use super::{
    pass::{BadRow, Goal, Passed},
    route::{Feed, Job, Lookups, Route},
    sums::Sums,
};
use crate::{
    definition::StoreType,
    error::Result,
    fold::{self, Form, Style},
    mode::RecordMode,
    parallel,
    progress::Progress,
    storage::{Encoder, Heat, Reach, Segment, Writer, bitmap},
    table::{Column, Hidden, batch, schema},
};

#[derive(Default)]
pub struct Moved {
    pub segments: Vec<Segment>,
    /// The rows that came through.
    pub count: u64,
    /// Each with the index of its feed.
    pub bad: Vec<(usize, BadRow)>,
}

/// The rows of a file to be.
#[derive(Default)]
struct Output {
    encoder: Option<Encoder>,
    waiting: Vec<RecordBatch>,
    /// How many rows were computed for it.
    rows: u64,
}

pub struct Transfer<'a> {
    route: &'a Route<'a>,
    job: &'a Job,
    writer: &'a Writer<'a>,
    /// The work is given up at this many bad rows.
    limit: usize,
    /// For the feeds at hand.
    lookups: Lookups,
}

impl<'a> Transfer<'a> {
    pub fn new(route: &'a Route<'a>, job: &'a Job, writer: &'a Writer<'a>, limit: usize) -> Self {
        Self { route, job, writer, limit, lookups: Lookups::default() }
    }

    pub fn run(&self) -> Result<Moved> {
        let (route, feeds) = (self.route, &self.job.feeds);
        (self.writer.progress)(Progress::Stage(feeds.iter().map(|feed| feed.segment.len()).sum()));
        let lanes = if route.dtp.def.parallel == Some(false) { 1 } else { self.writer.memory.lanes() };
        let sizes = feeds.iter().map(|feed| feed.segment.len());
        let (bundles, sizes): (Vec<_>, Vec<_>) = parallel::batches(self.bundle_rows(), sizes).unzip();

        let (mut pieces, bad_rows) = (Vec::<Moved>::new(), AtomicUsize::new(0));
        for (round, _) in parallel::batches(route.round_rows()?, sizes.into_iter()) {
            let bundles = &bundles[round];
            let own = &feeds[bundles[0].start..bundles[bundles.len() - 1].end];
            let round = Self { lookups: route.lookups(self.job, own)?, ..*self };
            pieces.extend(match route.program.target.is(StoreType::Datamart) {
                true => round.sum(bundles, lanes)?,
                false => parallel::map_on(lanes, bundles, |feeds| round.bundle(feeds, None, &bad_rows))?,
            });
            if pieces.iter().map(|moved| moved.bad.len()).sum::<usize>() >= self.limit {
                break;
            }
        }
        let mut all = Moved::default();
        for moved in pieces {
            all.segments.extend(moved.segments);
            all.count += moved.count;
            all.bad.extend(moved.bad);
        }
        all.bad.sort_by_key(|(feed, row)| (*feed, row.position));
        if route.program.rules.style == Style::Following
            && route.dtp.follows_log()
            && !route.program.target.delivers()
        {
            let (owner, value) = fold::owner(&route.source.id.0, &route.id.0);
            all.segments = all.segments.into_iter().map(|segment| segment.with(owner, value)).collect();
        }
        Ok(all)
    }

    /// Feeds are taken together up to this many rows, so that small ones share a file.
    fn bundle_rows(&self) -> u64 {
        self.writer.grain().fraction(8) as u64
    }

    /// A datamart's rows. Exact sums are kept by each lane over all its bundles. Any others are kept
    /// by bundle, so that they do not depend on the number of lanes.
    fn sum(&self, bundles: &[Range<usize>], lanes: usize) -> Result<Vec<Moved>> {
        let (program, form) = (&self.route.program, Form::of(&self.route.program.target));
        let new = || Sums::new(program, &form, self.writer);
        let share = if new()?.are_exact() { bundles.len().div_ceil(lanes).max(1) } else { 1 };
        let add_up = |bundles: &&[Range<usize>]| {
            let (mut sums, bad_rows) = (new()?, AtomicUsize::new(0));
            let moved = bundles.iter().map(|feeds| self.bundle(feeds, Some(&mut sums), &bad_rows));
            let moved: Vec<Moved> = moved.try_collect()?;
            sums.condense().map(|()| (moved, sums))
        };
        let (moved, sums): (Vec<_>, Vec<_>) =
            parallel::map_on(lanes, &bundles.chunks(share).collect_vec(), add_up)?.into_iter().unzip();
        let mut moved = moved.into_iter().flatten().collect_vec();
        let bad_rows: usize = moved.iter().map(|moved| moved.bad.len()).sum();
        let mut sums = sums.into_iter().filter(|_| bad_rows < self.limit);
        if let Some(mut all) = sums.next() {
            sums.try_for_each(|later| all.absorb(later))?;
            moved.push(Moved { segments: all.finish()?, ..Moved::default() });
        }
        Ok(moved)
    }

    /// `bad_rows` counts those of the bundles so far.
    fn bundle(
        &self,
        feeds: &Range<usize>,
        mut sums: Option<&mut Sums<'_>>,
        bad_rows: &AtomicUsize,
    ) -> Result<Moved> {
        let program = &self.route.program;
        let (mut moved, mut output) = (Moved::default(), Output::default());
        if bad_rows.load(Ordering::Relaxed) >= self.limit {
            return Ok(moved);
        }
        for index in feeds.clone() {
            self.writer.proceed()?;
            let (feed, mut bad) = (&self.job.feeds[index], Vec::new());
            (self.writer.progress)(Progress::Done { units: feed.segment.len(), rows: feed.segment.len() });
            let reach = feed.segment.reach(&self.job.selection, &program.source.fields);
            // Statistics do not tell of rows that pass because they lack a value.
            let complete = !feed.segment.has_faults()
                && feed.segment.mode().is_some_and(|mode| mode != RecordMode::Delete);
            if reach == Reach::None && complete {
                continue;
            }
            if program.only_copies() {
                let unjudged = program.conditions().next().is_none()
                    && feed.except.is_empty()
                    && !feed.segment.has_faults();
                let rows = if reach == Reach::All && unjudged {
                    feed.segment.rows.clone()
                } else {
                    self.verdicts(feed, &mut bad)?
                };
                moved.count += rows.len();
                let copy = self.copy(&feed.segment, rows);
                let is_mixed = self.cuts_partitions()
                    && self.writer.would_cut(&program.target, &copy, copy.len() as usize);
                if self.writer.grain().is_dense(&copy) && !is_mixed {
                    moved.segments.extend(self.write(std::mem::take(&mut output))?.into_iter().chain([copy]));
                } else {
                    output.waiting.push(copy.read_all(&self.columns())?);
                }
            } else {
                self.pass(feed, Goal::Rows, &mut bad, |passed| {
                    moved.count += passed.frame.rows as u64;
                    match &mut sums {
                        Some(sums) => sums.add(passed, self.job.opening),
                        None => self.add(passed, &mut output),
                    }
                })?;
            }
            bad_rows.fetch_add(bad.len(), Ordering::Relaxed);
            moved.bad.extend(bad.into_iter().map(|row| (index, row)));
        }
        if bad_rows.load(Ordering::Relaxed) < self.limit {
            moved.segments.extend(self.write(output)?);
        }
        Ok(moved)
    }

    fn pass(
        &self,
        feed: &Feed,
        goal: Goal,
        bad: &mut Vec<BadRow>,
        mut take: impl FnMut(Passed) -> Result<()>,
    ) -> Result<()> {
        let pass = self.route.pass(self.job, feed, &self.lookups, goal);
        for frame in pass.frames(&feed.segment, &[], self.route.batch_rows())? {
            let (frame, positions) = frame?;
            pass.run(frame, positions, bad, self.limit)?.into_iter().try_for_each(&mut take)?;
        }
        Ok(())
    }

    fn verdicts(&self, feed: &Feed, bad: &mut Vec<BadRow>) -> Result<RoaringBitmap> {
        let mut good = Vec::new();
        self.pass(feed, Goal::Verdicts, bad, |passed| {
            good.extend(passed.positions);
            Ok(())
        })?;
        Ok(bitmap(good))
    }

    /// The columns of the target's segments.
    fn columns(&self) -> Vec<Column> {
        let outputs = self.route.program.outputs.iter().map(|output| output.column.clone());
        outputs.chain([Hidden::Mode.column()]).collect()
    }

    /// Rows of the source's file as rows of the target.
    fn copy(&self, source: &Segment, rows: RoaringBitmap) -> Segment {
        let program = &self.route.program;
        let fields = program
            .outputs
            .iter()
            .filter_map(|output| Some((output.column.id.clone(), source.slot(&program.copied(output)?.id))));
        let layout = fields.chain([(Hidden::Mode.id(), source.slot(&Hidden::Mode.id()))]).collect();
        Segment { file: Arc::clone(&source.file), rows, layout: Arc::new(layout) }
    }

    fn add(&self, Passed { frame, mut outputs, .. }: Passed, output: &mut Output) -> Result<()> {
        outputs.push(frame.get(self.route.program.mode())?);
        let rows = batch(&schema(&self.columns()), outputs, frame.rows)?;
        output.rows += frame.rows as u64;
        output.waiting.push(rows);
        // A large output is encoded as it comes; a small one at its end, on all cores.
        if output.encoder.is_none() && !self.cuts_partitions() && output.rows > self.bundle_rows() {
            output.encoder = Some(Encoder::new(&self.columns(), Heat::Hot)?);
        }
        match &mut output.encoder {
            Some(encoder) => output.waiting.drain(..).try_for_each(|rows| encoder.push(&rows)),
            None => Ok(()),
        }
    }

    fn write(&self, Output { encoder, waiting, .. }: Output) -> Result<Vec<Segment>> {
        let (target, columns) = (&self.route.program.target, self.columns());
        let written = match encoder {
            Some(encoder) => self.writer.finish(encoder, &waiting)?,
            None if waiting.is_empty() => None,
            None if self.cuts_partitions() => {
                let rows = concat_batches(&schema(&columns), &waiting)?;
                return self.writer.write_cut(target, &columns, &rows, Heat::Hot);
            }
            None => self.writer.write(&columns, &waiting, Heat::Hot)?,
        };
        Ok(written.into_iter().collect())
    }

    /// Reports read a staging store's requests themselves. Other stores are cut as they are activated.
    fn cuts_partitions(&self) -> bool {
        self.route.dtp.appends() && self.route.program.target.partition.is_some()
    }
}
