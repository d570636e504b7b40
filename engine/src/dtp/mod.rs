//! Data transfer processes: what to fetch, how to compute it, and how it joins the target.

mod append;
mod backstop;
mod by_hand;
mod compute;
mod correct;
mod deliveries;
mod hold;
mod lookup;
mod pass;
mod plan;
mod program;
mod route;
mod spans;
mod transfer;

pub use append::{check_shrinking, shrink_help};
pub use backstop::check_doubling;
pub use compute::Attempt;
pub use correct::{Recompute, correct};
pub use deliveries::fetched_places;
pub use pass::{Goal, Pass};
pub use plan::{DeletePrevious, Intent, Order, Plan};
pub use program::Program;
pub use route::{Feed, Job, Route};
pub use spans::Position;
