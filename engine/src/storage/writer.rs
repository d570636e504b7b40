//! Writes the data files of one operation, and removes them again unless they are committed.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use datafusion::arrow::array::RecordBatch;
use parking_lot::Mutex;
use roaring::RoaringBitmap;

use super::{
    encode::{Encoded, Encoder},
    folder::Folder,
    grain::Grain,
    packing::Heat,
    segment::Segment,
    sync::Syncer,
};
use crate::{
    error::{Error, Result},
    fail_point::FailPoint,
    memory::Memory,
    progress::Progress,
    table::Column,
};

pub struct Writer<'a> {
    folder: &'a Folder,
    cancel: &'a AtomicBool,
    pub memory: Memory,
    pub progress: &'a (dyn Fn(Progress) + Sync),
    written: Mutex<Vec<String>>,
    syncer: Mutex<Option<Syncer>>,
}

impl<'a> Writer<'a> {
    pub fn new(
        folder: &'a Folder,
        cancel: &'a AtomicBool,
        progress: &'a (dyn Fn(Progress) + Sync),
        memory: Memory,
    ) -> Self {
        Self { folder, cancel, progress, memory, written: Mutex::default(), syncer: Mutex::default() }
    }

    pub fn grain(&self) -> Grain {
        self.folder.grain
    }

    /// Called between units of work.
    pub fn proceed(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// A file with no name, on the same disk, for rows that do not fit in memory.
    pub fn scratch(&self) -> Result<(File, PathBuf)> {
        let folder = self.folder.data();
        Ok((tempfile::tempfile_in(&folder).map_err(Error::io("write to", &folder))?, folder))
    }

    /// Writes `batches`, which hold `columns`, as one file. Gives `None` if they have no row.
    pub fn write(&self, columns: &[Column], batches: &[RecordBatch], heat: Heat) -> Result<Option<Segment>> {
        self.finish(Encoder::new(columns, heat)?, batches)
    }

    /// As [`Self::write`], for a file whose first rows `encoder` has already.
    pub fn finish(&self, encoder: Encoder, last: &[RecordBatch]) -> Result<Option<Segment>> {
        self.proceed()?;
        if encoder.rows() == 0 && last.iter().all(|batch| batch.num_rows() == 0) {
            return Ok(None);
        }
        let Encoded { bytes, mut file, layout } = encoder.finish(last)?;
        file.name = self.folder.new_name();
        file.path = self.folder.data().join(&file.name);

        let mut handle = File::create_new(&file.path).map_err(Error::io("write", &file.path))?;
        self.written.lock().push(file.name.clone());
        (self.folder.fail_points.pass(FailPoint::WriteFile))
            .and_then(|()| handle.write_all(&bytes))
            .map_err(Error::io("write", &file.path))?;
        let start = || Syncer::new(self.folder.fail_points.clone());
        self.syncer.lock().get_or_insert_with(start).add(handle, file.path.clone());
        Ok(Some(
            Segment { file: Arc::new(file), rows: RoaringBitmap::new(), layout: Arc::new(layout) }.whole(),
        ))
    }

    /// Makes the files named in `keep` durable, and gives up removing them.
    pub fn seal(&self, keep: &HashSet<&str>) -> Result<()> {
        self.proceed()?;
        if let Some(syncer) = self.syncer.lock().take() {
            syncer.finish()?;
            self.folder.sync()?;
        }
        self.written.lock().retain(|name| !keep.contains(name.as_str()));
        Ok(())
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        // Nothing that it still syncs is kept.
        let _ = self.syncer.get_mut().take().map(Syncer::finish);
        for name in self.written.get_mut() {
            if fs::remove_file(self.folder.data().join(name)).is_err() {
                self.folder.expect_orphans();
            }
        }
    }
}
