//! A folder with one source, and the engine's side of its loads.

use std::{collections::BTreeMap, fs, path::PathBuf};

use chrono::{DateTime, Utc};
use deltachain_plugins::sources::SourceDef;
use engine::{
    Piece, RecordMode, RequestId, Result, Variables,
    arrow::util::display::{ArrayFormatter, FormatOptions},
    source::{Delivery, Fault, Intake, Source, SourceRows, Stretch, StretchWriter},
};
use parking_lot::Mutex;
use tempfile::TempDir;

pub struct Inbox {
    folder: TempDir,
    pub def: SourceDef,
    pub optional: bool,
    pub selection: String,
    pub takes_faults: bool,
    pub marks: BTreeMap<String, String>,
    pub last_delivery: Option<DateTime<Utc>>,
    pub notes: Mutex<Vec<String>>,
    /// Runs whenever rows are written, which is while a file is being read.
    pub while_reading: Box<dyn Fn() + Send + Sync>,
    stretches: Mutex<Vec<Vec<SourceRows>>>,
    /// Of the last load.
    pub deliveries: Vec<Delivery>,
}

impl Inbox {
    /// A source of the files in the inbox. `fields` is the inside of a YAML map.
    pub fn new(settings: &str, fields: &str) -> Self {
        let file = if settings.contains("file:") { "" } else { "file: inbox/*\n" };
        let def = serde_yaml::from_str(&format!("{file}{settings}\nfields: {{{fields}}}")).unwrap();
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("inbox")).unwrap();
        let (optional, selection, takes_faults, marks, last_delivery, notes, stretches, deliveries) =
            Default::default();
        let while_reading = Box::new(|| ());
        Self {
            folder,
            def,
            optional,
            selection,
            takes_faults,
            marks,
            last_delivery,
            notes,
            while_reading,
            stretches,
            deliveries,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("inbox").join(name)
    }

    pub fn put(&mut self, name: &str, content: impl AsRef<[u8]>) -> &mut Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Starts over, as if nothing had been loaded.
    pub fn forget(&mut self) {
        self.marks.clear();
        self.notes.get_mut().clear();
        self.stretches.get_mut().clear();
    }

    pub fn source(&self) -> Box<dyn Source> {
        self.def.open("orders", self.folder.path(), self.optional)
    }

    pub fn try_load(&mut self) -> Result<Vec<String>, String> {
        self.deliveries.clear();
        let outcome = self.source().load(self);
        outcome
            .map(|()| self.rows())
            .map_err(|error| format!("{error}\nhelp: {}", error.help().unwrap_or_default()))
    }

    /// The new rows, with `|` between their cells, and their mode in front unless it is blank.
    #[track_caller]
    pub fn load(&mut self) -> Vec<String> {
        match self.try_load() {
            Ok(rows) => rows,
            Err(message) => panic!("{message}"),
        }
    }

    /// Loads, and expects a refusal that says all of `words`.
    #[track_caller]
    pub fn refuses(&mut self, words: &[&str]) {
        let message = self.try_load().unwrap_err();
        assert!(words.iter().all(|word| message.contains(word)), "wanted {words:?} in: {message}");
    }

    pub fn replace_with(&mut self, name: &str) -> Result<Vec<String>> {
        self.deliveries.clear();
        self.source().load_replacement(&self.path(name), self).map(|()| self.rows())
    }

    pub fn batches(&self) -> Vec<SourceRows> {
        let stretches = self.stretches.lock();
        let named = self.deliveries.iter().flat_map(|delivery| &delivery.stretches);
        named.flat_map(|Stretch(index)| stretches[*index].clone()).collect()
    }

    pub fn rows(&self) -> Vec<String> {
        let options = FormatOptions::new().with_null("NULL");
        let mut rows = Vec::new();
        for SourceRows { columns, modes, .. } in self.batches() {
            let printers: Vec<_> =
                columns.iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
            for row in 0..columns[0].len() {
                let mode =
                    modes.as_ref().map_or("", |modes| RecordMode::from_code(modes.value(row)).letter());
                let cells: Vec<_> = printers.iter().map(|printer| printer.value(row).to_string()).collect();
                rows.push(format!("{mode}{}{}", if mode.is_empty() { "" } else { " " }, cells.join("|")));
            }
        }
        rows
    }

    pub fn faults(&self) -> Vec<Fault> {
        self.batches().into_iter().flat_map(|rows| rows.faults).map(|(_, fault)| fault).collect()
    }

    pub fn files(&self) -> Vec<&str> {
        self.deliveries.iter().filter_map(|delivery| delivery.file.as_deref()).collect()
    }
}

/// The rows of one file.
#[track_caller]
pub fn read(fields: &str, name: &str, content: impl AsRef<[u8]>) -> Vec<String> {
    Inbox::new("", fields).put(name, content).load()
}

/// Knows `${odd}`, whose value looks like a wildcard.
impl Variables for Inbox {
    fn expand(&self, text: &str) -> Result<Vec<Piece>, String> {
        let odd = || Piece::Value(engine::Literal::Text("*".into()));
        Ok(text.split("${odd}").flat_map(|text| [odd(), Piece::Text(text.into())]).skip(1).collect())
    }

    fn save(&self) -> String {
        String::new()
    }

    fn restore(&self, _: &str) -> Result<Box<dyn Variables>, String> {
        Err("sources restore no variables".into())
    }
}

impl Intake for Inbox {
    fn variables(&self) -> &dyn Variables {
        self
    }

    fn selection(&self) -> &str {
        &self.selection
    }

    /// Here a selection is the letters that it lets through.
    fn overlaps(&self, other: &str) -> bool {
        self.selection.is_empty()
            || other.is_empty()
            || other.contains(|letter| self.selection.contains(letter))
    }

    fn conditions(&self) -> Vec<engine::source::Condition> {
        Vec::new()
    }

    fn cancel(&self) -> &std::sync::atomic::AtomicBool {
        &deltachain_plugins::connection::NEVER
    }

    fn wanted(&self) -> engine::source::Wanted {
        engine::source::Wanted::Everything
    }

    fn position_of(&self, _: &str) -> Result<Option<String>> {
        unreachable!("files have no position")
    }

    fn memo(&self) -> Result<Vec<u64>> {
        unreachable!("files have no position")
    }

    fn advance(&mut self, _: String, _: Vec<u64>) -> Result<()> {
        unreachable!("files have no position")
    }

    fn restart(&mut self) {
        unreachable!("files have no position")
    }

    fn takes_faults(&self) -> bool {
        self.takes_faults
    }

    fn marks(&self) -> &BTreeMap<String, String> {
        &self.marks
    }

    fn mark(&mut self, key: String, value: String) {
        self.marks.insert(key, value);
    }

    fn last_delivery(&self) -> Option<DateTime<Utc>> {
        self.last_delivery
    }

    fn note(&self, line: String) {
        self.notes.lock().push(line);
    }

    fn stretch(&self) -> Box<dyn StretchWriter + '_> {
        Box::new(Writer(self, Vec::new()))
    }

    fn deliver(&mut self, delivery: Delivery) -> Result<RequestId> {
        self.marks.extend(delivery.marks.clone());
        self.deliveries.push(delivery);
        Ok(RequestId::default())
    }
}

struct Writer<'a>(&'a Inbox, Vec<SourceRows>);

impl StretchWriter for Writer<'_> {
    fn write(&mut self, rows: SourceRows) -> Result<()> {
        (self.0.while_reading)();
        self.1.push(rows);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Stretch> {
        let mut stretches = self.0.stretches.lock();
        stretches.push(self.1);
        Ok(Stretch(stretches.len() - 1))
    }
}
