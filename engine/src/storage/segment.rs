//! A segment: some rows of a file, seen as rows of some table.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::arrow::buffer::BooleanBuffer;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{
    file::DataFile,
    positions::{bitmap, positions, positions_where},
};
use crate::{
    error::Result,
    mode::RecordMode,
    selection::{Selection, ValueSet},
    table::{Column, ColumnId, Hidden, Table},
    value::Value,
};

/// It is serialized for other machines; the catalog has its own way.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Segment {
    #[serde(with = "super::file::located")]
    pub file: Arc<DataFile>,
    /// Positions in the file.
    pub rows: RoaringBitmap,
    pub layout: Arc<Layout>,
}

pub type Segments = Arc<Vec<Segment>>;

/// Where a segment has each column. It lets one file serve a PSA, a request, a change log and the
/// active data. A column that it lacks is not filled.
pub type Layout = BTreeMap<ColumnId, Slot>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Slot {
    /// The index of a column in the file.
    Stored(usize),
    Constant {
        is: Option<i64>,
    },
}

/// How many of a segment's rows a selection takes, as far as the file's statistics tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    None,
    Some,
    All,
}

pub fn count(segments: &[Segment]) -> u64 {
    segments.iter().map(Segment::len).sum()
}

impl Segment {
    pub fn len(&self) -> u64 {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn is_most_of_file(&self) -> bool {
        self.file.is_mostly(self.len())
    }

    pub fn with_rows(&self, rows: RoaringBitmap) -> Self {
        Self { file: Arc::clone(&self.file), rows, layout: Arc::clone(&self.layout) }
    }

    /// Those of its rows whose bit in `mask` is set.
    pub fn filter(&self, mask: &BooleanBuffer) -> Self {
        self.with_rows(bitmap(positions_where(&positions(&self.rows), mask)))
    }

    /// Whether a row of its file is the same row in both, whatever its mode.
    pub fn is_akin(&self, other: &Self) -> bool {
        let is_value = |(id, _): &(&ColumnId, &Slot)| Hidden::of(id) != Some(Hidden::Mode);
        self.file.name == other.file.name
            && self.layout.iter().filter(is_value).eq(other.layout.iter().filter(is_value))
    }

    /// With all rows of its file, live or not.
    pub fn whole(&self) -> Self {
        let mut rows = RoaringBitmap::new();
        rows.insert_range(0..self.file.rows);
        self.with_rows(rows)
    }

    /// About how many bytes one of its rows takes in memory.
    pub fn row_bytes(&self) -> usize {
        self.layout.len() * size_of::<u128>() + (self.file.unpacked / u64::from(self.file.rows)) as usize
    }

    pub fn with(mut self, hidden: Hidden, value: i64) -> Self {
        Arc::make_mut(&mut self.layout).insert(hidden.id(), Slot::Constant { is: Some(value) });
        self
    }

    pub fn with_mode(self, mode: RecordMode) -> Self {
        self.with(Hidden::Mode, mode as i64)
    }

    /// The mode of all its rows, if they share one.
    pub fn mode(&self) -> Option<RecordMode> {
        match self.slot(&Hidden::Mode.id()) {
            Slot::Constant { is } => is.map(RecordMode::from_code),
            Slot::Stored(_) => None,
        }
    }

    pub fn has_faults(&self) -> bool {
        matches!(self.slot(&Hidden::Fault.id()), Slot::Stored(_))
    }

    pub fn slot(&self, id: &ColumnId) -> Slot {
        let absent = || Slot::Constant { is: Hidden::of(id).and_then(Hidden::default) };
        self.layout.get(id).copied().unwrap_or_else(absent)
    }

    /// No value of the column lies outside these.
    pub fn bounds(&self, column: &Column) -> Option<(Value, Value)> {
        match self.slot(&column.id) {
            Slot::Constant { is } => {
                let value = is.map_or(Value::Null, |number| Value::Number(number.into(), 0));
                Some((value.clone(), value))
            }
            Slot::Stored(index) => {
                let stored = self.file.columns.get(index)?;
                stored.bounds.clone().filter(|_| stored.field_type.widens_to(column.field_type()))
            }
        }
    }

    /// The partition of `table` that all its rows are in, if the file's statistics show one.
    pub fn partition(&self, table: &Table) -> Option<Value> {
        let partition = table.partition?;
        let column = &table.fields[partition.field];
        let (lowest, highest) = self.bounds(column)?;
        let ends = partition.of(&Value::column([&lowest, &highest], column.field_type()).ok()?).ok()?;
        let first = Value::at(&ends, 0).ok()?;
        (first == Value::at(&ends, 1).ok()?).then_some(first)
    }

    /// `columns` holds all that the selection has conditions on.
    pub fn reach(&self, selection: &Selection, columns: &[Column]) -> Reach {
        let reach = |(id, wanted): (&ColumnId, &ValueSet)| {
            let bounds =
                columns.iter().find(|column| column.id == *id).and_then(|column| self.bounds(column));
            match bounds.map(|(lowest, highest)| ValueSet::between(Some(lowest), Some(highest))) {
                Some(held) if held.and(wanted).is_empty() => Reach::None,
                Some(held) if held.without(wanted).is_empty() => Reach::All,
                _ => Reach::Some,
            }
        };
        selection.conditions().map(reach).min().unwrap_or(Reach::All)
    }

    /// Its rows that `selection` takes. The file is read only if its statistics do not tell.
    pub fn select(&self, selection: &Selection, table: &Table) -> Result<RoaringBitmap> {
        let columns = selection.columns(table)?;
        Ok(match self.reach(selection, &columns) {
            Reach::None => RoaringBitmap::new(),
            Reach::All => self.rows.clone(),
            Reach::Some => self.filter(&selection.mask(&columns, &self.read_all(&columns)?, None)?).rows,
        })
    }
}
