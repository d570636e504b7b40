//! Rows on disk: immutable Parquet files, and the segments that pick rows from them.

mod decode;
mod encode;
mod file;
mod folder;
mod grain;
mod packing;
mod partitioned;
mod positions;
mod read;
mod segment;
mod sought;
mod sync;
mod writer;

pub use encode::Encoder;
pub use file::DataFile;
pub use folder::{Folder, Pin, sync_path};
pub use grain::{Grain, STRETCH_ROWS};
pub use packing::Heat;
pub use positions::{bitmap, positions, positions_where};
pub use read::{BATCH_ROWS, shed};
pub use segment::{Layout, Reach, Segment, Segments, Slot, count};
pub use sought::Sought;
pub use writer::Writer;
