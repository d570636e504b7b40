//! A store.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{field::FieldDef, forms::Names};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreDef {
    #[serde(rename = "type")]
    pub store_type: StoreType,
    pub description: Option<String>,
    /// A source or store whose fields come first.
    pub like: Option<String>,
    pub fields: IndexMap<String, FieldDef>,
    pub key: Option<Names>,
    pub key_figures: Option<Names>,
    /// A field, or `year`, `month` or `day` of one, whose values get files of their own.
    pub partition: Option<String>,
    pub unique: bool,
    pub snapshot: bool,
    pub allow_shrink: bool,
    pub stock: Option<Names>,
    pub time: Option<String>,
    pub renamed_from: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoreType {
    #[default]
    Standard,
    Datamart,
    Staging,
    Direct,
}

impl fmt::Display for StoreType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Standard => "standard",
            Self::Datamart => "datamart",
            Self::Staging => "staging",
            Self::Direct => "direct",
        })
    }
}
