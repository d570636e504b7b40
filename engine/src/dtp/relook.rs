//! Finds the rows that a DTP must send again because what they looked up has changed.

use std::sync::Arc;

use datafusion::arrow::{buffer::BooleanBuffer, compute::kernels::cmp::distinct};
use itertools::{Itertools, izip};

use super::{
    feed::Feed,
    lookup::{Differences, Index},
    pass::{Goal, Pass},
    route::Route,
};
use crate::{
    error::Result,
    ledger::Reading,
    mode::RecordMode,
    parallel,
    selection::Selection,
    sql::Frame,
    storage::{BATCH_ROWS, Segment, bitmap, positions_where},
};

/// A DTP's lookups in two versions.
struct Change<'a> {
    pass: Pass<'a>,
    versions: [Vec<Arc<Index>>; 2],
    differences: Vec<Option<Differences>>,
}

impl Route<'_> {
    /// The rows that the DTP had fetched by `from` and whose looked-up values differ at `to`: first as
    /// X images that go with the old values, then as after images. The log entries that follow can
    /// then all be read against the new ones.
    pub(super) fn looked_up_anew(
        &self,
        from: &Reading,
        to: &Reading,
        selection: &Selection,
    ) -> Result<Vec<Feed>> {
        if from.lookups == to.lookups {
            return Ok(Vec::new());
        }
        let (program, goal) = (&self.program, Goal::Verdicts);
        let versions = [self.indexes(Some(&from.lookups))?, self.indexes(Some(&to.lookups))?];
        let differences = izip!(&program.lookups, &versions[0], &versions[1])
            .map(|(lookup, old, new)| old.differences(new, program, lookup))
            .try_collect()?;
        let pass = Pass { program, selection, except: &[], indexes: Vec::new(), goal };
        let change = Change { pass, versions, differences };

        let mut near =
            parallel::map(&self.snapshot.segments(from.active)?, true, |segment| change.near(segment))?;
        near.retain(|segment| !segment.is_empty());
        let mut affected = Vec::new();
        for (round, _) in parallel::batches(
            self.room().round_rows(change.versions.iter().flatten()),
            near.iter().map(Segment::len),
        ) {
            let rows = near[round].iter().collect_vec();
            let [old, new] = change.versions.clone().map(|indexes| self.room().narrow(indexes, &rows));
            let versions = [old?, new?];
            affected.extend(parallel::map(&rows, true, |segment| change.affected(segment, &versions))?);
        }
        affected.retain(|segment| !segment.is_empty());
        let image = |((mode, earlier), segment): ((RecordMode, bool), &Segment)| Feed {
            earlier,
            ..Feed::new(segment.clone().with_mode(mode), from.entry)
        };
        let images = [(RecordMode::Before, true), (RecordMode::After, false)];
        // An X image also takes back a row that waits on the error stack.
        let needs_before = self.dtp.def.errors.stacks() || !self.program.overwrites_in_place();
        let images = images.into_iter().skip(usize::from(!needs_before));
        Ok(images.cartesian_product(&affected).map(image).collect())
    }
}

impl Change<'_> {
    fn near(&self, segment: &Segment) -> Result<Segment> {
        let mut may_hold = self.differences.iter().flatten().map(|keys| keys.sought.may_be_in(segment));
        match may_hold.fold_ok(false, |a, b| a || b)? {
            true => self.filter(segment, |frame| self.may_differ(frame.clone())),
            false => Ok(segment.with_rows(Default::default())),
        }
    }

    fn affected(&self, segment: &Segment, versions: &[Vec<Arc<Index>>; 2]) -> Result<Segment> {
        self.filter(segment, |frame| self.differs(frame, versions))
    }

    /// The selected rows of a segment that `picks` picks.
    fn filter(&self, segment: &Segment, picks: impl Fn(&Frame) -> Result<BooleanBuffer>) -> Result<Segment> {
        let mut picked = Vec::new();
        for frame in self.pass.frames(segment, &[], BATCH_ROWS)? {
            let (frame, positions) = frame?;
            // If a key cannot be computed, the DTP itself will find the row at fault.
            let mask = picks(&frame).unwrap_or_else(|_| BooleanBuffer::new_set(frame.rows));
            picked.extend(positions_where(&positions, &(&mask & &self.pass.selected(&frame)?)));
        }
        Ok(segment.with_rows(bitmap(picked)))
    }

    /// The rows that may look for a key whose row has changed.
    fn may_differ(&self, mut frame: Frame) -> Result<BooleanBuffer> {
        let mut any = BooleanBuffer::new_unset(frame.rows);
        let lookups = izip!(&self.pass.program.lookups, &self.versions[0], &self.differences);
        for (number, (lookup, index, differences)) in lookups.enumerate() {
            if let Some(differences) = differences {
                any = &any | &index.may_seek(lookup, &frame, &differences.sieve)?;
            }
            if self.pass.program.leads_on(number)
                && self.differences[number + 1..].iter().any(Option::is_some)
            {
                index.join(lookup, &mut frame)?;
            }
        }
        Ok(any)
    }

    fn differs(&self, frame: &Frame, versions: &[Vec<Arc<Index>>; 2]) -> Result<BooleanBuffer> {
        let program = self.pass.program;
        let mut joined = [frame.clone(), frame.clone()];
        for (frame, indexes) in joined.iter_mut().zip(versions) {
            program.lookups.iter().zip(indexes).try_for_each(|(lookup, index)| index.join(lookup, frame))?;
        }
        let pairs = joined[0].columns.iter().zip(&joined[1].columns).skip(program.source_columns().len());
        pairs
            .filter_map(|(old, new)| old.as_ref().zip(new.as_ref()))
            .try_fold(BooleanBuffer::new_unset(frame.rows), |any, (old, new)| {
                Ok(&any | distinct(old, new)?.values())
            })
    }
}
