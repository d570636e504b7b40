//! The values of a source's settings.

mod binding;
mod database;
mod file;
mod odata;

pub use binding::{Binding, Target};
pub use database::{Interval, Safety};
pub use file::{DecimalMark, Duplicates, Encoding, Format, Separator};
pub use odata::Service;
