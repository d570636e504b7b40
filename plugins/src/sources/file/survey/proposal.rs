//! What a survey finds.

use engine::FieldType;

/// A source that reads every row of a file, or of one sheet of it.
pub struct Proposal {
    /// Only where the workbook has several.
    pub sheet: Option<String>,
    pub has_header: bool,
    /// The file holds Debezium's change events, and not the whole of a table.
    pub has_events: bool,
    /// The numbers of the columns that have values and no heading, and so cannot be read.
    pub unnamed: Vec<usize>,
    /// The mark that later files should be read with, where they might not show it.
    pub decimal: Option<char>,
    pub columns: Vec<ProposedColumn>,
    /// Indices into `columns`, whose values no two rows share. Empty if none were found.
    pub key: Vec<usize>,
    pub rows: u64,
}

pub struct ProposedColumn {
    /// Its heading or, without a header, its number.
    pub name: String,
    pub field_type: FieldType,
    /// Why it has this type, where one might expect another.
    pub remark: Option<String>,
}
