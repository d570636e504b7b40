//! The start of each sheet of a workbook whose columns are not known yet.

use engine::Result;

use super::{Workbook, texts};
use crate::sources::file::{
    reading::{Outcome, Reading},
    seekable,
    table::HEADER_LINES,
};

/// The name of each visible sheet, with the cells of its first rows.
pub fn first_rows(reading: &Reading<'_>) -> Result<Vec<(String, Vec<Vec<String>>)>> {
    let mut sheets = Vec::new();
    seekable::read(reading.input, "xlsx", |path| {
        let mut workbook = Workbook::open(reading, path)?;
        for sheet in workbook.sheets()? {
            let mut rows = Vec::new();
            workbook.each_row(&sheet, 2 * HEADER_LINES as u64, |_, row| {
                rows.push(texts(row));
                Ok(())
            })?;
            sheets.push((sheet, rows));
        }
        Ok(Outcome::default())
    })?;
    Ok(sheets)
}
