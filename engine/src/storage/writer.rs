//! Writes the data files of one operation, and removes them again unless they are committed.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use parking_lot::Mutex;
use roaring::RoaringBitmap;

use super::{
    encode::{Encoded, Encoder},
    file::DataFile,
    folder::Folder,
    grain::Grain,
    packing::Heat,
    segment::Segment,
    shelf::Shelf,
    sync::{Mishap, Syncer},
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
    pub shelf: Arc<Shelf>,
    cancel: &'a AtomicBool,
    pub memory: Memory,
    pub progress: &'a (dyn Fn(Progress) + Sync),
    written: Mutex<Vec<String>>,
    syncer: Mutex<Option<Syncer>>,
    mishap: Mishap,
}

impl<'a> Writer<'a> {
    pub fn new(
        folder: &'a Folder,
        shelf: Arc<Shelf>,
        cancel: &'a AtomicBool,
        progress: &'a (dyn Fn(Progress) + Sync),
        memory: Memory,
    ) -> Self {
        let (written, syncer, mishap) = Default::default();
        Self { folder, shelf, cancel, progress, memory, written, syncer, mishap }
    }

    pub fn grain(&self) -> Grain {
        self.folder.grain
    }

    /// Called between units of work.
    pub fn proceed(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { self.mishap.check() }
    }

    /// A file with no name, on this machine, for rows that do not fit in memory.
    pub fn scratch(&self) -> Result<(File, PathBuf)> {
        let folder = self.folder.local.clone();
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
        (file.name, file.shelf) = (self.folder.new_name(), Arc::clone(&self.shelf));
        let file = Arc::new(file);
        self.written.lock().push(file.name.clone());
        let chore = self.put(&file, bytes.into()).map_err(Error::io("write", file.path()))?;
        let fail_points = self.folder.fail_points.clone();
        let chore = move || {
            fail_points.pass(FailPoint::BeforeFileSync)?;
            chore().and_then(|()| fail_points.pass(FailPoint::AfterFileSync))
        };
        let start = || Syncer::new(&self.shelf, self.mishap.clone());
        self.syncer.lock().get_or_insert_with(start).add((file.path(), Box::new(chore)));
        Ok(Some(Segment { file, rows: RoaringBitmap::new(), layout: Arc::new(layout) }.whole()))
    }

    /// Makes a file readable in this process, and gives what makes it durable.
    fn put(
        &self,
        file: &Arc<DataFile>,
        bytes: Bytes,
    ) -> io::Result<Box<dyn FnOnce() -> io::Result<()> + Send>> {
        self.folder.fail_points.pass(FailPoint::WriteFile)?;
        if let Shelf::Folder(_) = *self.shelf {
            let mut handle = File::create_new(file.path())?;
            handle.write_all(&bytes)?;
            return Ok(Box::new(move || handle.sync_data()));
        }
        *file.unsent.lock() = Some(bytes.clone());
        let file = Arc::clone(file);
        Ok(Box::new(move || file.shelf.write(&file.name, bytes, true).map(|()| *file.unsent.lock() = None)))
    }

    /// Makes the files so far durable, and so readable on other machines.
    pub fn flush(&self) -> Result<()> {
        self.proceed()?;
        let mut syncer = self.syncer.lock();
        if syncer.take().map(Syncer::finish).is_some() {
            self.mishap.check()?;
            self.folder.sync(&self.shelf)?;
        }
        Ok(())
    }

    /// Makes the files named in `keep` durable, and gives up removing them.
    pub fn seal(&self, keep: &HashSet<&str>) -> Result<()> {
        self.flush()?;
        self.written.lock().retain(|name| !keep.contains(name.as_str()));
        Ok(())
    }

    /// Makes all its files durable, and names them for another writer to [adopt](Self::adopt).
    pub fn hand_over(self) -> Result<Vec<String>> {
        self.flush()?;
        Ok(std::mem::take(&mut self.written.lock()))
    }

    pub fn adopt(&self, names: Vec<String>) {
        self.written.lock().extend(names);
    }

    /// Notes that files may have been written for it that it cannot name.
    pub fn expect_orphans(&self) {
        self.folder.expect_orphans();
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        // Nothing that it still syncs is kept.
        self.syncer.get_mut().take().into_iter().for_each(Syncer::finish);
        // An upload that was given up may still arrive.
        if self.shelf.remove(self.written.get_mut()).is_err() || self.mishap.check().is_err() {
            self.folder.expect_orphans();
        }
    }
}
