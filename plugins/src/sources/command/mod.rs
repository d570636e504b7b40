//! A source that runs a program, and loads what it prints. Only the program can read its position.

mod run;
mod singer;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use engine::{
    Error, Problem, Result, Variables,
    source::{Intake, Source, Tracking, Wanted},
};

use super::{SourceDef, shape::Shape};

const MAX_POSITION: usize = 1 << 20;
/// Marks a delivery for which the program gave no position to go back to.
const UNPLACED: &str = "unplaced";

struct CommandSource {
    def: SourceDef,
    name: String,
    project: PathBuf,
}

pub fn open(def: &SourceDef, name: &str, project: &Path, _: bool) -> Box<dyn Source> {
    Box::new(CommandSource { def: def.clone(), name: name.to_owned(), project: project.into() })
}

pub fn check(def: &SourceDef, _: &str, variables: &dyn Variables) -> Vec<Problem> {
    let command = run::command(def, Path::new(""), variables, false).err();
    let format = (def.format.is_some() && (def.singer || def.stream.is_some())).then(|| {
        Problem::new("a Singer tap has its own format").help("leave `format` out").under(&["format"])
    });
    command.map(|problem| problem.under(&["command"])).into_iter().chain(format).collect()
}

impl CommandSource {
    /// Rows that add up must not come again, as they would from a position that stands still.
    fn check_position(&self, old: &str, new: &str, rows: u64) -> Result<()> {
        if new.len() > MAX_POSITION {
            let reason = format!("the position of `{}` is longer than 1 MiB, which is the limit", self.name);
            return Err(Error::refused(
                reason,
                "keep the details in a file of the program's, and give its name",
            ));
        }
        let may_repeat = self.def.process().sends_after_images();
        if rows == 0 || may_repeat || old.is_empty() || old != new {
            return Ok(());
        }
        Err(Error::refused(
            format!("the command of `{}` printed rows and left its position as it was", self.name),
            "nothing was loaded, as they would count twice; have it go on from the position, and give a new one",
        ))
    }
}

impl Source for CommandSource {
    fn load(&self, intake: &mut dyn Intake) -> Result<()> {
        let (wanted, mut shape) = (intake.wanted(), Shape::new(&self.name, &self.def));
        let run::Output { mut rows, mut position } = run::run(self, &wanted, intake)?;
        if self.def.singer
            || self.def.stream.is_some()
            || self.def.format.is_none() && singer::is_tap(&mut rows)?
        {
            let tapped = singer::records(self, &mut rows, &mut shape)?;
            (rows, position) = (tapped.rows, tapped.state.unwrap_or(position));
        }
        let mut read = rows.read(&self.def, &mut shape, intake)?;
        if wanted != Wanted::Everything {
            let old = if let Wanted::Since(old) = &wanted { old.as_str() } else { "" };
            let position = if position.is_empty() { old.to_owned() } else { position };
            self.check_position(old, &position, read.rows)?;
            if let Some(delivery) = read.delivery.as_mut().filter(|_| position.is_empty()) {
                delivery.marks.insert(UNPLACED.to_owned(), String::new());
            }
            intake.advance(position, Vec::new())?;
        }
        read.deliver(&self.def, &shape, intake)
    }

    fn can_repeat(&self, marks: &BTreeMap<String, String>) -> bool {
        !marks.contains_key(UNPLACED)
    }

    fn tracking(&self) -> Tracking {
        self.def.by_position_unless_full()
    }
}
