//! Finds the header among the first rows of a table.

use engine::{FieldType, convert};
use indexmap::IndexSet;

pub struct Heading {
    pub names: Vec<String>,
    pub has_header: bool,
    pub unnamed: Vec<usize>,
}

impl Heading {
    /// A column without a name cannot be read.
    pub fn named(names: Vec<String>) -> Self {
        let named = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
        let mut seen = IndexSet::new();
        Self {
            names: named.filter(|name| seen.insert(name.to_lowercase())).map(str::to_owned).collect(),
            has_header: true,
            unnamed: Vec::new(),
        }
    }

    /// Titles fill fewer cells than the rows do. The first row that fills as many is the header, unless
    /// it holds values.
    pub fn among(rows: &[Vec<String>]) -> Self {
        let filled = |row: &[String]| row.iter().filter(|cell| !cell.is_empty()).count();
        let mut counts: Vec<_> = rows.iter().map(|row| filled(row)).filter(|&count| count > 0).collect();
        counts.sort_unstable();
        let usual = counts.get(counts.len() * 3 / 4).copied().unwrap_or(1);
        let has_values = |row: &[String]| row.iter().any(|cell| is_value(cell));
        // The column of a row's number often has no heading.
        let lacks_first = |row: &[String]| filled(row) + 1 == usual && row[0].is_empty() && filled(row) > 1;
        let first = rows.iter().position(|row| filled(row) >= usual || lacks_first(row) && !has_values(row));
        match &rows[first.unwrap_or(rows.len())..] {
            [] => Self::named(Vec::new()),
            [row, ..] if has_values(row) => {
                let width = rows.iter().map(Vec::len).max().unwrap_or(0);
                Self {
                    names: (1..=width).map(|number| number.to_string()).collect(),
                    has_header: false,
                    unnamed: Vec::new(),
                }
            }
            [header, body @ ..] => {
                let is_filled =
                    |row: &[String], place: usize| row.get(place).is_some_and(|cell| !cell.is_empty());
                let is_lost = |place: &usize| {
                    !is_filled(header, *place) && body.iter().any(|row| is_filled(row, *place))
                };
                let unnamed = (0..header.len()).filter(is_lost).map(|place| place + 1).collect();
                Self { unnamed, ..Self::named(header.clone()) }
            }
        }
    }
}

/// A year may well be a heading.
fn is_value(cell: &str) -> bool {
    let is_year = cell.len() == 4 && cell.parse().is_ok_and(|year: u16| (1900..2200).contains(&year));
    let reads_as =
        |field_type: FieldType| convert::value(&cell.replace(',', "."), &field_type.into()).is_ok();
    cell.contains(|c: char| c.is_ascii_digit())
        && !is_year
        && [FieldType::Float, FieldType::Timestamp].into_iter().any(reads_as)
}
