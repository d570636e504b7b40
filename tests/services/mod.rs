//! Tests that need more than Rust: a server, a browser, a terminal or dpkg. They are ignored by a plain
//! `cargo test`; `.ci/services` runs them.

mod browser;
mod cdc;
#[cfg(feature = "cluster")]
pub mod cluster;
mod connections;
#[cfg(feature = "delta-lake")]
mod delta_lake;
mod destinations;
mod init;
mod monitor;
mod package;
mod pgbench;
pub mod postgres;
pub mod s3;
mod s3_files;
mod sources;
mod terminal;
