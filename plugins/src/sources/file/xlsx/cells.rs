//! The values of a sheet as text for the converter.

use std::borrow::Cow;

use calamine::DataRef;
use chrono::{DateTime, NaiveTime, TimeDelta};
use engine::FieldType;

use crate::sources::grid::Kind;

const MILLIS_A_DAY: f64 = 86_400_000.0;
/// Above this, a float no longer has every whole number.
const EXACT_WHOLES: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The text of a cell for a field of type `wanted`, or what is wrong with the cell.
pub fn text<'a>(
    value: &'a DataRef<'_>,
    wanted: FieldType,
    from_1904: bool,
) -> Result<(Cow<'a, str>, Kind), String> {
    let plain = match value {
        DataRef::Empty => return Ok(("".into(), Kind::Padded)),
        DataRef::String(text) | DataRef::DurationIso(text) => return Ok((text.into(), Kind::Padded)),
        DataRef::SharedString(text) => return Ok(((*text).into(), Kind::Padded)),
        DataRef::Error(error) => return Err(format!("the cell shows the error `{error}`")),
        DataRef::DateTimeIso(text) => text.clone(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::Int(value) => value.to_string(),
        DataRef::Float(value) if wanted == FieldType::Float => value.to_string(),
        DataRef::Float(value) if value.abs() >= EXACT_WHOLES => {
            return Err(format!(
                "`{value}` is too long for a spreadsheet to keep its digits; store it as text"
            ));
        }
        DataRef::Float(value) => number(*value),
        DataRef::DateTime(length) if length.is_duration() && length.as_f64() >= 1.0 => {
            hours_text(length.as_f64())
        }
        DataRef::DateTime(moment) => {
            let serial = moment.as_f64();
            moment_text(serial, from_1904, wanted).ok_or_else(|| format!("`{serial}` is no date"))?
        }
    };
    Ok((plain.into(), Kind::Plain))
}

/// Spreadsheets show 15 digits. Where those end in zeros, as in 0.300000000000000|04, the rest is
/// the noise of binary arithmetic and no part of the number.
fn number(value: f64) -> String {
    let shown = format!("{value:.14e}");
    match shown.contains("00e") && value.abs() < 1e13 {
        true => shown.parse().unwrap_or(value).to_string(),
        false => value.to_string(),
    }
}

/// A cell in the format `[h]:mm` counts its hours on past 24, and is no date in 1900.
fn hours_text(days: f64) -> String {
    let millis = (days * MILLIS_A_DAY).round() as i64;
    let rest = NaiveTime::MIN + TimeDelta::milliseconds(millis % 3_600_000);
    format!("{}:{}", millis / 3_600_000, rest.format("%M:%S%.f"))
}

/// A serial number counts days, and is exact to about a millisecond.
fn moment_text(serial: f64, from_1904: bool, wanted: FieldType) -> Option<String> {
    // The 1900 system counts a 29 February 1900, which never was.
    let day_of_1970 = match serial {
        _ if from_1904 => 24_107.0,
        ..61.0 => 25_568.0,
        _ => 25_569.0,
    };
    let moment =
        DateTime::from_timestamp_millis(((serial - day_of_1970) * MILLIS_A_DAY).round() as i64)?.naive_utc();
    match serial {
        ..0.0 => None,
        ..1.0 if !from_1904 || wanted == FieldType::Time => Some(moment.time().to_string()),
        _ if moment.time() == NaiveTime::MIN => Some(moment.date().to_string()),
        _ => Some(moment.to_string()),
    }
}
