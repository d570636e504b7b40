//! Rows on disk: immutable Parquet files, and the segments that pick rows from them.

mod encode;
mod file;
mod folder;
mod grain;
mod partitioned;
mod read;
mod segment;
mod sought;
mod writer;

pub use file::DataFile;
pub use folder::{Folder, Pin};
pub use grain::Grain;
pub use partitioned::partitions;
pub use read::{BATCH_ROWS, shed};
pub use segment::{Layout, Reach, Segment, Segments, Slot, count, positions_where};
pub use sought::Sought;
pub use writer::{Heat, Writer};
