//! S3 and the servers that speak its protocol. Every call blocks, and may be made from any thread.

mod address;
mod bucket;
mod failure;
mod service;

pub use address::Address;
pub use bucket::{Bucket, Object};
pub use service::{Service, secrets};
