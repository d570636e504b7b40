//! S3 and the servers that speak its protocol. Every call blocks, and may be made from any thread.

mod address;
mod bucket;
mod download;
mod failure;
mod listing;
mod service;
mod upload;

pub use address::Address;
pub use bucket::{Bucket, Object};
pub use download::Download;
pub use listing::Listing;
pub use service::{Service, secrets};
pub use upload::{Parts, Upload};
