//! Gathers a database's values, cell by cell, into batches of typed rows.

use std::{collections::BTreeMap, iter::once, mem};

use engine::{
    Error, FieldType, RecordMode, Result,
    arrow::{array::ArrayRef, util::display::array_value_to_string},
    convert::{Cell, Column, Spellings, Typed, quoted},
    source::{Fault, SourceRows},
};

use super::layout::Layout;

const BATCH_ROWS: usize = 16 * 1024;
const BATCH_BYTES: usize = 16 << 20;

/// Where batches go.
pub trait Sink {
    /// `bytes` is about how much text the rows hold.
    fn take(&mut self, rows: SourceRows, bytes: usize) -> Result<()>;
}

/// Each row gets one value for every place of the layout, and then its end.
pub struct Collector<'a> {
    layout: &'a Layout<'a>,
    columns: Vec<Column>,
    /// The row's cells of the record mode.
    letters: [String; 2],
    modes: Vec<u8>,
    faults: BTreeMap<usize, Fault>,
    bytes: usize,
    /// The rows in earlier batches.
    passed: u64,
}

impl<'a> Collector<'a> {
    pub fn new(layout: &'a Layout<'a>) -> Self {
        let columns = layout.shape.fields.values().map(|field| Column::new(field, Spellings::default()));
        let (letters, modes, faults, bytes, passed) = Default::default();
        Self { layout, columns: columns.collect(), letters, modes, faults, bytes, passed }
    }

    #[inline]
    pub fn typed(&mut self, place: usize, value: Typed) {
        self.columns[place].push(value);
    }

    pub fn null(&mut self, place: usize) {
        self.cell(place, Cell::Null);
    }

    /// A value in the database's spelling, or in the field's `format`.
    #[inline]
    pub fn text(&mut self, place: usize, bytes: &[u8]) {
        self.bytes += bytes.len();
        let Ok(text) = simdutf8::basic::from_utf8(bytes) else {
            return self.refuse(place, &String::from_utf8_lossy(bytes), "is not UTF-8");
        };
        let cell = match self.layout.shape.fields.get_index(place).map(|(_, field)| field) {
            Some(field) if field.field_type == FieldType::Text => Cell::Plain(text),
            Some(field) if field.format.is_some() && self.is_text(place) => Cell::Written(text),
            Some(field) => Cell::Plain(finite(text, field.field_type)),
            None => Cell::Plain(text),
        };
        self.cell(place, cell);
    }

    fn is_text(&self, place: usize) -> bool {
        self.layout.columns[place]
            .as_ref()
            .is_some_and(|column| column.field_type == FieldType::Text || column.declared.is_empty())
    }

    #[inline]
    fn cell(&mut self, place: usize, cell: Cell<'_>) {
        let (text, mut flaw) = (cell.text().unwrap_or_default(), None);
        match self.columns.get_mut(place) {
            Some(column) => column.extend(once((0, cell)), |_, reason| flaw = Some(reason)),
            None => text.clone_into(&mut self.letters[place - self.columns.len()]),
        }
        if let Some(reason) = flaw {
            self.blame(place, text, reason);
        }
    }

    /// A value that no field can hold.
    #[cold]
    pub fn refuse(&mut self, place: usize, text: &str, why: &str) {
        self.null(place);
        self.blame(place, text, format!("{} {why}", quoted(text)));
    }

    #[cold]
    fn blame(&mut self, place: usize, text: &str, reason: String) {
        let shape = self.layout.shape;
        let reason = format!("column {}: {reason}", quoted(&shape.wanted[place].name));
        let fault =
            self.faults.entry(self.modes.len()).or_insert_with(|| Fault { reason, ..Fault::default() });
        let field = shape.fields.get_index(place).map_or("_mode".to_owned(), |(name, _)| name.to_lowercase());
        fault.cells.insert(field, text.to_owned());
    }

    /// Without a `mode`, the row's own columns give it.
    #[inline]
    pub fn end_row(&mut self, mode: Option<RecordMode>, sink: &mut dyn Sink) -> Result<()> {
        let (shape, [letter, counter]) = (self.layout.shape, &self.letters);
        let mode = mode.map_or_else(|| shape.modes.read(letter, counter, shape.process), Ok);
        let mode = mode.unwrap_or_else(|reason| {
            self.blame(self.columns.len(), &self.letters[0].clone(), reason);
            RecordMode::After
        });
        self.modes.push(mode as u8);
        if self.modes.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES { self.flush(sink) } else { Ok(()) }
    }

    pub fn flush(&mut self, sink: &mut dyn Sink) -> Result<()> {
        let modes = mem::take(&mut self.modes);
        if modes.is_empty() {
            return Ok(());
        }
        let columns: Vec<_> = self.columns.iter_mut().map(Column::finish).collect();
        let faults = mem::take(&mut self.faults).into_iter();
        let faults =
            faults.map(|(row, fault)| Ok((row, self.place(fault, &columns, row)?))).collect::<Result<_>>()?;
        self.passed += modes.len() as u64;
        let modes = modes.iter().any(|mode| *mode != RecordMode::After as u8).then(|| modes.into());
        sink.take(SourceRows { columns, modes, faults }, mem::take(&mut self.bytes))
    }

    /// Says which row a fault is in. It ends the load unless there is an error stack for it.
    fn place(&self, mut fault: Fault, columns: &[ArrayRef], row: usize) -> Result<Fault> {
        let Layout { shape, origin, key, .. } = self.layout;
        let cell = |(name, column): (&String, &ArrayRef)| match fault.cells.get(&name.to_lowercase()) {
            Some(unreadable) => unreadable.clone(),
            None => array_value_to_string(column, row).unwrap_or_default(),
        };
        let cells: Vec<_> = shape.fields.keys().zip(columns).map(cell).collect();
        let number = self.passed + row as u64 + 1;
        if self.layout.takes_faults {
            (fault.file, fault.line, fault.text) =
                (Some(origin.clone()), Some(number), Some(cells.join(" | ")));
            return Ok(fault);
        }
        let named =
            key.iter().map(|&field| format!("{} {}", shape.wanted[field].name, quoted(&cells[field])));
        let which = match key.is_empty() {
            true => format!("row {number}"),
            false => format!("the row with {}", named.collect::<Vec<_>>().join(" and ")),
        };
        Err(Error::refused(
            format!("{origin}, {which}, {}", fault.reason),
            "correct the row, or give the field a type that fits under `fields`; to set such rows aside, give \
             every DTP of the source `errors: stack_green` or `stack_red`",
        ))
    }
}

/// PostgreSQL's open ends become the ends of the calendar, as SAP has them.
fn finite(text: &str, kind: FieldType) -> &str {
    match (kind, text) {
        (FieldType::Date, "infinity") => "9999-12-31",
        (FieldType::Timestamp, "infinity") => "9999-12-31 23:59:59.999999",
        (FieldType::Date | FieldType::Timestamp, "-infinity") => "0001-01-01",
        _ => text,
    }
}
