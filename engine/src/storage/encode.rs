//! Turns batches into the bytes of a data file.

use std::collections::HashSet;

use datafusion::{
    arrow::array::{Array, ArrayRef, AsArray, RecordBatch},
    functions_aggregate::min_max::{MaxAccumulator, MinAccumulator},
    logical_expr::Accumulator,
    parquet::{
        arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
        basic::{Compression, Encoding, ZstdLevel},
        errors::ParquetError,
        file::properties::{EnabledStatistics, WriterProperties},
        schema::types::ColumnPath,
    },
};
use itertools::Itertools;

use super::{
    file::{DataFile, Extent, StoredColumn},
    read::BATCH_ROWS,
    segment::{Layout, Slot},
};
use crate::{
    error::{Error, Result},
    field::FieldType,
    table::{Column, Hidden, batch, schema},
    value::Value,
};

/// Longer text would bloat the catalog, so its bounds are not kept.
const LONGEST_BOUND: usize = 256;
/// Text gets a dictionary if this many rows hold at most a quarter as many values.
const SAMPLE_ROWS: usize = 1024;

pub struct Encoded {
    pub bytes: Vec<u8>,
    pub file: DataFile,
    pub layout: Layout,
}

pub fn encode(columns: &[Column], batches: &[RecordBatch], cold: bool) -> Result<Encoded> {
    let mut layout = Layout::new();
    let mut stored = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let values = batches.iter().map(|batch| batch.column(index).clone()).collect_vec();
        let bounds = bounds(column, &values)?;
        // A file needs one column to have rows at all.
        let last_chance = stored.is_empty() && index + 1 == columns.len();
        let slot = match (Hidden::of(&column.id), &bounds) {
            (Some(_), Some((Value::Number(low, _), Value::Number(high, _))))
                if low == high && !last_chance =>
            {
                Slot::Constant { is: Some(*low as i64) }
            }
            (Some(_), Some((_, Value::Null))) if !last_chance => Slot::Constant { is: None },
            _ => {
                stored.push((column.clone(), values, bounds));
                Slot::Stored(stored.len() - 1)
            }
        };
        layout.insert(column.id.clone(), slot);
    }

    let schema = schema(&stored.iter().map(|(column, ..)| column.clone()).collect_vec());
    let properties = properties(stored.iter().map(|(column, values, _)| (column, values.as_slice())), cold);
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let failed = |cause: ParquetError| Error::Computation(format!("cannot encode rows: {cause}"));
    let mut bytes =
        Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum::<usize>() * stored.len() * 6);
    let mut writer =
        ArrowWriter::try_new_with_options(&mut bytes, schema.clone(), options).map_err(failed)?;
    for (index, rows) in batches.iter().enumerate() {
        let arrays = stored.iter().map(|(_, values, _)| values[index].clone()).collect();
        writer.write(&batch(&schema, arrays, rows.num_rows())?).map_err(failed)?;
    }
    let metadata = writer.close().map_err(failed)?;

    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    let columns = chunks.zip(stored).map(|(chunk, (column, _, bounds))| {
        let (start, length) = chunk.byte_range();
        StoredColumn { field_type: column.field_type(), extent: Extent::of(&bytes, start, length), bounds }
    });
    let columns = columns.collect_vec();
    let end = columns.last().map_or(0, |column| column.extent.0 + column.extent.1);
    let footer = Extent::of(&bytes, end, bytes.len() as u64 - end);
    let rows = metadata.file_metadata().num_rows() as u32;
    let file = DataFile { name: String::new(), path: Default::default(), rows, cold, columns, footer };
    Ok(Encoded { bytes, file, layout })
}

/// Parquet's defaults try a dictionary and take statistics on every column, which doubles the time.
fn properties<'a>(
    columns: impl Iterator<Item = (&'a Column, &'a [ArrayRef])>,
    cold: bool,
) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_max_row_group_row_count(None)
        .set_write_batch_size(BATCH_ROWS)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_dictionary_enabled(false);
    for (column, values) in columns {
        let path = ColumnPath::from(column.name.as_str());
        properties = match column.field_type() {
            _ if cold => properties.set_compression(Compression::ZSTD(ZstdLevel::default())),
            FieldType::Text if repeats(values) => properties.set_column_dictionary_enabled(path, true),
            FieldType::Text | FieldType::Decimal { precision: 19.., .. } => {
                properties.set_column_compression(path, Compression::LZ4_RAW)
            }
            FieldType::Float | FieldType::Bool => properties,
            _ => properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED),
        };
    }
    properties.build()
}

/// Whether a text column has few values, going by rows from all over it.
fn repeats(column: &[ArrayRef]) -> bool {
    let rows: usize = column.iter().map(|values| values.len()).sum();
    let step = rows.div_ceil(SAMPLE_ROWS).max(1);
    let sample = column
        .iter()
        .flat_map(|values| (0..values.len()).step_by(step).map(|row| values.as_string_view().value(row)));
    sample.collect::<HashSet<_>>().len() * 4 <= rows / step
}

fn bounds(column: &Column, values: &[ArrayRef]) -> Result<Option<(Value, Value)>> {
    if values.iter().all(|values| values.null_count() == values.len()) {
        return Ok(Some((Value::Null, Value::Null)));
    }
    if !column.prunes {
        return Ok(None);
    }
    let extreme = |accumulator: &mut dyn Accumulator| {
        values.iter().try_for_each(|values| accumulator.update_batch(std::slice::from_ref(values)))?;
        Value::try_from(accumulator.evaluate()?)
    };
    let data_type = column.field_type().arrow();
    let highest = extreme(&mut MaxAccumulator::try_new(&data_type)?)?;
    let has_null = values.iter().any(|values| values.null_count() > 0);
    let lowest = if has_null { Value::Null } else { extreme(&mut MinAccumulator::try_new(&data_type)?)? };
    let too_long = |value: &Value| matches!(value, Value::Text(text) if text.len() > LONGEST_BOUND);
    Ok((!too_long(&lowest) && !too_long(&highest)).then_some((lowest, highest)))
}
