//! The one scan: every reader gets a segment's rows from here.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array},
        compute::concat_batches,
        datatypes::{Field, Schema},
    },
    parquet::{
        arrow::{
            ProjectionMask,
            arrow_reader::{
                ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
                ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
            },
        },
        errors::ParquetError,
        file::{
            metadata::ParquetMetaDataReader,
            reader::{ChunkReader, Length},
        },
    },
};
use itertools::Itertools;

use super::{
    file::DataFile,
    positions::runs,
    segment::{Segment, Slot},
};
use crate::{
    error::{Error, Result},
    field::FieldType,
    fit::widen,
    table::{Column, batch, schema},
};

/// Rows in a batch: few enough to stay in the processor's cache.
pub const BATCH_ROWS: usize = 8192;
/// A smaller batch costs more than its rows.
const FEWEST_ROWS: usize = 256;
/// The mean length of a selection's runs and gaps from which numbers are skipped.
const WIDE_GAP: usize = 4096;

impl Segment {
    /// Its rows in file order, with `columns` in their present types.
    pub fn read(
        &self,
        columns: &[Column],
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let slots = columns.iter().map(|column| (self.slot(&column.id), column.field_type())).collect_vec();
        let stored = |(slot, _): &(Slot, _)| if let Slot::Stored(index) = *slot { Some(index) } else { None };
        let wanted = slots.iter().filter_map(stored).sorted().dedup().collect_vec();
        let mut readers = self.open(&wanted, batch_rows)?;
        let (file, schema, total) = (Arc::clone(&self.file), schema(columns), self.len() as usize);

        Ok((0..total).step_by(batch_rows).map(move |start| {
            let rows = batch_rows.min(total - start);
            let mut decoded = vec![None; wanted.len()];
            for (columns, reader) in &mut readers {
                let read = reader.next().transpose().map_err(|cause| file.damaged(cause))?;
                let read =
                    read.iter().filter(|batch| batch.num_rows() == rows).flat_map(RecordBatch::columns);
                columns
                    .iter()
                    .zip(read)
                    .for_each(|(&place, values)| decoded[place] = Some(Arc::clone(values)));
            }
            let column = |&(slot, field_type): &(Slot, FieldType)| -> Result<ArrayRef> {
                Ok(match slot {
                    Slot::Constant { is: None } => new_null_array(&field_type.arrow(), rows),
                    Slot::Constant { is: Some(value) } => Arc::new(Int64Array::from_value(value, rows)),
                    Slot::Stored(index) => {
                        let values = decoded[wanted.partition_point(|&other| other < index)].as_ref();
                        widen(values.ok_or_else(|| file.damaged("it has too few rows"))?, field_type)?
                    }
                })
            };
            batch(&schema, slots.iter().map(column).try_collect()?, rows)
        }))
    }

    /// Its rows as one batch.
    pub fn read_all(&self, columns: &[Column]) -> Result<RecordBatch> {
        let (rows, span) = (self.len() as usize, self.span());
        // A batch of a few rows among many holds on to all that was decoded for it.
        let is_sparse = rows * 2 < span;
        let batch_rows =
            if is_sparse { (4 * BATCH_ROWS * rows / span).max(FEWEST_ROWS) } else { rows.max(1) };
        let batches = self.read(columns, batch_rows)?;
        let batches: Vec<_> =
            batches.map(|rows| if is_sparse { shed(&rows?) } else { rows }).try_collect()?;
        Ok(concat_batches(&schema(columns), &batches)?)
    }

    /// The rows of the file from its first to its last.
    fn span(&self) -> usize {
        self.rows.min().zip(self.rows.max()).map_or(0, |(first, last)| (last - first) as usize + 1)
    }

    /// Readers for the `wanted` columns of the file, each with the places of its own among them.
    fn open(
        &self,
        wanted: &[usize],
        batch_rows: usize,
    ) -> Result<Vec<(Vec<usize>, ParquetRecordBatchReader)>> {
        let file = &self.file;
        let handle = file.open()?;
        if wanted.is_empty() || self.is_empty() {
            return Ok(Vec::new());
        }
        let extents = wanted.iter().map(|&index| file.columns[index].extent);
        let extents = extents.chain(file.metadata.get().is_none().then_some(file.footer));
        let pieces =
            extents.map(|extent| Ok::<_, Error>((extent.0, file.read(&handle, extent)?))).try_collect()?;
        let fetched = Fetched { pieces, length: file.bytes() };

        // To pass over packed numbers costs more than to decode them, unless the gaps are wide.
        let selection = self.row_selection();
        let (numbers, others): (Vec<usize>, Vec<usize>) = (0..wanted.len()).partition(|&place| {
            selection.is_some() && file.columns[wanted[place]].field_type != FieldType::Text
        });
        let policies =
            [(numbers, RowSelectionPolicy::Auto { threshold: WIDE_GAP }), (others, Default::default())];
        let build = |(places, policy): (Vec<usize>, _)| {
            let metadata = fetched.metadata(file)?;
            let columns = places.iter().map(|&place| wanted[place]);
            let projection = ProjectionMask::leaves(metadata.parquet_schema(), columns);
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched.clone(), metadata)
                .with_projection(projection)
                .with_batch_size(batch_rows);
            if let Some(selection) = &selection {
                builder = builder.with_row_selection(selection.clone()).with_row_selection_policy(policy);
            }
            Ok((places, builder.build()?))
        };
        let readers = policies.into_iter().filter(|(places, _)| !places.is_empty()).map(build);
        readers.try_collect().map_err(|cause: ParquetError| file.damaged(cause))
    }

    fn row_selection(&self) -> Option<RowSelection> {
        let runs = runs(&self.rows).map(|run| run.start as usize..run.end as usize);
        (self.len() < u64::from(self.file.rows))
            .then(|| RowSelection::from_consecutive_ranges(runs, self.file.rows as usize))
    }
}

/// Copies the text of a few rows out of the pages that they came from, so that those can be freed.
pub fn shed(rows: &RecordBatch) -> Result<RecordBatch> {
    let own = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(text) => Arc::new(text.gc()),
        None => Arc::clone(column),
    };
    batch(rows.schema_ref(), rows.columns().iter().map(own).collect(), rows.num_rows())
}

/// The parts of a file that were read and checked, each with its offset.
#[derive(Clone)]
struct Fetched {
    pieces: Vec<(u64, Bytes)>,
    length: u64,
}

impl Fetched {
    fn metadata(&self, file: &DataFile) -> Result<ArrowReaderMetadata, ParquetError> {
        if let Some(known) = file.metadata.get() {
            return Ok(known.clone());
        }
        let metadata = ParquetMetaDataReader::new().parse_and_finish(self)?;
        let names = metadata.file_metadata().schema_descr().columns().iter().map(|column| column.name());
        let fields =
            names.zip(&file.columns).map(|(name, column)| Field::new(name, column.field_type.arrow(), true));
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect_vec())));
        let metadata = ArrowReaderMetadata::try_new(Arc::new(metadata), options)?;
        Ok(file.metadata.get_or_init(|| metadata).clone())
    }

    fn from(&self, start: u64, at_least: usize) -> Result<Bytes, ParquetError> {
        let index = self.pieces.partition_point(|(offset, _)| *offset <= start).checked_sub(1);
        let inside = index.map(|index| &self.pieces[index]).and_then(|(offset, bytes)| {
            let skipped = (start - offset) as usize;
            (skipped + at_least <= bytes.len()).then(|| bytes.slice(skipped..))
        });
        inside.ok_or_else(|| ParquetError::General(format!("offset {start} is in no column")))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.from(start, 0).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.from(start, length)?.slice(..length))
    }
}
