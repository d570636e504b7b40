//! Keeps in memory only those rows of a large looked-up store that the rows at hand look for.

use std::sync::Arc;

use super::{
    lookup::{Index, Wanted},
    pass::{Goal, Pass},
    route::Route,
};
use crate::{
    error::{Error, Result},
    parallel,
    selection::Selection,
    storage::{BATCH_ROWS, Segment},
};

/// About what a looked-up row takes in memory, with its share of the hash table.
const ROW_BYTES: usize = 64;

impl Route<'_> {
    /// So many looked-up rows fit in memory.
    fn room(&self) -> u64 {
        let bytes = self.snapshot.grain.scaled(self.snapshot.context.model.memory.unit());
        (bytes / ROW_BYTES / self.program.lookups.len().max(1)) as u64
    }

    /// How many rows may go through the lookups in one round.
    pub(super) fn round_rows(&self) -> Result<u64> {
        let all_fit = self.indexes(None)?.iter().all(|index| index.rows() <= self.room());
        Ok(if all_fit { u64::MAX } else { self.room() })
    }

    /// The `indexes`, read and ready for `rows`.
    pub(super) fn narrow(&self, mut indexes: Vec<Arc<Index>>, rows: &[&Segment]) -> Result<Vec<Arc<Index>>> {
        let seeking: u64 = rows.iter().map(|segment| segment.len()).sum();
        let worth_holding = (4 * seeking).min(self.room()).max(self.snapshot.grain.fraction(4) as u64);
        for number in 0..indexes.len() {
            if indexes[number].rows() > worth_holding {
                match parallel::map(rows, true, |segment| self.wanted(segment, &indexes[..=number])) {
                    Ok(wanted) => indexes[number] = Arc::new(indexes[number].narrowed(&wanted)?),
                    // The DTP itself will find the row whose key cannot be computed.
                    Err(Error::Computation(_) | Error::Invalid(_)) => {}
                    Err(other) => return Err(other),
                }
            }
            indexes[number].hold()?;
        }
        Ok(indexes)
    }

    /// What a segment's rows look for in the last of `indexes`.
    fn wanted(&self, segment: &Segment, indexes: &[Arc<Index>]) -> Result<Wanted> {
        let (program, selection, last) = (&self.program, &Selection::default(), indexes.len() - 1);
        let pass = Pass { program, selection, except: &[], indexes: Vec::new(), goal: Goal::Verdicts };
        let mut wanted = Wanted::default();
        for frame in pass.frames(segment, &[], BATCH_ROWS)? {
            let (mut frame, _) = frame?;
            for number in (0..last).filter(|&number| program.leads_on(number)) {
                indexes[number].join(&program.lookups[number], &mut frame)?;
            }
            indexes[last].seek(&program.lookups[last], &frame, &mut wanted)?;
        }
        Ok(wanted)
    }
}
