//! Kafka Connect's schema, which Debezium sends with each event, and the encodings that it names.

use base64::{Engine, prelude::BASE64_STANDARD};
use engine::{FieldType, arrow::datatypes::i256, convert::Unit};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Schema {
    pub field: String,
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    parameters: Option<serde_json::Map<String, serde_json::Value>>,
    fields: Vec<Schema>,
}

/// How the schema says that a column's values are encoded.
#[derive(Clone, Copy)]
pub enum Encoding {
    Count(Unit),
    /// The digits in base64, with this scale.
    Decimal(i32),
    /// An object with the digits and their scale.
    ScaledDecimal,
}

impl Schema {
    /// Of an event's schema, those of the columns of its images.
    pub fn columns(&self) -> impl Iterator<Item = &Self> {
        let images = self.fields.iter().filter(|image| ["before", "after"].contains(&&*image.field));
        // Those of a flattened event stand at the top.
        let is_flat = self.fields.iter().any(|column| column.field == "__deleted");
        images.chain(is_flat.then_some(self)).flat_map(|image| &image.fields)
    }

    /// `None` where only the values can tell.
    fn field_type(&self) -> Option<FieldType> {
        let name = self.name.as_deref().and_then(|name| name.rsplit('.').next());
        Some(match (name, self.encoding(), self.kind.as_str()) {
            (_, Some(Encoding::Decimal(scale)), _) => {
                FieldType::Decimal { precision: 38, scale: scale.clamp(0, 38) as u8 }
            }
            (Some("Date"), ..) => FieldType::Date,
            (Some(name), ..) if name.ends_with("Timestamp") => FieldType::Timestamp,
            (Some(name), Some(_), _) if name.ends_with("Time") => FieldType::Time,
            (.., "int8" | "int16" | "int32" | "int64") => FieldType::Int,
            (.., "float" | "double") => FieldType::Float,
            (.., "boolean") => FieldType::Bool,
            (.., "string") => FieldType::Text,
            _ => return None,
        })
    }

    pub fn encoding(&self) -> Option<Encoding> {
        Some(match self.name.as_ref()?.rsplit('.').next()? {
            "Date" => Encoding::Count(Unit::Days),
            "Time" | "Timestamp" => Encoding::Count(Unit::Millis),
            "MicroTime" | "MicroTimestamp" => Encoding::Count(Unit::Micros),
            "NanoTime" | "NanoTimestamp" => Encoding::Count(Unit::Nanos),
            "Decimal" => Encoding::Decimal(
                self.parameters.as_ref()?.get("scale")?.to_string().trim_matches('"').parse().ok()?,
            ),
            "VariableScaleDecimal" => Encoding::ScaledDecimal,
            _ => return None,
        })
    }
}

/// The types that an event's schema gives its columns.
pub fn declared_types(schema: &str) -> Vec<(String, FieldType)> {
    let schema: Schema = serde_json::from_str(schema).unwrap_or_default();
    schema.columns().filter_map(|column| Some((column.field.clone(), column.field_type()?))).collect()
}

/// Kafka Connect's decimal: the digits as a big-endian two's complement number, in base64.
pub fn unpack(base64: &str, scale: i32) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let mut padded = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 32];
    padded[32_usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
    let digits = i256::from_be_bytes(padded).to_string();
    let Ok(scale @ 1..=76) = usize::try_from(scale) else {
        return Some(if scale == 0 { digits } else { format!("{digits}e{}", scale.checked_neg()?) });
    };
    let (sign, digits) = digits.split_at(digits.starts_with('-').into());
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(format!("{sign}{whole}.{fraction}"))
}
