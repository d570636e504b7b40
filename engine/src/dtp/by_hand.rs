//! Carries the corrections that were made on the error stack into a part that is computed again.

use std::collections::BTreeMap;

use datafusion::arrow::{array::Array, compute::interleave};
use itertools::Itertools;

use super::route::{Job, Route};
use crate::{
    draft::Draft,
    error::Result,
    ids::SetId,
    stack::{self, Stacked},
};

impl Route<'_> {
    /// `job` reads the same rows as the job whose stacked rows were `corrected`.
    pub fn apply_corrections(&self, draft: &Draft<'_>, job: &mut Job, corrected: SetId) -> Result<()> {
        let source = &self.program.source;
        let corrections: Vec<Stacked> =
            draft.segments(corrected)?.iter().map(|rows| Stacked::read(rows, source)).try_collect()?;
        // A later correction of a row wins.
        let mut latest = BTreeMap::new();
        for (piece, rows) in corrections.iter().enumerate() {
            latest.extend(
                rows.notes
                    .iter()
                    .enumerate()
                    .filter_map(|(index, note)| Some((note.row?, (piece + 1, index)))),
            );
        }

        let mut start = 0;
        for (number, feed) in job.feeds.iter_mut().enumerate() {
            let rows = start..start + feed.segment.len();
            start = rows.end;
            if latest.range(rows.clone()).next().is_none() {
                continue;
            }
            let original = Stacked::read(&feed.segment, source)?;
            let pieces = [&original].into_iter().chain(&corrections).collect_vec();
            let picks = rows
                .enumerate()
                .map(|(index, row)| latest.get(&row).copied().unwrap_or((0, index)))
                .collect_vec();
            let field = |field: usize| {
                interleave(
                    &pieces.iter().map(|piece| piece.fields[field].as_ref()).collect::<Vec<&dyn Array>>(),
                    &picks,
                )
            };
            let merged = Stacked {
                fields: (0..source.fields.len()).map(field).try_collect()?,
                modes: picks.iter().map(|&(piece, row)| pieces[piece].modes[row]).collect(),
                notes: picks.iter().map(|&(piece, row)| pieces[piece].notes[row].clone()).collect(),
            };
            job.dropped.extend(
                merged.notes.iter().positions(|note| note.dropped).map(|position| (number, position as u32)),
            );
            if let Some(segment) = stack::write(&draft.writer, source, &[merged], false)? {
                feed.segment = segment;
            }
        }
        Ok(())
    }
}
