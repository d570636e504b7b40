//! JSON: an object on each line, an array of objects, or indented objects one after another.

mod debezium;
mod keys;
mod object;
mod schema;
mod values;

use std::ops::Range;

use debezium::Events;
use engine::{DeltaProcess, Error, Result};
pub use keys::{Keys, keys};
use object::{Objects, Slots};
use values::Next;

use super::{
    blocks::{Block, Blocks, last_line, line_ends},
    reading::{Outcome, Reading},
};
use crate::sources::{
    grid::{Grid, Row},
    rows::Rows,
    settings::Format,
    shape::{MAX_COLUMNS, Shape},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Lines,
    Array,
    Indented,
}

impl Layout {
    /// With the number of bytes before the first record.
    fn of(head: &str) -> (Self, usize) {
        let start = head.len() - head.trim_ascii_start().len();
        match head[start..].split(['\n', '\r']).next().unwrap_or_default().trim_end() {
            first if first.starts_with('[') => (Self::Array, start + 1),
            "{" => (Self::Indented, 0),
            _ => (Self::Lines, 0),
        }
    }

    /// Whether one of the first records is a change event.
    fn has_events(self, text: &str, shape: &Shape) -> bool {
        let mut first = Records::new(&Block { text, line: 1, is_last: false }, self).take(16);
        first.any(|row| row.is_ok_and(|row| debezium::is_event(&text[row.range], shape)))
    }

    /// Tells how much of a text is whole records.
    fn cut(self) -> fn(&[u8]) -> usize {
        if self == Self::Lines { last_line } else { values::whole_values }
    }
}

pub fn read(reading: &Reading<'_>) -> Result<Outcome> {
    let blocks = Blocks::open(reading)?;
    blocks.check_head()?;
    let (head, shape) = (blocks.head(), reading.pass.shape);
    let (layout, preamble) = Layout::of(head);
    let has_events = match reading.def.format {
        Some(Format::Debezium) => true,
        _ if reading.def.record_mode.is_some() => false,
        _ => layout.has_events(&head[preamble..], shape),
    };

    let is_blank = head.trim_ascii().is_empty();
    let slots = Slots::new(shape);
    let parse = |block: Block<'_>, rows: &mut Rows<'_>| {
        let figures = reading.def.key_figures.as_deref().unwrap_or_default();
        let events = has_events.then(|| Events::new(shape, &slots, figures));
        parse(&block, layout, &slots, events, rows)
    };
    let (mut tally, mut extent) = blocks.read(preamble, layout.cut(), parse)?;
    // An array cannot grow at its end, so it has no length to go on from.
    if layout == Layout::Array && extent.text_bytes.take() == Some(preamble as u64) {
        return Err(broken(reading.pass.place(1), "the array is never closed"));
    }

    if is_blank && tally.rows == 0 && shape.process == DeltaProcess::Full {
        return Err(Error::refused(
            format!("{} is empty, as after an export that failed", reading.input.name),
            "have it sent again; a delivery without rows is written as `[]`",
        ));
    }

    // An object may leave out what is NULL. A key that no object has is a missing column.
    let mut placing = shape.by_name(std::mem::take(&mut tally.names).into_iter().collect());
    placing.twice = None;
    if (tally.images > 0 && reading.resume.is_none()) || placing.names.len() > MAX_COLUMNS {
        shape.accept(&placing, &reading.input.name)?;
    }
    let mut outcome = Outcome { tally, extent, presumes_point: true, notes: Vec::new() };
    outcome.notes.extend((outcome.extent.digest.bytes == 0).then(|| "is empty".to_owned()));
    outcome.note_ignored(placing.names.into_iter().filter(|name| slots.of(name).is_none()));
    Ok(outcome)
}

fn parse<'a>(
    block: &Block<'a>,
    layout: Layout,
    slots: &'a Slots,
    mut events: Option<Events<'a>>,
    rows: &mut Rows<'_>,
) -> Result<()> {
    // An event's mode goes in one more cell.
    let places: Vec<_> =
        slots.places.iter().copied().chain(events.as_ref().map(|_| Some(slots.count()))).collect();
    let mut grid = Grid::new(block.text, slots.count() + usize::from(events.is_some()));
    let mut objects = Objects::new(slots);
    for record in Records::new(block, layout) {
        let row = match record {
            Ok(row) => row,
            Err((line, reason)) => {
                rows.take(&mut grid, &places)?;
                return Err(broken(rows.pass.place(line), &reason));
            }
        };
        match &mut events {
            Some(events) => {
                if let Err(flaw) = events.read(&row, &mut objects, &mut grid) {
                    grid.end_row(row, Some(flaw));
                }
            }
            None => {
                let flaw = objects.read(&block.text[row.range.clone()], &mut grid).err();
                grid.spans.extend(&objects.cells);
                grid.end_row(row, flaw);
            }
        }
        if grid.is_full() {
            rows.take(&mut grid, &places)?;
        }
    }
    rows.tally.names.extend(objects.names);
    rows.take(&mut grid, &places)
}

fn broken(place: String, reason: &str) -> Error {
    Error::refused(format!("{place}: {reason}"), "the file is cut short or is not JSON; have it sent again")
}

/// The records of a block, or the line and reason of a fault that no later record can be trusted after.
struct Records<'a> {
    text: &'a [u8],
    layout: Layout,
    is_last: bool,
    at: usize,
    /// The line of `at`.
    line: u64,
}

impl<'a> Records<'a> {
    fn new(block: &Block<'a>, layout: Layout) -> Self {
        Self { text: block.text.as_bytes(), layout, is_last: block.is_last, at: 0, line: block.line }
    }

    fn advance(&mut self, to: usize) {
        self.line += line_ends(&self.text[self.at..to]) as u64;
        self.at = to;
    }

    fn next_line(&mut self) -> Option<Row> {
        while self.at < self.text.len() {
            let (start, rest) = (self.at, &self.text[self.at..]);
            let length = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            let row = Row { line: self.line, range: start..start + length };
            self.at += length + if rest[length..].starts_with(b"\r\n") { 2 } else { 1 };
            self.line += 1;
            if !rest[..length].trim_ascii().is_empty() {
                return Some(row);
            }
        }
        None
    }

    fn next_value(&mut self) -> Result<Option<Range<usize>>, String> {
        let (start, outcome) = match values::next(self.text, self.at) {
            Next::Value(range) => (range.start, Ok(Some(range))),
            Next::TooDeep(start) => (start, Err(object::too_deep())),
            Next::Rest(start) => {
                let outcome = match (self.text[start..].trim_ascii(), self.layout) {
                    _ if !self.is_last => Ok(None),
                    (b"]", Layout::Array) | (b"", Layout::Indented) => Ok(None),
                    (b"", _) => Err("the array is never closed"),
                    ([b']' | b'}', ..], _) => Err("more text follows the end of the JSON"),
                    _ => Err("the value that starts here never ends"),
                };
                (start, outcome.map_err(str::to_owned))
            }
        };
        self.advance(start);
        outcome
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Row, (u64, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.layout == Layout::Lines {
            return self.next_line().map(Ok);
        }
        let value = self.next_value().transpose()?;
        let line = self.line;
        Some(value.map_err(|reason| (line, reason)).map(|range| {
            self.advance(range.end);
            Row { line, range }
        }))
    }
}
