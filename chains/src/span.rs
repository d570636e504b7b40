//! Lengths of time, offsets of dates and times of day, as users write them.

use std::{fmt, str::FromStr, time::Duration};

use chrono::{Months, NaiveDate, NaiveTime, TimeDelta};
use serde::Deserialize;

const UNITS: [(&str, u64); 6] =
    [("w", 604_800_000), ("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A length of time such as `30s`, `1h30m` or `90d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl Span {
    pub fn delta(self) -> TimeDelta {
        TimeDelta::from_std(self.0.min(LONGEST)).unwrap_or_default()
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is no length of time; write one such as 500ms, 30s, 10m, 2h or 7d");
        let numeric = |c: char| c.is_ascii_digit() || c == '.';
        let (mut rest, mut millis) = (text.trim(), 0.0);
        loop {
            let (number, tail) = rest.split_at(rest.find(|c| !numeric(c)).ok_or_else(wrong)?);
            let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
            let (_, size) = UNITS.iter().find(|(name, _)| *name == unit.trim()).ok_or_else(wrong)?;
            millis += number.parse::<f64>().map_err(|_| wrong())? * *size as f64;
            rest = tail;
            if rest.is_empty() {
                break;
            }
        }
        let length = Duration::from_millis(millis as u64);
        if length > LONGEST { Err(format!("`{text}` is longer than 100 years")) } else { Ok(Self(length)) }
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_millis() as u64;
        if left == 0 {
            return f.write_str("0s");
        }
        for (unit, size) in &UNITS[1..] {
            if left >= *size {
                write!(f, "{}{unit}", left / size)?;
                left %= size;
            }
        }
        Ok(())
    }
}

/// A move along the calendar, such as `-1d` or `+ 1m - 2w`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct DateOffset {
    pub months: i32,
    pub days: i32,
}

impl DateOffset {
    /// Moves by the months first, to the month's last day where it is shorter, and then by the days.
    pub fn apply(self, date: NaiveDate) -> Option<NaiveDate> {
        let months = Months::new(self.months.unsigned_abs());
        let date =
            if self.months < 0 { date.checked_sub_months(months) } else { date.checked_add_months(months) };
        date?.checked_add_signed(TimeDelta::days(self.days.into()))
    }

    fn parse(text: &str) -> Option<Self> {
        let compact: String = text.split_whitespace().collect();
        let mut offset = Self::default();
        for term in compact.split_inclusive(char::is_alphabetic) {
            let mut number = term.chars();
            let unit = number.next_back()?;
            let count = i32::from(number.as_str().parse::<i16>().ok()?);
            let (total, size) = match unit {
                'd' => (&mut offset.days, 1),
                'w' => (&mut offset.days, 7),
                'm' => (&mut offset.months, 1),
                'y' => (&mut offset.months, 12),
                _ => return None,
            };
            *total = total.checked_add(count * size).filter(|total| total.abs() < 100_000)?;
        }
        Some(offset)
    }
}

impl TryFrom<String> for DateOffset {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| {
            format!("`{}` is no offset; write one such as -1d, with the unit d, w, m or y", text.trim())
        })
    }
}

/// A time on the wall clock, such as `06:00`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeOfDay(pub NaiveTime);

impl TryFrom<String> for TimeOfDay {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is no time of day; write one such as \"06:00\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_and_print() {
        for (text, printed) in
            [("30s", "30s"), ("90m", "1h30m"), ("1h 30m", "1h30m"), ("0.5s", "500ms"), ("1w", "7d")]
        {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), printed);
        }
        for text in ["", "30", "s", "-1s", "1x", "1h30", "9999999999999999999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
