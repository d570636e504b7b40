//! What a database source needs to know of the rest of its project.

use crate::connection::Connection;

pub struct Binding {
    pub connection: Connection,
    /// Whether the fields were left to the database.
    pub is_described: bool,
    /// The sources that read the log of the same connection.
    pub followers: Vec<String>,
    /// The name for a new replication slot.
    pub slot: String,
    pub targets: Vec<Target>,
}

impl std::fmt::Debug for Binding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Binding")
    }
}

/// How the target of one of the source's DTPs tells rows apart.
pub enum Target {
    /// By the source's fields of these names, and maybe by values that are computed.
    Keyed { store: String, copied: Vec<String>, computed: bool },
    /// It adds them up, in any order.
    Sum,
    /// It keeps them in line.
    Other,
}
