//! The engine as a whole: against a naive model, and on a disk that fails.

#![allow(clippy::unwrap_used)]

mod faults;
mod histories;
mod history;
mod naive;
mod nearby;
mod progress;
mod scenario;
mod sizes;
mod warehouse;
