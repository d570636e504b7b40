//! Puts the members of a JSON object into a row of a grid. Numbers stay text, and keep every digit.

use std::{borrow::Cow, collections::HashMap, fmt};

use engine::convert::quoted;
use indexmap::IndexSet;
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::values::{self, MAX_DEPTH, Next};
use crate::sources::{
    grid::{Grid, Kind, Span},
    shape::{MAX_COLUMNS, Shape, folded},
};

/// Where each wanted key goes in a row.
pub struct Slots {
    by_name: HashMap<String, usize>,
    /// For each wanted column.
    pub places: Vec<Option<usize>>,
}

impl Slots {
    pub fn new(shape: &Shape) -> Self {
        let mut by_name = HashMap::new();
        let mut place = |name| {
            let next = by_name.len();
            Some(*by_name.entry(folded(name)).or_insert(next))
        };
        Self { places: shape.wanted.iter().map(|wanted| place(&wanted.name)).collect(), by_name }
    }

    pub fn count(&self) -> usize {
        self.by_name.len()
    }

    pub fn of(&self, name: &str) -> Option<usize> {
        self.by_name.get(&folded(name)).copied()
    }
}

pub struct Objects<'a> {
    slots: &'a Slots,
    /// The keys of the last object with their slots. The next nearly always has the same, in order.
    order: Vec<(Cow<'a, str>, Option<usize>)>,
    filled: Vec<bool>,
    /// The cells of the last object, by slot.
    pub cells: Vec<Span>,
    /// Every key that has been met.
    pub names: IndexSet<String>,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Objects<'a> {
    pub fn new(slots: &'a Slots) -> Self {
        let (filled, cells) = (vec![false; slots.count()], vec![Span::default(); slots.count()]);
        Self { slots, order: Vec::new(), filled, cells, names: IndexSet::new() }
    }

    /// Reads `object`, which is a part of the grid's text, into [`cells`](Self::cells).
    pub fn read(&mut self, object: &'a str, grid: &mut Grid<'a>) -> Result<(), String> {
        self.filled.fill(false);
        self.cells.fill(Span::default());
        let mut json = serde_json::Deserializer::from_str(object);
        json.deserialize_map(Members { objects: self, grid }).and_then(|()| json.end()).map_err(invalid)
    }

    fn slot(&mut self, index: usize, key: Cow<'a, str>) -> Option<usize> {
        if let Some((_, slot)) = self.order.get(index).filter(|(expected, _)| *expected == key) {
            return *slot;
        }
        let slot = self.slots.of(&key);
        if self.names.len() <= MAX_COLUMNS && !self.names.contains(&*key) {
            self.names.insert(key.to_string());
        }
        match self.order.get_mut(index) {
            Some(known) => *known = (key, slot),
            None => self.order.push((key, slot)),
        }
        slot
    }
}

/// The reason for a row that serde_json refuses. Its line number would count from the row's start.
pub fn invalid(cause: serde_json::Error) -> String {
    let text = cause.to_string();
    let what = text.rsplit_once(" at line ").map_or(&*text, |(what, _)| what);
    match cause.is_data() {
        true if what.starts_with("invalid type") => "the row is not a JSON object".to_owned(),
        true => what.to_owned(),
        false => format!("the row is not valid JSON: {what} at character {}", cause.column()),
    }
}

struct Members<'o, 'a> {
    objects: &'o mut Objects<'a>,
    grid: &'o mut Grid<'a>,
}

impl<'a> Visitor<'a> for Members<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        let Self { objects, grid } = self;
        for index in 0..=MAX_COLUMNS {
            let Some(Key(key)) = members.next_key()? else { return Ok(()) };
            let value = members.next_value::<&RawValue>()?.get();
            if value.starts_with(['{', '[']) && matches!(values::next(value.as_bytes(), 0), Next::TooDeep(_))
            {
                return Err(A::Error::custom(too_deep()));
            }
            let Some(slot) = objects.slot(index, key) else { continue };
            if std::mem::replace(&mut objects.filled[slot], true) {
                return Err(A::Error::custom(format!(
                    "the row has the key {} twice",
                    quoted(&objects.order[index].0)
                )));
            }
            objects.cells[slot] = cell(value, grid).map_err(|cause| A::Error::custom(invalid(cause)))?;
        }
        Err(A::Error::custom(format!("the row has more than {MAX_COLUMNS} keys, which is the limit")))
    }
}

pub fn too_deep() -> String {
    format!("the row is nested deeper than the limit of {MAX_DEPTH} levels")
}

/// A nested value stays JSON, which a text field can hold.
#[inline]
fn cell(value: &str, grid: &mut Grid<'_>) -> serde_json::Result<Span> {
    let start = value.as_ptr().addr() - grid.text.as_ptr().addr();
    let end = start + value.len();
    Ok(match value.as_bytes() {
        b"null" => Span::default(),
        [b'"', rest @ ..] if rest.contains(&b'\\') => {
            grid.copy(serde_json::from_str::<String>(value)?, Kind::Exact)
        }
        [b'"', ..] => Span::new(start + 1..end - 1, Kind::Exact),
        _ => Span::new(start..end, Kind::Plain),
    })
}
