//! The sizes that decide how rows are cut into files and units of work. They never change a result.

use super::segment::Segment;
use crate::source::STRETCH_ROWS;

/// All sizes follow from the rows of a full file, so that tests can shrink them together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

    /// A number of changes to wait for, which small files cut short.
    pub(crate) fn patience(self, changes: u32) -> u32 {
        changes.min(1 + self.file_rows as u32)
    }

    /// Whether reading all of a segment's file costs next to nothing.
    pub(crate) fn is_small(self, segment: &Segment) -> bool {
        segment.file.rows as usize <= self.fraction(16)
    }

    /// Whether reading a segment is not much more work than its rows are worth.
    pub(crate) fn is_dense(self, segment: &Segment) -> bool {
        self.is_small(segment) || segment.is_most_of_file()
    }
}
