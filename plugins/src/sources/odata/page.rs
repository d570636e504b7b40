//! One page of an entity set, and its values in their plain spelling.

use std::collections::HashMap;

use chrono::{DateTime, NaiveTime};
use engine::{FieldType, Result};
use indexmap::IndexMap;
use serde::{
    Deserialize,
    de::{Error, IgnoredAny},
};
use serde_json::value::RawValue;

use crate::sources::{
    shape::{Shape, folded},
    spool::Spool,
};

#[derive(Deserialize)]
pub struct Page {
    results: Vec<Box<RawValue>>,
    #[serde(rename = "__next")]
    pub next: Option<String>,
    #[serde(rename = "__delta")]
    pub delta: Option<String>,
    #[serde(default, rename = "__deleted")]
    tombstones: Vec<IgnoredAny>,
}

impl Page {
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Answer {
            d: Page,
        }
        let mut page = serde_json::from_slice::<Answer>(body)?.d;
        if !page.tombstones.is_empty()
            || page.results.iter().any(|entity| entity.get().contains("$deletedEntity\""))
        {
            return Err(Error::custom("it has deletions that ODQ_CHANGEMODE does not mark"));
        }
        if !page.results.iter().all(|entity| entity.get().starts_with('{')) {
            return Err(Error::custom("its results are not objects"));
        }
        // Some services give the delta link as the last page's next one.
        if page.delta.is_none() {
            page.delta = page.next.take_if(|next| next.contains("deltatoken=") && !next.contains("skip"));
        }
        Ok(page)
    }

    /// Adds the entities as JSON Lines.
    pub fn write(&self, shape: &Shape, rows: &mut Spool) -> Result<()> {
        let types = shape.wanted.iter().zip(shape.fields.values());
        let types: HashMap<_, _> =
            types.map(|(wanted, field)| (folded(&wanted.name), field.field_type)).collect();
        for entity in &self.results {
            let properties: IndexMap<String, &RawValue> = serde_json::from_str(entity.get())?;
            let mut members = Vec::with_capacity(properties.len());
            for (name, value) in properties.iter().filter(|(name, _)| *name != "__metadata") {
                let is_typed =
                    ["\"/Date(", "\"\\/Date(", "\"PT"].iter().any(|start| value.get().starts_with(start));
                let plain = is_typed.then(|| {
                    plain(&serde_json::from_str::<String>(value.get()).ok()?, *types.get(&folded(name))?)
                });
                // An indented value's line breaks stand between its parts, never inside a string.
                let value = plain
                    .flatten()
                    .map_or_else(|| value.get().replace(['\n', '\r'], " "), |text| format!("\"{text}\""));
                members.push(format!("{}:{value}", serde_json::to_string(name)?));
            }
            rows.add(format!("{{{}}}\n", members.join(",")).as_bytes())?;
        }
        Ok(())
    }
}

/// `None` leaves the text as it is, for the field to take or refuse.
fn plain(text: &str, field_type: FieldType) -> Option<String> {
    match field_type {
        FieldType::Date | FieldType::Timestamp => moment(text.strip_prefix("/Date(")?.strip_suffix(")/")?),
        FieldType::Time => time(text.strip_prefix("PT")?),
        _ => None,
    }
}

/// Milliseconds since 1970. With an offset, which is in minutes, they are local time.
fn moment(text: &str) -> Option<String> {
    let (millis, offset) = match text.rfind(['+', '-']).filter(|at| *at > 0) {
        Some(at) => (&text[..at], text[at..].parse::<i32>().ok()?),
        None => (text, 0),
    };
    let moment = DateTime::from_timestamp_millis(
        millis.parse::<i64>().ok()?.checked_sub(i64::from(offset) * 60_000)?,
    )?;
    let moment = moment.naive_utc();
    Some(if moment.time() == NaiveTime::MIN { moment.date().to_string() } else { moment.to_string() })
}

/// `13H20M05S`, of which any part may be missing.
fn time(mut text: &str) -> Option<String> {
    let [hours, minutes, seconds] = ['H', 'M', 'S'].map(|unit| {
        let (count, rest) = text.split_once(unit).unwrap_or(("0", text));
        text = rest;
        count
    });
    let (seconds, fraction) = seconds.split_at(seconds.find('.').unwrap_or(seconds.len()));
    let is_plain = text.is_empty()
        && [hours, minutes, seconds, fraction]
            .concat()
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.');
    is_plain.then(|| format!("{hours:0>2}:{minutes:0>2}:{seconds:0>2}{fraction}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_and_times_get_their_plain_spelling() {
        for (text, field_type, expected) in [
            ("/Date(1801353600000)/", FieldType::Date, Some("2027-01-31")),
            ("/Date(253402214400000)/", FieldType::Date, Some("9999-12-31")),
            ("/Date(-86400000)/", FieldType::Date, Some("1969-12-31")),
            ("/Date(1801353600123+0000)/", FieldType::Timestamp, Some("2027-01-31 00:00:00.123")),
            ("/Date(1801353600000+0060)/", FieldType::Timestamp, Some("2027-01-30 23:00:00")),
            ("/Date(99999999999999999999)/", FieldType::Date, None),
            ("/Date(0)/", FieldType::Text, None),
            ("PT13H20M05S", FieldType::Time, Some("13:20:05")),
            ("PT9H5.25S", FieldType::Time, Some("09:00:05.25")),
            ("PT\"H", FieldType::Time, None),
        ] {
            assert_eq!(plain(text, field_type).as_deref(), expected, "{text}");
        }
    }
}
