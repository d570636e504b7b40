//! The keys of a segment's rows, in memory.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use datafusion::arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    datatypes::Int64Type,
};
use parking_lot::Mutex;

use crate::{
    error::Result,
    fold::{Form, RowOrder},
    mode::RecordMode,
    storage::{Segment, positions},
};

pub struct Keys {
    /// The key columns, then the mode.
    pub rows: RecordBatch,
    pub positions: Vec<u32>,
    /// Whether each key is greater than the one before.
    pub ascend: bool,
}

impl Keys {
    pub fn read(segment: &Segment, form: &Form<'_>) -> Result<Self> {
        let rows = segment.read_all(&form.head())?;
        let keys = &rows.columns()[..form.keys];
        let ascend = ascend(keys)?;
        Ok(Self { positions: positions(&segment.rows), ascend, rows })
    }

    pub fn columns(&self) -> &[ArrayRef] {
        &self.rows.columns()[..self.rows.num_columns() - 1]
    }
}

pub fn ascend(keys: &[ArrayRef]) -> Result<bool> {
    let order = RowOrder::new(keys, keys)?;
    Ok((1..keys[0].len()).all(|row| order.compare(row - 1, row).is_lt()))
}

/// The mode of each row of a batch whose last column it is.
pub fn modes(rows: &RecordBatch) -> impl Fn(usize) -> RecordMode {
    let codes = rows.column(rows.num_columns() - 1).as_primitive::<Int64Type>().values();
    |row| RecordMode::from_code(codes[row])
}

/// Keys that several ranges need. They are read for the first, and let go after the last.
#[derive(Default)]
pub struct SharedKeys {
    keys: Mutex<Option<Arc<Keys>>>,
    readers: AtomicUsize,
}

impl SharedKeys {
    pub fn expect(&mut self, readers: usize) {
        self.readers = readers.into();
    }

    pub fn take(&self, segment: &Segment, form: &Form<'_>) -> Result<Arc<Keys>> {
        let mut held = self.keys.lock();
        let keys = held.take().map_or_else(|| Keys::read(segment, form).map(Arc::new), Ok)?;
        if self.readers.fetch_sub(1, Ordering::Relaxed) > 1 {
            *held = Some(Arc::clone(&keys));
        }
        Ok(keys)
    }
}
