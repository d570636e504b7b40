//! The rule by which a request replaces earlier ones.

use serde::{Deserialize, Serialize};

use crate::{
    definition::Which,
    ids::{ObjectId, RequestId},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replaces {
    pub which: Which,
    pub among: Among,
    /// Requests of the same step.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spared: Vec<RequestId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Among {
    /// The earlier requests of these DTPs.
    Dtps(Vec<ObjectId>),
    /// The earlier requests of all but these DTPs.
    AllBut(Vec<ObjectId>),
    /// The deliveries that had its place before it.
    SamePlace,
}
