//! Parquet. A column that fits its field exactly is taken as it is; any other goes through the converter.

use std::{fs::File, path::Path, sync::Arc};

use engine::{
    Error, FieldType, Result,
    arrow::{
        array::{Array, ArrayRef, AsArray, RecordBatch, make_array},
        compute::{CastOptions, cast_with_options},
        datatypes::{DataType, Decimal128Type, Schema, Time64MicrosecondType, TimeUnit},
        util::display::{ArrayFormatter, FormatOptions},
    },
    definition::FieldDef,
    parquet::{
        arrow::{
            ProjectionMask,
            arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
        },
        basic::Type,
        errors::ParquetError,
    },
    source::STRETCH_ROWS,
};

use super::{
    input::Input,
    reading::{Outcome, Reading},
    seekable, workers,
};
use crate::sources::{
    grid::{Grid, Kind, Row, Span},
    rows::Rows,
};

const BATCH_ROWS: usize = 8 * 1024;
const MICROS_A_DAY: i64 = 86_400_000_000;

/// Row groups that one worker reads.
struct Part {
    groups: Vec<usize>,
    first_row: u64,
    rows: u64,
    bytes: u64,
}

pub fn read(reading: &Reading<'_>) -> Result<Outcome> {
    seekable::read(reading.input, "Parquet", |path| read_file(reading, path))
}

/// The file's columns, each with the field type that holds its values.
pub fn columns(input: &Input) -> Result<Vec<(String, FieldType)>> {
    let mut columns = Vec::new();
    seekable::read(input, "Parquet", |path| {
        let file = File::open(path).map_err(Error::io("read", &input.name))?;
        let metadata = metadata(&file).map_err(|cause| seekable::damaged(input, "Parquet", cause))?;
        for field in metadata.schema().fields() {
            let field_type = match field.data_type() {
                DataType::UInt64 => FieldType::Decimal { precision: 20, scale: 0 },
                other => FieldType::nearest(other).unwrap_or(FieldType::Text),
            };
            columns.push((field.name().clone(), field_type));
        }
        Ok(Outcome::default())
    })?;
    Ok(columns)
}

fn read_file(reading: &Reading<'_>, path: &Path) -> Result<Outcome> {
    let (input, shape) = (reading.input, reading.pass.shape);
    let open = || File::open(path).map_err(Error::io("read", &input.name));
    let damaged = |cause: ParquetError| seekable::damaged(input, "Parquet", cause);
    let metadata = metadata(&open()?).map_err(damaged)?;
    let placing =
        shape.by_name(metadata.schema().fields().iter().map(|field| field.name().clone()).collect());
    shape.accept(&placing, &input.name)?;
    let mut read: Vec<_> = placing.places.iter().flatten().copied().collect();
    read.sort_unstable();
    read.dedup();
    let places: Vec<_> = placing.places.iter().map(|place| read.binary_search(&(*place)?).ok()).collect();

    let parts = parts(&metadata);
    let bytes_a_row = input.likely_bytes() as f64 / parts.iter().map(|part| part.rows as f64).sum::<f64>();
    let is_big = parts.len() > 1;
    let tally = workers::read(parts.into_iter(), is_big, &reading.pass, |part, rows| {
        // Each worker opens the file, since clones of a handle would share its position.
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(open()?, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), read.iter().copied()))
            .with_row_groups(part.groups)
            .with_batch_size(BATCH_ROWS);
        let mut first_row = part.first_row;
        for batch in batches.build().map_err(damaged)? {
            let batch = batch.map_err(|cause| damaged(cause.into()))?;
            rows.hold((part.bytes / part.rows.max(1)) as usize * batch.num_rows());
            convert(&batch, first_row, &places, rows)?;
            first_row += batch.num_rows() as u64;
            reading.pass.count_bytes((bytes_a_row * batch.num_rows() as f64) as u64);
        }
        Ok(())
    })?;
    let mut outcome = Outcome { tally, presumes_point: true, ..Outcome::default() };
    outcome.note_ignored(placing.extra());
    Ok(outcome)
}

/// Has strings read as views, and Spark's old timestamps as microseconds, in which 9999 still fits.
fn metadata(file: &File) -> Result<ArrowReaderMetadata, ParquetError> {
    let stored = ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let types = stored.parquet_schema().root_schema().get_fields();
    let fields = stored.schema().fields().iter().zip(types).map(|(field, stored)| {
        field.as_ref().clone().with_data_type(match field.data_type() {
            DataType::Utf8 => DataType::Utf8View,
            DataType::Timestamp(_, zone) if stored.get_physical_type() == Type::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            other => other.clone(),
        })
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options)
}

fn parts(metadata: &ArrowReaderMetadata) -> Vec<Part> {
    let (mut parts, mut first_row) = (Vec::<Part>::new(), 1);
    for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
        let (rows, bytes) = (group.num_rows().unsigned_abs(), group.total_byte_size().unsigned_abs());
        match parts.last_mut().filter(|part| part.rows + rows <= STRETCH_ROWS as u64) {
            Some(part) => {
                part.groups.push(index);
                (part.rows, part.bytes) = (part.rows + rows, part.bytes.saturating_add(bytes));
            }
            None => parts.push(Part { groups: vec![index], first_row, rows, bytes }),
        }
        first_row += rows;
    }
    parts
}

fn convert(batch: &RecordBatch, first_row: u64, places: &[Option<usize>], rows: &mut Rows<'_>) -> Result<()> {
    let columns: Vec<_> = batch.columns().iter().map(plain).collect::<Result<_>>()?;
    let fields = rows.pass.shape.fields.values().zip(places);
    let ready: Vec<_> = fields.map(|(field, place)| exactly(&columns[(*place)?], field)).collect();
    let options = FormatOptions::new();
    let printers: Vec<_> =
        columns.iter().map(|c| ArrayFormatter::try_new(c, &options)).collect::<Result<_, _>>()?;

    // The grid has a cell for each wanted column that is in the file and not ready.
    let mut printed = Vec::new();
    let cell_places = places.iter().enumerate().map(|(wanted, place)| {
        printed.push(place.filter(|_| ready.get(wanted).is_none_or(Option::is_none))?);
        Some(printed.len() - 1)
    });
    let cell_places: Vec<_> = cell_places.collect();
    let nulls: Vec<_> = columns.iter().map(|column| column.logical_nulls()).collect();
    let mut grid = Grid::new("", printed.len());
    for row in 0..batch.num_rows() {
        for &column in &printed {
            let span = match columns[column].as_string_view_opt() {
                _ if nulls[column].as_ref().is_some_and(|nulls| nulls.is_null(row)) => Span::default(),
                Some(texts) => grid.copy(texts.value(row), Kind::Exact),
                None => grid.copy(printers[column].value(row), Kind::Plain),
            };
            grid.spans.push(span);
        }
        grid.end_row(Row { line: first_row + row as u64, range: 0..0 }, None);
    }
    let cells =
        |row| printers.iter().map(move |printer| printer.value(row).try_to_string().unwrap_or_default());
    rows.convert(&grid, &cell_places, &ready, |row| cells(row).collect::<Vec<_>>().join(" | "))?;
    rows.write(ready)
}

fn strict_cast(column: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() }).ok()
}

/// Drops a timestamp's zone, which leaves UTC, and takes bytes that are text as text.
fn plain(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Timestamp(unit, Some(_)) => {
            make_array(column.to_data().into_builder().data_type(DataType::Timestamp(*unit, None)).build()?)
        }
        DataType::Binary => strict_cast(column, &DataType::Utf8View).unwrap_or_else(|| Arc::clone(column)),
        _ => Arc::clone(column),
    })
}

/// The column in its field's type, if every value is the same there.
fn exactly(column: &ArrayRef, field: &FieldDef) -> Option<ArrayRef> {
    let (from, to) = (column.data_type(), field.field_type.arrow());
    let is_kin = match field.field_type {
        FieldType::Text if field.alpha.is_some() => return None,
        FieldType::Int | FieldType::Decimal { .. } => from.is_integer() || from.is_decimal(),
        FieldType::Date | FieldType::Timestamp => matches!(from, DataType::Date32 | DataType::Timestamp(..)),
        FieldType::Time => matches!(from, DataType::Time32(_) | DataType::Time64(_)),
        FieldType::Text | FieldType::Float | FieldType::Bool => *from == to,
    };
    let typed = is_kin.then(|| strict_cast(column, &to))??;
    let is_valid = match field.field_type {
        FieldType::Decimal { precision, .. } => {
            typed.as_primitive::<Decimal128Type>().validate_decimal_precision(precision).is_ok()
        }
        FieldType::Time => typed
            .as_primitive::<Time64MicrosecondType>()
            .iter()
            .flatten()
            .all(|t| (0..MICROS_A_DAY).contains(&t)),
        _ => true,
    };
    (is_valid && (*from == to || strict_cast(&typed, from)? == Arc::clone(column))).then_some(typed)
}
