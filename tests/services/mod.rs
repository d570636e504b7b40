//! Tests that need a real server or a browser. They are ignored by a plain `cargo test`; `.ci/services` runs them.

mod browser;
mod connections;
mod destinations;
mod monitor;
#[allow(dead_code, reason = "not every helper has a test that needs it")]
pub mod postgres;
