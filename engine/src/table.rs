//! The columns of a PSA or a store, and how the store behaves.

use std::{fmt, sync::Arc};

use datafusion::arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{Field, Schema, SchemaRef},
};
use serde::{Deserialize, Serialize};

use crate::{
    definition::{FieldDef, Outlet, StoreType},
    error::Result,
    field::FieldType,
    partition::Partition,
    problem::{Problem, Unknown},
};

/// The lasting name of a column: the first one its field had, in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub Arc<str>);

impl fmt::Display for ColumnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    /// In lower case.
    pub name: String,
    /// The name as it was declared.
    pub spelling: String,
    pub def: FieldDef,
    /// Whether data files record its range. Text is costly to range over, so only keys and filtered
    /// fields do.
    pub prunes: bool,
}

impl Column {
    pub fn new(spelling: &str, def: FieldDef) -> Self {
        let name = spelling.to_lowercase();
        let prunes = def.field_type != FieldType::Text;
        Self { id: ColumnId(name.as_str().into()), name, spelling: spelling.to_owned(), def, prunes }
    }

    pub fn field_type(&self) -> FieldType {
        self.def.field_type
    }
}

/// The columns that the engine keeps beside the fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    /// The [`RecordMode`](crate::RecordMode) of an image.
    Mode,
    /// How many rows a summed row stands for.
    Count,
    /// Which DTP wrote the row last, so that its siblings leave it alone.
    Owner,
    /// 1 in an inventory's opening stock, 0 in its movements.
    Opening,
    /// The [`Fault`](crate::source::Fault) of a bad row, as JSON.
    Fault,
    /// 1 in a stacked image that goes with the looked-up rows as they were before its request.
    Earlier,
}

impl Hidden {
    const ALL: [Self; 6] = [Self::Mode, Self::Count, Self::Owner, Self::Opening, Self::Fault, Self::Earlier];

    fn name(self) -> &'static str {
        match self {
            Self::Mode => "$mode",
            Self::Count => "$count",
            Self::Owner => "$owner",
            Self::Opening => "$opening",
            Self::Fault => "$fault",
            Self::Earlier => "$earlier",
        }
    }

    pub fn of(id: &ColumnId) -> Option<Self> {
        Self::ALL.into_iter().find(|hidden| hidden.name() == &*id.0)
    }

    pub fn id(self) -> ColumnId {
        ColumnId(self.name().into())
    }

    pub fn column(self) -> Column {
        let field_type = if self == Self::Fault { FieldType::Text } else { FieldType::Int };
        Column::new(self.name(), field_type.into())
    }

    /// Its value in a segment that does not have it.
    pub fn default(self) -> Option<i64> {
        match self {
            Self::Count => Some(1),
            Self::Mode | Self::Owner | Self::Opening | Self::Earlier => Some(0),
            Self::Fault => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Psa,
    View,
    Store(StoreType),
    Destination(Outlet),
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Psa => "source",
            Self::View => "view",
            Self::Store(_) => "store",
            Self::Destination(_) => "destination",
        }
    }

    pub fn is_destination(self) -> bool {
        matches!(self, Self::Destination(_))
    }

    /// Whether DTPs can lead into it.
    pub fn is_target(self) -> bool {
        matches!(self, Self::Store(_) | Self::Destination(_))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    /// As it was declared.
    pub name: String,
    pub renamed_from: Option<String>,
    pub kind: Kind,
    pub fields: Vec<Column>,
    /// Indices into `fields`, like the settings below.
    pub key: Vec<usize>,
    pub key_figures: Vec<usize>,
    pub partition: Option<Partition>,
    pub inventory: Option<Inventory>,
    pub unique: bool,
    pub snapshot: bool,
    pub allow_shrink: bool,
    /// Whether the DTPs that follow its change log read few enough columns to pick the old rows out
    /// of the files that they were active in.
    pub has_light_readers: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inventory {
    pub stock: Vec<usize>,
    pub time: usize,
}

impl Table {
    pub fn new(name: &str, kind: Kind, fields: Vec<Column>) -> Self {
        Self {
            name: name.to_owned(),
            renamed_from: None,
            kind,
            fields,
            key: Vec::new(),
            key_figures: Vec::new(),
            partition: None,
            inventory: None,
            unique: false,
            snapshot: false,
            allow_shrink: false,
            has_light_readers: false,
        }
    }

    pub fn is(&self, store_type: StoreType) -> bool {
        self.kind == Kind::Store(store_type)
    }

    /// Whether it folds its requests into active data.
    pub fn is_keyed(&self) -> bool {
        !self.key.is_empty() || self.is(StoreType::Datamart)
    }

    /// Whether its requests wait for `activate` before reports see them.
    pub fn defers(&self) -> bool {
        self.is(StoreType::Standard) || self.is(StoreType::Staging) && self.is_keyed()
    }

    /// Whether it writes a change log, which is then what its deltas read.
    pub fn logs(&self) -> bool {
        self.is(StoreType::Standard) || self.is(StoreType::Datamart)
    }

    /// Whether DTPs read its requests as they came.
    pub fn delivers(&self) -> bool {
        self.kind == Kind::Psa || self.is(StoreType::Staging)
    }

    pub fn position(&self, name: &str) -> Result<usize, Problem> {
        let lower = name.to_lowercase();
        self.fields.iter().position(|field| field.name == lower).ok_or_else(|| {
            Problem::new(format!("`{}` has no field `{name}`", self.name))
                .unknown(Unknown::new(name, self.fields.iter().map(|field| &field.spelling)))
        })
    }

    pub fn field(&self, name: &str) -> Result<&Column, Problem> {
        Ok(&self.fields[self.position(name)?])
    }

    /// The columns that tell its active rows apart. A mart without a key has one row, which the
    /// opening flag names.
    pub fn key_columns(&self) -> Vec<Column> {
        let opening = (self.inventory.is_some() || self.key.is_empty()).then(|| Hidden::Opening.column());
        self.key.iter().map(|&index| self.fields[index].clone()).chain(opening).collect()
    }

    /// The fields, followed by `hidden`.
    pub fn fields_and(&self, hidden: &[Hidden]) -> Vec<Column> {
        self.fields.iter().cloned().chain(hidden.iter().map(|hidden| hidden.column())).collect()
    }
}

pub fn schema(columns: &[Column]) -> SchemaRef {
    let field = |column: &Column| Field::new(&column.name, column.field_type().arrow(), true);
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

/// A batch that knows its length even if it has no column.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}
