//! A field of a source or a store.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::forms::Forms;
use crate::field::FieldType;

/// A field: its type alone, or a map with the type and how a source spells it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct FieldDef {
    #[serde(rename = "type")]
    pub field_type: FieldType,
    /// The column's name in the source, where it is not the field's.
    pub column: Option<String>,
    /// Pads all-digit values with zeros to this length.
    pub alpha: Option<u16>,
    /// A strftime pattern for a date, time or timestamp.
    pub format: Option<String>,
    /// Rounds a value with too many decimals, where it would be a bad row.
    #[serde(default)]
    pub round: bool,
    /// Lets the source lack the column.
    #[serde(default)]
    pub optional: bool,
    pub renamed_from: Option<String>,
}

impl From<FieldType> for FieldDef {
    fn from(field_type: FieldType) -> Self {
        Self {
            field_type,
            column: None,
            alpha: None,
            format: None,
            round: false,
            optional: false,
            renamed_from: None,
        }
    }
}

impl Forms for FieldDef {
    const EXPECTED: &'static str = "a type such as `text`, or a map such as {type: text, column: Name}";

    fn scalar<E: Error>(text: &str) -> Result<Self, E> {
        text.parse::<FieldType>().map(Self::from).map_err(E::custom)
    }

    fn map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        // The derived, inherent function: `remote = "Self"` leaves the trait to us.
        Self::deserialize(map)
    }
}

impl Serialize for FieldDef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The derived, inherent function.
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for FieldDef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::any(deserializer)
    }
}
