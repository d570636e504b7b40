//! Writes a shipment to one file, in its format.

use std::{
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use engine::{
    Error, FieldType, RecordMode, Result,
    arrow::{
        array::{ArrayRef, RecordBatch, StringViewArray},
        datatypes::{self, Schema, SchemaRef},
    },
    destination::{Field, Images, Shipment},
    parquet::{
        arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
        basic::Compression,
        errors::ParquetError,
        file::properties::WriterProperties,
    },
};
use itertools::Itertools;
use rayon::prelude::*;

use super::{MODE_COLUMN, text::Spelling};
use crate::{destinations::DestinationDef, sources::Format};

/// So many batches are turned into text side by side.
const BATCHES_AT_ONCE: usize = 8;
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Errors call the file `path`.
pub fn write(
    def: &DestinationDef,
    shipment: &Shipment<'_>,
    file: &mut (dyn Write + Send),
    path: &Path,
) -> Result<()> {
    let failed = |cause: io::Error| Error::io("write", path)(cause);
    match path.extension().and_then(|end| end.to_str()) {
        Some("gz") => {
            let mut packer = flate2::write::GzEncoder::new(file, flate2::Compression::default());
            rows(def, shipment, &mut packer, path)?;
            packer.finish().map_err(failed)?;
        }
        Some("zst") => {
            let mut packer = zstd::Encoder::new(file, 0).map_err(failed)?;
            rows(def, shipment, &mut packer, path)?;
            packer.finish().map_err(failed)?;
        }
        _ => rows(def, shipment, file, path)?,
    }
    Ok(())
}

fn rows(
    def: &DestinationDef,
    shipment: &Shipment<'_>,
    out: &mut (dyn Write + Send),
    path: &Path,
) -> Result<()> {
    let mode = Field { column: MODE_COLUMN.to_owned(), def: FieldType::Text.into(), is_key_figure: false };
    let fields = shipment.fields.iter().cloned().chain(shipment.has_modes.then_some(mode)).collect_vec();
    let columns = |images: Result<Images>| -> Result<Vec<ArrayRef>> {
        let images = images?;
        let mut columns = images.signed(&shipment.fields)?;
        if shipment.has_modes {
            let letters = images.modes.values().iter().map(|&mode| RecordMode::from_code(mode).letter());
            columns.push(Arc::new(StringViewArray::from_iter_values(letters)));
        }
        Ok(columns)
    };
    let batches = shipment.images().map(columns);

    if def.file_format() == Some(Format::Parquet) {
        let field = |field: &Field| datatypes::Field::new(&field.column, field.def.field_type.arrow(), true);
        let schema = Arc::new(Schema::new(fields.iter().map(field).collect_vec()));
        let batches = batches.map(|columns| Ok(RecordBatch::try_new(Arc::clone(&schema), columns?)?));
        return parquet(Arc::clone(&schema), batches, out, path);
    }
    let spelling = Spelling::new(def, &fields);
    out.write_all(&spelling.start()?).map_err(Error::io("write", path))?;
    for some in &batches.chunks(BATCHES_AT_ONCE) {
        let some: Vec<Vec<ArrayRef>> = some.try_collect()?;
        for bytes in some.par_iter().map(|columns| spelling.lines(columns)).collect::<Vec<_>>() {
            out.write_all(&bytes?).map_err(Error::io("write", path))?;
        }
    }
    Ok(())
}

/// With Parquet's own types and none of Arrow's, so that any reader takes it.
pub fn parquet(
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    out: impl Write + Send,
    path: &Path,
) -> Result<()> {
    let failed = |cause: ParquetError| Error::io("write", path)(cause.into());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(out, schema, options).map_err(failed)?;
    for batch in batches {
        writer.write(&batch?).map_err(failed)?;
        if writer.in_progress_size() > ROW_GROUP_BYTES {
            writer.flush().map_err(failed)?;
        }
    }
    writer.close().map(drop).map_err(failed)
}
