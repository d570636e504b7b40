//! What the tables of all databases share: where their labels are kept, and how their columns are matched.

use engine::{Error, FieldType, Result, destination::Shipment};

use crate::connection::{Column, Schema, TableName};

/// Beside the mirrored tables. It has a row for each, with the last request that came in.
pub const LABELS: &str = "deltachain_requests";

/// The name of the index that a table gets on its key, unless it has one.
pub fn key_index(table: &TableName) -> String {
    format!("deltachain_key_{:08x}", twox_hash::XxHash3_128::oneshot(table.name.as_bytes()) as u32)
}

/// What a table needs before it can take a field.
pub enum Need<'a> {
    NewColumn,
    NewType(&'a Column),
}

/// The needs of a table, by the index of the field. Only an edit of the project may alter a table: if a
/// column stops fitting by itself, somebody else has changed it.
pub fn needs<'a>(
    table: &TableName,
    schema: &'a Schema,
    shipment: &Shipment<'_>,
    holds: impl Fn(&Column, FieldType) -> bool,
) -> Result<Vec<(usize, Need<'a>)>> {
    let mut needs = Vec::new();
    for (index, field) in shipment.fields.iter().enumerate() {
        let (name, field_type) = (&field.column, field.def.field_type);
        let reason = match schema.column(name) {
            Some(column) if shipment.reshaped && !field_type.widens_to(column.field_type) => {
                needs.push((index, Need::NewType(column)));
                continue;
            }
            Some(column) if holds(column, field_type) => continue,
            None if shipment.reshaped => {
                needs.push((index, Need::NewColumn));
                continue;
            }
            Some(column) => {
                format!(
                    "the column `{name}` of `{table}` is {}, which cannot hold {field_type}",
                    column.declared
                )
            }
            None => format!("the table `{table}` has no column `{name}`"),
        };
        return Err(Error::refused(
            reason,
            "put the column right, or change the destination's `fields`; a table that is dropped is made \
             and filled anew",
        ));
    }
    Ok(needs)
}

/// The table's column for each field, once it has no more [`needs`].
pub fn columns<'a>(schema: &'a Schema, shipment: &Shipment<'_>) -> Vec<&'a Column> {
    shipment.fields.iter().filter_map(|field| schema.column(&field.column)).collect()
}

/// Whether a number either fits the column or makes the database fail, and is never rounded.
pub fn keeps_digits(column: FieldType, field: FieldType) -> bool {
    let scale = |field_type| match field_type {
        FieldType::Int => Some(0),
        FieldType::Decimal { scale, .. } => Some(scale),
        _ => None,
    };
    field.widens_to(column) || scale(field).is_some_and(|needed| scale(column) >= Some(needed))
}
