//! Sources, read into an intake that keeps their rows in memory.

#![allow(clippy::unwrap_used)]

mod delimited;
mod fuzz;
mod identity;
mod inbox;
mod json;
mod round_trip;
mod typed;
mod values;
