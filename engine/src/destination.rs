//! What the engine asks of a destination, and what it hands to one.
//!
//! A shipment takes three commits: the engine's, which notes that it is under way; the destination's;
//! and the engine's again. Whoever finds the note without the third asks the destination what it holds.

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    definition::FieldDef,
    error::Result,
    ids::RequestId,
    mode::{RecordMode, flip_signs},
    storage::{BATCH_ROWS, Segment},
    table::{Column, Hidden},
};

/// One visit to something outside that takes rows. Dropped before [`Self::commit`], it shows no change.
pub trait Destination {
    /// Comes first after a shipment that was cut short, for a destination that can still complete it.
    /// False if it is known not to have arrived.
    fn finish(&self, _under_way: &Label) -> Result<bool> {
        Ok(true)
    }

    /// Waits until no earlier shipment is in flight, and says which one arrived last. `latest` is the last
    /// one that may have, for a destination that keeps no label.
    fn open(&mut self, latest: Option<&Label>) -> Result<Holding>;

    /// Writes the rows and the label, so that only [`Self::commit`] is left. Gives the file, if they go to one.
    fn prepare(&mut self, shipment: &Shipment<'_>) -> Result<Option<String>>;

    fn commit(self: Box<Self>) -> Result<()>;

    /// Whether a table's rows are those of `whole`. Files belong to their receiver, and are not asked.
    fn equals(&mut self, whole: &Shipment<'_>) -> Result<bool>;
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Holding {
    /// That of the shipment which arrived last.
    pub token: Option<String>,
    pub has_rows: bool,
}

/// Names a shipment on both sides.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub request: RequestId,
    /// A whole number. Unlike the request's, it does not come again after a backup is restored.
    pub token: String,
    pub file: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cargo {
    /// All rows, in place of whatever is there.
    Whole,
    /// Images that lead from the last shipment to this one. With a key, each key has an N, an R, or an X
    /// and an after image, and all X and R come first.
    Changes,
    /// Only the label.
    Nothing,
}

pub struct Shipment<'a> {
    pub label: Label,
    pub cargo: Cargo,
    pub fields: Vec<Field>,
    /// Indices into `fields`. A table has its whole key there.
    pub key: Vec<usize>,
    /// Whether the fields or the key are not those of the last shipment, so that a table must follow.
    pub reshaped: bool,
    /// Whether the rows' modes say something.
    pub has_modes: bool,
    pub(crate) columns: Vec<Column>,
    pub(crate) segments: Vec<Segment>,
    pub(crate) proceed: &'a (dyn Fn() -> Result<()> + Sync),
}

#[derive(Debug, Clone)]
pub struct Field {
    /// What the destination calls it.
    pub column: String,
    pub def: FieldDef,
    pub is_key_figure: bool,
}

/// Some rows of a shipment, with true values.
pub struct Images {
    /// One for each field.
    pub columns: Vec<ArrayRef>,
    /// Each row's [`RecordMode`].
    pub modes: Int64Array,
}

impl Shipment<'_> {
    pub fn rows(&self) -> u64 {
        self.segments.iter().map(Segment::len).sum()
    }

    /// An X and its after image are one.
    pub(crate) fn changes(&self) -> u64 {
        self.without_before_images().map(Segment::len).sum()
    }

    fn without_before_images(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.mode() != Some(RecordMode::Before))
    }

    /// All rows, a few thousand at a time. It can be called again.
    pub fn images(&self) -> impl Iterator<Item = Result<Images>> {
        self.read(self.segments.iter())
    }

    /// All but the X images, which a table has no use for.
    pub fn upserts_and_removals(&self) -> impl Iterator<Item = Result<Images>> {
        self.read(self.without_before_images())
    }

    fn read<'s>(
        &'s self,
        segments: impl Iterator<Item = &'s Segment>,
    ) -> impl Iterator<Item = Result<Images>> {
        let columns = self.columns.iter().cloned().chain([Hidden::Mode.column()]).collect_vec();
        let images = |rows: Result<Result<RecordBatch>>| {
            (self.proceed)()?;
            let mut columns = rows??.columns().to_vec();
            let modes = Int64Array::from(columns.remove(self.fields.len()).to_data());
            Ok(Images { columns, modes })
        };
        segments.map(move |segment| segment.read(&columns, BATCH_ROWS)).flatten_ok().map(images)
    }
}

impl Images {
    /// The columns as a change log shows them: key figures are negated in X and R.
    pub fn signed(&self, fields: &[Field]) -> Result<Vec<ArrayRef>> {
        let signed = |(values, field): (&ArrayRef, &Field)| match field.is_key_figure {
            true => flip_signs(values, self.modes.values()),
            false => Ok(values.clone()),
        };
        Ok(self.columns.iter().zip(fields).map(signed).try_collect()?)
    }
}
