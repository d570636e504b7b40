//! Where a project's data files are. That is on record, as the `storage` setting only says where they
//! should be. Throughout, `None` stands for the state folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    claim::Claim,
    shelf::{Shelf, found},
};
use crate::error::{Error, Result};

const FILE: &str = "storage.json";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Whereabouts {
    pub at: Option<Shelf>,
    /// What was put on that shelf once it had all files.
    pub claim: Option<Claim>,
    /// In a backup: the setting that it was made under, which names the original's files.
    pub despite: Vec<Option<Shelf>>,
    /// Where a move has yet to remove the old files.
    pub left: Vec<Option<Shelf>>,
}

impl Whereabouts {
    pub fn read(home: &Path) -> Result<Self> {
        let json = found(std::fs::read(home.join(FILE)));
        let read = json.and_then(|json| Ok(json.map(|json| serde_json::from_slice(&json)).transpose()?));
        Ok(read.map_err(Error::io("read", home.join(FILE)))?.unwrap_or_default())
    }

    pub fn write(&self, home: &Path) -> Result<()> {
        let state = Shelf::Folder(home.to_owned());
        let written = state.write(FILE, serde_json::to_vec(self)?.into(), true);
        written.and_then(|()| state.sync()).map_err(Error::io("write", state.path(FILE)))
    }

    /// Whether they are where the setting says.
    pub fn are_as(&self, wanted: Option<&Shelf>) -> bool {
        is_named_as(self.at.as_ref(), wanted)
    }

    /// Whether loads may go on under this setting.
    pub fn suit(&self, wanted: Option<&Shelf>) -> bool {
        self.are_as(wanted) || self.despite.iter().any(|setting| is_named_as(setting.as_ref(), wanted))
    }
}

fn is_named_as(one: Option<&Shelf>, other: Option<&Shelf>) -> bool {
    one.zip(other).map_or(one == other, |(one, other)| one.is_named_as(other))
}

/// A relative path starts at the project's folder, which has the state folder `home`.
pub fn resolve(home: &Path, shelf: Option<&Shelf>) -> Shelf {
    match shelf {
        None => Shelf::Folder(data_in(home)),
        Some(Shelf::Folder(folder)) => Shelf::Folder(home.parent().unwrap_or(home).join(folder)),
        Some(bucket) => bucket.clone(),
    }
}

pub const CATALOG: &str = "catalog.sqlite";

pub fn data_in(home: &Path) -> PathBuf {
    home.join("data")
}
