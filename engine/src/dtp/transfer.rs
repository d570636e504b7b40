//! Turns source rows into segments of the target.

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
use serde::{Deserialize, Serialize};

use super::{
    feed::Feed,
    lookup::Lookups,
    narrow::Room,
    pass::{BadRow, Goal, Pass, Passed},
    program::Program,
    sums::Sums,
};
use crate::{
    definition::StoreType,
    error::Result,
    fold::Form,
    mode::RecordMode,
    model::Dtp,
    parallel,
    progress::Progress,
    selection::Selection,
    storage::{Encoder, Heat, Reach, Segment, Writer, bitmap},
    table::{Column, Hidden, batch, schema},
};

#[derive(Default, Serialize, Deserialize)]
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

impl FromIterator<Self> for Moved {
    fn from_iter<I: IntoIterator<Item = Self>>(pieces: I) -> Self {
        let mut all = Self::default();
        for moved in pieces {
            all.segments.extend(moved.segments);
            all.count += moved.count;
            all.bad.extend(moved.bad);
        }
        all.bad.sort_by_key(|(feed, row)| (*feed, row.position));
        all
    }
}

/// It needs no catalog, so it can run on any machine that has the files.
pub struct Transfer<'a> {
    pub dtp: &'a Dtp,
    pub program: &'a Program,
    pub selection: &'a Selection,
    /// Whether the rows are an inventory's opening stock.
    pub opening: bool,
    pub feeds: &'a [Feed],
    pub lookups: &'a Lookups,
    /// The work is given up at this many bad rows.
    pub limit: usize,
    pub writer: &'a Writer<'a>,
}

impl Transfer<'_> {
    pub fn run(&self) -> Result<Moved> {
        let Self { program, feeds, lookups, writer, .. } = *self;
        (writer.progress)(Progress::Stage(feeds.iter().map(|feed| feed.segment.len()).sum()));
        let lanes = if self.dtp.def.parallel == Some(false) { 1 } else { writer.memory.lanes() };
        let sizes = feeds.iter().map(|feed| feed.segment.len());
        let (bundles, sizes): (Vec<_>, Vec<_>) = parallel::batches(self.bundle_rows(), sizes).unzip();

        let room = Room { program, grain: writer.grain(), memory: writer.memory };
        let round_rows = room.round_rows(lookups.earlier.iter().chain(&lookups.later));
        let (mut pieces, bad_rows) = (Vec::<Moved>::new(), AtomicUsize::new(0));
        for (round, _) in parallel::batches(round_rows, sizes.into_iter()) {
            let bundles = &bundles[round];
            let own = &feeds[bundles[0].start..bundles[bundles.len() - 1].end];
            let round = Transfer { lookups: &room.ready(lookups, own)?, ..*self };
            pieces.extend(match program.target.is(StoreType::Datamart) {
                true => round.sum(bundles, lanes)?,
                false => parallel::map_on(lanes, bundles, |feeds| round.bundle(feeds, None, &bad_rows))?,
            });
            if pieces.iter().map(|moved| moved.bad.len()).sum::<usize>() >= self.limit {
                break;
            }
        }
        Ok(pieces.into_iter().collect())
    }

    /// Whether a feed's statistics show that none of its rows is selected.
    pub(super) fn passes_over(&self, Feed { segment, .. }: &Feed) -> bool {
        // Statistics do not tell of rows that pass because they lack a value.
        let complete = !segment.has_faults() && segment.mode().is_some_and(|mode| mode != RecordMode::Delete);
        complete && segment.reach(self.selection, &self.program.source.fields) == Reach::None
    }

    /// Whether all rows of a feed become the target's as they are.
    pub(super) fn takes_unread(&self, Feed { segment, except, .. }: &Feed) -> bool {
        let unjudged =
            self.program.conditions().next().is_none() && except.is_empty() && !segment.has_faults();
        unjudged
            && self.program.only_copies()
            && segment.reach(self.selection, &self.program.source.fields) == Reach::All
    }

    /// Feeds are taken together up to this many rows, so that small ones share a file.
    fn bundle_rows(&self) -> u64 {
        self.writer.grain().fraction(8) as u64
    }

    /// A datamart's rows. Exact sums are kept by each lane over all its bundles. Any others are kept
    /// by bundle, so that they do not depend on the number of lanes.
    fn sum(&self, bundles: &[Range<usize>], lanes: usize) -> Result<Vec<Moved>> {
        let (program, form) = (self.program, Form::of(&self.program.target));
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
        let program = self.program;
        let (mut moved, mut output) = (Moved::default(), Output::default());
        if bad_rows.load(Ordering::Relaxed) >= self.limit {
            return Ok(moved);
        }
        for index in feeds.clone() {
            self.writer.proceed()?;
            let (feed, mut bad) = (&self.feeds[index], Vec::new());
            (self.writer.progress)(Progress::Done { units: feed.segment.len(), rows: feed.segment.len() });
            if self.passes_over(feed) {
                continue;
            }
            if program.only_copies() {
                let rows = if self.takes_unread(feed) {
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
                        Some(sums) => sums.add(passed, self.opening),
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
        let pass = Pass::of(self.program, self.selection, feed, self.lookups, goal);
        for frame in pass.frames(&feed.segment, &[], self.dtp.batch_rows())? {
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
        let outputs = self.program.outputs.iter().map(|output| output.column.clone());
        outputs.chain([Hidden::Mode.column()]).collect()
    }

    /// Rows of the source's file as rows of the target.
    fn copy(&self, source: &Segment, rows: RoaringBitmap) -> Segment {
        let program = self.program;
        let fields = program
            .outputs
            .iter()
            .filter_map(|output| Some((output.column.id.clone(), source.slot(&program.copied(output)?.id))));
        let layout = fields.chain([(Hidden::Mode.id(), source.slot(&Hidden::Mode.id()))]).collect();
        Segment { file: Arc::clone(&source.file), rows, layout: Arc::new(layout) }
    }

    fn add(&self, Passed { frame, mut outputs, .. }: Passed, output: &mut Output) -> Result<()> {
        outputs.push(frame.get(self.program.mode())?);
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
        let (target, columns) = (&self.program.target, self.columns());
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
        self.dtp.appends() && self.program.target.partition.is_some()
    }
}
