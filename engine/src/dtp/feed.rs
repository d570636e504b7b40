//! Rows for a DTP to read.

use serde::{Deserialize, Serialize};

use crate::{ids::RequestId, selection::Selection, storage::Segment};

#[derive(Clone, Serialize, Deserialize)]
pub struct Feed {
    pub segment: Segment,
    /// The source's request or log entry, for messages.
    pub request: RequestId,
    /// Whether the rows go with the job's earlier lookups.
    pub earlier: bool,
    /// Selections of rows that have reached the target another way.
    pub except: Vec<Selection>,
}

impl Feed {
    pub fn new(segment: Segment, request: RequestId) -> Self {
        Self { segment, request, earlier: false, except: Vec::new() }
    }
}
