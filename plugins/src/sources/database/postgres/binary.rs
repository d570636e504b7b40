//! The binary format of COPY. The server sends each row in a message of its own.

use std::fmt::Write;

use engine::{Error, Result, convert::Typed};

use crate::sources::database::{
    collect::{Collector, Sink},
    layout::Layout,
};

/// The signature, no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";
const DAY: i64 = 86_400_000_000;
/// PostgreSQL counts from the year 2000, which began on this day.
const EPOCH: i64 = 10_957;
/// The days of the years 1 to 9999, counted from 1970.
const CALENDAR: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

#[derive(Clone, Copy)]
pub enum Wire {
    Int,
    /// Into a field of this scale, whose digits stay below `limit`.
    Numeric {
        limit: i128,
        scale: u8,
    },
    Float,
    Bool,
    Date,
    Time,
    Timestamp,
    Text,
}

pub struct Rows<'a> {
    collector: Collector<'a>,
    wires: Vec<Wire>,
    has_ended: bool,
}

fn garbled() -> Error {
    Error::refused("the database's rows are garbled or cut short", "run again; nothing was loaded")
}

impl<'a> Rows<'a> {
    pub fn new(layout: &'a Layout<'a>, wires: Vec<Wire>) -> Self {
        Self { collector: Collector::new(layout), wires, has_ended: false }
    }

    #[inline]
    pub fn take(&mut self, message: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let row = if message.first() == HEADER.first() {
            message.strip_prefix(HEADER).ok_or_else(garbled)?
        } else {
            message
        };
        if row == TRAILER {
            self.has_ended = true;
            return Ok(());
        }
        self.row(row).ok_or_else(garbled)?;
        self.collector.end_row(None, sink)
    }

    pub fn finish(mut self, sink: &mut dyn Sink) -> Result<()> {
        if self.has_ended { self.collector.flush(sink) } else { Err(garbled()) }
    }

    #[inline]
    fn row(&mut self, row: &[u8]) -> Option<()> {
        let (_count, mut rest) = row.split_first_chunk::<2>()?;
        for (place, wire) in self.wires.iter().enumerate() {
            let (length, after) = rest.split_first_chunk()?;
            rest = after;
            match usize::try_from(i32::from_be_bytes(*length)) {
                Ok(length) => value(&mut self.collector, place, *wire, rest.split_off(..length)?)?,
                Err(_) => self.collector.null(place),
            }
        }
        rest.is_empty().then_some(())
    }
}

#[inline]
fn value(collector: &mut Collector<'_>, place: usize, wire: Wire, bytes: &[u8]) -> Option<()> {
    let long = || bytes.try_into().ok().map(i64::from_be_bytes);
    let mut outside = |count: i64, endless: bool| match (endless, count > 0) {
        (true, true) => collector.text(place, b"infinity"),
        (true, false) => collector.text(place, b"-infinity"),
        (false, true) => collector.refuse(place, "after 9999", "lies outside the calendar"),
        (false, false) => collector.refuse(place, "BC", "lies outside the calendar"),
    };
    let typed = match wire {
        Wire::Int => Typed::Long(long()?),
        Wire::Float => Typed::Float(f64::from_bits(long()?.cast_unsigned())),
        Wire::Bool => Typed::Bool(*bytes.first()? != 0),
        Wire::Date => match i32::from_be_bytes(bytes.try_into().ok()?) {
            days if CALENDAR.contains(&(i64::from(days) + EPOCH)) => Typed::Days(days + EPOCH as i32),
            days => {
                outside(days.into(), days == i32::MAX || days == i32::MIN);
                return Some(());
            }
        },
        Wire::Timestamp => match long()? {
            micros if CALENDAR.contains(&(micros.div_euclid(DAY) + EPOCH)) => {
                Typed::Long(micros + EPOCH * DAY)
            }
            micros => {
                outside(micros, micros == i64::MAX || micros == i64::MIN);
                return Some(());
            }
        },
        Wire::Time if long()? < DAY => Typed::Long(long()?),
        Wire::Time => {
            collector.refuse(place, "24:00:00", "is no time of day");
            return Some(());
        }
        Wire::Numeric { limit, scale } => {
            let number = Numeric::new(bytes)?;
            match number.scaled(scale).filter(|digits| digits.abs() < limit) {
                Some(digits) => Typed::Decimal(digits),
                // The converter rounds it, or says why it does not fit.
                None => {
                    collector.text(place, number.spelled().as_bytes());
                    return Some(());
                }
            }
        }
        Wire::Text => {
            collector.text(place, bytes);
            return Some(());
        }
    };
    collector.typed(place, typed);
    Some(())
}

/// Groups of four digits. The first is worth 10,000 to the power of `weight`.
struct Numeric<'a> {
    weight: i32,
    sign: u16,
    groups: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    const NEGATIVE: u16 = 0x4000;
    const NAN: u16 = 0xC000;

    fn new(bytes: &'a [u8]) -> Option<Self> {
        let ([_count, weight, sign, _scale], groups) = bytes.as_chunks().0.split_first_chunk()?;
        Some(Self { weight: i16::from_be_bytes(*weight).into(), sign: u16::from_be_bytes(*sign), groups })
    }

    /// Its digits with `scale` of them after the point, if that is exact and quick to find.
    #[inline]
    fn scaled(&self, scale: u8) -> Option<i128> {
        if self.groups.len() > 4 || self.sign > Self::NEGATIVE {
            return None;
        }
        let digits =
            self.groups.iter().fold(0_u64, |sum, group| sum * 10_000 + u64::from(u16::from_be_bytes(*group)));
        let shift = 4 * (self.weight + 1 - self.groups.len() as i32) + i32::from(scale);
        let size = match u32::try_from(shift) {
            Ok(shift) => i128::from(digits).checked_mul(10_i128.checked_pow(shift)?)?,
            Err(_) => {
                let unit = 10_u64.checked_pow(shift.unsigned_abs())?;
                digits.is_multiple_of(unit).then_some(digits / unit)?.into()
            }
        };
        Some(if self.sign == Self::NEGATIVE { -size } else { size })
    }

    fn spelled(&self) -> String {
        match self.sign {
            Self::NAN => return "NaN".to_owned(),
            sign if sign > Self::NAN => return "Infinity".to_owned(),
            _ => {}
        }
        let mut digits = String::new();
        for power in ((self.weight + 1 - self.groups.len() as i32).min(0)..=self.weight.max(0)).rev() {
            let group = usize::try_from(self.weight - power).ok().and_then(|index| self.groups.get(index));
            let _ = write!(digits, "{:04}", group.map_or(0, |group| u16::from_be_bytes(*group)));
            digits.extend((power == 0).then_some('.'));
        }
        let digits = digits.trim_matches('0').trim_end_matches('.');
        let zero = if digits.is_empty() || digits.starts_with('.') { "0" } else { "" };
        format!("{}{zero}{digits}", if self.sign == Self::NEGATIVE { "-" } else { "" })
    }
}
