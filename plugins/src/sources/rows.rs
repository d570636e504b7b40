//! Turns grids of cells into typed rows, and writes those to the engine.

use std::{collections::BTreeMap, mem};

use engine::{
    Error, Progress, RecordMode, Result,
    arrow::{array::ArrayRef, buffer::Buffer},
    convert::{Column, Evidence, Spellings, quoted},
    source::{Fault, Intake, STRETCH_ROWS, SourceRows, Stretch, StretchWriter},
};
use indexmap::IndexSet;

use super::{
    grid::Grid,
    sample::{self, Repeats, Sample},
    shape::{MAX_COLUMNS, Shape},
};

const BATCH_ROWS: usize = 16 * 1024;
/// A stretch must fit in memory, so wide rows end it early.
pub const STRETCH_BYTES: usize = 64 << 20;

/// One reading of a file's rows.
pub struct Pass<'a> {
    pub shape: &'a Shape,
    pub file: &'a str,
    /// What this format calls the number of a row: a line or a row.
    pub unit: &'static str,
    pub spellings: &'a [Spellings],
    /// Where the rows go. Without one, they are read for their evidence alone.
    pub intake: Option<&'a dyn Intake>,
    /// With the sample of an earlier delivery, maybe empty, the rows are sampled and compared.
    pub earlier: Option<&'a Sample>,
}

impl Pass<'_> {
    /// Tells how much more of the file has been read.
    pub fn count_bytes(&self, units: u64) {
        self.intake.inspect(|intake| intake.progress(Progress::Done { units, rows: 0 }));
    }

    pub fn place(&self, line: u64) -> String {
        format!("{}, {} {line}", self.file, self.unit)
    }
}

/// What came of reading some rows.
#[derive(Default)]
pub struct Tally {
    pub stretches: Vec<Stretch>,
    pub rows: u64,
    pub faults: u64,
    /// Rows that should have every field: all but deletions and bad rows.
    pub images: u64,
    pub evidence: Vec<Evidence>,
    pub sample: Sample,
    pub repeats: Repeats,
    /// The columns that were met, where rows name their own.
    pub names: IndexSet<String>,
}

impl Tally {
    /// Adds the tally of the rows that follow.
    pub fn merge(&mut self, later: Self) {
        self.stretches.extend(later.stretches);
        self.rows += later.rows;
        self.faults += later.faults;
        self.images += later.images;
        if self.evidence.is_empty() {
            self.evidence = later.evidence;
        } else {
            self.evidence.iter_mut().zip(later.evidence).for_each(|(own, other)| own.merge(other));
        }
        self.sample.merge(&later.sample);
        self.repeats |= later.repeats;
        self.names.extend(later.names);
        self.names.truncate(MAX_COLUMNS + 1);
    }
}

pub struct Rows<'a> {
    pub pass: &'a Pass<'a>,
    pub tally: Tally,
    columns: Vec<Column>,
    modes: Vec<u8>,
    faults: Vec<(usize, Fault)>,
    writer: Option<Box<dyn StretchWriter + 'a>>,
    /// The rows and bytes in the open stretch.
    held: (usize, usize),
}

impl<'a> Rows<'a> {
    pub fn new(pass: &'a Pass<'a>) -> Self {
        let columns = pass.shape.fields.values().zip(pass.spellings);
        let columns = columns.map(|(field, spellings)| Column::new(field, *spellings)).collect();
        let (tally, modes, faults, writer, held) = Default::default();
        Self { pass, tally, columns, modes, faults, writer, held }
    }

    /// Announces about `count` rows whose text lies in `buffer`.
    pub fn expect(&mut self, count: usize, buffer: &Buffer) {
        self.columns.iter_mut().for_each(|column| column.expect(count.min(BATCH_ROWS), buffer));
        self.held.1 += buffer.len();
    }

    /// Converts and empties `grid`. `places` has each wanted column's place in it.
    pub fn take(&mut self, grid: &mut Grid<'_>, places: &[Option<usize>]) -> Result<()> {
        self.convert(grid, places, &[], |row| grid.row_text(row))?;
        grid.clear();
        if self.modes.len() >= BATCH_ROWS { self.write(Vec::new()) } else { Ok(()) }
    }

    /// Converts the rows of `grid`, except the fields that are `ready` as typed columns.
    pub fn convert(
        &mut self,
        grid: &Grid<'_>,
        places: &[Option<usize>],
        ready: &[Option<ArrayRef>],
        row_text: impl Fn(usize) -> String,
    ) -> Result<()> {
        let (shape, first) = (self.pass.shape, self.modes.len());
        let mut faults: BTreeMap<usize, Fault> = BTreeMap::new();
        for (row, flaw) in &grid.flaws {
            faults.entry(*row).or_insert_with(|| Fault { reason: flaw.clone(), ..Fault::default() });
        }
        let mut refuse = |row: usize, wanted: usize, field: &str, reason: String| {
            let fault = faults.entry(row).or_default();
            if fault.reason.is_empty() {
                let column = shape.wanted.get(wanted).map_or("op", |wanted| &wanted.name);
                fault.reason = format!("column {}: {reason}", quoted(column));
            }
            fault.cells.insert(field.to_lowercase(), grid.text_of(grid.span(row, places[wanted])).to_owned());
        };
        for (index, (column, name)) in self.columns.iter_mut().zip(shape.fields.keys()).enumerate() {
            if ready.get(index).is_none_or(Option::is_none) {
                column.extend(grid.column(places[index]), |row, reason| refuse(row, index, name, reason));
            }
        }
        let letters = shape.fields.len();
        let [letter, counter] = [letters, letters + 1].map(|wanted| places.get(wanted).copied().flatten());
        self.modes.resize(first + grid.rows.len(), RecordMode::After as u8);
        for (row, mode) in self.modes[first..].iter_mut().enumerate().filter(|_| letter.is_some()) {
            let letter = grid.text_of(grid.span(row, letter));
            if !letter.is_empty() {
                match shape.modes.read(letter, grid.text_of(grid.span(row, counter)), shape.process) {
                    Ok(read) => *mode = read as u8,
                    Err(reason) => refuse(row, letters, "_mode", reason),
                }
            }
        }
        for (row, mut fault) in faults {
            let line = grid.rows[row].line;
            if self.pass.intake.is_some_and(|intake| !intake.takes_faults()) {
                let mark = if fault.reason.starts_with("column ") { "," } else { ":" };
                return Err(Error::refused(
                    format!("{}{mark} {}", self.pass.place(line), fault.reason),
                    "correct the row and try again; to set such rows aside, give every DTP of the source \
                     `errors: stack_green` or `stack_red`",
                ));
            }
            (fault.file, fault.line, fault.text) =
                (Some(self.pass.file.to_owned()), Some(line), Some(row_text(row)));
            self.faults.push((first + row, fault));
        }
        Ok(())
    }

    /// Writes the rows converted so far as one batch, with the columns that were `ready`.
    pub fn write(&mut self, ready: Vec<Option<ArrayRef>>) -> Result<()> {
        let count = self.modes.len();
        if count == 0 {
            return Ok(());
        }
        let mut ready = ready.into_iter();
        let finished = |column: &mut Column| ready.next().flatten().unwrap_or_else(|| column.finish());
        let columns: Vec<_> = self.columns.iter_mut().map(finished).collect();
        let modes = mem::take(&mut self.modes);
        let deletions = modes.iter().filter(|mode| **mode == RecordMode::Delete as u8).count();
        let modes = modes.iter().any(|mode| *mode != RecordMode::After as u8).then(|| modes.into());
        let rows = SourceRows { columns, modes, faults: mem::take(&mut self.faults) };

        self.tally.rows += count as u64;
        self.tally.faults += rows.faults.len() as u64;
        self.tally.images += count.saturating_sub(deletions + rows.faults.len()) as u64;
        if let Some(earlier) = self.pass.earlier {
            let hashes = sample::hashes(self.pass.shape, &rows, count);
            self.tally.sample.add(&hashes);
            self.tally.repeats |= earlier.repeats(&hashes);
        }
        let Some(intake) = self.pass.intake else { return Ok(()) };
        self.held = (self.held.0 + count, self.held.1 + count * rows.columns.len() * size_of::<u128>());
        self.writer.get_or_insert_with(|| intake.stretch()).write(rows)?;
        // Readers cut their work to the size of a stretch where they can. This bounds the rest.
        if self.held.0 >= 2 * STRETCH_ROWS || self.held.1 >= 2 * STRETCH_BYTES {
            self.end_stretch()?;
        }
        Ok(())
    }

    /// Counts text that the rows hold on to, besides what [`expect`](Self::expect) announced.
    pub fn hold(&mut self, bytes: usize) {
        self.held.1 += bytes;
    }

    fn end_stretch(&mut self) -> Result<()> {
        self.held = (0, 0);
        self.tally.stretches.extend(self.writer.take().map(|writer| writer.finish()).transpose()?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Tally> {
        self.write(Vec::new())?;
        self.end_stretch()?;
        self.tally.evidence = self.columns.into_iter().map(Column::into_evidence).collect();
        Ok(self.tally)
    }
}
