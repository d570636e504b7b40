//! Turns batches into the bytes of a data file, as they come.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, MAX_INLINE_VIEW_LEN, RecordBatch, StringViewArray},
        datatypes::{Decimal128Type, Field, Schema},
    },
    functions_aggregate::min_max::{MaxAccumulator, MinAccumulator},
    logical_expr::Accumulator,
    parquet::{
        arrow::{
            ArrowWriter,
            arrow_writer::{
                ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
                compute_leaves,
            },
        },
        errors::ParquetError,
        file::{properties::WriterProperties, writer::SerializedFileWriter},
    },
};
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    file::{DataFile, Extent, StoredColumn},
    packing::{self, Heat, SAMPLE_ROWS},
    segment::{Layout, Slot},
};
use crate::{
    error::{Error, Result},
    field::FieldType,
    table::{Column, Hidden},
    unavailable::unavailable,
    value::Value,
};

/// Longer text would bloat the catalog, so its bounds are not kept.
const LONGEST_BOUND: usize = 256;
/// Parquet stores a decimal of up to so many digits as an integer, which is several times quicker.
const NARROW_DIGITS: u8 = 18;
/// A column's writer takes a megabyte, so shorter columns wait, and are encoded one after another.
const STREAMED_ROWS: usize = 32 * 1024;

pub struct Encoded {
    pub bytes: Vec<u8>,
    pub file: DataFile,
    pub layout: Layout,
}

pub struct Encoder {
    lanes: Vec<Lane>,
    heat: Heat,
}

/// One column on its way into the file.
struct Lane {
    column: Column,
    heat: Heat,
    rows: usize,
    nulls: usize,
    is_complete: bool,
    extremes: Option<(MinAccumulator, MaxAccumulator)>,
    /// Values that wait until it is known how to store them.
    waiting: Vec<ArrayRef>,
    writer: Option<(Field, ArrowColumnWriter)>,
}

enum Closed {
    Constant(Option<i64>),
    Stored {
        field: Field,
        field_type: FieldType,
        chunk: Box<ArrowColumnChunk>,
        bounds: Option<(Value, Value)>,
    },
}

fn failed(cause: ParquetError) -> Error {
    Error::Computation(format!("cannot encode rows: {cause}"))
}

impl Encoder {
    pub fn new(columns: &[Column], heat: Heat) -> Result<Self> {
        Ok(Self { lanes: columns.iter().map(|column| Lane::new(column, heat)).try_collect()?, heat })
    }

    pub fn rows(&self) -> usize {
        self.lanes.first().map_or(0, |lane| lane.rows)
    }

    pub fn push(&mut self, rows: &RecordBatch) -> Result<()> {
        self.lanes.iter_mut().zip(rows.columns()).try_for_each(|(lane, values)| lane.push(values))
    }

    /// Adds the `last` rows and ends the file. Many rows are encoded on all cores.
    pub fn finish(self, last: &[RecordBatch]) -> Result<Encoded> {
        let ids = self.lanes.iter().map(|lane| lane.column.id.clone()).collect_vec();
        // A file needs one column to have rows at all.
        let all_hidden = ids.iter().all(|id| Hidden::of(id).is_some());
        let any_incomplete = AtomicBool::new(false);
        let close = |(index, mut lane): (usize, Lane)| {
            lane.waiting.extend(last.iter().map(|rows| Arc::clone(rows.column(index))));
            last.iter().try_for_each(|rows| lane.count(rows.column(index)))?;
            any_incomplete.fetch_or(!lane.is_complete, Ordering::Relaxed);
            lane.close(all_hidden && index == 0)
        };
        let closed: Vec<Closed> = if last.iter().map(RecordBatch::num_rows).sum::<usize>() > SAMPLE_ROWS {
            self.lanes.into_par_iter().enumerate().map(close).collect::<Result<_>>()?
        } else {
            self.lanes.into_iter().enumerate().map(close).try_collect()?
        };

        let (mut layout, mut fields, mut chunks, mut stored) =
            (Layout::new(), Vec::new(), Vec::new(), Vec::new());
        for (id, lane) in ids.into_iter().zip(closed) {
            match lane {
                Closed::Constant(is) => layout.insert(id, Slot::Constant { is }),
                Closed::Stored { field, field_type, chunk, bounds } => {
                    fields.push(field);
                    chunks.push(chunk);
                    stored.push((field_type, bounds));
                    layout.insert(id, Slot::Stored(stored.len() - 1))
                }
            };
        }
        let size: i64 = chunks.iter().map(|chunk| chunk.close().metadata.compressed_size() + 256).sum();
        let mut bytes = Vec::with_capacity(size as usize);
        let assemble = || {
            let (mut writer, _) = parquet_writer(&mut bytes, fields, WriterProperties::new())?;
            let mut group = writer.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            let group = group.close()?;
            writer.close().map(|_| group)
        };
        let group = assemble().map_err(failed)?;

        let columns = group.columns().iter().zip(stored).map(|(chunk, (field_type, bounds))| {
            let (start, length) = chunk.byte_range();
            StoredColumn { field_type, extent: Extent::of(&bytes, start, length), bounds }
        });
        let columns = columns.collect_vec();
        let end = columns.last().map_or(0, |column| column.extent.0 + column.extent.1);
        let file = DataFile {
            rows: group.num_rows() as u32,
            cold: self.heat == Heat::Cold,
            is_complete: !any_incomplete.into_inner(),
            unpacked: group.total_byte_size() as u64,
            columns,
            footer: Extent::of(&bytes, end, bytes.len() as u64 - end),
            ..DataFile::default()
        };
        Ok(Encoded { bytes, file, layout })
    }
}

fn parquet_writer<W: std::io::Write + Send>(
    sink: W,
    fields: Vec<Field>,
    properties: WriterProperties,
) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory), ParquetError> {
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(sink, Arc::new(Schema::new(fields)), options)?.into_serialized_writer()
}

/// The lowest and highest of some short texts. One pass over their views is several times quicker
/// than the accumulators' two.
fn short_extremes(values: &ArrayRef) -> Option<ArrayRef> {
    let texts = values.as_string_view_opt().filter(|texts| texts.null_count() == 0)?;
    let (mut lowest, mut highest, mut longest) = ((u128::MAX, 0), (0, 0), 0);
    for (row, &view) in texts.views().iter().enumerate() {
        let key = StringViewArray::inline_key_fast(view);
        lowest = if key < lowest.0 { (key, row) } else { lowest };
        highest = if key > highest.0 { (key, row) } else { highest };
        longest = longest.max(view as u32);
    }
    let extremes = || StringViewArray::from_iter_values([lowest, highest].map(|(_, row)| texts.value(row)));
    (!texts.is_empty() && longest <= MAX_INLINE_VIEW_LEN).then(|| Arc::new(extremes()) as ArrayRef)
}

impl Lane {
    fn new(column: &Column, heat: Heat) -> Result<Self> {
        let data_type = column.field_type().arrow();
        let extremes =
            || Ok::<_, Error>((MinAccumulator::try_new(&data_type)?, MaxAccumulator::try_new(&data_type)?));
        let extremes = column.prunes.then(extremes).transpose()?;
        Ok(Self {
            column: column.clone(),
            heat,
            rows: 0,
            nulls: 0,
            is_complete: true,
            extremes,
            waiting: Vec::new(),
            writer: None,
        })
    }

    fn count(&mut self, values: &ArrayRef) -> Result<()> {
        (self.rows, self.nulls) = (self.rows + values.len(), self.nulls + values.null_count());
        self.is_complete &= unavailable(values).is_none();
        if let Some((lowest, highest)) = &mut self.extremes {
            let candidates = [short_extremes(values).unwrap_or_else(|| Arc::clone(values))];
            lowest.update_batch(&candidates)?;
            highest.update_batch(&candidates)?;
        }
        Ok(())
    }

    fn push(&mut self, values: &ArrayRef) -> Result<()> {
        self.count(values)?;
        self.waiting.push(Arc::clone(values));
        // These may turn out to be constant, or to fit a narrower type.
        let waits_to_end = Hidden::of(&self.column.id).is_some() || self.narrowed().is_some();
        if self.rows >= STREAMED_ROWS && !waits_to_end {
            self.encode(self.column.field_type()).map_err(failed)?;
        }
        Ok(())
    }

    fn narrowed(&self) -> Option<FieldType> {
        match self.column.field_type() {
            FieldType::Decimal { precision, scale }
                if precision > NARROW_DIGITS && scale <= NARROW_DIGITS =>
            {
                Some(FieldType::Decimal { precision: NARROW_DIGITS, scale })
            }
            _ => None,
        }
    }

    /// Encodes what waits.
    fn encode(&mut self, field_type: FieldType) -> Result<(), ParquetError> {
        let (field, writer) = match &mut self.writer {
            Some(started) => started,
            None => {
                let field = Field::new(&self.column.name, field_type.arrow(), true);
                let properties = packing::properties(field_type, self.heat, &self.waiting);
                let (_, factory) = parquet_writer(std::io::sink(), vec![field.clone()], properties)?;
                self.writer.insert((field, factory.create_column_writers(0)?.swap_remove(0)))
            }
        };
        for mut values in mem::take(&mut self.waiting) {
            if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
                values = Arc::new(decimals.clone().with_data_type(field_type.arrow()));
            }
            compute_leaves(field, &values)?.iter().try_for_each(|leaf| writer.write(leaf))?;
        }
        Ok(())
    }

    fn close(mut self, must_store: bool) -> Result<Closed> {
        let extremes = self.extremes.as_mut().map(|(lowest, highest)| {
            Ok::<_, Error>((Value::try_from(lowest.evaluate()?)?, Value::try_from(highest.evaluate()?)?))
        });
        let extremes = extremes.transpose()?;
        let is_narrow = |value: &Value| match value {
            Value::Number(digits, _) => digits.unsigned_abs() < 10_u128.pow(NARROW_DIGITS.into()),
            _ => true,
        };
        let fits = extremes.as_ref().is_some_and(|(lowest, highest)| is_narrow(lowest) && is_narrow(highest));
        let field_type = self.narrowed().filter(|_| fits).unwrap_or(self.column.field_type());

        let too_long = |value: &Value| matches!(value, Value::Text(text) if text.len() > LONGEST_BOUND);
        let bounds = match extremes {
            _ if self.nulls == self.rows => Some((Value::Null, Value::Null)),
            Some((_, highest)) if self.nulls > 0 => Some((Value::Null, highest)),
            extremes => extremes,
        };
        let bounds = bounds.filter(|(lowest, highest)| !too_long(lowest) && !too_long(highest));
        match bounds.as_ref().filter(|_| Hidden::of(&self.column.id).is_some() && !must_store) {
            Some((Value::Number(low, _), Value::Number(high, _))) if low == high => {
                return Ok(Closed::Constant(Some(*low as i64)));
            }
            Some((_, Value::Null)) => return Ok(Closed::Constant(None)),
            _ => {}
        }
        self.encode(field_type).map_err(failed)?;
        let Some((field, writer)) = self.writer else { unreachable!("`encode` has started it") };
        Ok(Closed::Stored { field, field_type, chunk: Box::new(writer.close().map_err(failed)?), bounds })
    }
}
