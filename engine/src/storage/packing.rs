//! Chooses how Parquet packs a column. Its defaults try a dictionary and take statistics on every
//! column, which doubles the time to write.

use datafusion::{
    arrow::array::{ArrayRef, AsArray},
    parquet::{
        basic::{Compression, Encoding, ZstdLevel},
        file::properties::{EnabledStatistics, WriterProperties},
    },
};
use hashbrown::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::read::BATCH_ROWS;
use crate::field::FieldType;

/// So many rows at the start of a text column decide whether it gets a dictionary.
pub const SAMPLE_ROWS: usize = 4096;
/// So many values get one however they are ordered.
const FEW_VALUES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Heat {
    /// Quick to write and to read.
    Hot,
    /// Small.
    Cold,
}

/// `start` is the column's first values.
pub fn properties(field_type: FieldType, heat: Heat, start: &[ArrayRef]) -> WriterProperties {
    let plain = WriterProperties::builder()
        .set_write_batch_size(BATCH_ROWS)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_dictionary_enabled(false);
    let packed = match field_type {
        _ if heat == Heat::Cold => plain.set_compression(Compression::ZSTD(ZstdLevel::default())),
        // If the start misleads, the rest falls back from the dictionary to plain text.
        FieldType::Text => plain.set_dictionary_enabled(repeats(start)).set_compression(Compression::LZ4_RAW),
        FieldType::Decimal { precision: 19.., .. } => plain.set_compression(Compression::LZ4_RAW),
        FieldType::Float | FieldType::Bool => plain,
        _ => plain.set_encoding(Encoding::DELTA_BINARY_PACKED),
    };
    packed.build()
}

/// Whether a few texts come again and again. A large dictionary is slower to build than compressing
/// the texts, and runs of one text compress well without any.
fn repeats(start: &[ArrayRef]) -> bool {
    let texts = start.iter().flat_map(|values| values.as_string_view().bytes_iter()).take(SAMPLE_ROWS);
    let runs = texts.dedup().collect_vec();
    runs.iter().collect::<HashSet<_>>().len() <= FEW_VALUES.max(runs.len() / 4)
}
