//! One load of a file source: decides which files are new, and delivers them in order.

use std::collections::HashSet;

use engine::{
    DeltaProcess, Error, Progress, Result,
    source::{Delivery, Intake, Stretch},
};
use rayon::prelude::*;
use twox_hash::XxHash3_128;

use super::{
    blocks::BLOCK_BYTES,
    formats::{Loaded, Reader},
    input::Input,
    known::{Change, Known, Marks, Memory},
    listing::differ_in_digits_only,
    reading::Extent,
};
use crate::sources::{SourceDef, sample::Sample, settings::Duplicates, shape::Shape};

/// The mark with the names of the last delivery in parts.
const PARTS: &str = "parts";
/// So many small files are read side by side.
const SMALL_FILES: usize = 64;

pub struct Load<'a> {
    def: &'a SourceDef,
    shape: &'a Shape,
    intake: &'a mut dyn Intake,
    memory: Memory,
    /// What has been said of earlier files, and is not said again of each.
    noted: HashSet<String>,
    pub has_delivered: bool,
}

/// A file that has been read, and is not delivered yet.
struct Read {
    known: Known,
    stretches: Vec<Stretch>,
    rows: u64,
    repeats_old_rows: bool,
    notes: Vec<String>,
}

/// Only where rows add up does it harm to load them again.
fn adds_up(shape: &Shape) -> bool {
    matches!(shape.process, DeltaProcess::New | DeltaProcess::Additive | DeltaProcess::BeforeAfter)
}

impl<'a> Load<'a> {
    pub fn new(def: &'a SourceDef, shape: &'a Shape, intake: &'a mut dyn Intake) -> Self {
        let memory = Memory::new(&*intake, adds_up(shape));
        Self { def, shape, intake, memory, noted: HashSet::new(), has_delivered: false }
    }

    fn is_full(&self) -> bool {
        self.shape.process == DeltaProcess::Full
    }

    /// Each new file is a delivery.
    pub fn each(&mut self, files: &[Input]) -> Result<()> {
        let (mut new, mut failure) = (Vec::new(), Ok(()));
        for input in files {
            match self.change(input) {
                Ok(Change::None(_)) => {}
                Ok(change) => new.push((input, matches!(change, Change::Grown))),
                Err(error) => {
                    failure = Err(error);
                    break;
                }
            }
        }
        if new.is_empty() {
            return failure;
        }
        let mut staying: HashSet<_> = files.iter().map(|input| &*input.name).collect();
        for (rewritten, _) in new.iter().filter(|(_, has_grown)| !has_grown) {
            staying.remove(&*rewritten.name);
        }
        self.memory.only_these_stay(&staying);
        self.refuse_mixed_snapshots(new.iter().map(|(input, _)| &*input.name))?;

        self.intake.progress(Progress::Stage(new.iter().map(|(input, _)| input.likely_bytes()).sum()));
        let is_small = |input: &Input| input.likely_bytes() <= BLOCK_BYTES as u64;
        let runs = new.chunk_by(|(one, _), (next, _)| is_small(one) && is_small(next));
        for files in runs.flat_map(|run| run.chunks(SMALL_FILES)) {
            let read = |(input, has_grown): &(&Input, bool)| {
                let old = self.memory.of(&input.name).filter(|_| *has_grown);
                self.read(input, old.map(|old| (old, &old.extent)))
            };
            let reads: Vec<_> =
                if let [one] = files { vec![read(one)] } else { files.par_iter().map(read).collect() };
            for ((input, has_grown), read) in files.iter().zip(reads) {
                let read = read?;
                let is_wanted = if *has_grown { read.rows > 0 } else { self.admit(input, &read)? };
                let delivery = self.delivery(input, read)?;
                if is_wanted { self.deliver(delivery)? } else { self.mark(delivery.marks) }
            }
        }
        failure
    }

    /// All files are one delivery, which goes by `name`.
    pub fn together(&mut self, files: &[Input], name: String) -> Result<()> {
        let names = serde_json::to_vec(&files.iter().map(|input| &input.name).collect::<Vec<_>>())?;
        let names = format!("{:032x}", XxHash3_128::oneshot(&names));
        let mut is_new = self.intake.marks().get(PARTS) != Some(&names);
        for input in files {
            is_new = is_new || !matches!(self.change(input)?, Change::None(_));
        }
        if !is_new {
            return Ok(());
        }
        self.memory.only_these_stay(&files.iter().map(|input| &*input.name).collect());
        self.intake.progress(Progress::Stage(files.iter().map(Input::likely_bytes).sum()));
        let mut whole =
            Delivery { file: Some(name), stretches: Vec::new(), marks: [(PARTS.into(), names)].into() };
        for input in files {
            let read = self.read(input, None)?;
            let is_wanted = self.admit(input, &read)?;
            let part = self.delivery(input, read)?;
            whole.stretches.extend(part.stretches.into_iter().filter(|_| is_wanted));
            whole.marks.extend(part.marks);
        }
        self.deliver(whole)
    }

    /// Delivers `input` whatever is known of it. Of a file that came in several requests, as it
    /// grew, only the rows from the last of them on can be meant.
    pub fn replacement(&mut self, input: &Input) -> Result<()> {
        let old = self.memory.of(&input.name);
        let before = old.and_then(|old| Some((old, old.earlier.as_ref()?)));
        if let Some((_, earlier)) = before {
            if input.digests(earlier.digest.bytes)?[0] != earlier.digest {
                return Err(Error::refused(
                    format!(
                        "{} was loaded in several requests as it grew, and its first rows differ now",
                        input.name
                    ),
                    "give a file of another name that has only the rows of the request to be replaced",
                ));
            }
            self.intake.note(format!("{} was read from where its newest request began", input.name));
        }
        let mut read = self.read(input, before)?;
        read.known.is_correction = true;
        let delivery = self.delivery(input, read)?;
        self.deliver(delivery)
    }

    fn change(&mut self, input: &Input) -> Result<Change> {
        let change =
            self.memory.change(input, self.intake.selection(), self.intake.marks(), !self.is_full())?;
        if let Change::None(marks) = &change {
            self.mark(marks.clone());
        }
        Ok(change)
    }

    /// Reads a file or, given what is known of it and an extent that it starts with, the rest.
    fn read(&self, input: &Input, after: Option<(&Known, &Extent)>) -> Result<Read> {
        let selection = self.intake.selection().to_owned();
        let (none, old) = (Sample::default(), self.memory.last_load(&input.name));
        let earlier = old.map_or(&none, |old| &old.sample);
        let loaded: Option<Loaded<'_>> = after.and_then(|(old, extent)| old.up_to(extent));
        let reader = Reader { def: self.def, shape: self.shape, intake: &*self.intake };
        let (outcome, spellings) = reader.read(input, loaded, adds_up(self.shape).then_some(earlier))?;

        let (tally, mut notes) = (outcome.tally, outcome.notes);
        if tally.faults > 0 {
            notes.push(format!("has rows that cannot be read: {} for the error stack", tally.faults));
        }
        let mut known = Known {
            extent: outcome.extent,
            stamp: input.proof(),
            selection,
            rows: tally.rows,
            earlier: None,
            spellings,
            sample: tally.sample,
            turn: self.memory.turn,
            is_correction: false,
        };
        if let Some((old, extent)) = after {
            known.rows += old.rows;
            known.sample.merge(&old.sample);
            known.earlier = if tally.rows > 0 { Some(extent.clone()) } else { old.earlier.clone() };
            for (field, spellings) in &old.spellings {
                known.spellings.entry(field.clone()).or_insert_with(|| spellings.clone());
            }
        }
        let repeats_old_rows = earlier.is_mostly(tally.repeats);
        Ok(Read { known, stretches: tally.stretches, rows: tally.rows, repeats_old_rows, notes })
    }

    /// Whether to load a file, given that it may be a second copy of an earlier delivery.
    fn admit(&self, input: &Input, read: &Read) -> Result<bool> {
        let name = &input.name;
        if self.is_full() {
            return Ok(true);
        }
        let twin = self.memory.twin(name, &read.known.extent.digest);
        let (suspicion, old) = match (twin, self.memory.past_start(input, &read.known)?) {
            (Some(twin), _) => {
                (format!("{name} has the same content as {twin}, which was loaded before"), None)
            }
            (_, Some((other, old))) => {
                (format!("{name} starts with all that {other} had at an earlier load"), Some(old))
            }
            _ if read.repeats_old_rows => (
                format!("{name} repeats most of the rows that {name} had at its last load"),
                self.memory.last_load(name),
            ),
            _ => return Ok(true),
        };
        // To skip such a file would lose the rows that only this filter selects.
        if old.is_some_and(|old| old.selection != read.known.selection)
            && self.def.duplicates != Some(Duplicates::Load)
        {
            return Err(Error::refused(
                format!("{suspicion}, whose filter overlaps this one, so rows could be loaded twice"),
                "use the same filter or one that shares no row with it; otherwise remove the file, or give the \
                 source `duplicates: load`",
            ));
        }
        let Some(choice) = self.def.duplicates else {
            return Err(Error::refused(
                format!("{suspicion}, so its rows would be loaded twice"),
                format!(
                    "if it corrects an earlier request, use `deltachain replace-request ID {name}`; otherwise \
                     remove it or its old rows, or give the source `duplicates: skip` or `duplicates: load`"
                ),
            ));
        };
        let done = if choice == Duplicates::Load { "loaded all the same" } else { "skipped" };
        self.intake.note(format!("{suspicion}; it was {done}, as `duplicates` says"));
        Ok(choice == Duplicates::Load)
    }

    /// Of several snapshots only the last counts, which would lose rows if they are really parts of one.
    fn refuse_mixed_snapshots<'n>(&self, mut names: impl Iterator<Item = &'n str>) -> Result<()> {
        let first = names.next().filter(|_| self.is_full() && self.def.parts.is_none());
        match first.and_then(|first| Some((first, names.find(|name| !differ_in_digits_only(first, name))?))) {
            None => Ok(()),
            Some((one, other)) => Err(Error::refused(
                format!(
                    "{one} and {other} are both new, and their names do not show whether they are \
                     parts of one delivery"
                ),
                "give the source `parts: true` if they belong together, or `parts: false` if \
                 each is the whole state",
            )),
        }
    }

    /// Remembers a file that was read, and says in the log what its reader had to say.
    fn delivery(&mut self, input: &Input, read: Read) -> Result<Delivery> {
        for note in read.notes {
            if self.noted.insert(note.clone()) {
                self.intake.note(format!("{} {note}", input.name));
            }
        }
        let marks = self.memory.marks(&input.name, &read.known, !self.is_full())?;
        self.memory.learn(&input.name, read.known);
        Ok(Delivery { file: Some(input.name.clone()), stretches: read.stretches, marks })
    }

    fn deliver(&mut self, delivery: Delivery) -> Result<()> {
        self.has_delivered = true;
        self.intake.deliver(delivery).map(drop)
    }

    fn mark(&mut self, marks: Marks) {
        marks.into_iter().for_each(|(key, value)| self.intake.mark(key, value));
    }
}
