//! Tests that need a real server. They are ignored by a plain `cargo test`; `.ci/services` runs them.

mod connections;
#[allow(dead_code, reason = "not every helper has a test that needs it")]
pub mod postgres;
