//! What a source remembers of the files that it has loaded, and what that says of a file today.

use std::collections::{BTreeMap, HashMap, HashSet};

use engine::{Result, source::Intake};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::{
    formats::{Loaded, Settled},
    input::{Digest, Input, Stamp},
    reading::Extent,
};
use crate::sources::sample::Sample;

pub type Marks = BTreeMap<String, String>;

/// Followed by a scope and a name: a [`Known`].
const FILE: &str = "file:";
/// Followed by a name: a stamp, and the content that it proves. This holds whatever is undone.
const SEEN: &str = "seen:";
/// Followed by a scope and a hash: the name that had this content before it got another, and its [`Known`].
const WAS: &str = "was:";
/// A new file may start with all of a shorter one that is still there by chance, but not with so many rows.
const TELLING_ROWS: u64 = 10;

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
    /// Where rows add up: what was loaded and is no longer under its name, or came under another
    /// filter that overlaps this one.
    past: Vec<(String, Known)>,
    /// The last load of each name under such another filter.
    overlapping: HashMap<String, Known>,
    /// The lengths of the files that were given to `replace-request`.
    corrections: HashSet<u64>,
    /// Where rows add up, each filter has marks of its own, so that none forgets what it has loaded.
    scope: String,
    adds_up: bool,
    pub turn: u64,
}

pub fn files(marks: &Marks) -> impl Iterator<Item = (&str, Known)> {
    marks.iter().filter_map(|(key, mark)| {
        let (_scope, name) = key.strip_prefix(FILE)?.split_once(':')?;
        Some((name, serde_json::from_str(mark).ok()?))
    })
}

impl Memory {
    pub fn new(intake: &dyn Intake, adds_up: bool) -> Self {
        let (marks, selection) = (intake.marks(), intake.selection());
        let scope = match adds_up && !selection.is_empty() {
            true => format!("{:032x}:", XxHash3_128::oneshot(selection.as_bytes())),
            false => ":".to_owned(),
        };
        let (by_name, names, past, overlapping, corrections) = Default::default();
        let mut memory =
            Self { files: by_name, names, past, overlapping, corrections, scope, adds_up, turn: 0 };
        let is_own = |known: &Known| !adds_up || known.selection == selection;
        let matters = |known: &Known| is_own(known) || intake.overlaps(&known.selection);

        let former = marks.iter().filter(|(key, _)| key.starts_with(WAS));
        let former = former.filter_map(|(_, mark)| serde_json::from_str::<(String, Known)>(mark).ok());
        for (name, known) in former.filter(|(_, known)| matters(known)) {
            memory.names.entry(known.extent.digest.hash.clone()).or_default().push(name.clone());
            memory.past.extend(adds_up.then_some((name, known)));
        }
        let mut latest: Vec<_> = files(marks).collect();
        latest.sort_by_key(|(_, known)| known.turn);
        for (name, known) in latest {
            memory.turn = known.turn + 1;
            if is_own(&known) {
                memory.learn(name, known);
            } else if known.rows > 0 && matters(&known) {
                memory.overlapping.insert(name.to_owned(), known.clone());
                memory.past.push((name.to_owned(), known));
            }
        }
        memory
    }

    /// Takes note that only the files of these names still hold what was loaded from them.
    pub fn only_these_stay(&mut self, names: &HashSet<&str>) {
        let has_left = |(name, known): &(&String, &Known)| {
            self.adds_up && known.rows > 0 && !names.contains(name.as_str())
        };
        self.past
            .extend(self.files.iter().filter(has_left).map(|(name, known)| (name.clone(), known.clone())));
    }

    /// The longest loaded content that `input`, which was read as `now`, starts with.
    pub fn past_start(&self, input: &Input, now: &Known) -> Result<Option<(&str, &Known)>> {
        let length = |known: &Known| known.extent.digest.bytes;
        // The samples rule out nearly all, so that a file is seldom opened for this.
        let may_start = |old: &Known| length(old) <= length(now) && now.sample.may_include(&old.sample);
        let is_telling = |(name, old): &(&String, &Known)| {
            self.adds_up && **name != input.name && old.rows >= TELLING_ROWS
        };
        let loaded =
            self.past.iter().map(|(name, old)| (name, old)).chain(self.files.iter().filter(is_telling));
        let mut candidates: Vec<_> =
            loaded.filter(|(_, old)| may_start(old)).map(|(name, old)| (name.as_str(), old)).collect();
        if candidates.is_empty() {
            return Ok(None);
        }
        candidates.sort_by_key(|(name, old)| (length(old), *name));
        let starts = input.digests_at(candidates.iter().map(|(_, old)| length(old)))?;
        let found = candidates.into_iter().zip(starts).rfind(|((_, old), start)| old.extent.digest == *start);
        Ok(found.map(|(past, _)| past))
    }

    /// The last load of `name` whose rows a load of it could repeat.
    pub fn last_load(&self, name: &str) -> Option<&Known> {
        let others = self.overlapping.get(name);
        self.of(name).into_iter().chain(others).max_by_key(|known| known.turn)
    }

    pub fn of(&self, name: &str) -> Option<&Known> {
        self.files.get(name)
    }

    pub fn learn(&mut self, name: &str, known: Known) {
        if known.rows > 0 {
            self.names.entry(known.extent.digest.hash.clone()).or_default().push(name.to_owned());
        }
        self.corrections.extend(known.is_correction.then_some(known.extent.digest.bytes));
        self.files.insert(name.to_owned(), known);
    }

    /// Another name under which this content was loaded, unless `name` has had it too.
    pub fn twin(&self, name: &str, digest: &Digest) -> Option<&str> {
        let names = self.names.get(&digest.hash).filter(|names| !names.iter().any(|own| own == name))?;
        names.first().map(String::as_str)
    }

    /// The marks that say that `name` is now as `known` has it.
    pub fn marks(&self, name: &str, known: &Known, keeps_old_content: bool) -> Result<Marks> {
        let scope = &self.scope;
        let mut marks = Marks::from([(format!("{FILE}{scope}{name}"), serde_json::to_string(known)?)]);
        let old = self.of(name).filter(|old| old.rows > 0 && old.extent.digest != known.extent.digest);
        if let Some(old) = old.filter(|_| keeps_old_content) {
            marks.insert(
                format!("{WAS}{scope}{}", old.extent.digest.hash),
                serde_json::to_string(&(name, old))?,
            );
        }
        Ok(marks)
    }

    /// A file that has a known stamp is not opened, nor one whose length shows that it is another.
    pub fn change(&self, input: &Input, selection: &str, marks: &Marks, may_grow: bool) -> Result<Change> {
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
        let may_be_known =
            |bytes| bytes == old.bytes || may_grow && bytes > old.bytes || self.corrections.contains(&bytes);
        if !input.bytes().is_none_or(may_be_known) {
            return Ok(Change::Other);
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
        let has_grown = may_grow && prefix == *old && known.rows > 0 && known.extent.text_bytes.is_some();
        Ok(if has_grown { Change::Grown } else { Change::Other })
    }
}
