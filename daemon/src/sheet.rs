//! The CSV file in which an error stack goes to a spreadsheet and back.

use std::{fs, path::Path};

use engine::Sheet;
use plugins::spreadsheet::looks_active;

use crate::failure::{Failure, Result};

/// Without it, spreadsheets read the file in the system's own encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const SEPARATORS: [u8; 3] = *b",;\t";

pub fn write(path: &Path, sheet: &Sheet) -> Result<()> {
    let lines = || [&sheet.header].into_iter().chain(sheet.rows.iter().map(|(_, cells)| cells));
    let is_ascii = lines().flatten().all(|cell| cell.is_ascii());
    let mut writer = csv::Writer::from_writer(Vec::from(if is_ascii { "" } else { BYTE_ORDER_MARK }));
    let inert = |cell: &String| if looks_active(cell) { format!("'{cell}") } else { cell.clone() };
    let written =
        lines().try_for_each(|cells| writer.write_record(cells.iter().map(inert))).map_err(Into::into);
    written
        .and_then(|()| writer.flush())
        .and_then(|()| fs::write(path, writer.get_ref()))
        .map_err(Failure::io("write", path))
}

pub fn read(path: &Path) -> Result<Sheet> {
    let text = fs::read_to_string(path).map_err(|cause| {
        Failure::io("read", path)(cause).help("give the exported file, saved as CSV in UTF-8")
    })?;
    // The first separator in the header is the one that the spreadsheet chose.
    let separator = text.bytes().find(|byte| SEPARATORS.contains(byte)).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut sheet = Sheet { name: path.display().to_string(), ..Sheet::default() };
    for record in reader.records() {
        let record = record.map_err(|cause| Failure::failed(format!("{}: {cause}", path.display())))?;
        let plain =
            |cell: &str| cell.strip_prefix('\'').filter(|text| looks_active(text)).unwrap_or(cell).to_owned();
        let cells: Vec<String> = record.iter().map(plain).collect();
        if cells.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        if sheet.header.is_empty() {
            sheet.header = cells;
        } else {
            sheet.rows.push((record.position().map_or(0, csv::Position::line), cells));
        }
    }
    Ok(sheet)
}
