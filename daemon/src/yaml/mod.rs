//! All use of serde_yaml. A file becomes a tree of [`Node`]s that know their place and keep scalars as they
//! were typed; definitions are then read from the tree, with every fault collected.

mod node;
mod parse;
mod read;
mod reader;
mod traps;

pub use node::{Entry, Kind, Node};
pub use parse::{Document, Fault};
pub use read::{read, read_with};
