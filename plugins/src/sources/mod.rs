//! Sources: their definitions, and the readers that hand their rows to the engine.

mod command;
mod database;
mod definition;
mod file;
mod grid;
mod modes;
mod odata;
mod push;
mod rows;
mod sample;
mod settings;
mod shape;
mod spool;

use std::path::Path;

pub(crate) use database::Databases;
pub use database::{Backlog, FIELDS_FILE};
pub use definition::SourceDef;
use engine::{Problem, Variables, source::Source};
pub use file::{Proposal, ProposedColumn, propose};
pub use push::Post;
pub use settings::Encoding;
pub(crate) use settings::{DecimalMark, Format, Separator};

/// A kind of source, chosen by the key that says where its rows are.
struct Kind {
    key: &'static str,
    /// Which other keys it has, of those that not every source has.
    options: &'static [&'static str],
    check: fn(&SourceDef, &str, &dyn Variables) -> Vec<Problem>,
    open: fn(&SourceDef, &str, &Path, bool) -> Box<dyn Source>,
}

const KINDS: [Kind; 5] = [
    Kind {
        key: "file",
        options: &["format", "separator", "decimal", "encoding", "header", "sheet", "parts", "duplicates"],
        check: file::check,
        open: file::open,
    },
    Kind {
        key: "connection",
        options: &["table", "query", "delta_field", "key", "safety", "cdc"],
        check: database::check,
        open: database::open,
    },
    Kind {
        key: "push",
        options: &["format", "separator", "decimal", "encoding", "header"],
        check: |_, _, _| Vec::new(),
        open: push::open,
    },
    Kind {
        key: "command",
        options: &["format", "separator", "decimal", "encoding", "header", "singer", "stream"],
        check: command::check,
        open: command::open,
    },
    Kind { key: "odata", options: &[], check: odata::check, open: odata::open },
];

impl Kind {
    fn foreign_keys(&self, def: &SourceDef) -> impl Iterator<Item = Problem> {
        let foreign = def.particular_keys().filter(|key| *key != self.key && !self.options.contains(key));
        foreign.map(|key| {
            Problem::new(format!("`{key}` has no meaning in a source with `{}`", self.key))
                .help("leave it out")
                .under(&[key])
        })
    }
}

impl SourceDef {
    fn kind(&self) -> Option<&'static Kind> {
        KINDS.iter().find(|kind| self.particular_keys().any(|key| key == kind.key))
    }

    /// Every fault in how the source is read. The engine checks its fields' names and key figures.
    pub fn check(&self, name: &str, variables: &dyn Variables) -> Vec<Problem> {
        let mut problems = self.check_settings();
        match self.kind() {
            Some(kind) => problems.extend(kind.foreign_keys(self).chain((kind.check)(self, name, variables))),
            None => problems.push(
                Problem::new(format!("the source `{name}` does not say where its rows are"))
                    .help(format!("give it `{}`", KINDS.map(|kind| kind.key).join("` or `"))),
            ),
        }
        problems.into_iter().map(|problem| problem.under(&["sources", name])).collect()
    }

    /// The reader for a definition that has passed [`check`](Self::check). With `optional`, a
    /// `full` source may have nothing to deliver.
    pub fn open(&self, name: &str, project: &Path, optional: bool) -> Box<dyn Source> {
        (self.kind().unwrap_or(&KINDS[0]).open)(self, name, project, optional)
    }
}
