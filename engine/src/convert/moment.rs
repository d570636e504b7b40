//! Dates, times and timestamps in their usual spellings. All are read as microseconds since 1970.

use chrono::Month;

use super::{evidence::Evidence, flaw::Flaw, spelling::Spelling};

pub(super) use crate::calendar::{MICROS_A_DAY as DAY, SECOND};

/// From the start of year 1 to the end of year 9999.
const CALENDAR: std::ops::Range<i64> = -719_162 * DAY..2_932_897 * DAY;

/// What a number counts, since 1970 or since midnight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    pub(super) fn micros(self, count: i64, round: bool) -> Result<i64, Flaw> {
        let micros = match self {
            Self::Days => count.saturating_mul(DAY),
            Self::Seconds => count.saturating_mul(SECOND),
            Self::Millis => count.saturating_mul(1000),
            Self::Micros => count,
            Self::Nanos if count % 1000 != 0 && !round => return Err(Flaw::LosesDigits),
            Self::Nanos => count.saturating_add(500).div_euclid(1000),
        };
        if CALENDAR.contains(&micros) { Ok(micros) } else { Err(Flaw::TooLarge) }
    }

    /// The unit of a count that does not name one, from its size and from the rest of its column.
    pub(super) fn of(count: i64, of_day: bool, text: &str, evidence: &mut Evidence) -> Result<Self, Flaw> {
        // As microseconds, a count below this would lie within three months of 1970.
        const MILLIS_TO_2200: u64 = 7_258_118_400_000;
        let most_micros = if of_day { DAY } else { CALENDAR.end }.unsigned_abs();
        let spelling = match count.unsigned_abs() {
            size if size == 0 || size >= most_micros => return Ok(Self::Nanos),
            size if size >= most_micros / 1000 => {
                evidence.prove(Spelling::Micros, text).map(|()| Spelling::Micros)?
            }
            // In a column of microseconds, the few that lie so near 1970 are not slips.
            size if size < MILLIS_TO_2200 && !of_day => evidence.doubt(Spelling::Millis, text),
            _ => evidence.doubt(Spelling::Micros, text),
        };
        Ok(if spelling == Spelling::Millis { Self::Millis } else { Self::Micros })
    }
}

/// Whether `text` is SAP's "no date": zeros, in any layout.
pub(super) fn is_initial(text: &str) -> bool {
    text.contains('0') && text.bytes().all(|byte| b"0 .,:/-T".contains(&byte))
}

/// The short way for nearly all cells. Where it fails, [`timestamp`] reads the text or says why not.
#[inline(always)]
pub(super) fn usual_timestamp(text: &str) -> Option<i64> {
    let (date, rest) = padded_date(text.as_bytes())?;
    on_date(date, rest, false).ok()
}

/// Reads a date with or without a time. Without `evidence`, day and month must show their order.
pub(super) fn timestamp(text: &str, round: bool, evidence: Option<&mut Evidence>) -> Result<i64, Flaw> {
    let (date, rest) = match padded_date(text.as_bytes()) {
        Some(found) => found,
        None => return rare_timestamp(text, round, evidence),
    };
    on_date(date, rest, round)
}

/// Reads a time of day. One with an offset is converted to UTC.
#[inline]
pub(super) fn time(text: &str, round: bool) -> Result<i64, Flaw> {
    match clock(text.as_bytes(), round)? {
        (micros, _) if micros >= DAY => Err(Flaw::TooLarge),
        (micros, offset) => Ok((micros - offset).rem_euclid(DAY)),
    }
}

#[inline(always)]
fn on_date([year, month, day]: [u32; 3], rest: &[u8], round: bool) -> Result<i64, Flaw> {
    let midnight = epoch_days(year, month, day).ok_or(Flaw::NoSuchDay)? * DAY;
    let (micros, offset) = match rest {
        [] => (0, 0),
        [b'T' | b't' | b' ' | b'_' | b',', time @ ..] => clock(time.trim_ascii_start(), round)?,
        time => clock(time, round)?,
    };
    // The open end 99991231235959.9999999 must not be rounded into the year 10000.
    let instant = midnight + micros - offset;
    Ok(instant - i64::from(round && instant == CALENDAR.end))
}

/// chrono's two calls for this cannot be inlined, and took a tenth of the time to read a file.
#[inline(always)]
fn epoch_days(year: u32, month: u32, day: u32) -> Option<i64> {
    const LENGTHS: [u32; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let is_leap = || year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    if year == 0
        || day == 0
        || (day > *LENGTHS.get(month as usize)? && !(month == 2 && day == 29 && is_leap()))
    {
        return None;
    }
    // Years that start in March have their leap day last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(i64::from(days) - 719_469)
}

#[inline(always)]
fn digits<const N: usize>(bytes: [u8; N]) -> Option<u32> {
    let valid = bytes.iter().fold(true, |valid, byte| valid & byte.is_ascii_digit());
    valid.then(|| bytes.iter().fold(0, |value, byte| value * 10 + u32::from(byte - b'0')))
}

/// `2027-01-31`, `31.01.2027` or `20270131`, and what follows it.
#[inline(always)]
fn padded_date(text: &[u8]) -> Option<([u32; 3], &[u8])> {
    let (year, month, day, rest) = match *text {
        [a, b, c, d, b'-', e, f, b'-', g, h, ref rest @ ..]
        | [g, h, b'.', e, f, b'.', a, b, c, d, ref rest @ ..] => {
            if rest.first().is_some_and(u8::is_ascii_digit) {
                return None;
            }
            ([a, b, c, d], [e, f], [g, h], rest)
        }
        [a, b, c, d, e, f, g, h, ref rest @ ..] => ([a, b, c, d], [e, f], [g, h], rest),
        _ => return None,
    };
    Some(([digits(year)?, digits(month)?, digits(day)?], rest))
}

/// The front of a text that is being read.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }

    /// Passes over `word`, in any case, if it comes next.
    fn skip(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|front| front.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }
}

/// A number of one to four digits.
fn small(word: &[u8]) -> Option<u32> {
    let valid = (1..=4).contains(&word.len()) && word.iter().all(u8::is_ascii_digit);
    valid.then(|| word.iter().fold(0, |value, byte| value * 10 + u32::from(byte - b'0')))
}

fn rare_timestamp(text: &str, round: bool, evidence: Option<&mut Evidence>) -> Result<i64, Flaw> {
    // SAP lists show a timestamp as a number with thousands: 20.270.131.235.959,0000000.
    if let [_, _, mark @ (b'.' | b','), _, _, _, again, ..] = *text.as_bytes()
        && mark == again
        && let Some((whole, fraction)) = text.split_at_checked(18)
    {
        let packed = whole.replace(char::from(mark), "") + fraction;
        if let Some((date, rest)) = padded_date(packed.as_bytes()) {
            return on_date(date, rest, round);
        }
    }
    let mut cursor = Cursor(text.as_bytes());
    let mut word = |after_mark: bool| {
        let mark = cursor.take(|byte| after_mark && b" ./-,".contains(byte));
        let is_number = cursor.0.first().is_some_and(u8::is_ascii_digit);
        (mark, cursor.take(if is_number { u8::is_ascii_digit } else { u8::is_ascii_alphabetic }))
    };
    let [(_, first), (mark, second), (_, third)] = [word(false), word(true), word(true)];
    let named = |word| Some(str::from_utf8(word).ok()?.parse::<Month>().ok()?.number_from_month());
    let date = match [first, second, third].map(small) {
        [Some(year), month, Some(day)] if first.len() == 4 => {
            [year, month.or(named(second)).ok_or(Flaw::Unreadable)?, day]
        }
        [Some(_), _, Some(_)] | [_, Some(_), Some(_)] if third.len() == 2 => return Err(Flaw::ShortYear),
        [None, ..] if first.len() == 5 && first[0].is_ascii_digit() => return Err(Flaw::Serial),
        _ if third.len() != 4 => return Err(Flaw::Unreadable),
        [Some(day), None, Some(year)] => [year, named(second).ok_or(Flaw::Unreadable)?, day],
        [None, Some(day), Some(year)] => [year, named(first).ok_or(Flaw::Unreadable)?, day],
        [Some(day), Some(month), Some(year)] if mark.starts_with(b".") || day == month => [year, month, day],
        [Some(one), Some(other), Some(year)] => match order(one, other, text, evidence)? {
            Spelling::DayFirst => [year, other, one],
            _ => [year, one, other],
        },
        _ => return Err(Flaw::Unreadable),
    };
    on_date(date, cursor.0, round)
}

fn order(one: u32, other: u32, text: &str, evidence: Option<&mut Evidence>) -> Result<Spelling, Flaw> {
    let shown = match (one, other) {
        (1..=12, 1..=12) => return Ok(evidence.ok_or(Flaw::Ambiguous)?.doubt(Spelling::DayFirst, text)),
        (13..=31, 1..=12) => Spelling::DayFirst,
        (1..=12, 13..=31) => Spelling::MonthFirst,
        _ => return Err(Flaw::NoSuchDay),
    };
    evidence.map_or(Ok(()), |evidence| evidence.prove(shown, text)).map(|()| shown)
}

/// A time of day up to 24:00, and its offset from UTC.
#[inline(always)]
fn clock(text: &[u8], round: bool) -> Result<(i64, i64), Flaw> {
    if let [a, b, b':', c, d, b':', e, f] | [a, b, c, d, e, f] = *text
        && let (Some(hour @ ..24), Some(minute @ ..60), Some(second @ ..60)) =
            (digits([a, b]), digits([c, d]), digits([e, f]))
    {
        return Ok((i64::from(hour * 3600 + minute * 60 + second) * SECOND, 0));
    }
    rare_clock(Cursor(text), round)
}

fn rare_clock(mut cursor: Cursor<'_>, round: bool) -> Result<(i64, i64), Flaw> {
    let pair =
        |word: &[u8]| small(word).filter(|value| word.len() == 2 && *value < 60).ok_or(Flaw::Unreadable);
    let first = cursor.take(u8::is_ascii_digit);
    let (hour, minute, second) = if first.len() == 6 {
        (pair(&first[..2])?, pair(&first[2..4])?, Some(pair(&first[4..])?))
    } else if (1..=2).contains(&first.len()) && cursor.skip(":") {
        let minute = pair(cursor.take(u8::is_ascii_digit))?;
        let second = cursor.skip(":").then(|| pair(cursor.take(u8::is_ascii_digit))).transpose()?;
        (small(first).ok_or(Flaw::Unreadable)?, minute, second)
    } else {
        return Err(Flaw::Unreadable);
    };
    let has_fraction = second.is_some() && (cursor.skip(".") || cursor.skip(","));
    let fraction = cursor.take(|byte| has_fraction && byte.is_ascii_digit());
    let _ = cursor.skip(" ") || cursor.skip("\u{202f}");
    let hour = match (["am", "pm"].iter().position(|half| cursor.skip(half)), hour) {
        (None, _) => hour,
        (Some(half), 1..=12) => hour % 12 + 12 * half as u32,
        _ => return Err(Flaw::Unreadable),
    };
    let offset = offset(cursor).ok_or(Flaw::Unreadable)?;
    let (kept, lost) = fraction.split_at(fraction.len().min(6));
    let micros =
        (0..6).fold(0, |sum, place| sum * 10 + kept.get(place).map_or(0, |digit| digit - b'0') as i64);
    let micros = i64::from(hour * 3600 + minute * 60 + second.unwrap_or(0)) * SECOND + micros;
    match lost {
        _ if micros > DAY => Err(Flaw::Unreadable),
        _ if !round && lost.iter().any(|digit| *digit != b'0') => Err(Flaw::LosesDigits),
        [b'5'..=b'9', ..] => Ok((micros + 1, offset)),
        _ => Ok((micros, offset)),
    }
}

/// The rest of a time: nothing, `Z`, `UTC`, `+01`, `+0100` or `+01:00`.
fn offset(mut cursor: Cursor<'_>) -> Option<i64> {
    cursor.skip(" ");
    let _ = cursor.skip("z") || cursor.skip("utc") || cursor.skip("gmt");
    let (sign, hours, minutes) = match *cursor.0 {
        [] => return Some(0),
        [sign, a, b] => (sign, [a, b], *b"00"),
        [sign, a, b, c, d] | [sign, a, b, b':', c, d] => (sign, [a, b], [c, d]),
        _ => return None,
    };
    let (hours @ ..24, minutes @ ..60) = (digits(hours)?, digits(minutes)?) else { return None };
    let size = i64::from(hours * 60 + minutes) * 60 * SECOND;
    match sign {
        b'+' => Some(size),
        b'-' => Some(-size),
        _ => None,
    }
}
