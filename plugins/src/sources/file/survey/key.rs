//! Finds columns whose values tell all rows apart.
//!
//! Candidates come from a sample, and are then checked on every row. Two hashes that happen to be equal
//! can only rule a key out. Among change events, a key may come again as often as it is deleted.

use std::collections::{HashMap, HashSet};

use engine::{
    FieldType, RecordMode, Result,
    arrow::{
        array::{Array, ArrayRef},
        row::{RowConverter, SortField},
    },
    source::SourceRows,
};
use twox_hash::XxHash3_128;

use super::{
    naming::{sounds_like_a_code, sounds_like_a_figure},
    proposal::ProposedColumn,
};

const SAMPLE_CELLS: usize = 2_000_000;
/// A key is looked for among the first so many columns that could be part of one.
const MAX_COLUMNS: usize = 12;
const MAX_WIDTH: u32 = 5;
const MAX_CANDIDATES: usize = 3;

/// Figures may differ in every row by chance.
fn could_be_in_a_key(column: &ProposedColumn) -> bool {
    match column.field_type {
        FieldType::Decimal { .. } | FieldType::Float | FieldType::Bool => false,
        FieldType::Int => !sounds_like_a_figure(&column.name),
        _ => true,
    }
}

fn hashes(columns: &[ArrayRef]) -> Result<Vec<u64>> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let rows = RowConverter::new(fields)?.convert_columns(columns)?;
    Ok(rows.iter().map(|row| XxHash3_128::oneshot(row.as_ref()) as u64).collect())
}

/// What a row does to its key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Takes,
    Keeps,
    Frees,
}

fn effects(rows: &SourceRows, has_events: bool) -> impl Iterator<Item = Effect> {
    (0..rows.columns.first().map_or(0, Array::len)).map(move |row| {
        match rows.modes.as_ref().map(|modes| modes.value(row)) {
            Some(mode) if mode == RecordMode::Delete as u8 => Effect::Frees,
            Some(mode) if mode == RecordMode::New as u8 => Effect::Takes,
            _ if has_events => Effect::Keeps,
            _ => Effect::Takes,
        }
    })
}

/// Whether each of the keys that are `taken_again` has been `freed` for it.
fn are_freed(mut taken_again: impl Iterator<Item = u64>, freed: impl Iterator<Item = u64>) -> bool {
    let mut left = HashMap::<u64, i64>::new();
    freed.for_each(|key| *left.entry(key).or_default() += 1);
    taken_again.all(|key| *left.entry(key).and_modify(|count| *count -= 1).or_insert(-1) >= 0)
}

/// For each column, the hashes of some rows. `None`: it has a NULL, in those rows or any other.
#[derive(Default)]
pub struct Sample {
    columns: Vec<Option<Vec<u64>>>,
    effects: Vec<Effect>,
}

impl Sample {
    pub fn add(&mut self, rows: &SourceRows, has_events: bool) -> Result<()> {
        let columns = &rows.columns;
        self.columns.resize(columns.len(), Some(Vec::new()));
        let has_room = self.effects.len() * columns.len() < SAMPLE_CELLS;
        for (sample, column) in self.columns.iter_mut().zip(columns) {
            match sample {
                _ if column.null_count() > 0 => *sample = None,
                Some(sample) if has_room => sample.extend(hashes(std::slice::from_ref(column))?),
                _ => {}
            }
        }
        self.effects.extend(effects(rows, has_events).filter(|_| has_room));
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
        let [taking, freeing] = [Effect::Takes, Effect::Frees].map(|effect| {
            (0..self.effects.len()).filter(|&row| self.effects[row] == effect).collect::<Vec<_>>()
        });
        let mut found: Vec<u32> = Vec::new();
        for set in (1..1_u32 << usable.len()).filter(|set| set.count_ones() <= MAX_WIDTH) {
            let hash = |&row: &usize| {
                members(set).fold(0_u64, |hash, (_, sample)| hash.rotate_left(11) ^ sample[row])
            };
            let mut seen = HashSet::new();
            if found.len() < MAX_CANDIDATES
                && found.iter().all(|key| key & set != *key)
                && are_freed(
                    taking.iter().map(hash).filter(|&key| !seen.insert(key)),
                    freeing.iter().map(hash),
                )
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

/// The hashes of one candidate's values.
#[derive(Clone, Default)]
pub struct Keys {
    taken: Vec<u64>,
    freed: Vec<u64>,
}

/// For each candidate, the keys of a stretch of rows. `None`: one of them has a NULL.
pub type Hashes = Vec<Option<Keys>>;

pub fn hash(candidates: &[Vec<usize>], rows: &SourceRows, has_events: bool, all: &mut Hashes) -> Result<()> {
    all.resize(candidates.len(), Some(Keys::default()));
    for (key, own) in candidates.iter().zip(all) {
        let key: Vec<_> = key.iter().map(|&index| rows.columns[index].clone()).collect();
        match own {
            Some(own) if key.iter().all(|column| column.null_count() == 0) => {
                for (hash, effect) in hashes(&key)?.into_iter().zip(effects(rows, has_events)) {
                    match effect {
                        Effect::Takes => own.taken.push(hash),
                        Effect::Frees => own.freed.push(hash),
                        Effect::Keeps => {}
                    }
                }
            }
            _ => *own = None,
        }
    }
    Ok(())
}

pub fn first_unique(candidates: Vec<Vec<usize>>, mut stretches: Vec<Hashes>) -> Vec<usize> {
    let is_unique = |(index, _): &(usize, _)| {
        let own = stretches.iter_mut().filter_map(|stretch| stretch.get_mut(*index)).map(Option::take);
        own.collect::<Option<Vec<_>>>().is_some_and(|all| {
            let mut taken: Vec<_> = all.iter().flat_map(|keys| &keys.taken).copied().collect();
            taken.sort_unstable();
            let again = taken.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
            are_freed(again, all.into_iter().flat_map(|keys| keys.freed))
        })
    };
    candidates.into_iter().enumerate().find(is_unique).map(|(_, key)| key).unwrap_or_default()
}
