//! What tables made for people have besides their rows, in text files and workbooks alike.

use engine::{Error, Result, convert::quoted};

use super::reading::{Outcome, Reading};
use crate::sources::{
    grid::Grid,
    shape::{Placing, Shape},
};

/// A header is looked for in so many lines.
pub const HEADER_LINES: usize = 100;

const TOTALS: [&str; 8] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtsumme", "ergebnis"];

/// A line that may be the header, with whatever else its reader must remember of it.
pub struct Header<T> {
    pub line: u64,
    pub placing: Placing,
    pub found: T,
}

/// The first candidate that has every wanted column or else, for the message, the nearest one.
pub fn best_header<T>(shape: &Shape, candidates: impl Iterator<Item = Header<T>>) -> Option<Header<T>> {
    let rank = |header: &Header<T>| (header.placing.found(), header.placing.names.len());
    let mut best = None;
    for header in candidates.filter(|header| header.placing.names.iter().any(|name| !name.is_empty())) {
        if shape.fits(&header.placing) {
            return Some(header);
        }
        if best.as_ref().is_none_or(|best| rank(&header) > rank(best)) {
            best = Some(header);
        }
    }
    best
}

impl<T> Header<T> {
    pub fn accept(&self, reading: &Reading<'_>) -> Result<()> {
        let (shape, place) = (reading.pass.shape, reading.pass.place(self.line));
        match shape.missing(&self.placing).next() {
            Some(missing) if reading.def.header == Some(false) => Err(Error::refused(
                format!("{place} has {} cells, and so none for `{missing}`", self.placing.names.len()),
                "without a header, the fields take the columns in order; check them and the `separator`",
            )),
            _ => shape.accept(&self.placing, &place),
        }
    }

    pub fn note(&self, reading: &Reading<'_>, outcome: &mut Outcome) {
        if self.line > 1 && reading.def.header != Some(false) {
            let (unit, line) = (reading.pass.unit, self.line);
            outcome.notes.push(format!("has its header in {unit} {line}; what stands above was passed over"));
        }
        outcome.note_ignored(self.placing.extra());
    }
}

/// Makes the grid's last row a bad one if it is a label such as `Total` and numbers, and nothing
/// else. As data it would double every sum.
pub fn refuse_totals(grid: &mut Grid<'_>, shape: &Shape, places: &[Option<usize>]) {
    let Some(row) = grid.rows.len().checked_sub(1) else { return };
    let text = |place| grid.text_of(grid.span(row, place));
    let Some(first) = (0..grid.width).map(Some).find(|place| !text(*place).is_empty()) else { return };
    let label = text(first).trim_end_matches(':').to_lowercase();
    let is_label = TOTALS.contains(&label.as_str()) || label.bytes().all(|byte| byte == b'*');
    let others = shape.fields.values().zip(places).filter(|(_, at)| **at != first && !text(**at).is_empty());
    let kinds: Vec<_> = others.map(|(field, _)| field.field_type.is_number()).collect();
    if is_label && !kinds.is_empty() && kinds.iter().all(|is_number| *is_number) {
        let flaw =
            format!("`{}` looks like a row of totals; remove it or, if it is data, move it up", text(first));
        grid.flaws.push((row, flaw));
    }
}

/// Makes the grid's last row a bad one if it has a number and starts with the stars by which a list
/// marks its totals. These may stand anywhere, and keep the texts that their rows have in common.
pub fn refuse_subtotal(grid: &mut Grid<'_>, shape: &Shape, places: &[Option<usize>]) {
    let Some(row) = grid.rows.len().checked_sub(1) else { return };
    let text = |place| grid.text_of(grid.span(row, place));
    let Some(label) = (0..grid.width).map(|place| text(Some(place))).find(|text| !text.is_empty()) else {
        return;
    };
    let is_marked = label.bytes().take_while(|byte| *byte != b' ').all(|byte| byte == b'*');
    let mut fields = shape.fields.values().zip(places);
    if is_marked && fields.any(|(field, at)| field.field_type.is_number() && !text(*at).is_empty()) {
        let flaw = format!("{} marks a row of totals; save the list without its totals", quoted(label));
        grid.flaws.push((row, flaw));
    }
}
