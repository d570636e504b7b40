//! Finds the values that a source left out as unchanged.

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray},
    buffer::BooleanBuffer,
};

/// The text that stands for a value which the source left out as unchanged, as Debezium does with
/// long ones. In a keyed store, the field keeps its old value.
pub const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// Which of the values are [`UNAVAILABLE`], if any is.
pub fn unavailable(values: &ArrayRef) -> Option<BooleanBuffer> {
    let texts = values.as_string_view_opt()?;
    // The low bits of a view are its length, which rules out nearly all.
    let is_as_long = |view: &u128| *view as u32 as usize == UNAVAILABLE.len();
    let is = |row: usize| {
        is_as_long(&texts.views()[row]) && texts.is_valid(row) && texts.value(row) == UNAVAILABLE
    };
    let any_as_long = texts.views().iter().fold(false, |any, view| any | is_as_long(view));
    any_as_long.then(|| BooleanBuffer::collect_bool(texts.len(), is)).filter(|rows| rows.count_set_bits() > 0)
}
