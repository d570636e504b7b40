//! What a step can do. This crate joins the two below it: it implements the steps of `chains` with the
//! operations of `engine`, and the sources of `engine` with files and databases.

mod backlog;
mod bridge;
pub mod connection;
pub mod destinations;
pub mod files;
pub mod http;
pub mod process;
pub mod shell;
pub mod sources;
pub mod spreadsheet;
pub mod steps;
mod warehouse;

pub use bridge::{RunVariables, chain_problem, summary};
pub use engine::counted;
pub use warehouse::{State, SystemTables, Warehouse};
