//! End-to-end tests of the real binary.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test would")]

mod files;
mod flow;
#[allow(dead_code, reason = "shared by tests that are yet to come")]
mod harness;
