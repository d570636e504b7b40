//! The folder of data files.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use chrono::Utc;

use super::grain::Grain;
use crate::{
    error::{Error, Result},
    fail_point::{FailPoint, FailPoints},
};

const DATA: &str = "data";
/// Exists while a process writes, and stays if that process may have left orphans.
const WRITING: &str = "writing";
const EXTENSION: &str = ".parquet";

pub struct Folder {
    home: PathBuf,
    /// Starts the names of this process's files.
    prefix: String,
    next: AtomicU64,
    writes: bool,
    orphans: AtomicBool,
    pub(super) fail_points: FailPoints,
    pub grain: Grain,
}

/// Keeps every data file in place while it is held, whichever process cleans up.
pub struct Pin(#[expect(dead_code, reason = "the lock lasts while the handle is open")] Option<File>);

impl Folder {
    pub fn open(home: &Path, fail_points: FailPoints, grain: Grain) -> Result<Self> {
        let mut folder = Self::read_only(home);
        let (data, marker) = (folder.data(), home.join(WRITING));
        if !data.exists() {
            fs::create_dir_all(&data).and_then(|()| sync_path(home)).map_err(Error::io("create", data))?;
        }
        folder.orphans = marker.exists().into();
        File::create(&marker).map_err(Error::io("create", marker))?;
        folder.writes = true;
        (folder.fail_points, folder.grain) = (fail_points, grain);
        Ok(folder)
    }

    pub fn read_only(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            prefix: format!("{:x}-{:x}", Utc::now().timestamp_micros(), std::process::id()),
            next: AtomicU64::new(1),
            writes: false,
            orphans: false.into(),
            fail_points: FailPoints::default(),
            grain: Grain::default(),
        }
    }

    pub fn data(&self) -> PathBuf {
        Self::data_in(&self.home)
    }

    pub fn data_in(home: &Path) -> PathBuf {
        home.join(DATA)
    }

    pub(super) fn new_name(&self) -> String {
        format!("{}-{}{EXTENSION}", self.prefix, self.next.fetch_add(1, Ordering::Relaxed))
    }

    /// Makes the names of the files in it durable.
    pub fn sync(&self) -> Result<()> {
        let sync = || {
            self.fail_points.pass(FailPoint::BeforeFolderSync)?;
            sync_path(&self.data())?;
            self.fail_points.pass(FailPoint::AfterFolderSync)
        };
        sync().map_err(Error::io("sync", self.data()))
    }

    pub fn may_hold_orphans(&self) -> bool {
        self.orphans.load(Ordering::Relaxed)
    }

    pub fn expect_orphans(&self) {
        self.orphans.store(true, Ordering::Relaxed);
    }

    pub fn pin(&self) -> Result<Pin> {
        match File::open(self.data()) {
            Ok(folder) => folder.lock_shared().map(|()| Pin(Some(folder))),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Pin(None)),
            Err(cause) => Err(cause),
        }
        .map_err(Error::io("lock", self.data()))
    }

    /// The data files that are not among `known`.
    pub fn strays(&self, known: &HashSet<String>) -> Result<Vec<PathBuf>> {
        let list =
            || fs::read_dir(self.data())?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
        let mut paths =
            if self.data().exists() { list().map_err(Error::io("list", self.data()))? } else { Vec::new() };
        paths.retain(|path| {
            let name = path.file_name().and_then(|name| name.to_str());
            name.is_some_and(|name| name.ends_with(EXTENSION) && !known.contains(name))
        });
        Ok(paths)
    }

    /// Removes the data files that are not among `known`, and counts their bytes. Nothing may be
    /// writing. While someone holds a [`Pin`] it gives `None` and leaves them for the next time.
    pub fn sweep(&self, known: &HashSet<String>) -> Result<Option<u64>> {
        let strays = self.strays(known)?;
        self.expect_orphans();
        // Whoever pins after this moment reads a catalog that no longer has these files.
        if !strays.is_empty()
            && File::open(self.data()).map_err(Error::io("lock", self.data()))?.try_lock().is_err()
        {
            return Ok(None);
        }
        let mut freed = 0;
        for path in strays {
            freed += path.metadata().map_or(0, |file| file.len());
            fs::remove_file(&path).map_err(Error::io("remove", path))?;
        }
        self.orphans.store(false, Ordering::Relaxed);
        Ok(Some(freed))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.writes && !self.may_hold_orphans() {
            // If the marker stays, the next start sweeps for nothing.
            let _ = fs::remove_file(self.home.join(WRITING));
        }
    }
}

/// Makes a file durable, or the names in a folder.
pub fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
