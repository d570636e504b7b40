//! Requests, the parts that hold their rows, and the receipts that say where those came from.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{position::Rewind, replaces::Replaces};
use crate::{
    fold::Rules,
    ids::{ObjectId, RequestId, RunId, SetId},
    selection::Selection,
};

/// A place in an object's order, compared number by number.
///
/// A load's is its id. A part that a DTP made has its request's id followed by the source's place,
/// so that one which comes late can be put between its neighbours.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place(pub Vec<i64>);

impl Place {
    pub fn of(id: RequestId) -> Self {
        Self(vec![id.0])
    }

    pub fn then(&self, more: &Self) -> Self {
        Self([self.0.as_slice(), &more.0].concat())
    }

    pub fn head(&self) -> Self {
        Self(self.0.iter().take(1).copied().collect())
    }

    /// Right after this place, before anything else.
    pub fn annex(&self, number: i64) -> Self {
        self.then(&Self(vec![0, number]))
    }

    pub fn is_annex_of(&self, other: &Self) -> bool {
        self.0.strip_prefix(other.0.as_slice()).is_some_and(|rest| rest.first() == Some(&0))
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub run: Option<RunId>,
    pub created: DateTime<Utc>,
    pub origin: Origin,
    /// That of its newest part.
    pub place: Place,
    /// In the source's fields; for a deletion or an archive, in the store's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selection: Selection,
    /// Whether it is the whole state of its selection, not a change to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub full: bool,
    /// Whether it is an inventory's opening stock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opening: bool,
    /// Whether its source began anew with it, so that what came before is void.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: bool,
    /// Set if loading it moved its source's delta on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewind: Option<Rewind>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<Replaces>,
    pub parts: Vec<Part>,
    /// Why it is held back, until it is released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub red: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub activated: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced_by: Option<RequestId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: Option<Deleted>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleaned: Option<Cleaned>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Load {
        file: Option<String>,
        marks: BTreeMap<String, String>,
    },
    Dtp {
        dtp: ObjectId,
        source: ObjectId,
        /// The selection in the target's fields. Fields that were not copied are named `source.field`.
        #[serde(default, skip_serializing_if = "is_default")]
        within: Selection,
        /// The run's variables, if the DTP's expressions use any.
        #[serde(default, skip_serializing_if = "is_default")]
        variables: Option<String>,
        /// A digest of the DTP's definition, where later X and R images must cancel its rows.
        #[serde(default, skip_serializing_if = "is_default")]
        definition: Option<String>,
    },
    Delete,
    Archive,
    /// The fold of requests that were cleaned up, with their DTP if they all had the same.
    Base {
        dtp: Option<ObjectId>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deleted {
    ByHand,
    /// All that it was built from is gone, or its run was undone.
    WithItsCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cleaned {
    /// Its rows live on in the store's base.
    Folded,
    Dropped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Green,
    Red,
    Replaced,
    Deleted,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Green => "green",
            Self::Red => "red",
            Self::Replaced => "replaced",
            Self::Deleted => "deleted",
        }
    }
}

/// The rows of a request that stem from one request, or one stretch of change log, of its source.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Part {
    pub place: Place,
    pub receipt: Receipt,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Rules,
    pub rows: SetId,
    /// The rows that went into it. A datamart's part holds fewer, as they are summed.
    pub count: u64,
    /// Its rows on the error stack, in the source's fields.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stack: SetId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stacked: u64,
    /// The stacked rows that were corrected or dropped by hand, as they were left, for a rebuild.
    #[serde(default, skip_serializing_if = "is_default")]
    pub corrected: SetId,
    /// The rows of it that are in the active data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied: Option<SetId>,
    /// In a staging store, what later deletions have left of `rows`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: Option<SetId>,
}

/// What of its source a part stands for. A DTP's delta position is the receipts of its parts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    /// Nothing: it was loaded, retried from the error stack, or folded.
    #[default]
    None,
    /// The source's part at `place`, when it held the rows `edition`. `None`: that part is gone.
    Delivery {
        place: Place,
        edition: Option<SetId>,
    },
    /// The source's part at `place` counts as fetched, but was not read.
    Passed {
        place: Place,
    },
    Span(Span),
    /// A full read of a store or a view.
    Whole {
        at: Reading,
    },
    /// The old rows of keys whose new rows wait on the error stack.
    Carried,
}

/// A stretch of a source's change log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// `None`: all of the source as of `to`.
    pub from: Option<Reading>,
    pub to: Reading,
    /// A digest of the DTP's definition, to notice edits.
    pub definition: String,
    /// Whether it only counts as fetched, and was not read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed: bool,
}

/// What a DTP saw of its source and of the stores that it looks up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The newest entry of the source's change log.
    pub entry: RequestId,
    /// The source's active data as of that entry. Only a DTP with lookups needs it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub active: SetId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lookups: BTreeMap<ObjectId, SetId>,
}

impl Request {
    pub fn new(id: RequestId, run: Option<RunId>, origin: Origin) -> Self {
        Self {
            id,
            run,
            created: Utc::now(),
            origin,
            place: Place::of(id),
            selection: Selection::default(),
            full: false,
            opening: false,
            restarts: false,
            rewind: None,
            replaces: Vec::new(),
            parts: Vec::new(),
            red: None,
            released: false,
            activated: false,
            replaced_by: None,
            deleted: None,
            cleaned: None,
        }
    }

    pub fn status(&self) -> Status {
        match (self.deleted, self.replaced_by, &self.red) {
            (Some(_), ..) => Status::Deleted,
            (_, Some(_), _) => Status::Replaced,
            (.., Some(_)) => Status::Red,
            _ => Status::Green,
        }
    }

    pub fn is_green(&self) -> bool {
        self.status() == Status::Green
    }

    /// Green or red.
    pub fn is_live(&self) -> bool {
        self.deleted.is_none() && self.replaced_by.is_none()
    }

    pub fn dtp(&self) -> Option<&ObjectId> {
        match &self.origin {
            Origin::Dtp { dtp, .. } => Some(dtp),
            _ => None,
        }
    }

    pub fn source(&self) -> Option<&ObjectId> {
        match &self.origin {
            Origin::Dtp { source, .. } => Some(source),
            _ => None,
        }
    }

    /// What it selects of its own object's fields.
    pub fn within(&self) -> &Selection {
        match &self.origin {
            Origin::Dtp { within, .. } => within,
            _ => &self.selection,
        }
    }

    pub fn is_deletion(&self) -> bool {
        matches!(self.origin, Origin::Delete)
    }

    pub fn holds_rows(&self) -> bool {
        !matches!(self.origin, Origin::Delete | Origin::Archive)
    }

    /// The variables that its expressions had, if they used any.
    pub fn variables(&self) -> Option<&str> {
        match &self.origin {
            Origin::Dtp { variables, .. } => variables.as_deref(),
            _ => None,
        }
    }

    /// Makes it a delivery that has left nothing behind in its source's delta.
    pub fn forget_marks(&mut self) {
        self.rewind = None;
        if let Origin::Load { marks, .. } = &mut self.origin {
            marks.clear();
        }
    }

    /// Keeps only its receipts and counts.
    pub fn drop_rows(&mut self) {
        self.cleaned = Some(Cleaned::Dropped);
        let moved = self.rewind.is_some();
        self.forget_marks();
        self.rewind = moved.then_some(Rewind::Freed);
        for part in &mut self.parts {
            *part = Part {
                place: part.place.clone(),
                receipt: part.receipt.clone(),
                count: part.count,
                ..Part::default()
            };
        }
    }

    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.count).sum()
    }

    pub fn stacked(&self) -> u64 {
        self.parts.iter().map(|part| part.stacked).sum()
    }
}

impl Part {
    /// The rows that reports and DTPs get from a PSA or a staging store.
    pub fn shown(&self) -> SetId {
        self.kept.unwrap_or(self.rows)
    }

    /// Every list of segments that it refers to.
    pub fn sets(&self) -> impl Iterator<Item = SetId> {
        let readings = self.receipt.readings().flat_map(|at| at.lookups.values().copied().chain([at.active]));
        [self.rows, self.stack, self.corrected]
            .into_iter()
            .chain(self.applied)
            .chain(self.kept)
            .chain(readings)
    }
}

impl Receipt {
    /// The place of the source's part.
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Delivery { place, .. } | Self::Passed { place } => Some(place),
            _ => None,
        }
    }

    pub fn span(&self) -> Option<&Span> {
        match self {
            Self::Span(span) => Some(span),
            _ => None,
        }
    }

    pub fn is_passed(&self) -> bool {
        matches!(self, Self::Passed { .. } | Self::Span(Span { passed: true, .. }))
    }

    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        match self {
            Self::Span(span) => [span.from.as_ref(), Some(&span.to)],
            Self::Whole { at } => [Some(at), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }
}
