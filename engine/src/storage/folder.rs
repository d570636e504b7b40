//! The data files of a project, as a whole: their names, who reads them, and those that nothing needs.

use std::{
    collections::HashSet,
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use chrono::Utc;
use itertools::Itertools;

use super::{
    claim::Claim,
    grain::Grain,
    shelf::{DRAFT, Shelf, found, sync_path},
    whereabouts::{Whereabouts, data_in, resolve},
};
use crate::{
    error::{Error, Result},
    fail_point::{FailPoint, FailPoints},
};

/// Exists while a process writes, and stays if that process may have left orphans.
const WRITING: &str = "writing";
const EXTENSION: &str = ".parquet";

pub struct Folder {
    pub home: PathBuf,
    /// On this machine, wherever the files are. It takes readers' locks and scratch files.
    pub(super) local: PathBuf,
    /// Starts the names of its files, which no other writer on any machine may give.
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
        let (data, marker) = (&folder.local, home.join(WRITING));
        if !data.exists() {
            fs::create_dir_all(data).and_then(|()| sync_path(home)).map_err(Error::io("create", data))?;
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
            local: data_in(home),
            prefix: format!(
                "{:x}-{:x}",
                Utc::now().timestamp_micros(),
                RandomState::new().hash_one(()) as u32
            ),
            next: AtomicU64::new(1),
            writes: false,
            orphans: false.into(),
            fail_points: FailPoints::default(),
            grain: Grain::default(),
        }
    }

    /// For one attempt at a unit of work, on a machine that has no state folder.
    pub fn away(grain: Grain) -> Self {
        let mut folder = Self::read_only(Path::new(""));
        (folder.local, folder.grain) = (std::env::temp_dir(), grain);
        folder
    }

    /// Where the files are, whether or not that is where they are `wanted`.
    pub fn shelf(&self, wanted: Option<&Shelf>) -> Result<Shelf> {
        let record = Whereabouts::read(&self.home)?;
        // An edited `endpoint` may be a new address of the same server.
        let is_readdressed = |wanted: &&Shelf| {
            record.are_as(Some(wanted))
                && record.at.as_ref() != Some(wanted)
                && Claim::on(wanted).is_ok_and(|claim| claim == record.claim)
        };
        Ok(resolve(&self.home, wanted.filter(is_readdressed).or(record.at.as_ref())))
    }

    /// Refuses unless `shelf` is the one on record, and this project's to change.
    pub fn check_own(&self, record: &Whereabouts, shelf: &Shelf) -> Result<()> {
        if record.at.is_none() {
            return Ok(());
        }
        match Claim::on(shelf)? {
            Some(claim) if !claim.is_of(&self.home) => Err(claim.refusal(shelf)),
            claim if claim == record.claim => Ok(()),
            _ => Err(Error::refused(
                format!("the project's data is not in {shelf}, or not all of it"),
                "see that the folder is mounted, or that `endpoint` names the right server; to bring the \
                 data there, run `deltachain move-data`",
            )),
        }
    }

    pub(super) fn new_name(&self) -> String {
        format!("{}-{}{EXTENSION}", self.prefix, self.next.fetch_add(1, Ordering::Relaxed))
    }

    /// Makes the names of the files on a shelf durable.
    pub(super) fn sync(&self, shelf: &Shelf) -> Result<()> {
        let sync = || {
            self.fail_points.pass(FailPoint::BeforeFolderSync)?;
            shelf.sync()?;
            self.fail_points.pass(FailPoint::AfterFolderSync)
        };
        sync().map_err(Error::io("sync", shelf.to_string()))
    }

    pub fn may_hold_orphans(&self) -> bool {
        self.orphans.load(Ordering::Relaxed)
    }

    pub fn expect_orphans(&self) {
        self.orphans.store(true, Ordering::Relaxed);
    }

    pub fn pin(&self) -> Result<Pin> {
        let lock = |folder: File| folder.lock_shared().map(|()| folder);
        let pinned = found(File::open(&self.local)).and_then(|folder| folder.map(lock).transpose());
        pinned.map(Pin).map_err(Error::io("lock", &self.local))
    }

    /// Whoever pins after a no reads the catalog, and the whereabouts, as they are now.
    pub fn is_pinned(&self) -> Result<bool> {
        Ok(File::open(&self.local).map_err(Error::io("lock", &self.local))?.try_lock().is_err())
    }

    /// Removes the data files that are not among `known`, and counts their bytes. Nothing may be
    /// writing. While someone holds a [`Pin`] it gives `None` and leaves them for the next time.
    pub fn sweep(&self, known: &HashSet<String>) -> Result<Option<u64>> {
        self.expect_orphans();
        let record = Whereabouts::read(&self.home)?;
        let shelf = resolve(&self.home, record.at.as_ref());
        self.check_own(&record, &shelf)?;
        let strays = strays(&shelf, known)?;
        if !strays.is_empty() && self.is_pinned()? {
            return Ok(None);
        }
        let remove = || {
            let lengths = shelf.lengths(&strays.iter().map(String::as_str).collect_vec())?;
            shelf.remove(&strays).map(|()| lengths.into_iter().flatten().sum())
        };
        let freed = remove().map_err(Error::io("remove files in", shelf.to_string()))?;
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

/// The data files that are not among `known`. A file with a name that we never give is someone else's.
pub fn strays(shelf: &Shelf, known: &HashSet<String>) -> Result<Vec<String>> {
    let is_data_file = |name: &str| {
        let numbers = name.strip_suffix(EXTENSION).and_then(|stem| stem.split('-').collect_array());
        numbers.is_some_and(|numbers @ [time, _, _]| {
            time.len() >= 13 && numbers.iter().all(|number| u64::from_str_radix(number, 16).is_ok())
        })
    };
    let mut names = shelf.list().map_err(Error::io("list", shelf.to_string()))?;
    names.retain(|name| name.starts_with(DRAFT) || is_data_file(name) && !known.contains(name));
    Ok(names)
}
