//! Debezium's change events, with or without the schema around them.

use std::borrow::Cow;

use engine::{DeltaProcess, FieldType, RecordMode, convert::quoted, source::UNAVAILABLE};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    object::{Objects, Slots, invalid},
    schema::{Encoding, Schema, unpack},
};
use crate::sources::{
    grid::{Grid, Kind, Row, Span},
    modes::removal,
    shape::{Shape, folded},
};

#[derive(Default, Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    #[serde(borrow)]
    op: Option<Cow<'a, str>>,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    /// A flattened event is the row itself, with this key added.
    #[serde(borrow, rename = "__deleted")]
    deleted: Option<&'a RawValue>,
}

impl<'a> Event<'a> {
    fn unflattened(row: &'a str, deleted: &RawValue) -> Result<Self, String> {
        let row = Some(serde_json::from_str(row).map_err(invalid)?);
        match deleted.get().trim_matches('"') {
            "true" => Ok(Self { op: Some("d".into()), before: row, ..Self::default() }),
            "false" => Ok(Self { op: Some("u".into()), after: row, ..Self::default() }),
            other => Err(format!("`__deleted` is {}, and neither true nor false", quoted(other))),
        }
    }
}

/// Whether `record` is a change event, and not a row that happens to have the same keys.
pub fn is_event(record: &str, shape: &Shape) -> bool {
    let Ok(event) = serde_json::from_str::<Option<Event<'_>>>(record) else { return false };
    let is_wanted = |key| shape.wanted.iter().any(|wanted| folded(&wanted.name) == key);
    // A tombstone may be all that a file has.
    let Some(event) = event else { return shape.process.allows(RecordMode::Delete) };
    if event.deleted.is_some() {
        return shape.process == DeltaProcess::AfterDelete && !is_wanted("__deleted");
    }
    let needs_no_image =
        matches!(event.op.as_deref(), Some("t" | "m")) && event.source.is_some() && !is_wanted("op");
    match event.payload {
        Some(payload) => !is_wanted("payload") && is_event(payload.get(), shape),
        None => {
            needs_no_image
                || event.op.is_some() && event.before.or(event.after).is_some() && !is_wanted("after")
        }
    }
}

/// An event's schema and its images, as far as they can be read.
pub fn parts(record: &str) -> (Option<&str>, Vec<&str>) {
    let parse = |text| serde_json::from_str::<Event<'_>>(text).ok();
    let Some(event) = parse(record) else { return (None, Vec::new()) };
    let schema = event.schema.map(RawValue::get);
    let Event { after, before, .. } = event.payload.and_then(|payload| parse(payload.get())).unwrap_or(event);
    (schema, [after, before].into_iter().flatten().map(RawValue::get).collect())
}

pub struct Events<'a> {
    shape: &'a Shape,
    slots: &'a Slots,
    key_figures: Vec<usize>,
    /// The last schema, and the encoding that it gives each slot.
    schema: Option<&'a str>,
    encodings: Vec<Option<Encoding>>,
}

impl<'a> Events<'a> {
    pub fn new(shape: &'a Shape, slots: &'a Slots, key_figures: &[String]) -> Self {
        let is_figure = |name: &String| key_figures.iter().any(|figure| folded(figure) == folded(name));
        let figures = shape.fields.keys().zip(&slots.places).filter(|(name, _)| is_figure(name));
        let key_figures = figures.filter_map(|(_, place)| *place).collect();
        Self { shape, slots, key_figures, schema: None, encodings: vec![None; slots.count()] }
    }

    /// Adds the event's rows to the grid, with the record mode in a last cell. On an error it adds none.
    pub fn read(&mut self, row: &Row, objects: &mut Objects<'a>, grid: &mut Grid<'a>) -> Result<(), String> {
        let parse = |text| serde_json::from_str::<Option<Event<'a>>>(text).map_err(invalid);
        let mut text = &grid.text[row.range.clone()];
        // A null is the tombstone that follows a deletion.
        let Some(mut event) = parse(text)? else { return Ok(()) };
        if event.deleted.is_none() {
            self.follow(event.schema.map(RawValue::get))?;
            if let Some(payload) = event.payload {
                text = payload.get();
                event = parse(text)?.ok_or("the payload is empty")?;
            } else if event.op.is_none() && text.contains("\"payload\"") {
                return Ok(());
            }
        }
        if let Some(deleted) = event.deleted {
            event = Event::unflattened(text, deleted)?;
        }
        let process = self.shape.process;
        let mut image = |json: Option<&'a RawValue>, name| {
            let json = json.ok_or_else(|| format!("the event has no `{name}` image"))?;
            objects.read(json.get(), grid)?;
            self.decode(objects.cells.clone(), grid)
        };
        let images = match event.op.as_deref().ok_or("the row is no change event: it has no `op`")? {
            "c" | "r" => vec![(RecordMode::New, image(event.after, "after")?)],
            "d" => vec![(removal(process), image(event.before, "before")?)],
            "u" => {
                let has_before = process == DeltaProcess::BeforeAfter;
                let before = (has_before || event.before.is_some()).then(|| image(event.before, "before"));
                let (before, mut after) = (before.transpose()?, image(event.after, "after")?);
                for (new, old) in after.iter_mut().zip(before.iter().flatten()) {
                    // Without REPLICA IDENTITY FULL, a before image has NULL for what it does not know.
                    if grid.text_of(*new) == UNAVAILABLE && old.kind != Kind::Null {
                        *new = *old;
                    }
                }
                let before = before.filter(|_| has_before).map(|before| (RecordMode::Before, before));
                before.into_iter().chain([(RecordMode::After, after)]).collect()
            }
            "m" => Vec::new(),
            "t" => return Err("the table was truncated, which no delta can say; load it afresh".into()),
            other => return Err(format!("{} is not an `op`: c, r, u or d", quoted(other))),
        };
        for (mode, mut cells) in images {
            // The engine takes X and R as SAP sends them, with their key figures negated.
            for &slot in self.key_figures.iter().filter(|_| mode.retracts()) {
                let number = grid.text_of(cells[slot]);
                if !number.is_empty() {
                    let negated =
                        number.strip_prefix('-').map_or_else(|| format!("-{number}"), str::to_owned);
                    cells[slot] = grid.copy(negated, cells[slot].kind);
                }
            }
            cells.push(grid.copy(mode.letter(), Kind::Exact));
            grid.spans.extend(cells);
            grid.end_row(row.clone(), None);
        }
        Ok(())
    }

    fn follow(&mut self, schema: Option<&'a str>) -> Result<(), String> {
        if schema == self.schema {
            return Ok(());
        }
        let parsed: Option<Schema> = schema.map(serde_json::from_str).transpose().map_err(invalid)?;
        self.encodings.fill(None);
        for column in parsed.iter().flat_map(Schema::columns) {
            if let Some(slot) = self.slots.of(&column.field) {
                self.encodings[slot] = column.encoding();
            }
        }
        self.schema = schema;
        Ok(())
    }

    /// Turns counts and packed digits into what the converter reads.
    fn decode(&self, mut cells: Vec<Span>, grid: &mut Grid<'_>) -> Result<Vec<Span>, String> {
        #[derive(Deserialize)]
        struct Scaled {
            scale: i32,
            value: String,
        }
        let raw = cells.clone();
        for ((name, field), slot) in self.shape.fields.iter().zip(self.slots.places.iter().flatten()) {
            let (cell, text) = (&mut cells[*slot], grid.text_of(raw[*slot]));
            let is_decimal = matches!(field.field_type, FieldType::Decimal { .. });
            let decimal = match (raw[*slot].kind, self.encodings[*slot]) {
                (Kind::Exact, Some(Encoding::Decimal(scale))) => unpack(text, scale),
                (Kind::Plain, encoding)
                    if text.starts_with('{')
                        && (is_decimal || matches!(encoding, Some(Encoding::ScaledDecimal))) =>
                {
                    serde_json::from_str(text).ok().and_then(|Scaled { scale, value }| unpack(&value, scale))
                }
                (Kind::Plain, encoding) => {
                    let unit = if let Some(Encoding::Count(unit)) = encoding { Some(unit) } else { None };
                    cell.kind = Kind::Count(unit);
                    continue;
                }
                (Kind::Exact, None)
                    if is_decimal && text.parse::<f64>().is_err() && unpack(text, 0).is_some() =>
                {
                    None
                }
                _ => continue,
            };
            let decimal = decimal.ok_or_else(|| {
                format!(
                    "column `{name}`: {} is not a decimal that can be read without its schema; have the connector \
                     send schemas, or set its decimal.handling.mode to string",
                    quoted(text)
                )
            })?;
            *cell = grid.copy(decimal, Kind::Plain);
        }
        Ok(cells)
    }
}
