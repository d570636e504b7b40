//! Delimited text: CSV and the lists that SAP writes with tabs or pipes.

mod dialect;
mod first_rows;
mod split;

use dialect::Dialect;
use engine::{DeltaProcess, Error, Result};
pub use first_rows::first_rows;
use split::{Record, Splitter, Unclosed};

use super::{
    blocks::{Block, Blocks, last_line},
    reading::{Outcome, Reading},
    table::{Header, refuse_subtotal, refuse_totals},
};
use crate::sources::{
    grid::{Grid, Row},
    rows::Rows,
};

/// The end-of-file mark that DOS programs still write.
const CONTROL_Z: u8 = 0x1a;
/// Starts a new page of a list.
const FORM_FEED: u8 = 0x0c;

pub fn read(reading: &Reading<'_>) -> Result<Outcome> {
    let blocks = Blocks::open(reading)?;
    let header = dialect::find(blocks.head(), reading);
    if !header.as_ref().is_some_and(|header| reading.pass.shape.fits(&header.placing)) {
        blocks.check_head()?;
    }
    let Some(header) = header else { return without_header(blocks, reading) };
    header.accept(reading)?;
    let Dialect { separator, is_framed, .. } = header.found;
    let cut = |text: &[u8]| if is_framed { last_line(text) } else { split::whole_records(text, separator) };
    let (tally, extent) = blocks.read(header.found.body, cut, |block, rows| parse(&header, &block, rows))?;
    let mut outcome = Outcome { tally, extent, presumes_point: separator == b',', notes: Vec::new() };
    header.note(reading, &mut outcome);
    Ok(outcome)
}

/// An empty file has no changes, but it cannot be told from a failed export of the whole state.
fn without_header(blocks: Blocks<'_>, reading: &Reading<'_>) -> Result<Outcome> {
    let refusal = || {
        Error::refused(
            format!("{} is empty, or has no header in its first lines", reading.input.name),
            "have it sent again; a delivery without rows still has its header",
        )
    };
    if reading.pass.shape.process == DeltaProcess::Full && reading.def.header != Some(false) {
        return Err(refusal());
    }
    let blank =
        |block: Block<'_>, _: &mut Rows<'_>| block.text.trim().is_empty().then_some(()).ok_or_else(refusal);
    let (tally, extent) = blocks.read(0, last_line, blank)?;
    Ok(Outcome { tally, extent, presumes_point: false, notes: vec!["is empty".into()] })
}

fn parse(header: &Header<Dialect>, block: &Block<'_>, rows: &mut Rows<'_>) -> Result<()> {
    let (pass, places) = (rows.pass, &header.placing.places);
    let mut grid = Grid::new(block.text, header.placing.names.len());
    let Dialect { separator, is_framed, .. } = header.found;
    let mut splitter = Splitter::new(block.text, separator, is_framed, block.line);
    loop {
        let record = match splitter.record(&mut grid) {
            Ok(Some(record)) => record,
            Ok(None) => break,
            Err(Unclosed(line)) => {
                grid.drop_row();
                rows.take(&mut grid, places)?;
                return Err(Error::refused(
                    format!("{}: a quote is opened and never closed", pass.place(line)),
                    "close it; within a quoted cell, a quote is written twice",
                ));
            }
        };
        if is_furniture(header, &record, &grid) {
            grid.drop_row();
            continue;
        }
        let flaw = flaw(&record, grid.width, separator);
        grid.end_row(Row { line: record.line, range: record.range }, flaw);
        if is_framed {
            refuse_subtotal(&mut grid, pass.shape, places);
        }
        if grid.is_full() && !(block.is_last && is_last_row(&block.text[splitter.at..])) {
            rows.take(&mut grid, places)?;
        }
    }
    if block.is_last {
        refuse_totals(&mut grid, pass.shape, places);
    }
    rows.take(&mut grid, places)
}

/// Whether nothing but blanks and rules can follow.
fn is_last_row(rest: &str) -> bool {
    rest.len() < 4096 && !rest.bytes().any(|byte| byte.is_ascii_alphanumeric())
}

/// Whether a record is an empty row, a dashed rule, or a title or the header once more.
#[inline(always)]
fn is_furniture(header: &Header<Dialect>, record: &Record, grid: &Grid<'_>) -> bool {
    let (text, separator) = (&grid.text[record.range.clone()], header.found.separator);
    let is_filler =
        |byte: u8| byte == separator || matches!(byte, b' ' | b'\t' | b'"' | CONTROL_Z | FORM_FEED);
    let is_heading = |text| header.found.heading.as_deref() == Some(text);
    match text.bytes().find(|byte| !is_filler(*byte)) {
        None => grid.open_row().iter().all(|span| grid.text_of(*span).bytes().all(|byte| byte == CONTROL_Z)),
        // In a file of one column, dashes are a value, except right below the header.
        Some(b'-' | b'=' | b'+' | b'|') if dialect::is_rule(text) => {
            grid.width > 1 || record.line == header.line + 1
        }
        // What could be a row is never taken for a title.
        Some(_) if record.cells != grid.width => header.found.is_title(text),
        Some(_) if text.as_bytes()[0] == FORM_FEED => is_heading(&text[1..]) || header.found.is_title(text),
        Some(0xef) => is_heading(text.strip_prefix('\u{feff}').unwrap_or(text)),
        Some(_) => is_heading(text),
    }
}

#[inline(always)]
fn flaw(record: &Record, width: usize, separator: u8) -> Option<String> {
    if record.has_stray_quote {
        return Some("a quoted cell goes on after its closing quote; write a quote within it twice".into());
    }
    (record.cells != width).then(|| miscount(record.cells, width, separator))
}

#[cold]
fn miscount(cells: usize, width: usize, separator: u8) -> String {
    let hint = match separator {
        _ if cells < width => "too few",
        b',' if width == 1 => {
            "too many; if the comma is part of the value, give the source `decimal: \",\"` or another `separator`"
        }
        _ => "too many; a cell that holds the separator needs quotes",
    };
    let plural = |count| if count == 1 { "" } else { "s" };
    format!("the row has {cells} cell{} for {width} column{}, which is {hint}", plural(cells), plural(width))
}
