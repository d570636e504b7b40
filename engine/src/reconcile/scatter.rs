//! Sorts out by range the rows of a segment whose keys are all over, so that it is read once.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use datafusion::arrow::{
    array::{RecordBatch, UInt32Array},
    compute::take_record_batch,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use itertools::Itertools;

use super::{
    Input, Job,
    ranges::{KeyRange, first_not, key_columns},
};
use crate::{
    error::{Error, Result},
    fold::{Form, RowOrder},
    parallel,
    storage::{positions, shed},
    table::schema,
};

/// A segment that meets more ranges than this is scattered.
const MOST_READS: usize = 4;
/// The same, for a segment of which only some rows take part.
const MOST_PROBES: usize = 8;

struct Scratch {
    file: File,
    folder: PathBuf,
    length: AtomicU64,
}

pub struct Scattered {
    scratch: Arc<Scratch>,
    /// For each range: where its piece starts and how long it is, and its rows' positions in the segment.
    pieces: Vec<(u64, usize, Vec<u32>)>,
}

impl Scattered {
    /// All columns of the rows in a range, with their positions.
    pub fn read(&self, range: &KeyRange, form: &Form<'_>) -> Result<(RecordBatch, Vec<u32>)> {
        let (start, length, positions) = &self.pieces[range.index];
        let mut bytes = vec![0; *length];
        self.scratch
            .file
            .read_exact_at(&mut bytes, *start)
            .map_err(Error::io("read from", &self.scratch.folder))?;
        let rows = StreamReader::try_new(bytes.as_slice(), None)?.next().transpose()?;
        Ok((rows.unwrap_or_else(|| RecordBatch::new_empty(schema(&form.columns))), positions.clone()))
    }
}

impl Job<'_> {
    pub(super) fn scatter(&mut self, ranges: &[KeyRange]) -> Result<()> {
        let is_wide = |input: &Input| {
            let most_reads = if input.leads { MOST_READS } else { MOST_PROBES };
            ranges.iter().filter(|range| range.meets(input)).nth(most_reads).is_some()
        };
        let wide = self.inputs.iter().positions(is_wide).collect_vec();
        if wide.is_empty() {
            return Ok(());
        }
        let (file, folder) = self.writer.scratch()?;
        let scratch = Arc::new(Scratch { file, folder, length: 0.into() });
        let scattered = parallel::map_on(self.writer.memory.lanes(), &wide, |&index| {
            self.scatter_one(&self.inputs[index], ranges, &scratch)
        })?;
        for (index, scattered) in wide.into_iter().zip(scattered) {
            self.inputs[index].scattered = Some(scattered);
        }
        Ok(())
    }

    fn scatter_one(&self, input: &Input, ranges: &[KeyRange], scratch: &Arc<Scratch>) -> Result<Scattered> {
        self.writer.proceed()?;
        let rows = input.segment.read_all(&self.form.columns)?;
        let starts = ranges.iter().filter_map(|range| range.from.as_ref()).collect_vec();
        let order = RowOrder::new(&key_columns(&starts, self.form.key())?, rows.columns())?;

        let mut members = vec![(Vec::new(), Vec::new()); ranges.len()];
        for (row, position) in positions(&input.segment.rows).into_iter().enumerate() {
            let (rows, positions) =
                &mut members[first_not(starts.len(), |start| order.compare(start, row).is_le())];
            rows.push(row as u32);
            positions.push(position);
        }
        let write = |(members, positions): (Vec<u32>, Vec<u32>)| {
            let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
            writer.write(&shed(&take_record_batch(&rows, &UInt32Array::from(members))?)?)?;
            let bytes = writer.into_inner()?;
            let start = scratch.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            scratch.file.write_all_at(&bytes, start).map_err(Error::io("write to", &scratch.folder))?;
            Ok((start, bytes.len(), positions))
        };
        Ok(Scattered {
            scratch: Arc::clone(scratch),
            pieces: members.into_iter().map(write).collect::<Result<_>>()?,
        })
    }
}
