//! What has gone out to a destination. No `undo` takes it back.

use serde::{Deserialize, Serialize};

use crate::{
    destination::Label,
    ids::{RequestId, SetId},
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outbox {
    pub arrived: Option<Shipped>,
    /// Prepared, and committed there or not.
    pub under_way: Option<Shipped>,
    /// Whether `rebuild` has asked for the table to be written anew, whatever it holds.
    pub rewrite: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shipped {
    pub label: Label,
    /// All that the destination holds with it.
    pub rows: SetId,
    /// Its columns, their types and its key, to notice edits.
    pub layout: String,
    /// That of the ledger's head. Rows of another generation have another shape.
    pub generation: RequestId,
    /// Whether some of `rows` only count as sent.
    pub assumed: bool,
}

impl Outbox {
    /// The later one first.
    pub fn shipments(&self) -> impl Iterator<Item = &Shipped> {
        self.under_way.iter().chain(&self.arrived)
    }

    /// The one that a destination names as its last.
    pub fn with_token(&self, token: Option<&str>) -> Option<&Shipped> {
        self.shipments().find(|shipped| Some(shipped.label.token.as_str()) == token)
    }

    /// Whether a request may not have got there.
    pub fn doubts(&self, request: RequestId) -> bool {
        self.under_way.is_some() && self.arrived.as_ref().is_none_or(|last| last.label.request < request)
    }
}
