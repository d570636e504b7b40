//! The files of a project as one set of definitions, each of which knows its file.

use chains::Problem;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::{
    diagnostic::{Diagnostic, Reach},
    files::ProjectFile,
};
use crate::{
    home::MAIN_FILE,
    suggest::{closest, help_for},
    yaml::{self, Entry, Fault, Kind},
};

const SETTINGS: [&str; 5] = ["timezone", "retention", "memory", "storage", "cluster"];
const DATA_SECTIONS: [&str; 6] = ["connections", "sources", "stores", "views", "destinations", "dtps"];
const OTHER_SECTIONS: [&str; 3] = ["chains", "calendars", "notify"];
/// Finding a line reads the file up to it, and nobody reads more errors than this.
const MAX_PLACED: usize = 2000;

pub fn top_level_keys() -> impl Iterator<Item = &'static str> {
    SETTINGS.into_iter().chain(DATA_SECTIONS).chain(OTHER_SECTIONS)
}

#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub file: &'a ProjectFile,
    pub entry: &'a Entry,
}

#[derive(Default)]
pub struct Merged<'a> {
    /// By section and name in lower case. A setting has no section.
    definitions: IndexMap<(&'static str, String), Definition<'a>>,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> Merged<'a> {
    pub fn add(&mut self, file: &'a ProjectFile) {
        self.add_faults(file);
        match file.document.root.as_ref().map(|root| &root.kind) {
            None | Some(Kind::Null) => {}
            Some(Kind::Map(entries)) => {
                entries.iter().for_each(|entry| self.add_key(Definition { file, entry }))
            }
            Some(_) => {
                let problem = Problem::new("expected a map with keys such as `chains`");
                self.place(&file.name, (1, 1), &problem, reach_of_file(file));
            }
        }
    }

    pub fn add_faults(&mut self, file: &ProjectFile) {
        for Fault { line, column, problem } in &file.document.faults {
            let reach = if problem.path.len() < 2 { reach_of_file(file) } else { Reach::of(&problem.path) };
            self.place(&file.name, (*line, *column), problem, reach);
        }
    }

    fn add_key(&mut self, top: Definition<'a>) {
        let known = top_level_keys;
        let mut key = top.entry.key.clone();
        if !known().any(|known| known == key) {
            let problem = Problem::unknown("key", &key, known());
            key = problem.unknown.as_deref().and_then(closest).unwrap_or_default().to_owned();
            self.report_in(top, &[], &problem, reach_of_file(top.file));
        }
        match (known().find(|known| *known == key), &top.entry.value.kind) {
            (Some(setting), _) if SETTINGS.contains(&setting) => self.define("", setting, top),
            (None, _) | (_, Kind::Null) => {}
            (Some(section), Kind::Map(entries)) => {
                entries
                    .iter()
                    .for_each(|entry| self.define(section, &entry.key, Definition { entry, ..top }));
            }
            (Some(section), _) => {
                let problem = Problem::new(format!("expected a map of names under `{section}`"));
                self.report_in(
                    top,
                    &[],
                    &problem.help("write `NAME:` for each, with no dash"),
                    reach_of_file(top.file),
                );
            }
        }
    }

    fn define(&mut self, section: &'static str, name: &str, definition: Definition<'a>) {
        let first = *self.definitions.entry((section, name.to_lowercase())).or_insert(definition);
        if !std::ptr::eq(first.entry, definition.entry) {
            let line = first.file.document.position(first.entry.at.unwrap_or_default()).0;
            let problem = Problem::new(format!("`{name}` is defined twice"))
                .help(format!("it is first defined at {}:{line}; rename or remove one", first.file.name));
            self.report_in(definition, &[], &problem, Reach::of(&[section.to_owned(), name.to_owned()]));
        }
    }

    pub fn section(&self, section: &str) -> Vec<Definition<'a>> {
        self.definitions
            .iter()
            .filter(|((own, _), _)| *own == section)
            .map(|(_, definition)| *definition)
            .collect()
    }

    pub fn find(&self, section: &str, name: &str) -> Option<Definition<'a>> {
        let section =
            DATA_SECTIONS.into_iter().chain(OTHER_SECTIONS).chain([""]).find(|known| *known == section)?;
        self.definitions.get(&(section, name.to_lowercase())).copied()
    }

    pub fn scalars(&self) -> impl Iterator<Item = &'a str> {
        self.definitions.values().flat_map(|definition| definition.entry.value.scalars())
    }

    pub fn setting<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        self.read("", self.find("", name)?)
    }

    /// The definitions of a section that can be read. The others are reported.
    pub fn read_section<T: DeserializeOwned>(&mut self, section: &str) -> IndexMap<String, T> {
        let definitions = self.section(section);
        let read = |definition: Definition<'a>| {
            Some((definition.entry.key.clone(), self.read(section, definition)?))
        };
        definitions.into_iter().filter_map(read).collect()
    }

    fn read<T: DeserializeOwned>(&mut self, section: &str, definition: Definition) -> Option<T> {
        let mut problems = Vec::new();
        let value = yaml::read(&definition.entry.value, &mut problems);
        problems.into_iter().for_each(|problem| self.report(&problem.at(&definition.entry.key).at(section)));
        value
    }

    /// The problem's path starts at the top of the project.
    pub fn report(&mut self, problem: &Problem) {
        let reach = Reach::of(&problem.path);
        if let [setting, rest @ ..] = &problem.path[..]
            && let Some(definition) = self.find("", setting)
        {
            return self.report_in(definition, rest, problem, reach);
        }
        if let [section, name, rest @ ..] = &problem.path[..]
            && let Some(definition) = self.find(section, name)
        {
            return self.report_in(definition, rest, problem, reach);
        }
        self.place(MAIN_FILE, (1, 1), problem, reach);
    }

    fn report_in(
        &mut self,
        Definition { file, entry }: Definition,
        path: &[String],
        problem: &Problem,
        reach: Reach,
    ) {
        let at = entry.value.follow(path).0.or(entry.at).filter(|_| self.diagnostics.len() < MAX_PLACED);
        self.place(&file.name, file.document.position(at.unwrap_or_default()), problem, reach);
    }

    fn place(&mut self, file: &str, (line, column): (usize, usize), problem: &Problem, reach: Reach) {
        let help = if self.diagnostics.len() < MAX_PLACED { help_for(problem) } else { None };
        self.diagnostics.push(Diagnostic {
            file: file.to_owned(),
            line,
            column,
            message: problem.message.clone(),
            help,
            reach,
        });
    }
}

/// A broken file spoils only its own chains, unless it seems to hold what other chains could depend on.
pub fn reach_of_file(file: &ProjectFile) -> Reach {
    let shared = |line: &str| DATA_SECTIONS.iter().chain(&SETTINGS).any(|key| line.starts_with(key));
    if file.name == MAIN_FILE || file.document.text.lines().any(shared) {
        Reach::Project
    } else {
        Reach::File
    }
}
