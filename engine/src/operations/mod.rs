//! What the engine does, one verb to a file. Each that changes something is one commit.

mod activate;
mod archive;
mod audit;
mod backup;
mod cleanup;
mod delete;
mod delete_previous;
mod delete_request;
mod dtp;
mod error_dtp;
mod errors;
mod export;
mod load;
mod move_data;
mod outlook;
mod push;
mod query;
mod rebuild;
mod release;
mod replace_request;
mod requests;
mod reset_delta;
mod simulate;
mod undo;
mod verify;

pub use errors::Sheet;
pub use load::LoadMode;
pub use outlook::Outlook;
pub use push::Pushed;
pub use query::AsOf;
pub use simulate::{Pending, Simulation};
pub use verify::Verification;
