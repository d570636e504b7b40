//! Where things are in a project's folder.

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use crate::failure::{Failure, Result};

pub const MAIN_FILE: &str = "deltachain.yaml";
pub const SCHEMA_FILE: &str = "deltachain.schema.json";

#[derive(Debug, Clone)]
pub struct Home {
    pub root: PathBuf,
}

impl Home {
    pub fn find(folder: &Path) -> Result<Self> {
        let root = folder
            .canonicalize()
            .ok()
            .filter(|root| root.join(MAIN_FILE).exists() || root.join(".deltachain").is_dir());
        root.map(|root| Self { root }).ok_or_else(|| {
            Failure::invalid(format!("there is no {MAIN_FILE} in {}", folder.display()))
                .help("go to the project's folder, or name it with -C; `deltachain init` starts a project")
        })
    }

    pub fn state(&self) -> PathBuf {
        self.root.join(".deltachain")
    }

    /// Only the owner may enter it: it holds all data, and the socket that controls it.
    pub fn make_state(&self) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.state())
            .map_err(Failure::io("create", self.state()))
    }

    pub fn history(&self) -> PathBuf {
        self.state().join("history.db")
    }

    /// What the databases have said of the fields that are left to them.
    pub fn fields(&self) -> PathBuf {
        self.state().join(plugins::sources::FIELDS_FILE)
    }

    pub fn logs(&self) -> PathBuf {
        self.state().join("logs")
    }

    pub fn lock(&self) -> PathBuf {
        self.state().join("lock")
    }

    pub fn token(&self) -> PathBuf {
        self.state().join("monitor.token")
    }

    pub fn socket(&self) -> PathBuf {
        self.state().join("daemon.sock")
    }
}
