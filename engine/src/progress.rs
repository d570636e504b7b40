//! How a long operation gets on.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// A stage begins that has about so many units of work, be they bytes, rows or ranges of keys.
    Stage(u64),
    Done {
        units: u64,
        rows: u64,
    },
}
