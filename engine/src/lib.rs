//! The delta engine: catalog, requests, stores, DTPs and SQL. It knows no chains, files or servers.
//!
//! [`Model::build`] checks a project's definitions. [`Engine`] has one method for each operation,
//! and each of those is one commit.

mod calendar;
mod catalog;
mod context;
pub mod convert;
pub mod definition;
pub mod destination;
mod draft;
mod dtp;
mod engine;
mod error;
mod export;
mod fail_point;
mod field;
mod fit;
mod fold;
mod ids;
mod intake;
mod ledger;
mod memory;
mod mode;
mod model;
mod operations;
mod parallel;
mod partition;
mod problem;
mod progress;
mod query;
mod reconcile;
mod report;
pub mod s3;
mod selection;
mod snapshot;
pub mod source;
mod sql;
mod stack;
mod storage;
mod store;
mod table;
mod unavailable;
mod validate;
mod value;
mod variables;

pub use context::{Actor, Context, Host};
pub use datafusion::{arrow, parquet};
pub use dtp::DeletePrevious;
pub use engine::Engine;
pub use error::{Error, Result};
pub use fail_point::{FailPoint, FailPoints};
pub use field::FieldType;
pub use ids::{RequestId, RunId};
pub use ledger::Status;
pub use memory::Memory;
pub use mode::{DeltaProcess, RecordMode};
pub use model::{Dtp, Model};
pub use operations::{AsOf, LoadMode, Outlook, Pending, Pushed, Sheet, Simulation, Verification};
pub use problem::{Problem, Unknown};
pub use progress::Progress;
pub use query::{RequestInfo, Rows};
pub use report::{Changes, Failure, Report, counted};
pub use storage::{Grain, sync_path};
pub use table::{Kind, Table};
pub use validate::StepChecks;
pub use variables::{Literal, Piece, Template, Variables};
