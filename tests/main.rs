//! End-to-end tests of the real binary.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test would")]

mod alerts;
mod daemon;
mod data;
mod files;
mod flow;
mod harness;
mod init;
mod monitor;
mod processes;
mod services;
mod socket;
mod transcripts;
mod validate;
