//! The columns that a source wants, and where a header has them.

use std::collections::HashMap;

use engine::{DeltaProcess, Error, convert::quoted, definition::FieldDef};
use indexmap::IndexMap;

use super::{SourceDef, modes::ModeColumns};

/// As many as a spreadsheet has.
pub const MAX_COLUMNS: usize = 16_384;
/// How many names a message lists.
const LISTED_NAMES: usize = 30;

pub struct Wanted {
    pub name: String,
    pub optional: bool,
}

pub struct Shape {
    /// The source's name.
    pub name: String,
    pub fields: IndexMap<String, FieldDef>,
    pub process: DeltaProcess,
    pub modes: ModeColumns,
    /// A column for each field, and then those of the record mode.
    pub wanted: Vec<Wanted>,
}

/// A header, matched with the wanted columns.
#[derive(Default)]
pub struct Placing {
    /// For each wanted column, its place in a row.
    pub places: Vec<Option<usize>>,
    pub names: Vec<String>,
    /// A wanted column that the header has twice.
    pub twice: Option<usize>,
}

/// The form in which names are compared.
pub fn folded(name: &str) -> String {
    name.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}').to_lowercase()
}

pub fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(LISTED_NAMES).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl Shape {
    pub fn new(name: &str, def: &SourceDef) -> Self {
        let modes = ModeColumns::new(def.record_mode.as_deref());
        let of_field = |(name, field): (&String, &FieldDef)| Wanted {
            name: field.column.as_ref().unwrap_or(name).clone(),
            optional: field.optional,
        };
        let of_modes =
            modes.names().into_iter().map(|name| Wanted { name: name.to_owned(), optional: false });
        let wanted = def.fields.iter().map(of_field).chain(of_modes).collect();
        Self { name: name.to_owned(), fields: def.fields.clone(), process: def.process(), modes, wanted }
    }

    /// Matches names, ignoring case and outer spaces.
    pub fn by_name(&self, names: Vec<String>) -> Placing {
        let mut found: HashMap<String, Vec<usize>> = HashMap::new();
        for (place, name) in names.iter().enumerate() {
            found.entry(folded(name)).or_default().push(place);
        }
        let all: Vec<_> = self.wanted.iter().map(|wanted| found.get(&folded(&wanted.name))).collect();
        let twice = all.iter().position(|places| places.is_some_and(|places| places.len() > 1));
        Placing { places: all.iter().map(|places| places.map(|places| places[0])).collect(), names, twice }
    }

    /// Places the columns of rows that have no header: those named by a number go there, and the
    /// others take the free places in order.
    pub fn by_position(&self, width: usize) -> Placing {
        let number = |wanted: &Wanted| wanted.name.parse::<usize>().ok()?.checked_sub(1);
        let taken: Vec<_> = self.wanted.iter().filter_map(number).collect();
        let mut free = (0..).filter(|place| !taken.contains(place));
        let mut given = HashMap::new();
        let mut place = |wanted: &Wanted| {
            number(wanted).or_else(|| *given.entry(folded(&wanted.name)).or_insert_with(|| free.next()))
        };
        let places = self.wanted.iter().map(|wanted| place(wanted).filter(|place| *place < width)).collect();
        Placing { places, names: (1..=width).map(|number| number.to_string()).collect(), twice: None }
    }

    pub fn missing<'a>(&'a self, placing: &'a Placing) -> impl Iterator<Item = &'a str> {
        let all = self.wanted.iter().zip(&placing.places);
        all.filter(|(wanted, place)| place.is_none() && !wanted.optional).map(|(wanted, _)| &*wanted.name)
    }

    pub fn fits(&self, placing: &Placing) -> bool {
        placing.found() > 0 && self.missing(placing).next().is_none()
    }

    /// Refuses a header that lacks a wanted column, or has one twice. `place` names the file and line.
    pub fn accept(&self, placing: &Placing, place: &str) -> Result<(), Error> {
        if placing.names.len() > MAX_COLUMNS {
            let reason = format!("{place} has more than {MAX_COLUMNS} columns, which is the limit");
            return Err(Error::refused(reason, "export only the columns that are needed"));
        }
        if !self.fits(placing) {
            let mut missing: Vec<_> = self.missing(placing).collect();
            if missing.is_empty() {
                missing.extend(self.wanted.iter().map(|wanted| &*wanted.name));
            }
            let has = listed(placing.names.iter().filter(|name| !name.is_empty()));
            let plural = if missing.len() == 1 { "" } else { "s" };
            return Err(Error::refused(
                format!("{place} lacks the column{plural} {}; it has {has}", listed(missing)),
                "a field takes `column: NAME` if the file calls it otherwise, and `optional: true` if files \
                 may lack it; a source whose files have no header takes `header: false`",
            ));
        }
        match placing.twice {
            Some(twice) => Err(Error::refused(
                format!("{place} has the column {} twice", quoted(&self.wanted[twice].name)),
                "rename or remove one of the two",
            )),
            None => Ok(()),
        }
    }
}

impl Placing {
    pub fn found(&self) -> usize {
        self.places.iter().flatten().count()
    }

    /// The named columns that nothing wants.
    pub fn extra(&self) -> impl Iterator<Item = String> {
        let mut names = self.names.clone();
        self.places.iter().flatten().for_each(|place| names[*place].clear());
        names.into_iter().filter(|name| !name.is_empty())
    }
}
