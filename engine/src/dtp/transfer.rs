//! Turns a job's source rows into segments of the target.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use datafusion::arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, new_null_array},
    compute::concat_batches,
};
use itertools::Itertools;
use roaring::RoaringBitmap;

use super::{
    pass::{BadRow, Goal, Passed},
    route::{Feed, Job, Route},
};
use crate::{
    definition::StoreType,
    error::Result,
    fold::{self, Fold, Form, Groups, Stage, Style},
    mode::RecordMode,
    parallel,
    storage::{Heat, Layout, Reach, Segment, Slot, Writer},
    table::{Column, Hidden, batch, schema},
};

#[derive(Default)]
pub struct Moved {
    pub segments: Vec<Segment>,
    /// The rows that came through.
    pub count: u64,
    /// Each with the index of its feed.
    pub bad: Vec<(usize, BadRow)>,
    /// A datamart's sums, while they are too few for a file of their own.
    sums: Vec<RecordBatch>,
}

pub struct Transfer<'a> {
    pub route: &'a Route<'a>,
    pub job: &'a Job,
    pub writer: &'a Writer<'a>,
    /// The work is given up at this many bad rows.
    pub limit: usize,
}

impl Transfer<'_> {
    pub fn run(&self) -> Result<Moved> {
        let (route, feeds) = (self.route, &self.job.feeds);
        let rows = feeds.iter().map(|feed| feed.segment.len()).sum();
        for feed in feeds.iter().dedup_by(|a, b| a.earlier == b.earlier) {
            route
                .pass(self.job, feed, Goal::Keys)?
                .indexes
                .iter()
                .try_for_each(|index| index.prepare_for(rows))?;
        }
        let sizes = feeds.iter().enumerate().map(|(index, feed)| (index..index + 1, feed.segment.len()));
        let bundles = sizes.coalesce(|(a, rows), (b, more)| match rows + more <= self.bundle_rows() {
            true => Ok((a.start..b.end, rows + more)),
            false => Err(((a, rows), (b, more))),
        });
        let bundles = bundles.map(|(feeds, _)| feeds).collect_vec();

        let bad_rows = AtomicUsize::new(0);
        let bundle = |feeds: &Range<usize>| {
            if bad_rows.load(Ordering::Relaxed) >= self.limit {
                return Ok(Moved::default());
            }
            let moved = self.bundle(feeds.clone())?;
            bad_rows.fetch_add(moved.bad.len(), Ordering::Relaxed);
            Ok(moved)
        };
        let mut all = Moved::default();
        for moved in parallel::map(&bundles, route.dtp.def.parallel != Some(false), bundle)? {
            all.segments.extend(moved.segments);
            all.count += moved.count;
            all.bad.extend(moved.bad);
            all.sums.extend(moved.sums);
        }
        all.bad.sort_by_key(|(feed, row)| (*feed, row.position));
        if !all.sums.is_empty() {
            let sums = if let [only] = &all.sums[..] { only.clone() } else { self.add_up(&all.sums)? };
            all.segments.extend(self.write_sums(&sums)?);
        }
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

    fn bundle(&self, feeds: Range<usize>) -> Result<Moved> {
        let program = &self.route.program;
        let (mut moved, mut batches) = (Moved::default(), Vec::new());
        for index in feeds {
            self.writer.proceed()?;
            let (feed, mut bad) = (&self.job.feeds[index], Vec::new());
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
                    moved
                        .segments
                        .extend(self.write(&std::mem::take(&mut batches))?.into_iter().chain([copy]));
                } else {
                    batches.push(copy.read_all(&self.columns())?);
                }
            } else {
                for passed in self.passed(feed, Goal::Rows, &mut bad)? {
                    moved.count += passed.frame.rows as u64;
                    batches.push(self.target_rows(passed)?);
                }
            }
            moved.bad.extend(bad.into_iter().map(|row| (index, row)));
        }

        if moved.bad.len() >= self.limit || batches.is_empty() {
            return Ok(moved);
        }
        if !program.target.is(StoreType::Datamart) {
            moved.segments.extend(self.write(&batches)?);
            return Ok(moved);
        }
        match self.add_up(&batches)? {
            sums if sums.num_rows() as u64 > self.bundle_rows() / 2 => {
                moved.segments.extend(self.write_sums(&sums)?)
            }
            sums => moved.sums.push(sums),
        }
        Ok(moved)
    }

    fn passed(&self, feed: &Feed, goal: Goal, bad: &mut Vec<BadRow>) -> Result<Vec<Passed>> {
        let pass = self.route.pass(self.job, feed, goal)?;
        let mut passed = Vec::new();
        for frame in pass.frames(&feed.segment, &[], self.route.batch_rows())? {
            let (frame, positions) = frame?;
            passed.extend(pass.run(frame, positions, bad, self.limit)?);
        }
        Ok(passed)
    }

    fn verdicts(&self, feed: &Feed, bad: &mut Vec<BadRow>) -> Result<RoaringBitmap> {
        Ok(self.passed(feed, Goal::Verdicts, bad)?.into_iter().flat_map(|passed| passed.positions).collect())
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

    fn write(&self, batches: &[RecordBatch]) -> Result<Vec<Segment>> {
        let (target, columns) = (&self.route.program.target, self.columns());
        if self.cuts_partitions() {
            return self.writer.write_cut(
                target,
                &columns,
                &concat_batches(&schema(&columns), batches)?,
                Heat::Hot,
            );
        }
        Ok(self.writer.write(&columns, batches, Heat::Hot)?.into_iter().collect())
    }

    /// Reports read a staging store's requests themselves. Other stores are cut as they are activated.
    fn cuts_partitions(&self) -> bool {
        self.route.dtp.appends() && self.route.program.target.partition.is_some()
    }

    /// With [`Self::columns`] or, for a datamart, the columns of its fold.
    fn target_rows(&self, Passed { frame, mut outputs, .. }: Passed) -> Result<RecordBatch> {
        let program = &self.route.program;
        let modes = frame.get(program.mode())?;
        if !program.target.is(StoreType::Datamart) {
            outputs.push(modes);
            return batch(&schema(&self.columns()), outputs, frame.rows);
        }
        let form = Form::of(&program.target);
        let column = |column: &Column| -> ArrayRef {
            let constant = |value| Arc::new(Int64Array::from_value(value, frame.rows));
            match (
                Hidden::of(&column.id),
                program.outputs.iter().position(|output| output.column.id == column.id),
            ) {
                (Some(Hidden::Mode), _) => Arc::clone(&modes),
                (Some(Hidden::Opening), _) => {
                    constant((self.job.opening && program.target.inventory.is_some()).into())
                }
                (Some(hidden), _) => constant(hidden.default().unwrap_or_default()),
                (None, Some(output)) => Arc::clone(&outputs[output]),
                (None, None) => new_null_array(&column.field_type().arrow(), frame.rows),
            }
        };
        batch(&schema(&form.columns), form.columns.iter().map(column).collect(), frame.rows)
    }

    /// Folds a datamart's rows into one additive row for each group.
    fn add_up(&self, batches: &[RecordBatch]) -> Result<RecordBatch> {
        let program = &self.route.program;
        let form = Form::of(&program.target);
        let rows = concat_batches(&schema(&form.columns), batches)?;
        let groups = Groups::of(&rows.columns()[..form.keys], rows.num_rows())?;
        let filled: Layout =
            program.outputs.iter().map(|output| (output.column.id.clone(), Slot::Stored(0))).collect();
        let steps = [fold::Step::Rows { rows: 0..rows.num_rows(), rules: &program.rules, filled: &filled }];
        let fold = Fold::run(&form, &rows, (&groups.of_row, &groups.first_row), &steps, Stage::Partial)?;
        let sums = fold.result(&fold.live_groups())?;
        let modes: ArrayRef = Arc::new(Int64Array::from_value(RecordMode::Additive as i64, sums.num_rows()));
        batch(rows.schema_ref(), [sums.columns(), &[modes]].concat(), sums.num_rows())
    }

    fn write_sums(&self, sums: &RecordBatch) -> Result<Option<Segment>> {
        let program = &self.route.program;
        let form = Form::of(&program.target);
        let is_filled = |column: &Column| match Hidden::of(&column.id) {
            Some(hidden) => hidden != Hidden::Owner,
            None => program.outputs.iter().any(|output| output.column.id == column.id),
        };
        let filled = form.columns.iter().positions(is_filled).collect_vec();
        let columns = filled.iter().map(|&index| form.columns[index].clone()).collect_vec();
        self.writer.write(&columns, &[sums.project(&filled)?], Heat::Hot)
    }
}
