//! The projects that `init` writes: one that stands alone, or one for some files or a database.

mod database;
mod files;
mod names;
mod plan;
mod text;

use std::path::Path;

use engine::s3::Address;
pub use plan::{Plan, Table};
use plugins::sources::Encoding;
pub use text::{File, sample, write};

use crate::failure::{Failure, Result};

/// `from` holds paths or one URL. `root` is the project's folder.
/// An encoding comes with its label.
pub fn plan(from: &[String], root: &Path, encoding: Option<(Encoding, &str)>) -> Result<Plan> {
    if from.iter().any(|source| Address::parse(source).is_some()) {
        return Err(Failure::invalid("`init` reads no files on S3")
            .help("download one and start from that; then set the source's `file` to s3://BUCKET/PATH"));
    }
    match from.iter().find(|source| database::is_url(source)) {
        Some(url) if from.len() == 1 => database::plan(url, root),
        Some(_) => Err(Failure::invalid("a database cannot be combined with another --from")
            .help("start from the database, and add the other sources to the project")),
        None => files::plan(from, root, encoding),
    }
}
