//! The delta engine: catalog, requests, stores, DTPs and SQL. It knows no chains, files or servers.

pub mod definition;
mod error;
mod field;
mod ids;
mod mode;
mod problem;
pub mod source;
mod variables;

pub use datafusion::{arrow, parquet};
pub use error::{Error, Result};
pub use field::FieldType;
pub use ids::{RequestId, RunId};
pub use mode::{DeltaProcess, RecordMode};
pub use problem::{Problem, Unknown};
pub use variables::{Literal, Piece, Template, Variables};
