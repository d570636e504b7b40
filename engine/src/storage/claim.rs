//! A shelf outside the state folder belongs to one project. Two that shared it would each take the other's
//! files for orphans, and remove them.

use std::{io, os::unix::fs::MetadataExt, path::Path, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::shelf::{Shelf, found};
use crate::error::{Error, Result};

/// It names the state folder in a way that renaming keeps and copying does not.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    inode: u64,
    created: Option<SystemTime>,
    /// For messages.
    folder: String,
    /// Tells a shelf from others of the same name, such as one that a move has only half filled.
    made: SystemTime,
}

impl Claim {
    pub const FILE: &str = "deltachain-owner.json";

    pub fn new(home: &Path) -> Result<Self> {
        let state = home.metadata().map_err(Error::io("read", home))?;
        let folder = home.parent().unwrap_or(home).display().to_string();
        Ok(Self { inode: state.ino(), created: state.created().ok(), folder, made: SystemTime::now() })
    }

    pub fn on(shelf: &Shelf) -> Result<Option<Self>> {
        let read = || {
            found(shelf.read_whole(Self::FILE))?.map(|json| Ok(serde_json::from_slice(&json)?)).transpose()
        };
        read().map_err(|cause: io::Error| {
            match cause.get_ref().is_some_and(|cause| cause.is::<serde_json::Error>()) {
                true => Error::refused(
                    format!("{} is damaged: {cause}", shelf.path(Self::FILE).display()),
                    format!("if the place is this project's, run `deltachain move-data --take-over {shelf}`"),
                ),
                false => Error::io("read", shelf.path(Self::FILE))(cause),
            }
        })
    }

    pub fn put_on(&self, shelf: &Shelf, replaces: bool) -> Result<()> {
        let written = shelf.write(Self::FILE, serde_json::to_vec(self)?.into(), replaces);
        written.and_then(|()| shelf.sync()).map_err(Error::io("write", shelf.path(Self::FILE)))
    }

    pub fn is_of(&self, home: &Path) -> bool {
        Self::new(home).is_ok_and(|own| {
            self.inode == own.inode && self.created.zip(own.created).is_none_or(|(one, other)| one == other)
        })
    }

    /// For another project that wants the shelf.
    pub fn refusal(&self, shelf: &Shelf) -> Error {
        Error::refused(
            format!(
                "{shelf} belongs to another project, or to another copy of this one (in {})",
                self.folder
            ),
            format!(
                "give this project a `url` of its own and run `deltachain move-data`; if the other is gone for \
             good, run `deltachain move-data --take-over {shelf}`"
            ),
        )
    }
}
