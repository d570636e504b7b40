//! The one value converter: text to typed columns, for every source and for values in settings.
//!
//! A value is read exactly or not at all. A cell such as `1.234` has two readings, so a [`Column`]
//! reads it on an assumption and gathers [`Evidence`] from the other cells; [`settle`] then confirms
//! the assumption, corrects it, or finds that the file does not say.

mod column;
mod digits;
mod evidence;
mod flaw;
mod moment;
mod number;
mod pattern;
mod spelling;
mod text;

pub use column::{Cell, Column, Typed};
use datafusion::common::ScalarValue;
pub use evidence::{Ambiguity, Evidence, Spellings, Verdict, settle};
pub use flaw::quoted;
pub use moment::Unit;
pub use pattern::check_format;
pub use spelling::Spelling;

use crate::definition::FieldDef;

/// Reads one value in its plain spelling or, failing that, in the field's `format`. An empty text is
/// NULL, except in a text field. The error quotes the text and says what is wrong with it.
pub fn value(text: &str, field: &FieldDef) -> Result<ScalarValue, String> {
    let read = |cell| {
        let mut column = Column::new(field, Spellings::default());
        let mut outcome = Ok(());
        column.extend([(0, cell)].into_iter(), |_, reason| outcome = Err(reason));
        outcome.and_then(|()| ScalarValue::try_from_array(&column.finish(), 0).map_err(|e| e.to_string()))
    };
    match read(Cell::Plain(text)) {
        Err(_) if field.format.is_some() => read(Cell::Written(text)),
        plain => plain,
    }
}

/// Reads a whole number, in any spelling that has only one reading.
pub fn whole(text: &str) -> Option<i64> {
    number::Number::read(text, None, |number| number.int(false)).ok()
}
