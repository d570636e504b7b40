//! Fields as the columns of a Delta table, and back.

use std::sync::Arc;

use delta_kernel::schema::{DataType, PrimitiveType, StructField, StructType};
use engine::{
    Error, FieldType, RecordMode, Result,
    arrow::{
        array::{ArrayRef, BooleanArray, RecordBatch, new_null_array},
        compute::{CastOptions, cast_with_options, filter_record_batch},
        datatypes::{self, SchemaRef},
        row::{RowConverter, SortField},
    },
    destination::{Field, Images, Shipment},
};
use itertools::Itertools;
use twox_hash::XxHash3_128;

use crate::{
    connection::{Column, Schema, TableName},
    destinations::table::{self, Need, keeps_digits},
};

/// Delta has no type for a time of day.
pub fn declared(field: &Field) -> StructField {
    let data_type = match field.def.field_type {
        FieldType::Text | FieldType::Time => DataType::STRING,
        FieldType::Int => DataType::LONG,
        FieldType::Decimal { precision, scale } => {
            DataType::decimal(precision, scale).unwrap_or(DataType::STRING)
        }
        FieldType::Float => DataType::DOUBLE,
        FieldType::Bool => DataType::BOOLEAN,
        FieldType::Date => DataType::DATE,
        FieldType::Timestamp => DataType::TIMESTAMP_NTZ,
    };
    StructField::nullable(&field.column, data_type)
}

fn described(field: &StructField) -> Column {
    use PrimitiveType as P;
    let field_type = match field.data_type().as_primitive_opt() {
        Some(P::Long | P::Integer | P::Short | P::Byte) => FieldType::Int,
        Some(P::Decimal(digits)) => {
            FieldType::Decimal { precision: digits.precision(), scale: digits.scale() }
        }
        Some(P::Double) => FieldType::Float,
        Some(P::Boolean) => FieldType::Bool,
        Some(P::Date) => FieldType::Date,
        Some(P::Timestamp | P::TimestampNtz) => FieldType::Timestamp,
        _ => FieldType::Text,
    };
    Column { name: field.name().clone(), declared: field.data_type().to_string(), field_type }
}

/// The columns that the table must be given. Those that it has must fit, as their types cannot be changed.
pub fn missing(name: &str, schema: &StructType, shipment: &Shipment<'_>) -> Result<Vec<StructField>> {
    let schema = Schema { columns: schema.fields().map(described).collect(), key: Vec::new() };
    let holds = |column: &Column, field_type| match field_type {
        FieldType::Text | FieldType::Time => column.declared == "string",
        _ => keeps_digits(column.field_type, field_type),
    };
    let needs = table::needs(&TableName { schema: None, name: name.to_owned() }, &schema, shipment, holds)?;
    let met = |(index, need): (usize, Need<'_>)| match (&shipment.fields[index], need) {
        (field, Need::NewColumn) => Some(Ok(declared(field))),
        (field, Need::NewType(column)) if holds(column, field.def.field_type) => None,
        (field, Need::NewType(column)) => Some(Err(Error::refused(
            format!(
                "the column `{}` of {name} is {}, and cannot become {}",
                column.name, column.declared, field.def.field_type
            ),
            "move the table's folder away; the next run makes and fills it anew",
        ))),
    };
    needs.into_iter().filter_map(met).collect()
}

fn cast(values: &ArrayRef, to: &datatypes::DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The column of that name in any letter case. A file that is older than the column has NULLs for it.
fn column(rows: &RecordBatch, name: &str, data_type: &datatypes::DataType) -> Result<ArrayRef> {
    match rows
        .schema_ref()
        .fields()
        .iter()
        .position(|field| field.name().to_lowercase() == name.to_lowercase())
    {
        Some(index) => cast(rows.column(index), data_type),
        None => Ok(new_null_array(data_type, rows.num_rows())),
    }
}

pub fn as_fields<'a>(rows: &RecordBatch, fields: impl Iterator<Item = &'a Field>) -> Result<Vec<ArrayRef>> {
    fields.map(|field| column(rows, &field.column, &field.def.field_type.arrow())).collect()
}

/// One for each row.
pub fn hashes(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    let converter =
        RowConverter::new(columns.iter().map(|values| SortField::new(values.data_type().clone())).collect())?;
    Ok(converter.convert_columns(columns)?.iter().map(|row| XxHash3_128::oneshot(row.data())).collect())
}

/// Puts rows into the table's columns.
pub struct Fitting<'a> {
    schema: SchemaRef,
    fields: &'a [Field],
}

impl<'a> Fitting<'a> {
    pub fn new(schema: SchemaRef, shipment: &'a Shipment<'_>) -> Self {
        Self { schema, fields: &shipment.fields }
    }

    pub fn of_file(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().map(|field| column(rows, field.name(), field.data_type()));
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns.try_collect()?)?)
    }

    /// The images that are no removals.
    pub fn staying(&self, images: &Images) -> Result<RecordBatch> {
        let named = self.fields.iter().map(|field| &field.column).zip(images.columns.iter().cloned());
        let stays = BooleanArray::from_unary(&images.modes, |mode| !RecordMode::from_code(mode).retracts());
        self.of_file(&filter_record_batch(&RecordBatch::try_from_iter(named)?, &stays)?)
    }
}
