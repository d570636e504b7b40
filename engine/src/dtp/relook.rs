//! Finds the rows that a DTP must send again because what they looked up has changed.

use std::sync::Arc;

use datafusion::arrow::{buffer::BooleanBuffer, compute::kernels::cmp::distinct};
use itertools::{Itertools, izip};

use super::{
    lookup::{Differences, Index},
    pass::{Goal, Pass},
    route::{Feed, Route},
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

        let mut affected =
            parallel::map(&self.snapshot.segments(from.active)?, true, |segment| change.affects(segment))?;
        affected.retain(|segment| !segment.is_empty());
        let image = |((mode, earlier), segment): ((RecordMode, bool), &Segment)| Feed {
            earlier,
            ..Feed::new(segment.clone().with_mode(mode), from.entry)
        };
        let images = [(RecordMode::Before, true), (RecordMode::After, false)];
        Ok(images.into_iter().cartesian_product(&affected).map(image).collect())
    }
}

impl Change<'_> {
    fn affects(&self, segment: &Segment) -> Result<Segment> {
        let mut affected = Vec::new();
        let mut may_hold = self.differences.iter().flatten().map(|keys| keys.sought.may_be_in(segment));
        if may_hold.fold_ok(false, |a, b| a || b)? {
            for frame in self.pass.frames(segment, &[], BATCH_ROWS)? {
                let (frame, positions) = frame?;
                // If a key cannot be computed, the DTP itself will find the row at fault.
                let all = |frame: &Frame| BooleanBuffer::new_set(frame.rows);
                let near = self.may_differ(frame.clone()).unwrap_or_else(|_| all(&frame));
                if near.count_set_bits() > 0 {
                    let (frame, positions) = (frame.filter(&near)?, positions_where(&positions, &near));
                    let differing = self.differs(&frame).unwrap_or_else(|_| all(&frame));
                    affected
                        .extend(positions_where(&positions, &(&differing & &self.pass.selected(&frame)?)));
                }
            }
        }
        Ok(segment.with_rows(bitmap(affected)))
    }

    /// The rows that may look for a key whose row has changed.
    fn may_differ(&self, mut frame: Frame) -> Result<BooleanBuffer> {
        let mut any = BooleanBuffer::new_unset(frame.rows);
        let lookups = izip!(&self.pass.program.lookups, &self.versions[0], &self.differences);
        for (number, (lookup, index, differences)) in lookups.enumerate() {
            if let Some(differences) = differences {
                any = &any | &index.may_seek(lookup, &frame, &differences.sieve)?;
            }
            // A later lookup may go by what this one finds.
            if self.differences[number + 1..].iter().any(Option::is_some) {
                index.join(lookup, &mut frame)?;
            }
        }
        Ok(any)
    }

    fn differs(&self, frame: &Frame) -> Result<BooleanBuffer> {
        let program = self.pass.program;
        let mut joined = [frame.clone(), frame.clone()];
        for (frame, indexes) in joined.iter_mut().zip(&self.versions) {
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
