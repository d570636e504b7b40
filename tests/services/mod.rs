//! Tests that need a real server or a browser. They are ignored by a plain `cargo test`; `.ci/services` runs them.

mod browser;
mod cdc;
mod connections;
mod destinations;
mod monitor;
mod pgbench;
pub mod postgres;
mod sources;
