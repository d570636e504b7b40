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

use super::{read::BATCH_ROWS, writer::Heat};
use crate::{field::FieldType, source::STRETCH_ROWS};

/// So many rows at the start of a text column decide whether it gets a dictionary.
pub const SAMPLE_ROWS: usize = 4096;
/// A dictionary of fewer values costs next to nothing.
const FEW_VALUES: usize = 1024;
const DICTIONARY_BYTES: usize = 2 << 20;

/// `start` is the column's first values, and `rows` its length if that is known yet.
pub fn properties(
    field_type: FieldType,
    heat: Heat,
    start: &[ArrayRef],
    rows: Option<usize>,
) -> WriterProperties {
    let rows = rows.unwrap_or(STRETCH_ROWS);
    let plain = WriterProperties::builder()
        .set_write_batch_size(BATCH_ROWS)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_dictionary_enabled(false);
    let packed = match field_type {
        _ if heat == Heat::Cold => plain.set_compression(Compression::ZSTD(ZstdLevel::default())),
        FieldType::Text => match likely_values(start, rows) {
            (values, bytes) if values * 3 > rows || bytes > DICTIONARY_BYTES => {
                plain.set_compression(Compression::LZ4_RAW)
            }
            // The start may have been empty or uniform; then the rest falls back to plain text.
            (..FEW_VALUES, _) => plain.set_dictionary_enabled(true).set_compression(Compression::LZ4_RAW),
            _ => plain.set_dictionary_enabled(true),
        },
        FieldType::Decimal { precision: 19.., .. } => plain.set_compression(Compression::LZ4_RAW),
        FieldType::Float | FieldType::Bool => plain,
        _ => plain.set_encoding(Encoding::DELTA_BINARY_PACKED),
    };
    packed.build()
}

/// About how many distinct texts `rows` rows have that go on as they start, and their bytes.
fn likely_values(start: &[ArrayRef], rows: usize) -> (usize, usize) {
    let texts = start.iter().flat_map(|values| values.as_string_view().bytes_iter()).take(SAMPLE_ROWS);
    let runs = texts.dedup_with_count().collect_vec();
    let sampled: usize = runs.iter().map(|(length, _)| length).sum();
    let distinct: HashSet<&[u8]> = runs.iter().map(|(_, text)| *text).collect();
    // Drawing n times from N values gives about n² / 2N repeats.
    let drawn_from = match runs.len() - distinct.len() {
        repeats if repeats * 2 > runs.len() => distinct.len(),
        repeats => (runs.len().pow(2)).checked_div(2 * repeats).unwrap_or(usize::MAX),
    };
    let values = drawn_from.min(rows * runs.len() / sampled.max(1));
    let bytes: usize = distinct.iter().map(|text| size_of::<u32>() + text.len()).sum();
    (values, values * bytes / distinct.len().max(1))
}
