//! One file for each page.

pub mod chain;
pub mod dtp;
pub mod flow;
pub mod history;
mod night;
pub mod object;
pub mod overview;
pub mod run;
pub mod step;
mod steps;
mod trouble;
