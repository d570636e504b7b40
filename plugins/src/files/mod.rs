//! What sources, destinations, `wait` and triggers share in finding files, on this machine or on S3.

mod lookout;
pub(crate) mod objects;
mod place;
pub(crate) mod scratch;

pub use lookout::{Lookout, Wanted};
pub(crate) use place::{address, check_address, pattern};
