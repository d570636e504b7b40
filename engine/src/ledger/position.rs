//! Where a source's delta stands, and what takes it back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ids::SetId, selection::Selection};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The filter of the init, which its deltas keep.
    pub selection: Selection,
    /// Only the source can read it. Files have their marks instead.
    pub value: String,
    /// Hashes of the rows that the next delta will meet again.
    pub memo: SetId,
}

/// How things stood before a request was loaded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewind {
    /// `None`: the request is the init.
    Position(Option<Position>),
    /// The marks that its own have overwritten.
    Marks(BTreeMap<String, String>),
    /// `cleanup` has freed it.
    Freed,
}
