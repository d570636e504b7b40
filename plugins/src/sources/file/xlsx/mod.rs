//! Excel workbooks, read cell by cell.

mod cells;
mod expansion;
mod first_rows;

use std::{fs::File, io::BufReader, path::Path};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use engine::{Error, FieldType, Result, convert::quoted};
pub use first_rows::first_rows;

use super::{
    blocks::MAX_RECORD_BYTES,
    reading::{Outcome, Reading},
    seekable,
    table::{HEADER_LINES, Header, best_header, refuse_totals},
};
use crate::sources::{
    grid::{Grid, Kind, Row},
    rows::Rows,
    shape::{MAX_COLUMNS, folded, listed},
};

/// A row's cells that are not empty, with their places. `None` is a formula that was never computed.
type Cells<'a> = Vec<(usize, Option<DataRef<'a>>)>;

struct Workbook<'a> {
    reading: &'a Reading<'a>,
    book: Xlsx<BufReader<File>>,
    /// How many more bytes of text it may give. Cells can share one long text.
    allowance: u64,
}

pub fn read(reading: &Reading<'_>) -> Result<Outcome> {
    seekable::read(reading.input, "xlsx", |path| Workbook::open(reading, path)?.read())
}

/// A row as headings, with the empty cells between them.
fn texts(row: &Cells<'_>) -> Vec<String> {
    let mut names = vec![String::new(); row.iter().map(|(place, _)| place + 1).max().unwrap_or(0)];
    for (place, value) in row {
        let text = value.as_ref().and_then(|value| cells::text(value, FieldType::Text, false).ok());
        names[*place] = text.map(|(text, _)| text.trim().to_owned()).unwrap_or_default();
    }
    names
}

impl<'a> Workbook<'a> {
    fn open(reading: &'a Reading<'a>, path: &Path) -> Result<Self> {
        let input = reading.input;
        let open = || File::open(path).map_err(Error::io("read", &input.name));
        let allowance = expansion::check(input, &open()?)?;
        let book =
            Xlsx::new(BufReader::new(open()?)).map_err(|cause| seekable::damaged(input, "xlsx", cause))?;
        Ok(Self { reading, book, allowance })
    }

    fn read(mut self) -> Result<Outcome> {
        let (reading, from_1904) = (self.reading, self.book.has_1904_epoch());
        let (shape, header) = (reading.pass.shape, self.header()?);
        header.accept(reading)?;
        let (places, width) = (&header.placing.places, header.placing.names.len());
        let mut wanted = vec![None; width];
        for (index, place) in places.iter().enumerate().rev().filter_map(|(index, at)| Some((index, (*at)?)))
        {
            let field_type =
                shape.fields.get_index(index).map_or(FieldType::Text, |(_, field)| field.field_type);
            wanted[place] = Some((&shape.wanted[index].name, field_type));
        }

        let (mut rows, mut grid) = (Rows::new(&reading.pass), Grid::new("", width));
        let first = header.line + u64::from(reading.def.header != Some(false));
        self.each_row(&header.found, u64::MAX, |line, row| {
            if line < first {
                return Ok(());
            }
            if grid.is_full() {
                rows.take(&mut grid, places)?;
            }
            let (mut spans, mut flaw) = (vec![grid.copy("", Kind::Padded); width], None);
            for (place, value) in row.iter().filter(|(place, _)| *place < width) {
                let field_type = wanted[*place].map_or(FieldType::Float, |(_, field_type)| field_type);
                let uncomputed = || "its formula has no value; open the workbook and save it".to_owned();
                let text =
                    value.as_ref().ok_or_else(uncomputed).and_then(|v| cells::text(v, field_type, from_1904));
                match (text, wanted[*place]) {
                    (Ok((text, kind)), _) => {
                        rows.hold(text.len());
                        spans[*place] = grid.copy(text, kind);
                    }
                    (Err(reason), Some((name, _))) => {
                        flaw = flaw.or(Some(format!("column {}: {reason}", quoted(name))))
                    }
                    (Err(_), None) => {}
                }
            }
            if flaw.is_some() || spans.iter().any(|span| !grid.text_of(*span).is_empty()) {
                grid.spans.extend(spans);
                grid.end_row(Row { line, range: 0..0 }, flaw);
            }
            Ok(())
        })?;
        refuse_totals(&mut grid, shape, places);
        rows.take(&mut grid, places)?;
        let mut outcome = Outcome { tally: rows.finish()?, ..Outcome::default() };
        header.note(reading, &mut outcome);
        Ok(outcome)
    }

    /// The sheet that the source names or, if it names none, all that users see.
    fn sheets(&self) -> Result<Vec<String>> {
        let all: Vec<_> =
            self.book.sheets_metadata().iter().filter(|s| s.typ == SheetType::WorkSheet).collect();
        let Some(wanted) = self.reading.sheet else {
            let visible = all.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
            return Ok(visible.map(|sheet| sheet.name.clone()).collect());
        };
        let numbered = || all.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        let found = all.iter().find(|sheet| folded(&sheet.name) == folded(wanted)).or_else(numbered);
        found.map(|sheet| vec![sheet.name.clone()]).ok_or_else(|| {
            let (name, has) = (&self.reading.input.name, listed(all.iter().map(|sheet| &sheet.name)));
            Error::refused(
                format!("{name} has no sheet {}; it has {has}", quoted(wanted)),
                "correct the source's `sheet`",
            )
        })
    }

    /// The header, with the name of the one sheet that has it.
    fn header(&mut self) -> Result<Header<String>> {
        let Reading { def, input, pass, .. } = self.reading;
        let mut headers = Vec::new();
        for sheet in self.sheets()? {
            let mut lines = Vec::new();
            self.each_row(&sheet, HEADER_LINES as u64, |line, row| {
                let names = texts(row);
                let placing = match def.header {
                    // A sheet does not say where its rows end, so none is too short.
                    Some(false) => pass.shape.by_position(names.len().max(pass.shape.wanted.len())),
                    _ => pass.shape.by_name(names),
                };
                lines.push(Header { line, placing, found: sheet.clone() });
                Ok(())
            })?;
            headers.extend(best_header(pass.shape, lines.into_iter()));
        }
        let fitting: Vec<_> = headers.iter().filter(|header| pass.shape.fits(&header.placing)).collect();
        if fitting.len() > 1 {
            let sheets = listed(fitting.iter().map(|header| &header.found));
            let reason = format!(
                "{} has the wanted columns in several sheets, and no `sheet` says which: {sheets}",
                input.name
            );
            return Err(Error::refused(reason, "name one in the source, as in `sheet: Orders`"));
        }
        best_header(pass.shape, headers.into_iter()).ok_or_else(|| {
            Error::refused(format!("{} is empty", input.name), "a delivery without rows still has its header")
        })
    }

    /// Calls `take` with each row that has cells, up to the row `last`.
    fn each_row(
        &mut self,
        sheet: &str,
        last: u64,
        mut take: impl FnMut(u64, &Cells<'_>) -> Result<()>,
    ) -> Result<()> {
        let Reading { input, pass, .. } = self.reading;
        let damaged = |cause: XlsxError| seekable::damaged(input, "xlsx", cause);
        let mut reader = self.book.worksheet_cells_reader(sheet).map_err(damaged)?;
        let (mut line, mut row, mut bytes) = (0, Cells::new(), 0);
        loop {
            let cell = reader.next_cell_with_formula_metadata().map_err(damaged)?;
            let next_line = cell.as_ref().map(|cell| u64::from(cell.pos.0) + 1);
            if next_line != Some(line) && !row.is_empty() {
                take(line, &row)?;
                row.clear();
                self.allowance =
                    self.allowance.checked_sub(bytes as u64).ok_or_else(|| expansion::too_large(input))?;
                bytes = 0;
            }
            let Some((cell, next_line @ 1..)) = cell.zip(next_line).filter(|(_, line)| *line <= last) else {
                return Ok(());
            };
            line = next_line;
            bytes += match &cell.value {
                DataRef::Empty if cell.formula.is_none() => continue,
                DataRef::String(text) => text.len(),
                DataRef::SharedString(text) => text.len(),
                _ => 0,
            };
            if bytes > MAX_RECORD_BYTES || row.len().max(cell.pos.1 as usize) >= MAX_COLUMNS {
                let limit = format!("{MAX_COLUMNS} columns and {} MiB", MAX_RECORD_BYTES >> 20);
                let reason = format!("{}: the row is past the limit of {limit}", pass.place(line));
                return Err(Error::refused(reason, "leave out what is not needed"));
            }
            row.push((cell.pos.1 as usize, Some(cell.value).filter(|value| *value != DataRef::Empty)));
        }
    }
}
