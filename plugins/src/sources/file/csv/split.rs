//! Splits delimited text into records and cells.
//!
//! A quote opens a cell only at its start, after any spaces. Elsewhere it is a character, as in
//! `5" disk`. Within a quoted cell two quotes stand for one. A framed list has no quoted cells.

use std::ops::Range;

use wide::u8x16;

use crate::sources::{
    file::blocks::last_line,
    grid::{Grid, Kind, Span},
};

const QUOTE: u8 = b'"';
const WINDOW: usize = 64;

/// The places of separators, quotes and line ends, found 64 bytes at a time.
struct Marks<'a> {
    text: &'a [u8],
    separator: u8,
    /// Where the current window starts, and a bit for each of its marks still to come.
    base: usize,
    bits: u64,
    /// The window's marks that are no separators.
    others: u64,
}

impl<'a> Marks<'a> {
    fn new(text: &'a [u8], separator: u8) -> Self {
        let mut marks = Self { text, separator, base: 0, bits: 0, others: 0 };
        marks.scan();
        marks
    }

    #[inline(always)]
    fn scan(&mut self) {
        let rest = &self.text[self.base..];
        let mut padded = [0; WINDOW];
        let window = rest.first_chunk::<WINDOW>().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let (mut separators, mut others) = (0, 0);
        for (index, lane) in window.as_chunks::<16>().0.iter().enumerate() {
            let is = |byte| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
            separators |= u64::from(is(self.separator).to_bitmask()) << (16 * index);
            others |= u64::from((is(QUOTE) | is(b'\n') | is(b'\r')).to_bitmask()) << (16 * index);
        }
        (self.bits, self.others) = (separators | others, others);
    }

    /// False at the end of the text.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        let has_more = self.base + WINDOW < self.text.len();
        if has_more {
            self.base += WINDOW;
            self.scan();
        }
        has_more
    }

    /// Adds a cell for each separator up to the next other mark, until `spans` has `most`. The first
    /// cell begins at `start`, which is moved past the last. Counts the cells.
    #[inline(always)]
    fn plain_cells(&mut self, start: &mut usize, spans: &mut Vec<Span>, most: usize) -> usize {
        let mut cells = 0;
        loop {
            let stop = self.bits & self.others;
            let (base, mut plain) = (self.base, self.bits & stop.wrapping_sub(1) & !stop);
            self.bits ^= plain;
            let (count, mut from) = (plain.count_ones() as usize, *start);
            spans.extend((0..count).map(|_| {
                let at = base + plain.trailing_zeros() as usize;
                plain &= plain - 1;
                Span::new(std::mem::replace(&mut from, at + 1)..at, Kind::Padded)
            }));
            spans.truncate(most);
            (cells, *start) = (cells + count, from);
            if stop != 0 || !self.advance() {
                return cells;
            }
        }
    }

    /// The next mark and its place. The end of the text counts as a line end.
    #[inline(always)]
    fn next(&mut self) -> (u8, usize) {
        while self.bits == 0 {
            if !self.advance() {
                return (b'\n', self.text.len());
            }
        }
        let at = self.base + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        (self.text[at], at)
    }
}

/// Whether the quote at `at`, which is outside any quoted cell, opens one.
#[inline]
fn opens(text: &[u8], at: usize, separator: u8) -> bool {
    let before = text[..at].iter().rfind(|byte| **byte != b' ' || separator == b' ');
    before.is_none_or(|byte| [separator, b'\n', b'\r'].contains(byte))
}

/// How much of `text`, which starts with a record, is whole records.
pub fn whole_records(text: &[u8], separator: u8) -> usize {
    let mut quoted: Vec<Range<usize>> = Vec::new();
    let mut quotes = memchr::memchr_iter(QUOTE, text).peekable();
    while let Some(open) = quotes.find(|at| opens(text, *at, separator)) {
        let close = loop {
            match quotes.next() {
                Some(at) if quotes.next_if_eq(&(at + 1)).is_some() => {}
                close => break close.unwrap_or(text.len()),
            }
        };
        quoted.push(open..close);
    }
    let mut end = last_line(text);
    for cell in quoted.iter().rev() {
        if cell.start < end && end <= cell.end {
            end = last_line(&text[..cell.start]);
        }
    }
    end
}

pub struct Record {
    pub line: u64,
    /// Without its line end.
    pub range: Range<usize>,
    pub cells: usize,
    /// A quoted cell goes on after its closing quote.
    pub has_stray_quote: bool,
}

/// A quote, opened in this line, that nothing closes. No later row can be trusted.
#[derive(Debug)]
pub struct Unclosed(pub u64);

pub struct Splitter<'a> {
    text: &'a str,
    marks: Marks<'a>,
    /// Where the next record starts.
    pub at: usize,
    line: u64,
    is_framed: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a str, separator: u8, is_framed: bool, line: u64) -> Self {
        Self { text, marks: Marks::new(text.as_bytes(), separator), at: 0, line, is_framed }
    }

    /// Adds the cells of the next record to the grid's open row, as far as it has room.
    #[inline(always)]
    pub fn record(&mut self, grid: &mut Grid<'_>) -> Result<Option<Record>, Unclosed> {
        let (text, separator) = (self.text.as_bytes(), self.marks.separator);
        if self.at >= text.len() {
            return Ok(None);
        }
        let mut record =
            Record { line: self.line, range: self.at..self.at, cells: 0, has_stray_quote: false };
        let (mut start, most) = (self.at, grid.spans.len() + grid.width);
        loop {
            record.cells += self.marks.plain_cells(&mut start, &mut grid.spans, most);
            let (mut mark, mut at) = self.marks.next();
            let mut span = Span::new(start..at, Kind::Padded);
            if mark == QUOTE {
                if self.is_framed || !opens(text, at, separator) {
                    continue;
                }
                (span, mark, at) = self.quoted(at, grid, &mut record)?;
            }
            if record.cells < grid.width {
                grid.spans.push(span);
            }
            record.cells += 1;
            start = at + 1;
            if mark != separator {
                if mark == b'\r' && text.get(start) == Some(&b'\n') {
                    start = self.marks.next().1 + 1;
                }
                (record.range.end, self.at, self.line) = (at, start.min(text.len()), self.line + 1);
                return Ok(Some(record));
            }
        }
    }

    /// Reads the cell that opens at `open`. Returns it with the mark that ends it, and that mark's place.
    #[inline(always)]
    fn quoted(
        &mut self,
        open: usize,
        grid: &mut Grid<'_>,
        record: &mut Record,
    ) -> Result<(Span, u8, usize), Unclosed> {
        let (text, first_line) = (self.text.as_bytes(), self.line);
        let mut has_pairs = false;
        let close = loop {
            match self.marks.next() {
                (_, at) if at == text.len() => return Err(Unclosed(first_line)),
                (QUOTE, at) if text.get(at + 1) == Some(&QUOTE) => {
                    has_pairs = true;
                    self.marks.next();
                }
                (QUOTE, at) => break at,
                (b'\n', _) => self.line += 1,
                (b'\r', at) if text.get(at + 1) != Some(&b'\n') => self.line += 1,
                _ => {}
            }
        };
        let (mut mark, mut end) = self.marks.next();
        while mark == QUOTE {
            (mark, end) = self.marks.next();
        }
        let span = if !text[close + 1..end].trim_ascii().is_empty() {
            // What seemed to close the cell was the opening quote of a later row.
            if self.line > first_line {
                return Err(Unclosed(first_line));
            }
            // Lists with tabs or pipes are often written with no quoting at all.
            record.has_stray_quote |= !matches!(self.marks.separator, b'\t' | b'|');
            Span::new(open..end, Kind::Padded)
        } else if has_pairs {
            grid.copy(self.text[open + 1..close].replace("\"\"", "\""), Kind::Quoted)
        } else {
            Span::new(open + 1..close, Kind::Quoted)
        };
        Ok((span, mark, end))
    }
}
