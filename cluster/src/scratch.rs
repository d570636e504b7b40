//! An executor's folder for shuffles and spills.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use tempfile::TempDir;

const PREFIX: &str = "deltachain-executor-";

pub struct Scratch {
    folder: TempDir,
    /// Tells other executors that this one lives.
    lock: File,
}

impl Scratch {
    /// Also removes those of executors that were killed.
    pub fn new() -> io::Result<Self> {
        // So that a folder is not taken for dead between its making and its locking.
        let _starting = lock(&std::env::temp_dir())?;
        for other in fs::read_dir(std::env::temp_dir())?.flatten() {
            let is_dead = || File::open(other.path()).is_ok_and(|folder| folder.try_lock().is_ok());
            if other.file_name().to_string_lossy().starts_with(PREFIX) && is_dead() {
                let _ = fs::remove_dir_all(other.path());
            }
        }
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()?;
        Ok(Self { lock: lock(folder.path())?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Makes it again if it is gone. Systems clear out what has lain idle in their temporary folder.
    pub fn keep_up(&mut self) -> io::Result<()> {
        if !self.path().exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(self.path())?;
            self.lock = lock(self.path())?;
        }
        Ok(())
    }
}

fn lock(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    folder.lock().map(|()| folder)
}
