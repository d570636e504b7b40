//! Data transfer processes: what to fetch, how to compute it, and how it joins the target.

mod append;
mod backstop;
mod by_hand;
mod carry;
mod compute;
mod consignment;
mod correct;
mod deliveries;
mod feed;
mod hold;
mod lookup;
mod narrow;
mod pass;
mod plan;
mod program;
mod refeed;
mod relook;
mod retry;
mod route;
mod run;
mod spans;
mod sums;
mod transfer;

pub use append::{check_shrinking, shrink_help};
pub use backstop::check_doubling;
pub use consignment::Consignment;
pub use correct::{Recompute, correct};
pub use deliveries::fetched_places;
pub use pass::{Goal, Pass};
pub use plan::{DeletePrevious, Intent, Order, Plan};
pub use program::Program;
pub use refeed::refeed_all;
pub use retry::retry;
pub use route::Route;
pub use run::run;
pub use spans::Position;
