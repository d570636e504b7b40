//! Writes the result of a query as a table, CSV or JSON.

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
};

use comfy_table::{CellAlignment, Table, presets::ASCII_MARKDOWN};
use engine::arrow::{
    array::{Array, RecordBatch},
    datatypes::{DataType, Schema},
    util::display::{ArrayFormatter, FormatOptions},
};

use crate::{
    failure::{Failure, Result},
    output::{harmless, note},
};

/// A table is laid out in memory. The other formats stream.
const MAX_TABLE_ROWS: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// One array of objects
    Json,
}

/// Writes to standard output. Nothing is written if the first batch is an error.
pub fn write(
    format: Format,
    schema: &Arc<Schema>,
    batches: impl Iterator<Item = engine::Result<RecordBatch>>,
) -> Result<()> {
    let mut batches = batches.peekable();
    batches.next_if(Result::is_err).transpose()?;
    crate::output::begin_result();
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match format {
        Format::Table => table(&mut out, schema, batches),
        Format::Csv => csv(&mut out, schema, batches),
        Format::Json => json(&mut out, schema, batches),
    }?;
    out.flush().map_err(Failure::output)
}

pub fn write_batch(format: Format, batch: &RecordBatch) -> Result<()> {
    write(format, batch.schema_ref(), [Ok(batch.clone())].into_iter())
}

/// Calls `take` with each row's cells as text, until it returns false.
pub fn each_row(
    batches: impl Iterator<Item = engine::Result<RecordBatch>>,
    mut take: impl FnMut(&[Option<String>]) -> io::Result<bool>,
) -> Result<()> {
    let options = FormatOptions::new();
    for batch in batches {
        let batch = batch?;
        let formatters = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let formatters = formatters.collect::<Result<Vec<_>, _>>().map_err(engine::Error::from)?;
        let nulls: Vec<_> = batch.columns().iter().map(|column| column.logical_nulls()).collect();
        let mut cells = vec![None; formatters.len()];
        for row in 0..batch.num_rows() {
            for ((cell, formatter), nulls) in cells.iter_mut().zip(&formatters).zip(&nulls) {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    *cell = None;
                } else {
                    let text = cell.get_or_insert_with(String::new);
                    text.clear();
                    formatter.value(row).write(text).map_err(engine::Error::from)?;
                }
            }
            if !take(&cells).map_err(Failure::output)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn table(
    out: &mut impl Write,
    schema: &Schema,
    batches: impl Iterator<Item = engine::Result<RecordBatch>>,
) -> Result<()> {
    let (mut table, mut count) = (Table::new(), 0);
    table.load_preset(ASCII_MARKDOWN).set_header(schema.fields().iter().map(|field| harmless(field.name())));
    each_row(batches, |cells| {
        count += 1;
        if count <= MAX_TABLE_ROWS {
            table.add_row(
                cells.iter().map(|cell| cell.as_deref().map_or_else(|| "NULL".to_owned(), harmless)),
            );
        }
        Ok(count <= MAX_TABLE_ROWS)
    })?;
    for (column, _) in
        table.column_iter_mut().zip(schema.fields()).filter(|(_, field)| field.data_type().is_numeric())
    {
        column.set_cell_alignment(CellAlignment::Right);
    }
    writeln!(out, "{table}").and_then(|()| out.flush()).map_err(Failure::output)?;
    if count > MAX_TABLE_ROWS {
        note(format!("only the first {MAX_TABLE_ROWS} rows are shown; --format csv gives all"));
    }
    Ok(())
}

fn csv(
    out: &mut impl Write,
    schema: &Schema,
    batches: impl Iterator<Item = engine::Result<RecordBatch>>,
) -> Result<()> {
    let unwrapped = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    writer
        .write_record(schema.fields().iter().map(|field| field.name()))
        .map_err(unwrapped)
        .map_err(Failure::output)?;
    each_row(batches, |cells| {
        writer
            .write_record(cells.iter().map(|cell| cell.as_deref().unwrap_or_default()))
            .map_err(unwrapped)?;
        Ok(true)
    })?;
    writer.flush().map_err(Failure::output)
}

/// Decimals are written as numbers with all their digits.
fn json(
    out: &mut impl Write,
    schema: &Schema,
    batches: impl Iterator<Item = engine::Result<RecordBatch>>,
) -> Result<()> {
    let mut first = true;
    each_row(batches, |cells| {
        out.write_all(if std::mem::take(&mut first) { b"[\n{" } else { b",\n{" })?;
        for (index, (cell, field)) in cells.iter().zip(schema.fields()).enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            serde_json::to_writer(&mut *out, field.name())?;
            out.write_all(b":")?;
            let bare = |text: &str| match field.data_type() {
                DataType::Boolean => true,
                // JSON has no NaN and no infinity.
                data_type => data_type.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()),
            };
            match cell {
                Some(text) if bare(text) => out.write_all(text.as_bytes())?,
                cell => serde_json::to_writer(&mut *out, cell)?,
            }
        }
        out.write_all(b"}").map(|()| true)
    })?;
    out.write_all(if first { b"[]\n" } else { b"\n]\n" }).map_err(Failure::output)
}
