//! Decodes some columns of a segment's rows, batch by batch.

use std::{ops::Range, sync::Arc};

use bytes::{Buf, Bytes};
use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch, UInt32Array},
        compute::take_record_batch,
        datatypes::{DataType, Field, Schema},
    },
    parquet::{
        arrow::{
            ProjectionMask,
            arrow_reader::{
                ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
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
    positions::{positions, runs},
    segment::Segment,
};
use crate::{error::Result, field::FieldType};

/// To pass over packed numbers costs more than to decode them, unless the rows are this far apart.
const WIDE_GAP: usize = 4096;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ParquetError>> + Send>;

pub struct Decoder {
    file: Arc<DataFile>,
    /// Each with the indices of its columns in the file.
    readers: Vec<(Vec<usize>, Batches)>,
}

impl Decoder {
    /// `wanted` are indices of the file's columns, rising.
    pub fn new(segment: &Segment, wanted: Vec<usize>, batch_rows: usize) -> Result<Self> {
        let (file, rows, span) = (Arc::clone(&segment.file), segment.len() as usize, segment.span());
        if wanted.is_empty() || rows == 0 {
            return Ok(Self { file, readers: Vec::new() });
        }
        let extents = wanted.iter().map(|&index| file.columns[index].extent);
        let extents = extents.chain(file.metadata.get().is_none().then_some(file.footer)).collect_vec();
        let pieces = extents.iter().map(|extent| extent.0).zip(file.read(&extents)?).collect();
        let fetched = Fetched { pieces, length: file.bytes() };

        let has_narrow_gaps = rows < span.len() && span.len() < rows * WIDE_GAP;
        let (numbers, others): (Vec<usize>, Vec<usize>) = wanted
            .into_iter()
            .partition(|&index| has_narrow_gaps && file.columns[index].field_type != FieldType::Text);
        let open = || {
            let mut readers = Vec::new();
            if !numbers.is_empty() {
                let whole = fetched.read(&file, &numbers, [span.clone()].into_iter(), span.len())?.next();
                let whole =
                    whole.ok_or_else(|| ParquetError::General("it has too few rows".to_owned()))??;
                let mut places = positions(&segment.rows);
                places.iter_mut().for_each(|place| *place -= span.start);
                readers.push((numbers, gather(whole, places.into(), batch_rows)));
            }
            if !others.is_empty() {
                let batches = fetched.read(&file, &others, runs(&segment.rows), batch_rows)?;
                readers.push((others, batches));
            }
            Ok(readers)
        };
        let readers = open().map_err(|cause: ParquetError| file.damaged(cause))?;
        Ok(Self { file, readers })
    }

    /// The next batch, which has `rows` rows: each column with its index in the file, rising.
    pub fn next(&mut self, rows: usize) -> Result<Vec<(usize, ArrayRef)>> {
        let mut decoded = Vec::new();
        for (columns, batches) in &mut self.readers {
            let batch = batches.next().transpose().map_err(|cause| self.file.damaged(cause))?;
            let batch = batch.filter(|batch| batch.num_rows() == rows);
            let batch = batch.ok_or_else(|| self.file.damaged("it has too few rows"))?;
            decoded.extend(columns.iter().copied().zip(batch.columns().iter().cloned()));
        }
        decoded.sort_by_key(|(index, _)| *index);
        Ok(decoded)
    }
}

fn gather(whole: RecordBatch, places: UInt32Array, batch_rows: usize) -> Batches {
    let starts = (0..places.len()).step_by(batch_rows);
    Box::new(starts.map(move |start| {
        Ok(take_record_batch(&whole, &places.slice(start, batch_rows.min(places.len() - start)))?)
    }))
}

/// The type in which Parquet gives a column with no copy. A decimal is widened after its rows are picked.
fn decoded_type(field_type: FieldType) -> DataType {
    match field_type {
        FieldType::Decimal { precision: precision @ 10..=18, scale } => {
            DataType::Decimal64(precision, scale as i8)
        }
        other => other.arrow(),
    }
}

/// The parts of a file that were read and checked, each with its offset.
#[derive(Clone)]
struct Fetched {
    pieces: Vec<(u64, Bytes)>,
    length: u64,
}

impl Fetched {
    fn read(
        &self,
        file: &DataFile,
        columns: &[usize],
        runs: impl Iterator<Item = Range<u32>>,
        batch_rows: usize,
    ) -> Result<Batches, ParquetError> {
        let metadata = self.metadata(file)?;
        let projection = ProjectionMask::leaves(metadata.parquet_schema(), columns.iter().copied());
        let runs = runs.map(|run| run.start as usize..run.end as usize);
        let selection = RowSelection::from_consecutive_ranges(runs, file.rows as usize);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.clone(), metadata)
            .with_projection(projection)
            .with_batch_size(batch_rows);
        let builder =
            if selection.skipped_row_count() > 0 { builder.with_row_selection(selection) } else { builder };
        Ok(Box::new(builder.build()?.map(|batch| Ok(batch?))))
    }

    fn metadata(&self, file: &DataFile) -> Result<ArrowReaderMetadata, ParquetError> {
        if let Some(known) = file.metadata.get() {
            return Ok(known.clone());
        }
        let metadata = ParquetMetaDataReader::new().parse_and_finish(self)?;
        let names = metadata.file_metadata().schema_descr().columns().iter().map(|column| column.name());
        let fields = names
            .zip(&file.columns)
            .map(|(name, column)| Field::new(name, decoded_type(column.field_type), true));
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
