//! Writes the data files of one operation, and removes them again unless they are committed.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{SyncSender, sync_channel},
    },
    thread::{self, JoinHandle},
};

use datafusion::arrow::array::RecordBatch;
use parking_lot::Mutex;
use roaring::RoaringBitmap;

use super::{
    encode::{Encoded, encode},
    folder::Folder,
    grain::Grain,
    segment::Segment,
};
use crate::{
    error::{Error, Result},
    fail_point::{FailPoint, FailPoints},
    table::Column,
};

/// Open files that may wait for their sync.
const UNSYNCED_FILES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heat {
    /// Quick to write and to read.
    Hot,
    /// Small.
    Cold,
}

pub struct Writer<'a> {
    folder: &'a Folder,
    cancel: &'a AtomicBool,
    written: Mutex<Vec<String>>,
    syncer: Mutex<Option<Syncer>>,
}

/// A thread that waits for the disk, so that the cores go on encoding.
struct Syncer {
    files: SyncSender<(File, PathBuf)>,
    thread: JoinHandle<Result<()>>,
}

impl Syncer {
    fn start(fail_points: FailPoints) -> Self {
        let (files, queue) = sync_channel::<(File, PathBuf)>(UNSYNCED_FILES);
        let sync = move |(file, path): (File, PathBuf)| {
            (fail_points.pass(FailPoint::BeforeFileSync))
                .and_then(|()| file.sync_data())
                .and_then(|()| fail_points.pass(FailPoint::AfterFileSync))
                .map_err(Error::io("write", path))
        };
        Self { files, thread: thread::spawn(move || queue.into_iter().try_for_each(sync)) }
    }

    fn finish(self) -> Result<()> {
        drop(self.files);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl<'a> Writer<'a> {
    pub fn new(folder: &'a Folder, cancel: &'a AtomicBool) -> Self {
        Self { folder, cancel, written: Mutex::default(), syncer: Mutex::default() }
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
        self.proceed()?;
        if batches.iter().all(|batch| batch.num_rows() == 0) {
            return Ok(None);
        }
        let Encoded { bytes, mut file, layout } = encode(columns, batches, heat == Heat::Cold)?;
        file.name = self.folder.new_name();
        file.path = self.folder.data().join(&file.name);

        let mut handle = File::create_new(&file.path).map_err(Error::io("write", &file.path))?;
        self.written.lock().push(file.name.clone());
        (self.folder.fail_points.pass(FailPoint::WriteFile))
            .and_then(|()| handle.write_all(&bytes))
            .map_err(Error::io("write", &file.path))?;
        let start = || Syncer::start(self.folder.fail_points.clone());
        // A syncer that takes no more has failed, which `seal` reports.
        let _ = self.syncer.lock().get_or_insert_with(start).files.send((handle, file.path.clone()));

        let mut rows = RoaringBitmap::new();
        rows.insert_range(0..file.rows);
        Ok(Some(Segment { file: Arc::new(file), rows, layout: Arc::new(layout) }))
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
        for name in self.written.get_mut() {
            if fs::remove_file(self.folder.data().join(name)).is_err() {
                self.folder.expect_orphans();
            }
        }
    }
}
