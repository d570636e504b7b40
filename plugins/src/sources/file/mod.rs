//! The file source. Its files are only ever read.

mod blocks;
mod check;
mod csv;
mod decode;
mod formats;
mod input;
mod json;
mod known;
mod listing;
mod load;
mod parquet;
mod reading;
mod remote;
mod seekable;
mod survey;
mod table;
mod workers;
mod xlsx;

use std::path::{Path, PathBuf};

pub use check::check;
use engine::{
    DeltaProcess, Error, Result, Template, Variables,
    s3::Address,
    source::{Intake, Source, Stretch, Tracking},
};
use formats::Reader;
use input::Input;
use known::Marks;
use listing::Places;
use load::Load;
use reading::Outcome;
pub use survey::{Proposal, ProposedColumn, propose};

use super::{SourceDef, shape::Shape};
use crate::counted;

struct FileSource {
    def: SourceDef,
    shape: Shape,
    file: Template,
    places: Places,
    optional: bool,
}

pub fn open(def: &SourceDef, name: &str, project: &Path, optional: bool) -> Box<dyn Source> {
    let file = def.file.clone().unwrap_or(Template(String::new()));
    Box::new(FileSource {
        def: def.clone(),
        shape: Shape::new(name, def),
        file,
        places: Places { project: project.into(), s3: def.s3.clone() },
        optional,
    })
}

/// Reads a file that has no identity to remember. Gives its stretches and counts its rows.
pub fn read_once(
    def: &SourceDef,
    shape: &Shape,
    intake: &dyn Intake,
    name: String,
    path: PathBuf,
) -> Result<(Vec<Stretch>, u64)> {
    let input = Input::new(name, path)?;
    let (Outcome { tally, mut notes, .. }, _) = Reader { def, shape, intake }.read(&input, None, None)?;
    notes.extend(
        (tally.faults > 0).then(|| format!("has {} for the error stack", counted(tally.faults, "bad row"))),
    );
    notes.iter().filter(|_| tally.rows > 0).for_each(|note| intake.note(format!("{} {note}", input.name)));
    Ok((tally.stretches, tally.rows))
}

impl FileSource {
    /// A file of this machine. One of the source's own has the name that loads find it by.
    fn given(&self, file: &Path, variables: &dyn Variables) -> Result<Input> {
        let project = &self.places.project;
        let path = file.canonicalize().map_err(Error::io("read", file))?;
        let project = project.canonicalize().map_err(Error::io("read", project))?;
        let given = Input::new(listing::name_of(&project, &path), path)?;
        let pattern =
            listing::pattern(&self.file, variables).ok().filter(|text| Address::parse(text).is_none());
        let own = pattern.and_then(|pattern| self.places.list(&pattern).ok()).unwrap_or_default();
        Ok(own.into_iter().find(|own| own.stamp == given.stamp).unwrap_or(given))
    }
}

impl Source for FileSource {
    fn load(&self, intake: &mut dyn Intake) -> Result<()> {
        let files = self.places.list(&listing::pattern(&self.file, intake.variables())?)?;
        let pattern = self.file.text(intake.variables()).unwrap_or_default();
        if files.is_empty() {
            if self.shape.process == DeltaProcess::Full && !self.optional {
                return Err(Error::refused(
                    format!("no file matches {pattern}"),
                    "deliver the file or, if it may be missing, give the load step `optional: true`",
                ));
            }
            intake.note(format!("no file matches {pattern}"));
            return self.def.check_fresh(intake, &pattern);
        }
        let mut load = Load::new(&self.def, &self.shape, intake);
        match self.def.parts {
            Some(true) => load.together(&files, pattern.clone())?,
            _ => load.each(&files)?,
        }
        if load.has_delivered { Ok(()) } else { self.def.check_fresh(intake, &pattern) }
    }

    fn load_replacement(&self, file: &Path, intake: &mut dyn Intake) -> Result<()> {
        let input = match file.to_str().filter(|name| Address::parse(name).is_some()) {
            Some(name) => self.places.find(name)?,
            None => self.given(file, intake.variables())?,
        };
        Load::new(&self.def, &self.shape, intake).replacement(&input)
    }

    fn tracking(&self) -> Tracking {
        Tracking::Files
    }

    fn can_repeat(&self, marks: &Marks) -> bool {
        known::files(marks).all(|(name, known)| {
            let Ok(input) = self.places.find(name) else { return false };
            let old = known.extent.digest;
            // A delta file that has grown still holds its old rows.
            let which = usize::from(self.shape.process == DeltaProcess::Full);
            known.stamp == Some(input.stamp) || input.digests(old.bytes).is_ok_and(|now| now[which] == old)
        })
    }
}
