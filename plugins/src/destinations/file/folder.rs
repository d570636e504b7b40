//! Files on this machine. Each is written under a hidden name, and gets its own by one rename.
//!
//! The hidden file is there before the engine notes the shipment. So for a shipment that the engine
//! knows, a missing hidden file means that it has arrived, even if its receiver has taken it away.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
};

use engine::{Error, Result, destination::Cargo};
use itertools::Itertools;

use super::place::{Draft, Fill, Place};

pub struct LocalFile {
    /// As the project spells it.
    pub name: String,
    pub path: PathBuf,
}

impl LocalFile {
    fn beside(&self, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<PathBuf>> {
        match fs::read_dir(self.path.with_file_name("")) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?
                .filter_ok(|entry| wanted(&entry.file_name().to_string_lossy()))
                .map_ok(|entry| entry.path())
                .collect(),
        }
    }

    fn sync_folder(&self) -> io::Result<()> {
        engine::sync_path(&self.path.with_file_name(""))
    }
}

impl Place for LocalFile {
    fn is_taken(&self) -> Result<bool> {
        Ok(self.path.exists())
    }

    fn prepare(&self, draft: Draft<'_>, _: Cargo, fill: Fill<'_>) -> Result<()> {
        let path = &self.path;
        if path.is_dir() {
            return Err(Error::refused(
                format!("{} is a folder", self.name),
                "give `file` the name of a file",
            ));
        }
        let hidden = path.with_file_name(draft.name());
        let create = || {
            fs::create_dir_all(path.with_file_name(""))?;
            // Those of exports that ended before the engine knew of them.
            self.beside(|name| draft.has_owner_of(name))?.iter().try_for_each(fs::remove_file)?;
            let file = File::create(&hidden)?;
            self.sync_folder().map(|()| file)
        };
        let mut file = create().map_err(Error::io("write", path))?;
        let written = fill(&mut file, path).and_then(|()| file.sync_all().map_err(Error::io("write", path)));
        written.inspect_err(|_| drop(fs::remove_file(&hidden)))
    }

    fn publish(&self, draft: Draft<'_>) -> Result<bool> {
        let rename = |hidden| fs::rename(hidden, &self.path).and_then(|()| self.sync_folder());
        let published =
            self.beside(|name| draft.is_called(name)).and_then(|all| all.into_iter().try_for_each(rename));
        published.map(|()| true).map_err(Error::io("write", &self.path))
    }
}
