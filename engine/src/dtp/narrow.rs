//! Keeps in memory only those rows of a large looked-up store that the rows at hand look for.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    feed::Feed,
    lookup::{Index, Lookups, Wanted},
    pass::{Goal, Pass},
    program::Program,
};
use crate::{
    error::{Error, Result},
    memory::Memory,
    parallel,
    selection::Selection,
    storage::{BATCH_ROWS, Grain, Segment},
};

/// About what a looked-up row takes in memory, with its share of the hash table.
const ROW_BYTES: usize = 64;

/// The memory that a program's lookups have.
pub struct Room<'a> {
    pub program: &'a Program,
    pub grain: Grain,
    pub memory: Memory,
}

impl Room<'_> {
    /// So many looked-up rows fit in it.
    fn rows(&self) -> u64 {
        (self.grain.scaled(self.memory.unit()) / ROW_BYTES / self.program.lookups.len().max(1)) as u64
    }

    /// How many rows may go through `indexes` in one round.
    pub fn round_rows<'i>(&self, indexes: impl IntoIterator<Item = &'i Arc<Index>>) -> u64 {
        if indexes.into_iter().all(|index| index.rows() <= self.rows()) { u64::MAX } else { self.rows() }
    }

    /// The `lookups`, read and ready for `feeds`.
    pub fn ready(&self, lookups: &Lookups, feeds: &[Feed]) -> Result<Lookups> {
        let ready = |indexes: &[Arc<Index>], earlier: bool| {
            let rows =
                feeds.iter().filter(|feed| feed.earlier == earlier).map(|feed| &feed.segment).collect_vec();
            if rows.is_empty() { Ok(Vec::new()) } else { self.narrow(indexes.to_vec(), &rows) }
        };
        Ok(Lookups { earlier: ready(&lookups.earlier, true)?, later: ready(&lookups.later, false)? })
    }

    /// The `indexes`, read and ready for `rows`.
    pub fn narrow(&self, mut indexes: Vec<Arc<Index>>, rows: &[&Segment]) -> Result<Vec<Arc<Index>>> {
        let seeking: u64 = rows.iter().map(|segment| segment.len()).sum();
        let worth_holding = (4 * seeking).min(self.rows()).max(self.grain.fraction(4) as u64);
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
        let (program, selection, last) = (self.program, &Selection::default(), indexes.len() - 1);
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
