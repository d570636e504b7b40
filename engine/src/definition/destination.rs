//! A destination, as far as the engine knows it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{field::FieldDef, forms::Names};

/// The rows that a destination takes, wherever they go.
#[derive(Debug, Clone, Default)]
pub struct OutletDef {
    pub outlet: Outlet,
    /// A source, store or view whose fields come first. With no `fields` either, its DTP gives them.
    pub like: Option<String>,
    pub fields: IndexMap<String, FieldDef>,
    pub key: Option<Names>,
    pub key_figures: Option<Names>,
    pub renamed_from: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outlet {
    /// Each shipment is a file, and is out of reach once it is there.
    #[default]
    Files,
    /// Something that holds a state, which can be written anew at any time.
    Table,
}
