//! The SQL that selects and compares a column.

use engine::{FieldType, source::Condition};

use super::binary::Wire;
use crate::{
    connection::{Column, literal, quote},
    sources::database::{
        layout::Layout,
        pushdown::{self, Comparison},
    },
};

pub fn has_zone(column: &Column) -> bool {
    column.declared.ends_with("with time zone")
}

/// A column's values as the log spells them, but for the padding of a `char`.
pub fn as_text(column: &Column) -> String {
    let name = quote(&column.name);
    match column.is_string() {
        true => format!("{name}::text"),
        false => format!("CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END"),
    }
}

/// What to select for a place, and how that is sent. The casts cost nothing where the type is the same,
/// and keep the bytes right if the column is altered in the meantime.
pub fn output(layout: &Layout<'_>, place: usize) -> (String, Wire) {
    let Some(column) = &layout.columns[place] else { return ("NULL::text".to_owned(), Wire::Text) };
    let (cast, wire) = match layout.plain(place).map(|(_, field)| field.field_type) {
        Some(FieldType::Int) => ("int8", Wire::Int),
        Some(FieldType::Decimal { precision, scale }) => {
            ("numeric", Wire::Numeric { limit: 10_i128.pow(precision.into()), scale })
        }
        // Widened in binary, 0.1 would become 0.10000000149.
        Some(FieldType::Float) if column.declared != "real" => ("float8", Wire::Float),
        Some(FieldType::Bool) => ("bool", Wire::Bool),
        Some(FieldType::Date) => ("date", Wire::Date),
        Some(FieldType::Time) => ("time", Wire::Time),
        Some(FieldType::Timestamp) => {
            (if has_zone(column) { "timestamptz" } else { "timestamp" }, Wire::Timestamp)
        }
        _ => return (as_text(column), Wire::Text),
    };
    (format!("{}::{cast}", quote(&column.name)), wire)
}

pub fn filter(layout: &Layout<'_>, conditions: &[Condition]) -> String {
    pushdown::clause(layout, conditions, |field| {
        let (found, def) = layout.plain(field)?;
        let column = quote(&found.name);
        let (mut equal, mut ordered) = (column.clone(), column.clone());
        let constant: fn(&str) -> Option<String> = match def.field_type {
            FieldType::Float => return None,
            FieldType::Int | FieldType::Decimal { .. } | FieldType::Bool => |value| Some(value.to_owned()),
            FieldType::Text => {
                (equal, ordered) = (as_text(found), format!("{} COLLATE \"C\"", as_text(found)));
                |value| Some(literal(value))
            }
            FieldType::Time => |value| Some(literal(value)),
            FieldType::Timestamp if has_zone(found) => |value| moment(&format!("{value}+00")),
            FieldType::Date | FieldType::Timestamp => moment,
        };
        Some(Comparison { column, equal, ordered, constant, is_coarse: false, doubtful: None })
    })
}

/// The ends of the calendar also stand for infinity, so the database cannot be asked about those.
fn moment(value: &str) -> Option<String> {
    ("0002".."9999").contains(&value).then(|| literal(value))
}
