//! Takes one stream's records, and the last state, from the messages of a Singer tap.

use std::{
    collections::BTreeSet,
    io::{BufRead, Read},
};

use engine::{Error, Result, convert::quoted};
use indexmap::IndexMap;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::CommandSource;
use crate::sources::{
    modes::{ModeColumns, removal},
    shape::{Shape, Wanted, folded, listed},
    spool::Spool,
};

const MAX_LINE: u64 = 16 << 20;
/// Taps that follow a database's log set it in a deleted row.
const DELETED_AT: &str = "_sdc_deleted_at";

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(rename = "type")]
    kind: String,
    stream: Option<String>,
    #[serde(borrow)]
    record: Option<&'a RawValue>,
    schema: Option<StreamSchema>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct StreamSchema {
    #[serde(default)]
    properties: IndexMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Record {
    _sdc_deleted_at: Option<IgnoredAny>,
}

pub struct Tapped {
    pub rows: Spool,
    pub state: Option<String>,
}

fn next_line(text: &mut impl BufRead, line: &mut Vec<u8>, spool: &Spool) -> Result<bool> {
    line.clear();
    Ok(text.take(MAX_LINE + 1).read_until(b'\n', line).map_err(|cause| spool.failed(cause))? > 0)
}

pub fn is_tap(output: &mut Spool) -> Result<bool> {
    let mut line = Vec::new();
    next_line(&mut output.text()?, &mut line, output)?;
    Ok(serde_json::from_slice::<Message<'_>>(&line).is_ok_and(|message| match message.kind.as_str() {
        "SCHEMA" | "RECORD" | "ACTIVATE_VERSION" => message.stream.is_some(),
        kind => kind == "STATE" && message.value.is_some_and(|value| value.get().starts_with('{')),
    }))
}

/// Gives the records as JSON Lines, each on the line that it had, and fits `shape` to them.
pub fn records(source: &CommandSource, output: &mut Spool, shape: &mut Shape) -> Result<Tapped> {
    let mut tapped = Tapped { rows: Spool::new(&source.project, output.name.clone())?, state: None };
    let marks_deletions = source.def.record_mode.is_none()
        && (shape.process.allows(removal(shape.process))
            || shape.wanted.iter().all(|own| folded(&own.name) != DELETED_AT));
    let (mut text, mut line, mut number) = (output.text()?, Vec::new(), 0);
    let (mut streams, mut has_schema, mut has_rows) = (BTreeSet::new(), false, false);
    while next_line(&mut text, &mut line, output)? {
        number += 1;
        let refuse =
            |reason: &str, help| Error::refused(format!("{}, line {number}: {reason}", output.name), help);
        let garbled = || refuse("this is no Singer message", "a tap prints its log on standard error");
        if line.len() as u64 > MAX_LINE {
            return Err(refuse(
                "it is longer than 16 MiB, which is the limit",
                "leave out the tap's largest fields",
            ));
        }
        if !line.trim_ascii().is_empty() {
            let message: Message<'_> = serde_json::from_slice(&line).map_err(|_| garbled())?;
            let wanted = source.def.stream.as_ref();
            let is_ours = wanted.is_none_or(|wanted| message.stream.as_ref() == Some(wanted));
            streams.extend(message.stream);
            match message.kind.to_uppercase().as_str() {
                "STATE" => tapped.state = Some(message.value.ok_or_else(garbled)?.get().to_owned()),
                _ if wanted.is_none() && streams.len() > 1 => {
                    let reason = format!("the tap has the streams {}", listed(&streams));
                    return Err(refuse(&reason, "name the one that this source reads with `stream`"));
                }
                "SCHEMA" if is_ours => {
                    let names = message.schema.ok_or_else(garbled)?.properties.into_keys().collect();
                    shape.accept(&shape.by_name(names), &format!("the SCHEMA in {}", output.name))?;
                    has_schema = true;
                }
                "RECORD" if is_ours => {
                    let record = message.record.map(RawValue::get).ok_or_else(garbled)?;
                    let members = record.strip_prefix('{').ok_or_else(garbled)?;
                    let is_deleted = marks_deletions
                        && record.contains(DELETED_AT)
                        && serde_json::from_str::<Record>(record)
                            .is_ok_and(|row| row._sdc_deleted_at.is_some());
                    let mode =
                        is_deleted.then(|| format!("\"_mode\":\"{}\",", removal(shape.process).letter()));
                    ["{", &mode.unwrap_or_default(), members]
                        .iter()
                        .try_for_each(|part| tapped.rows.add(part.as_bytes()))?;
                    has_rows = true;
                }
                "BATCH" if is_ours => {
                    return Err(refuse("BATCH messages are not read", "switch the tap's batching off"));
                }
                _ => {}
            }
        }
        tapped.rows.add(b"\n")?;
    }
    if let Some(wanted) =
        source.def.stream.as_ref().filter(|wanted| !streams.is_empty() && !streams.contains(*wanted))
    {
        let reason = format!("{} has no stream {}, but {}", output.name, quoted(wanted), listed(&streams));
        return Err(Error::refused(reason, "check `stream`, and that the tap's catalog selects it"));
    }

    if has_schema {
        // The schema has shown the columns, and records leave out what is NULL.
        shape.wanted.iter_mut().for_each(|wanted| wanted.optional = true);
        tapped.rows.add(if has_rows { b"" } else { b"[]" })?;
    }
    if marks_deletions {
        shape.modes = ModeColumns::Letter("_mode".to_owned());
        shape.wanted.push(Wanted { name: "_mode".to_owned(), optional: true });
    }
    Ok(tapped)
}
