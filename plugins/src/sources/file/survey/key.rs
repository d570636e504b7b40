//! Finds columns whose values tell all rows apart.
//!
//! Candidates come from a sample, and are then checked on every row. Two hashes that happen to be equal
//! can only rule a key out.

use std::collections::HashSet;

use engine::{
    FieldType, Result,
    arrow::{
        array::{Array, ArrayRef},
        row::{RowConverter, SortField},
    },
};
use twox_hash::XxHash3_128;

use super::proposal::ProposedColumn;

const SAMPLE_CELLS: usize = 2_000_000;
/// A key is looked for among the first so many columns that could be part of one.
const MAX_COLUMNS: usize = 12;
const MAX_WIDTH: u32 = 5;
const MAX_CANDIDATES: usize = 3;

const CODES: [&str; 9] = ["no", "nr", "num", "number", "key", "code", "sku", "doc", "order"];
const FIGURES: [&str; 8] = ["amount", "price", "quantity", "qty", "total", "count", "revenue", "cost"];

fn words(name: &str) -> impl DoubleEndedIterator<Item = String> {
    name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

pub fn sounds_like_a_code(name: &str) -> bool {
    let is_id = |word: &str| word == "id" || name.ends_with("ID") || name.ends_with("Id");
    words(name).next_back().is_some_and(|word| is_id(&word) || CODES.contains(&word.as_str()))
}

/// Figures may differ in every row by chance.
fn could_be_in_a_key(column: &ProposedColumn) -> bool {
    match column.field_type {
        FieldType::Decimal { .. } | FieldType::Float | FieldType::Bool => false,
        FieldType::Int => !words(&column.name)
            .any(|word| FIGURES.iter().any(|figure| word.ends_with(figure)) && word != "account"),
        _ => true,
    }
}

fn hashes(columns: &[ArrayRef]) -> Result<Vec<u64>> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let rows = RowConverter::new(fields)?.convert_columns(columns)?;
    Ok(rows.iter().map(|row| XxHash3_128::oneshot(row.as_ref()) as u64).collect())
}

/// For each column, the hashes of some rows. `None`: it has a NULL, in those rows or any other.
#[derive(Default)]
pub struct Sample {
    columns: Vec<Option<Vec<u64>>>,
    rows: usize,
}

impl Sample {
    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.columns.resize(columns.len(), Some(Vec::new()));
        let has_room = self.rows * columns.len() < SAMPLE_CELLS;
        for (sample, column) in self.columns.iter_mut().zip(columns) {
            match sample {
                _ if column.null_count() > 0 => *sample = None,
                Some(sample) if has_room => sample.extend(hashes(std::slice::from_ref(column))?),
                _ => {}
            }
        }
        self.rows += columns.first().filter(|_| has_room).map_or(0, Array::len);
        Ok(())
    }

    /// The likeliest first: keys tend to stand at the left, and to be named as such.
    pub fn candidates(self, columns: &[ProposedColumn]) -> Vec<Vec<usize>> {
        let complete =
            self.columns.iter().enumerate().filter_map(|(index, sample)| Some((index, sample.as_ref()?)));
        let mut usable: Vec<_> = complete.filter(|(index, _)| could_be_in_a_key(&columns[*index])).collect();
        let leads_with_code =
            usable.first().is_some_and(|(index, _)| sounds_like_a_code(&columns[*index].name));
        usable.sort_by_key(|(index, _)| {
            let name = &columns[*index].name;
            (!name.eq_ignore_ascii_case("id"), leads_with_code || !sounds_like_a_code(name))
        });
        usable.truncate(MAX_COLUMNS);

        // Each bit stands for a column, so counting up meets every set after all its subsets.
        let members = |set: u32| {
            usable.iter().enumerate().filter(move |(bit, _)| set >> bit & 1 == 1).map(|(_, column)| column)
        };
        let mut found: Vec<u32> = Vec::new();
        for set in (1..1_u32 << usable.len()).filter(|set| set.count_ones() <= MAX_WIDTH) {
            let hash =
                |row: usize| members(set).fold(0_u64, |hash, (_, sample)| hash.rotate_left(11) ^ sample[row]);
            let mut seen = HashSet::new();
            if found.len() < MAX_CANDIDATES
                && found.iter().all(|key| key & set != *key)
                && (0..self.rows).all(|row| seen.insert(hash(row)))
            {
                found.push(set);
            }
        }
        // Should the rest of a large file repeat a candidate, the next column may tell those rows apart.
        found.extend(
            found
                .first()
                .map(|key| key | 1 << key.trailing_ones())
                .filter(|wider| *wider < 1 << usable.len()),
        );
        let in_order = |set| {
            let mut key: Vec<_> = members(set).map(|(index, _)| *index).collect();
            key.sort_unstable();
            key
        };
        found.into_iter().map(in_order).collect()
    }
}

/// For each candidate, the hash of each row's key. `None`: one of them has a NULL.
pub type Hashes = Vec<Option<Vec<u64>>>;

pub fn hash(candidates: &[Vec<usize>], columns: &[ArrayRef], all: &mut Hashes) -> Result<()> {
    all.resize(candidates.len(), Some(Vec::new()));
    for (key, own) in candidates.iter().zip(all) {
        let key: Vec<_> = key.iter().map(|&index| columns[index].clone()).collect();
        match own {
            Some(own) if key.iter().all(|column| column.null_count() == 0) => own.extend(hashes(&key)?),
            _ => *own = None,
        }
    }
    Ok(())
}

pub fn first_unique(candidates: Vec<Vec<usize>>, mut stretches: Vec<Hashes>) -> Vec<usize> {
    let is_unique = |(index, _): &(usize, _)| {
        let own = stretches.iter_mut().filter_map(|stretch| stretch.get_mut(*index)).map(Option::take);
        own.collect::<Option<Vec<_>>>().is_some_and(|hashes| {
            let mut hashes = hashes.concat();
            hashes.sort_unstable();
            hashes.windows(2).all(|pair| pair[0] != pair[1])
        })
    };
    candidates.into_iter().enumerate().find(is_unique).map(|(_, key)| key).unwrap_or_default()
}
