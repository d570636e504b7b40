//! What a source remembers of the files that it has loaded, and what that says of a file today.

use std::collections::{BTreeMap, HashMap};

use engine::Result;
use serde::{Deserialize, Serialize};

use super::{
    formats::{Loaded, Settled},
    input::{Digest, Input, Stamp},
    reading::Extent,
};
use crate::sources::sample::Sample;

pub type Marks = BTreeMap<String, String>;

/// Followed by a name: a [`Known`].
const FILE: &str = "file:";
/// Followed by a name: a stamp, and the content that it proves. This holds whatever is undone.
const SEEN: &str = "seen:";
/// Followed by a hash: the name that had this content before it got another.
const WAS: &str = "was:";

/// A file as it was at its last load.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Known {
    pub extent: Extent,
    pub stamp: Option<Stamp>,
    pub selection: String,
    /// In the whole file.
    pub rows: u64,
    /// If the file has grown: the part that came with requests before the last.
    pub earlier: Option<Extent>,
    pub spellings: Settled,
    pub sample: Sample,
    /// Rises with each load of the source.
    pub turn: u64,
    /// Whether it was given to `replace-request`.
    pub is_correction: bool,
}

impl Known {
    /// The file up to `extent`, for a reader to pass over, if its format allows that.
    pub fn up_to(&self, extent: &Extent) -> Option<Loaded<'_>> {
        extent.text_bytes.map(|text_bytes| Loaded { text_bytes, spellings: &self.spellings })
    }
}

/// How a file compares with its last load.
pub enum Change {
    /// There is nothing to load, but maybe marks to set.
    None(Marks),
    Grown,
    Other,
}

pub struct Memory {
    files: HashMap<String, Known>,
    /// The names that have had each content with rows.
    names: HashMap<String, Vec<String>>,
    pub turn: u64,
}

pub fn files(marks: &Marks) -> impl Iterator<Item = (&str, Known)> {
    marks.iter().filter_map(|(key, mark)| Some((key.strip_prefix(FILE)?, serde_json::from_str(mark).ok()?)))
}

impl Memory {
    pub fn new(marks: &Marks) -> Self {
        let mut memory = Self { files: HashMap::new(), names: HashMap::new(), turn: 0 };
        for (hash, name) in marks.iter().filter_map(|(key, name)| Some((key.strip_prefix(WAS)?, name))) {
            memory.names.entry(hash.to_owned()).or_default().push(name.clone());
        }
        for (name, known) in files(marks) {
            memory.turn = memory.turn.max(known.turn + 1);
            memory.learn(name, known);
        }
        memory
    }

    pub fn of(&self, name: &str) -> Option<&Known> {
        self.files.get(name)
    }

    pub fn learn(&mut self, name: &str, known: Known) {
        if known.rows > 0 {
            self.names.entry(known.extent.digest.hash.clone()).or_default().push(name.to_owned());
        }
        self.files.insert(name.to_owned(), known);
    }

    /// Another name under which this content was loaded, unless `name` has had it too.
    pub fn twin(&self, name: &str, digest: &Digest) -> Option<&str> {
        let names = self.names.get(&digest.hash).filter(|names| !names.iter().any(|own| own == name))?;
        names.first().map(String::as_str)
    }

    /// The marks that say that `name` is now as `known` has it.
    pub fn marks(&self, name: &str, known: &Known, keeps_old_content: bool) -> Result<Marks> {
        let mut marks = Marks::from([(format!("{FILE}{name}"), serde_json::to_string(known)?)]);
        let old = self.of(name).filter(|old| old.rows > 0 && old.extent.digest != known.extent.digest);
        if let Some(old) = old.filter(|_| keeps_old_content) {
            marks.insert(format!("{WAS}{}", old.extent.digest.hash), name.to_owned());
        }
        Ok(marks)
    }

    /// A file that has a known stamp is not opened.
    pub fn change(&self, input: &Input, selection: &str, marks: &Marks) -> Result<Change> {
        let Some(known) = self.of(&input.name).filter(|known| known.selection == selection) else {
            return Ok(Change::Other);
        };
        let old = &known.extent.digest;
        if known.stamp == Some(input.stamp) {
            return Ok(Change::None(Marks::new()));
        }
        let seen = (format!("{SEEN}{}", input.name), serde_json::to_string(&(input.stamp, old))?);
        if marks.get(&seen.0) == Some(&seen.1) {
            return Ok(Change::None(Marks::new()));
        }
        let [prefix, whole] = input.digests(old.bytes)?;
        if whole == *old {
            return Ok(Change::None(input.proof().map(|_| seen).into_iter().collect()));
        }
        // A correction that was copied over the file that it corrects has been loaded already.
        let mut twins = self.names.get(&whole.hash).into_iter().flatten().filter_map(|name| self.of(name));
        let is_its_correction =
            |other: &&Known| other.is_correction && other.turn > known.turn && other.extent.digest == whole;
        if let Some(correction) = twins.find(is_its_correction) {
            let now = Known { stamp: input.proof(), is_correction: false, ..correction.clone() };
            return Ok(Change::None(self.marks(&input.name, &now, true)?));
        }
        let has_grown = prefix == *old && known.rows > 0 && known.extent.text_bytes.is_some();
        Ok(if has_grown { Change::Grown } else { Change::Other })
    }
}
