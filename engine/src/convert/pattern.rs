//! A field's `format`.

use chrono::{
    NaiveDate, NaiveTime, Timelike,
    format::{Item, Numeric, Parsed, StrftimeItems, parse},
};

use super::{
    flaw::Flaw,
    moment::{DAY, SECOND, Unit},
};
use crate::field::FieldType;

const EPOCHS: [(&str, Unit); 5] = [
    ("epoch_days", Unit::Days),
    ("epoch_s", Unit::Seconds),
    ("epoch_ms", Unit::Millis),
    ("epoch_us", Unit::Micros),
    ("epoch_ns", Unit::Nanos),
];

pub(super) enum Pattern {
    Epoch(Unit),
    Strftime(Vec<Item<'static>>),
}

impl Pattern {
    /// A pattern that is not valid matches nothing.
    pub(super) fn new(format: &str) -> Self {
        match EPOCHS.iter().find(|(name, _)| *name == format) {
            Some((_, unit)) => Self::Epoch(*unit),
            None => {
                // Users mean a fraction by `.%f`, as in Python. To chrono it is a count of nanoseconds.
                let format = format.replace(".%f", "%.f");
                let items = StrftimeItems::new(&format).parse_to_owned().ok();
                let counts_nanos = |item: &Item| matches!(item, Item::Numeric(Numeric::Nanosecond, _));
                let items = items.filter(|items| !items.iter().any(counts_nanos));
                Self::Strftime(items.unwrap_or(vec![Item::Error]))
            }
        }
    }

    /// Microseconds since 1970 or, `of_day`, since midnight.
    pub(super) fn read(&self, text: &str, of_day: bool, round: bool) -> Result<i64, Flaw> {
        let items = match self {
            Self::Epoch(unit) => return unit.micros(super::whole(text).ok_or(Flaw::OffFormat)?, round),
            Self::Strftime(items) => items,
        };
        let mut parts = Parsed::new();
        parse(&mut parts, text, items.iter()).map_err(|_| Flaw::OffFormat)?;
        let fraction = Unit::Nanos.micros(parts.nanosecond().unwrap_or(0).into(), round)?;
        if let Some(seconds) = parts.timestamp() {
            return Ok(Unit::Seconds.micros(seconds, round)? + fraction);
        }
        // chrono would take the 27 of 31.01.27 for the year 27.
        if parts.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
            return Err(Flaw::ShortYear);
        }
        let time = match parts.hour_mod_12() {
            None => NaiveTime::MIN,
            Some(_) => {
                // These fail only where the text gave the part already.
                let _ = (parts.set_minute(0), parts.set_second(0));
                parts.to_naive_time().map_err(|_| Flaw::OffFormat)?
            }
        };
        let seconds = i64::from(time.num_seconds_from_midnight()) - i64::from(parts.offset().unwrap_or(0));
        if of_day {
            return Ok((seconds * SECOND + fraction).rem_euclid(DAY));
        }
        if parts.month().is_some() {
            let _ = parts.set_day(1);
        }
        let date = parts.to_naive_date().map_err(|_| Flaw::NoSuchDay)?;
        Ok(i64::from(date.to_epoch_days()) * DAY + seconds * SECOND + fraction)
    }
}

/// Says why `format` cannot read values of this type, if so.
pub fn check_format(format: &str, field_type: FieldType) -> Result<(), String> {
    match (field_type, Pattern::new(format)) {
        (FieldType::Bool, _) if format.eq_ignore_ascii_case("x") => Ok(()),
        (FieldType::Bool, _) => Err("the one `format` of a bool is X, which makes a blank false".into()),
        (FieldType::Date | FieldType::Time | FieldType::Timestamp, Pattern::Epoch(_)) => Ok(()),
        (FieldType::Date | FieldType::Time | FieldType::Timestamp, pattern) => {
            let of_day = field_type == FieldType::Time;
            let sample = NaiveDate::from_ymd_opt(2027, 11, 1).and_then(|day| day.and_hms_opt(15, 0, 0));
            let (sample, mut text) = (sample.unwrap_or_default().and_utc(), String::new());
            let whole = sample.timestamp_micros() % if of_day { DAY } else { i64::MAX };
            match sample.format(format).write_to(&mut text).map(|()| pattern.read(&text, of_day, false)) {
                Ok(Ok(read)) if read == whole || (!of_day && read == whole / DAY * DAY) => Ok(()),
                _ => Err(format!(
                    "`{format}` does not describe a {field_type}; build it from %Y, %m, %d, %H, %M, %S and \
                     %.f, as in \"%d.%m.%Y %H:%M\""
                )),
            }
        }
        _ => Err(format!("a field of type {field_type} takes no `format`")),
    }
}
