//! A column of one field's type, filled from cells.

use std::{mem, sync::Arc};

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use datafusion::arrow::{
    array::{ArrayRef, ArrowPrimitiveType, BooleanArray, BooleanBufferBuilder, PrimitiveArray},
    buffer::{Buffer, NullBuffer},
    datatypes::{
        Date32Type, Decimal128Type, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
    },
};

use super::{
    evidence::{Evidence, Spellings},
    flaw::Flaw,
    moment::{self, DAY, Unit},
    number::{self, Number},
    pattern::Pattern,
    spelling::Spelling,
    text::Texts,
};
use crate::{definition::FieldDef, field::FieldType};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// An empty cell of a table: NULL, or false among SAP's flags.
    Blank,
    /// Text in the spelling of whoever wrote it, or in the field's `format`.
    Written(&'a str),
    /// A typed value, such as a JSON number, in plain spelling.
    Plain(&'a str),
    /// A plain number that, in a date, time or timestamp, counts these units.
    Count(&'a str, Option<Unit>),
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn text(self) -> Option<&'a str> {
        match self {
            Self::Null | Self::Blank => None,
            Self::Written(text) | Self::Plain(text) | Self::Count(text, _) => Some(text),
        }
    }
}

/// A value that needs no reading, in the form in which its field holds it.
#[derive(Debug, Clone, Copy)]
pub enum Typed {
    Bool(bool),
    Days(i32),
    /// An integer, or the microseconds of a time or a timestamp.
    Long(i64),
    Decimal(i128),
    Float(f64),
}

pub struct Column {
    field: FieldDef,
    pattern: Option<Pattern>,
    evidence: Evidence,
    len: usize,
    nulls: Vec<usize>,
    // The field's type picks one of these.
    texts: Texts,
    bools: Vec<bool>,
    days: Vec<i32>,
    longs: Vec<i64>,
    decimals: Vec<i128>,
    floats: Vec<f64>,
}

impl Column {
    pub fn new(field: &FieldDef, mut spellings: Spellings) -> Self {
        if field.field_type == FieldType::Bool && field.format.is_some() {
            spellings.fix(Spelling::Flags);
        }
        Self {
            field: field.clone(),
            pattern: field.format.as_deref().map(Pattern::new),
            evidence: Evidence::new(spellings),
            len: 0,
            nulls: Vec::new(),
            texts: Texts::default(),
            bools: Vec::new(),
            days: Vec::new(),
            longs: Vec::new(),
            decimals: Vec::new(),
            floats: Vec::new(),
        }
    }

    /// Announces about `rows` cells that lie in `buffer`. Texts then point into it, and are not copied.
    pub fn expect(&mut self, rows: usize, buffer: &Buffer) {
        match self.field.field_type {
            FieldType::Text => {
                self.texts.share(buffer);
                self.texts.reserve(rows);
            }
            FieldType::Bool => self.bools.reserve(rows),
            FieldType::Date => self.days.reserve(rows),
            FieldType::Int | FieldType::Time | FieldType::Timestamp => self.longs.reserve(rows),
            FieldType::Decimal { .. } => self.decimals.reserve(rows),
            FieldType::Float => self.floats.reserve(rows),
        }
    }

    /// Adds cells, each with its line. A bad one becomes NULL, and `bad` gets its index and the reason.
    #[inline]
    pub fn extend<'a>(
        &mut self,
        cells: impl ExactSizeIterator<Item = (u64, Cell<'a>)>,
        mut bad: impl FnMut(usize, String),
    ) {
        let Self { field, pattern, evidence, nulls, .. } = self;
        let (round, pattern) = (field.round, pattern.as_ref());
        self.len += cells.len();
        let mut fill = Fill { field, evidence, nulls, bad: &mut bad };
        match field.field_type {
            FieldType::Text => fill.texts(&mut self.texts, cells),
            FieldType::Bool => fill.values(&mut self.bools, cells, boolean),
            FieldType::Int => fill.values(&mut self.longs, cells, |cell, evidence| {
                spelled(cell, evidence, |text, evidence| Number::read(text, evidence, |n| n.int(round)))
            }),
            FieldType::Decimal { precision, scale } => {
                fill.values(&mut self.decimals, cells, |cell, evidence| {
                    let decimal = |number: Number<'_>| number.decimal(precision, scale, round);
                    spelled(cell, evidence, |text, evidence| Number::read(text, evidence, decimal))
                })
            }
            FieldType::Float => {
                fill.values(&mut self.floats, cells, |cell, evidence| spelled(cell, evidence, number::float));
            }
            FieldType::Date => fill.values(&mut self.days, cells, |cell, evidence| {
                match instant(cell, FieldType::Date, pattern, round, evidence)? {
                    Some(micros) if micros % DAY != 0 && !round => Err(Flaw::LosesDigits),
                    micros => Ok(micros.map(|micros| micros.div_euclid(DAY) as i32)),
                }
            }),
            FieldType::Time => fill.values(&mut self.longs, cells, |cell, evidence| {
                match instant(cell, FieldType::Time, pattern, round, evidence)? {
                    Some(..0 | DAY..) => Err(Flaw::TooLarge),
                    micros => Ok(micros),
                }
            }),
            FieldType::Timestamp => fill.values(&mut self.longs, cells, |cell, evidence| {
                instant(cell, FieldType::Timestamp, pattern, round, evidence)
            }),
        }
    }

    /// Adds a value of the field's type.
    #[inline]
    pub fn push(&mut self, value: Typed) {
        self.len += 1;
        match value {
            Typed::Bool(value) => self.bools.push(value),
            Typed::Days(value) => self.days.push(value),
            Typed::Long(value) => self.longs.push(value),
            Typed::Decimal(value) => self.decimals.push(value),
            Typed::Float(value) => self.floats.push(value),
        }
    }

    /// Hands out the cells added since the last call.
    pub fn finish(&mut self) -> ArrayRef {
        let len = mem::take(&mut self.len);
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(len);
            valid.append_n(len, true);
            self.nulls.drain(..).for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        let kind = self.field.field_type;
        match kind {
            FieldType::Text => Arc::new(self.texts.finish(nulls)),
            FieldType::Bool => Arc::new(BooleanArray::new(mem::take(&mut self.bools).into(), nulls)),
            FieldType::Int => array::<Int64Type>(&mut self.longs, nulls, kind),
            FieldType::Decimal { .. } => array::<Decimal128Type>(&mut self.decimals, nulls, kind),
            FieldType::Float => array::<Float64Type>(&mut self.floats, nulls, kind),
            FieldType::Date => array::<Date32Type>(&mut self.days, nulls, kind),
            FieldType::Time => array::<Time64MicrosecondType>(&mut self.longs, nulls, kind),
            FieldType::Timestamp => array::<TimestampMicrosecondType>(&mut self.longs, nulls, kind),
        }
    }

    pub fn into_evidence(self) -> Evidence {
        self.evidence
    }
}

fn array<T: ArrowPrimitiveType>(
    values: &mut Vec<T::Native>,
    nulls: Option<NullBuffer>,
    kind: FieldType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(mem::take(values).into(), nulls).with_data_type(kind.arrow()))
}

/// The loop over cells, compiled once for each type.
struct Fill<'a> {
    field: &'a FieldDef,
    evidence: &'a mut Evidence,
    nulls: &'a mut Vec<usize>,
    bad: &'a mut dyn FnMut(usize, String),
}

impl Fill<'_> {
    #[inline(never)]
    fn values<'a, T: Default>(
        &mut self,
        values: &mut Vec<T>,
        cells: impl Iterator<Item = (u64, Cell<'a>)>,
        read: impl Fn(Cell<'a>, &mut Evidence) -> Result<Option<T>, Flaw>,
    ) {
        // `enumerate` would put a call between this loop and the reading of each cell.
        let start = values.len();
        for (line, cell) in cells {
            (self.evidence.line, self.evidence.assuming) = (line, false);
            match read(cell, self.evidence) {
                Ok(Some(value)) => values.push(value),
                other => {
                    self.nulls.push(values.len());
                    values.push(T::default());
                    if let Err(flaw) = other {
                        self.refuse(values.len() - 1 - start, cell, flaw);
                    }
                }
            }
        }
    }

    #[cold]
    fn refuse(&mut self, index: usize, cell: Cell<'_>, flaw: Flaw) {
        if !self.evidence.excuse() {
            (self.bad)(index, flaw.explain(cell.text().unwrap_or_default(), self.field));
        }
    }

    #[inline(never)]
    fn texts<'a>(&mut self, texts: &mut Texts, cells: impl Iterator<Item = (u64, Cell<'a>)>) {
        let width = self.field.alpha.map_or(0, usize::from);
        let mut padded = String::new();
        for (_, cell) in cells {
            match cell.text() {
                Some(text)
                    if (1..width).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_digit()) =>
                {
                    padded.clear();
                    padded.extend(std::iter::repeat_n('0', width - text.len()));
                    padded.push_str(text);
                    texts.push(&padded);
                }
                Some(text) => texts.push(text),
                None => {
                    self.nulls.push(texts.len());
                    texts.push("");
                }
            }
        }
    }
}

/// Reads a cell that is not blank, with the column's evidence unless its spelling is plain.
#[inline(always)]
fn spelled<T>(
    cell: Cell<'_>,
    evidence: &mut Evidence,
    read: impl FnOnce(&str, Option<&mut Evidence>) -> Result<T, Flaw>,
) -> Result<Option<T>, Flaw> {
    match cell.text().map(str::trim_ascii) {
        None | Some("") => Ok(None),
        Some(text) => read(text, matches!(cell, Cell::Written(_)).then_some(evidence)).map(Some),
    }
}

fn boolean(cell: Cell<'_>, evidence: &mut Evidence) -> Result<Option<bool>, Flaw> {
    const TRUE: [&str; 9] = ["true", "1", "t", "yes", "y", "on", "wahr", "ja", "j"];
    const FALSE: [&str; 8] = ["false", "0", "f", "no", "n", "off", "falsch", "nein"];
    let text = cell.text().unwrap_or_default().trim();
    let among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let (value, spelling) = match cell {
        Cell::Blank | Cell::Written(_) if text.is_empty() => {
            return Ok((evidence.doubt(Spelling::Words, text) == Spelling::Flags).then_some(false));
        }
        _ if text.is_empty() => return Ok(None),
        _ if among(&["x"]) => (true, Spelling::Flags),
        _ if among(&TRUE) => (true, Spelling::Words),
        _ if among(&FALSE) => (false, Spelling::Words),
        _ => return Err(Flaw::Unreadable),
    };
    // Only blanks depend on the spelling: a word among flags is still clear.
    let _ = evidence.prove(spelling, text);
    Ok(Some(value))
}

/// Microseconds since 1970 or, for a time, since midnight.
#[inline(always)]
fn instant(
    cell: Cell<'_>,
    kind: FieldType,
    pattern: Option<&Pattern>,
    round: bool,
    evidence: &mut Evidence,
) -> Result<Option<i64>, Flaw> {
    let of_day = kind == FieldType::Time;
    if let Cell::Count(text, unit) = cell {
        let count = super::whole(text).ok_or(Flaw::Unreadable)?;
        let unit = match (unit, pattern) {
            (Some(unit), _) | (None, Some(&Pattern::Epoch(unit))) => unit,
            (None, Some(pattern)) => return pattern.read(text, of_day, round).map(Some),
            (None, None) if kind == FieldType::Date => Unit::Days,
            (None, None) => Unit::of(count, of_day, text, evidence)?,
        };
        return unit.micros(count, round).map(Some);
    }
    if let (Cell::Written(text), None, false) = (cell, pattern, of_day)
        && let Some(micros) = moment::usual_timestamp(text)
    {
        return Ok(Some(micros));
    }
    let read = spelled(cell, evidence, |text, evidence| match pattern {
        // A typed date is plain whatever the format, but a typed number such as 31012027 is not.
        Some(pattern) if evidence.is_some() || super::whole(text).is_some() => {
            pattern.read(text, of_day, round)
        }
        _ if of_day => moment::time(text, round),
        _ => moment::timestamp(text, round, evidence),
    });
    match (read, cell) {
        (Err(_), _) if !of_day && cell.text().is_some_and(moment::is_initial) => Ok(None),
        (Err(flaw), Cell::Plain(text)) if !of_day => far_instant(text).map(Some).ok_or(flaw),
        (read, _) => read,
    }
}

/// Computed dates can lie outside the years 1 to 9999, and are then written as in `+10000-01-01`.
#[cold]
fn far_instant(text: &str) -> Option<i64> {
    let text = Some(text).filter(|text| text.starts_with(['+', '-']) || text.starts_with("0000-"))?;
    let midnight = || text.parse::<NaiveDate>().map(|date| date.and_time(NaiveTime::MIN));
    Some(text.parse::<NaiveDateTime>().or_else(|_| midnight()).ok()?.and_utc().timestamp_micros())
}
