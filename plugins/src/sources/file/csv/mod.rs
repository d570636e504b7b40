//! Delimited text: CSV and the lists that SAP writes with tabs or pipes.

mod dialect;
mod split;

use dialect::Dialect;
use engine::{DeltaProcess, Error, Result};
use split::{Record, Splitter, Unclosed};

use super::{
    blocks::{Block, Blocks},
    reading::{Outcome, Reading},
    table::{Header, refuse_totals},
};
use crate::sources::{
    grid::{Grid, Row},
    rows::Rows,
};

/// The end-of-file mark that DOS programs still write.
const CONTROL_Z: u8 = 0x1a;

pub fn read(reading: &Reading<'_>) -> Result<Outcome> {
    let blocks = Blocks::open(reading)?;
    let header = dialect::find(blocks.head(), reading);
    if !header.as_ref().is_some_and(|header| reading.pass.shape.fits(&header.placing)) {
        blocks.check_head()?;
    }
    let Some(header) = header else { return without_header(blocks, reading) };
    header.accept(reading)?;
    let separator = header.found.separator;
    let cut = |text: &[u8]| split::whole_records(text, separator);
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
    let (tally, extent) = blocks.read(0, super::blocks::last_line, blank)?;
    Ok(Outcome { tally, extent, presumes_point: false, notes: vec!["is empty".into()] })
}

fn parse(header: &Header<Dialect>, block: &Block<'_>, rows: &mut Rows<'_>) -> Result<()> {
    let (pass, places) = (rows.pass, &header.placing.places);
    let mut grid = Grid::new(block.text, header.placing.names.len());
    let mut splitter = Splitter::new(block.text, header.found.separator, block.line);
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
        let flaw = flaw(&record, grid.width);
        grid.end_row(Row { line: record.line, range: record.range }, flaw);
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

/// Whether a record is an empty row, a dashed rule or the header once more.
#[inline(always)]
fn is_furniture(header: &Header<Dialect>, record: &Record, grid: &Grid<'_>) -> bool {
    let (text, separator) = (&grid.text[record.range.clone()], header.found.separator);
    let is_filler = |byte: u8| byte == separator || matches!(byte, b' ' | b'\t' | b'"' | CONTROL_Z);
    match text.bytes().find(|byte| !is_filler(*byte)) {
        None => grid.open_row().iter().all(|span| grid.text_of(*span).bytes().all(|byte| byte == CONTROL_Z)),
        // In a file of one column, dashes are a value, except right below the header.
        Some(b'-' | b'=' | b'+' | b'|') if dialect::is_rule(text) => {
            grid.width > 1 || record.line == header.line + 1
        }
        Some(_) => header.found.heading.as_deref() == Some(text.strip_prefix('\u{feff}').unwrap_or(text)),
    }
}

#[inline(always)]
fn flaw(record: &Record, width: usize) -> Option<String> {
    if record.has_stray_quote {
        return Some("a quoted cell goes on after its closing quote; write a quote within it twice".into());
    }
    (record.cells != width).then(|| {
        let (cells, plural) = (record.cells, if record.cells == 1 { "" } else { "s" });
        let hint =
            if cells > width { "too many; a cell that holds the separator needs quotes" } else { "too few" };
        format!("the row has {cells} cell{plural} for {width} columns, which is {hint}")
    })
}
