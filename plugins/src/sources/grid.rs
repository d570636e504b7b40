//! A few rows of cells, on their way from a reader to the converter.
//!
//! A grid is small enough to stay in the processor's first cache, so converting it column by column,
//! in one tight loop for each type, costs no second trip to memory.

use std::{fmt::Write, ops::Range};

use engine::convert::{Cell, Unit};

const GRID_ROWS: usize = 256;
const GRID_CELLS: usize = 16 * 1024;
const GRID_COPIES: usize = 1 << 20;

/// How a cell's text is to be taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Null,
    /// A cell of a table, whose outer spaces are padding.
    Padded,
    /// A cell of a table that keeps its spaces, unless it has nothing else.
    Quoted,
    /// A string of a typed format, which may be empty.
    Exact,
    Plain,
    Count(Option<Unit>),
}

/// A cell: a range of the grid's text, or of its copies.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span {
    start: u32,
    end: u32,
    pub kind: Kind,
    copied: bool,
}

impl Span {
    #[inline(always)]
    pub fn new(range: Range<usize>, kind: Kind) -> Self {
        Self { start: range.start as u32, end: range.end as u32, kind, copied: false }
    }
}

#[derive(Clone)]
pub struct Row {
    pub line: u64,
    /// Where the grid's text has the row. Empty if the row was not written as text.
    pub range: Range<usize>,
}

pub struct Grid<'a> {
    pub text: &'a str,
    copies: String,
    pub width: usize,
    /// Row by row. Cells past the last whole row belong to the one being read.
    pub spans: Vec<Span>,
    pub rows: Vec<Row>,
    /// The rows that are bad whatever their cells hold, and why.
    pub flaws: Vec<(usize, String)>,
}

impl<'a> Grid<'a> {
    pub fn new(text: &'a str, width: usize) -> Self {
        Self { text, copies: String::new(), width, spans: Vec::new(), rows: Vec::new(), flaws: Vec::new() }
    }

    /// A cell whose text does not stand in the grid's text as it is.
    pub fn copy(&mut self, text: impl std::fmt::Display, kind: Kind) -> Span {
        let start = self.copies.len();
        // A value that fails to print leaves a text that the converter refuses.
        if write!(self.copies, "{text}").is_err() {
            self.copies.push('?');
        }
        Span { copied: true, ..Span::new(start..self.copies.len(), kind) }
    }

    /// The cells of the row being read.
    pub fn open_row(&self) -> &[Span] {
        &self.spans[self.rows.len() * self.width..]
    }

    pub fn drop_row(&mut self) {
        self.spans.truncate(self.rows.len() * self.width);
    }

    /// Ends the row being read, and cuts or fills it to the grid's width.
    #[inline(always)]
    pub fn end_row(&mut self, row: Row, flaw: Option<String>) {
        self.flaws.extend(flaw.map(|flaw| (self.rows.len(), flaw)));
        self.rows.push(row);
        self.spans.resize(self.rows.len() * self.width, Span::default());
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.rows.len() >= GRID_ROWS || self.spans.len() >= GRID_CELLS || self.copies.len() >= GRID_COPIES
    }

    pub fn clear(&mut self) {
        self.copies.clear();
        self.spans.clear();
        self.rows.clear();
        self.flaws.clear();
    }

    #[inline(always)]
    pub fn read(&self, span: Span) -> Cell<'_> {
        // Nearly all cells of a table, in few enough instructions for the loop of every field type.
        if span.kind == Kind::Padded
            && !span.copied
            && let Some(text) = self.text.get(span.start as usize..span.end as usize)
        {
            match *text.as_bytes() {
                [] => return Cell::Blank,
                [b'!'..=0xff] | [b'!'..=0xff, .., b'!'..=0xff] => return Cell::Written(text),
                _ => {}
            }
        }
        self.read_any(span)
    }

    #[inline]
    fn read_any(&self, span: Span) -> Cell<'_> {
        let text = if span.copied { &self.copies } else { self.text };
        let text = &text[span.start as usize..span.end as usize];
        match span.kind {
            Kind::Padded => match text.trim_ascii() {
                "" => Cell::Blank,
                text => Cell::Written(text),
            },
            Kind::Quoted if text.bytes().all(|byte| byte == b' ') => Cell::Blank,
            Kind::Quoted | Kind::Exact => Cell::Written(text),
            Kind::Plain => Cell::Plain(text),
            Kind::Count(unit) => Cell::Count(text, unit),
            Kind::Null => Cell::Null,
        }
    }

    /// The text of a cell, empty if it has none.
    #[inline(always)]
    pub fn text_of(&self, span: Span) -> &str {
        self.read(span).text().unwrap_or_default()
    }

    /// The cell in a row at a place. Where a file lacks a column, there is no place.
    #[inline(always)]
    pub fn span(&self, row: usize, place: Option<usize>) -> Span {
        place.map_or(Span::default(), |place| self.spans[row * self.width + place])
    }

    /// The cells at a place, each with its line.
    pub fn column(&self, place: Option<usize>) -> Cells<'_> {
        match place.and_then(|place| self.spans.get(place..)) {
            Some(spans) => Cells { grid: self, rows: self.rows.iter(), spans, step: self.width, at: 0 },
            None => Cells { grid: self, rows: self.rows.iter(), spans: &[], step: 0, at: 0 },
        }
    }

    /// A row as it was written or, failing that, its cells.
    pub fn row_text(&self, row: usize) -> String {
        match &self.text[self.rows[row].range.clone()] {
            "" => (0..self.width)
                .map(|at| self.text_of(self.span(row, Some(at))))
                .collect::<Vec<_>>()
                .join(" | "),
            written => written.to_owned(),
        }
    }
}

/// A type of its own, since the compiler declines to inline a closure into the loop of every field type.
pub struct Cells<'a> {
    grid: &'a Grid<'a>,
    rows: std::slice::Iter<'a, Row>,
    spans: &'a [Span],
    step: usize,
    at: usize,
}

impl<'a> Iterator for Cells<'a> {
    type Item = (u64, Cell<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let line = self.rows.next()?.line;
        let cell = match self.spans.get(self.at) {
            Some(span) => self.grid.read(*span),
            None => Cell::Null,
        };
        self.at += self.step;
        Some((line, cell))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rows.size_hint()
    }
}

impl ExactSizeIterator for Cells<'_> {}
