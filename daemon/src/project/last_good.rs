//! The daemon's copies of the last good files. With them a restart after a bad edit loses no night, and other
//! commands see what the daemon has in force.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::Arc,
};

use indexmap::IndexMap;
use plugins::State;

use super::{Project, files::ProjectFile};
use crate::{home::Home, yaml::Document};

/// The last files that had no error at all, and the last whose data definitions had none.
const COPIES: [&str; 2] = ["flawless", "sound"];

fn path(home: &Home, copy: &str) -> PathBuf {
    home.state().join(format!("last-{copy}.json"))
}

impl Project {
    /// As [`Self::load`], where the version before is the one that a daemon has kept.
    pub fn load_or_last_good(home: &Home, state: &Arc<State>) -> Self {
        let now = Self::load(home, state, None);
        if now.problems.is_empty() {
            return now;
        }
        let next = |before: Option<Self>, copy| {
            let texts = fs::read(path(home, copy)).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let Some::<IndexMap<String, String>>(texts) = texts else { return before };
            let file =
                |(name, text): (_, String)| ProjectFile { name, document: Arc::new(Document::parse(&text)) };
            Some(Self::of_files(
                now.listing.clone(),
                texts.into_iter().map(file).collect(),
                state,
                before.as_ref(),
            ))
        };
        COPIES.into_iter().fold(None, next).map_or(now, |before| Self::load(home, state, Some(&before)))
    }

    /// Only the holder of the lock may call it.
    pub fn keep_as_last_good(&self, home: &Home) -> io::Result<()> {
        let mut texts: IndexMap<_, _> =
            self.definitions.documents.iter().map(|(name, document)| (name, &document.text)).collect();
        // The main file is read first.
        texts.sort_by_cached_key(|name, _| (name.starts_with("chains"), PathBuf::from(name)));
        let json = serde_json::to_vec(&texts)?;
        for (copy, _) in
            COPIES.into_iter().zip([self.problems.is_empty(), self.definitions.sound]).filter(|(_, is)| *is)
        {
            let path = path(home, copy);
            if fs::read(&path).ok().as_ref() != Some(&json) {
                let draft = path.with_extension("new");
                // The files may hold passwords.
                let mut file =
                    File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
                file.write_all(&json)?;
                file.sync_all()?;
                fs::rename(draft, path)?;
            }
        }
        Ok(())
    }
}
