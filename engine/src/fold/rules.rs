//! How the rows of a part act on the keys that they meet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    definition::UpdateRule,
    table::{ColumnId, Hidden},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    /// X is ignored; R and D remove the key.
    #[default]
    Overwriting,
    /// The same, but a key whose last row in the part is an X has moved away, and is removed.
    Following,
    /// X and R subtract; D removes the key.
    Summing,
    /// The rows are earlier results of a fold, and are taken as they are.
    Restoring,
}

/// A part fills the columns that its segments have. The others keep their values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub style: Style,
    /// The columns that are not overwritten.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub update: BTreeMap<ColumnId, UpdateRule>,
}

impl Rules {
    pub const RESTORING: Self = Self { style: Style::Restoring, update: BTreeMap::new() };

    pub fn rule(&self, column: &ColumnId) -> UpdateRule {
        self.update.get(column).copied().unwrap_or(UpdateRule::Overwrite)
    }
}

/// The value of [`Hidden::Owner`]: a hash of the source's id, then one of the DTP's.
pub fn owner(source: &str, dtp: &str) -> (Hidden, i64) {
    let hash = |id: &str| twox_hash::XxHash3_128::oneshot(id.as_bytes()) as u32;
    (Hidden::Owner, (i64::from(hash(source)) << 32) | i64::from(hash(dtp)))
}

/// Whether two owners are different DTPs from one source.
pub(super) fn are_siblings(a: i64, b: i64) -> bool {
    a != b && a >> 32 == b >> 32
}
