//! What the engine asks of a source, and what it offers one during a load.

use std::{collections::BTreeMap, path::Path, sync::atomic::AtomicBool};

use chrono::{DateTime, Utc};
use datafusion::arrow::array::{ArrayRef, UInt8Array};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    ids::RequestId,
    memory::Memory,
    progress::Progress,
    variables::Variables,
};
pub use crate::{selection::Condition, storage::STRETCH_ROWS, unavailable::UNAVAILABLE};

/// Something that delivers rows into a PSA.
pub trait Source: Send + Sync {
    /// Hands every new delivery to `intake`, oldest first. After an error the deliveries that were
    /// finished before it are still committed, and the step fails.
    fn load(&self, intake: &mut dyn Intake) -> Result<()>;

    /// Hands the rows of `file` to `intake` as one delivery, to take the place of an earlier one.
    fn load_replacement(&self, _file: &Path, _intake: &mut dyn Intake) -> Result<()> {
        Err(Error::refused(
            "this source reads no files, so none can take the place of its request",
            "correct the rows where they come from and load again; `mode: repeat` fetches the last delta anew",
        ))
    }

    /// Whether the delivery that left `marks` could be read again if the marks were taken back.
    fn can_repeat(&self, marks: &BTreeMap<String, String>) -> bool;

    fn tracking(&self) -> Tracking {
        Tracking::None
    }

    /// Called once a load or a reset is committed, so that the source can let go of what it has kept
    /// for it. `forgotten` is the position that a reset has dropped.
    fn committed(&self, _positions: &Positions<'_>, _forgotten: Option<&str>) -> Result<()> {
        Ok(())
    }
}

/// The committed position of each source, by its name.
pub type Positions<'a> = dyn Fn(&str) -> Result<Option<String>> + 'a;

/// How a source knows what is new. That decides which load modes it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tracking {
    /// Each load brings what it has.
    None,
    /// By a mark for each file.
    Files,
    /// By one position. A load is then one request or, after an error, nothing. If it `rewinds`, it
    /// can read from an earlier position again.
    Position { rewinds: bool },
}

/// What a load asks of a source that is read by position.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Wanted {
    /// All that it has, and no position.
    #[default]
    Everything,
    /// A first position. Without data, rows that are delivered all the same are thrown away.
    Init { with_data: bool },
    /// What has come since this position, and the next one.
    Since(String),
}

/// The engine's side of one load.
pub trait Intake: Send + Sync {
    fn variables(&self) -> &dyn Variables;

    /// The load's resolved filter in a form to keep, empty if it has none. The engine applies it to the rows.
    fn selection(&self) -> &str;

    /// Whether a row could pass both this load's filter and the `selection` of an earlier one.
    fn overlaps(&self, selection: &str) -> bool;

    /// The same filter, for a source that can leave rows out itself.
    fn conditions(&self) -> Vec<Condition>;

    /// How many rows are enough, for a query that wants no more.
    fn limit(&self) -> Option<usize> {
        None
    }

    /// Set once the step is cancelled, for a source that waits.
    fn cancel(&self) -> &AtomicBool;

    /// For a source that knows how much it has to read. The engine counts the rows itself.
    fn progress(&self, _: Progress) {}

    fn wanted(&self) -> Wanted;

    /// The committed position of another source.
    fn position_of(&self, source: &str) -> Result<Option<String>>;

    /// The hashes that were given with the position.
    fn memo(&self) -> Result<Vec<u64>>;

    /// Sets the position that is committed with the rows. `memo` is for hashes of the rows that the
    /// next delta will meet again; it may be long.
    fn advance(&mut self, position: String, memo: Vec<u64>) -> Result<()>;

    /// Says that the source has been emptied, or is read from its start: the next delivery takes the
    /// place of all earlier ones.
    fn restart(&mut self);

    /// What the load may hold in memory.
    fn memory(&self) -> Memory {
        Memory::default()
    }

    /// Whether every DTP of the source has an error stack, so that unreadable rows can be passed on.
    fn takes_faults(&self) -> bool;

    /// What the source noted in this and earlier loads, such as the identity of each file.
    fn marks(&self) -> &BTreeMap<String, String>;

    /// Notes something that belongs to no delivery. It is committed with the load.
    fn mark(&mut self, key: String, value: String);

    /// When the newest delivery came in.
    fn last_delivery(&self) -> Option<DateTime<Utc>>;

    /// Adds a line to the step's log.
    fn note(&self, line: String);

    /// Starts a stretch of a delivery's rows. Several can be written side by side. Each becomes a
    /// data file, so it is best at about [`STRETCH_ROWS`] rows. It is held in memory, packed, until finished.
    fn stretch(&self) -> Box<dyn StretchWriter + '_>;

    /// Makes a request of finished stretches. Stretches that no delivery names are thrown away.
    fn deliver(&mut self, delivery: Delivery) -> Result<RequestId>;
}

pub trait StretchWriter: Send {
    /// Fails with [`Error::Cancelled`](crate::Error::Cancelled) once the step is cancelled.
    fn write(&mut self, rows: SourceRows) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<Stretch>;
}

/// A finished stretch of the load that started it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch(pub usize);

/// Rows as the source sent them: key figures are still negated in X and R rows.
#[derive(Debug, Clone)]
pub struct SourceRows {
    /// One column for each field, in order, of the field type's Arrow type.
    pub columns: Vec<ArrayRef>,
    /// Each row's [`RecordMode`](crate::RecordMode), which the delta process must allow. `None`: after images.
    pub modes: Option<UInt8Array>,
    /// The rows that could not be read, by rising index. Their unreadable cells are NULL.
    pub faults: Vec<(usize, Fault)>,
}

/// Why a row is bad, and what of it could not be read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub reason: String,
    pub file: Option<String>,
    pub line: Option<u64>,
    /// The whole row as it was written.
    pub text: Option<String>,
    /// The text of each unreadable cell, by the field's name in lower case, or `_mode`.
    pub cells: BTreeMap<String, String>,
}

impl Fault {
    /// Whether it stands until someone corrects the row. A failed check may pass the next time.
    pub(crate) fn is_unreadable(&self) -> bool {
        self.text.is_some() || !self.cells.is_empty()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Delivery {
    /// The file, relative to the project, or whatever else names the delivery.
    pub file: Option<String>,
    /// In the order of delivery.
    pub stretches: Vec<Stretch>,
    /// What the source notes with this delivery. They are set and taken back together.
    pub marks: BTreeMap<String, String>,
}
