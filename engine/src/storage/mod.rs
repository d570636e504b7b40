//! Stored rows: immutable Parquet files, and the segments that pick rows from them.

mod claim;
mod decode;
mod encode;
mod file;
mod folder;
mod grain;
mod moving;
mod packing;
mod partitioned;
mod positions;
mod read;
mod segment;
mod shelf;
mod sought;
mod sync;
mod whereabouts;
mod writer;

pub use encode::Encoder;
pub use file::DataFile;
pub use folder::{Folder, Pin, strays};
pub use grain::{Grain, STRETCH_ROWS};
pub use moving::{check_vacant, copy, fill, vacate};
pub use packing::Heat;
pub use positions::{bitmap, positions, positions_where};
pub use read::{BATCH_ROWS, shed};
pub use segment::{Layout, Reach, Segment, Segments, Slot, count};
pub use shelf::{Shelf, sync_path};
pub use sought::Sought;
pub use whereabouts::{CATALOG, Whereabouts, resolve};
pub use writer::Writer;
