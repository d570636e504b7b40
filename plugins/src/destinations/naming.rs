//! What an exported file and its column of record modes are called.

use std::path::{Component, Path};

use engine::{Piece, Problem, Template, Variables};

pub const MODE_COLUMN: &str = "recordmode";

/// The file's name with its variables written out.
pub fn path(file: &Template, variables: &dyn Variables) -> Result<String, Problem> {
    let pieces = variables.expand(&file.0).map_err(Problem::new)?;
    let climbs = |piece: &Piece| matches!(piece, Piece::Value(value) if Path::new(&value.to_string()).components().any(|part| part == Component::ParentDir));
    let path = file.text(variables).map_err(Problem::new)?;
    if file.moves() && pieces.iter().any(climbs) {
        return Err(Problem::new(format!("a variable leads out of the folder in {path}"))
            .help("give it a value without `..`"));
    }
    if file.0.contains('*') || file.0.is_empty() || file.0.ends_with('/') {
        return Err(Problem::new(format!("`{}` is not the name of one file", file.0))
            .help("write one such as out/orders.csv; each delta adds its request's number to it"));
    }
    Ok(path)
}
