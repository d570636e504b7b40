//! The sizes that decide how rows are cut into files and units of work. They never change a result.

use serde::{Deserialize, Serialize};

use super::segment::Segment;

/// The rows of a full data file.
pub const STRETCH_ROWS: usize = 256 * 1024;

/// Rows that take this much memory are worth a file. Even the narrowest unit of work writes more.
const LARGE_BYTES: usize = 24 << 20;

/// All sizes follow from the rows of a full file, so that tests can shrink them together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grain {
    pub file_rows: usize,
}

impl Default for Grain {
    fn default() -> Self {
        Self { file_rows: STRETCH_ROWS }
    }
}

impl Grain {
    /// A file's rows divided by `parts`, and at least one.
    pub(crate) fn fraction(self, parts: usize) -> usize {
        (self.file_rows / parts).max(1)
    }

    /// A count that suits full files, cut down for tiny ones.
    pub(crate) fn at_most(self, count: usize) -> usize {
        count.min(self.fraction(3))
    }

    /// An amount of memory, shrunk as the files are.
    pub(crate) fn scaled(self, bytes: usize) -> usize {
        bytes / STRETCH_ROWS * self.file_rows
    }

    /// Whether reading all of a segment's file costs next to nothing.
    pub(crate) fn is_small(self, segment: &Segment) -> bool {
        let rows = segment.file.rows as usize;
        rows <= self.fraction(16) && rows * segment.row_bytes() <= LARGE_BYTES / 4
    }

    /// Whether a segment's file has enough rows, or wide enough ones, not to be merged with others.
    pub(crate) fn is_large(self, segment: &Segment) -> bool {
        let rows = segment.file.rows as usize;
        rows >= self.fraction(2) || rows * segment.row_bytes() >= LARGE_BYTES
    }

    /// Whether reading a segment is not much more work than its rows are worth.
    pub(crate) fn is_dense(self, segment: &Segment) -> bool {
        self.is_small(segment) || segment.is_most_of_file()
    }
}
