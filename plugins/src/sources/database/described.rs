//! Fields that are left to the database. It is asked once, and its answer is remembered, so that a
//! project opens at once, opens while the database is down, and does not change by itself.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use engine::{Error, Problem, Variables, definition::FieldDef};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::query;
use crate::{
    connection::{Column, Connection},
    sources::{SourceDef, modes::ModeColumns, shape::folded},
};

/// In the folder of the project's state.
pub const FIELDS_FILE: &str = "fields.json";

pub struct Described<'a> {
    state: &'a Path,
    refresh: bool,
    /// By the source's name in lower case.
    answers: Option<BTreeMap<String, Answer>>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    /// A digest of the connection's name and the table or query.
    question: String,
    columns: Vec<Column>,
}

impl<'a> Described<'a> {
    pub fn open(state: &'a Path, refresh: bool) -> Self {
        Self { state, refresh, answers: None }
    }

    pub fn fields(
        &mut self,
        name: &str,
        def: &SourceDef,
        connection: &Connection,
        samples: &dyn Variables,
    ) -> Result<IndexMap<String, FieldDef>, Problem> {
        let (state, name) = (self.state, name.to_lowercase());
        // What cannot be read is asked for again.
        let remembered = || serde_json::from_slice(&fs::read(state.join(FIELDS_FILE)).ok()?).ok();
        let answers = self.answers.get_or_insert_with(|| remembered().unwrap_or_default());
        let question =
            (def.connection.as_deref().map(folded), def.table.as_ref().map(ToString::to_string), &def.query);
        let question =
            format!("{:032x}", XxHash3_128::oneshot(serde_json::json!(question).to_string().as_bytes()));
        if self.refresh || answers.get(&name).is_none_or(|answer| answer.question != question) {
            let relation = query::sample_relation(def, samples)?;
            let columns = connection.describe(&relation).map_err(|cause| unanswered(&name, &cause))?.columns;
            if columns.is_empty() {
                return Err(Problem::new(format!("{relation} has no columns")));
            }
            answers.insert(name.clone(), Answer { question, columns });
            save(state, answers).map_err(Error::io("write", state.join(FIELDS_FILE)))?;
        }
        let modes = ModeColumns::new(def.record_mode.as_deref());
        let is_field =
            |column: &&Column| modes.names().iter().all(|mode| folded(mode) != folded(&column.name));
        let fields = answers[&name].columns.iter().filter(is_field);
        Ok(fields.map(|column| (column.name.clone(), column.field_type.into())).collect())
    }
}

fn unanswered(source: &str, cause: &Error) -> Problem {
    let help = cause.help().map(|help| format!("{help}; then ")).unwrap_or_default();
    Problem::new(format!("cannot find the fields of `{source}`: {cause}"))
        .help(format!(
            "{help}`deltachain validate` asks again; a source that lists its `fields` need not ask"
        ))
        .under(&["connection"])
}

fn save(state: &Path, answers: &BTreeMap<String, Answer>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(state)?;
    let file = tempfile::NamedTempFile::new_in(state)?;
    fs::write(&file, serde_json::to_vec_pretty(answers)?)?;
    file.as_file().sync_all()?;
    file.persist(state.join(FIELDS_FILE))?;
    Ok(())
}
