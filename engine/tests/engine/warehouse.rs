//! An engine with definitions, and sources that deliver from memory.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, atomic::AtomicBool},
};

use deltachain_engine::{
    Actor, Cluster, Context, Engine, FailPoints, Grain, Host, LoadMode, Model, Piece, RecordMode, Report,
    Result, RunId, Template, Variables,
    arrow::{
        array::{Int64Array, RecordBatch},
        util::display::array_value_to_string,
    },
    definition::{ClusterDef, Definitions, DtpDef, FieldDef, Names, PsaDef, StorageDef, StoreDef},
    destination::Destination,
    source::{Delivery, Intake, Source, SourceRows},
};
use indexmap::IndexMap;
use tempfile::TempDir;

/// A mode and the three integer fields that every source here has.
pub type Image = (RecordMode, [Option<i64>; 3]);

/// Deliveries that stay available, like the files in a folder.
#[derive(Debug, Clone, Default)]
pub struct Inbox {
    pub files: Vec<Vec<Image>>,
    /// What `replace-request` reads.
    pub correction: Vec<Image>,
}

fn deliver(intake: &mut dyn Intake, rows: &[Image], marks: BTreeMap<String, String>) -> Result<()> {
    let mut stretches = Vec::new();
    for rows in rows.chunks(4.max(rows.len() / 24)) {
        let column =
            |field: usize| Arc::new(rows.iter().map(|row| row.1[field]).collect::<Int64Array>()) as _;
        let modes = Some(rows.iter().map(|row| row.0 as u8).collect());
        let mut stretch = intake.stretch();
        stretch.write(SourceRows { columns: (0..3).map(column).collect(), modes, faults: Vec::new() })?;
        stretches.push(stretch.finish()?);
    }
    intake.deliver(Delivery { file: marks.keys().next().cloned(), stretches, marks }).map(drop)
}

impl Source for Inbox {
    fn load(&self, intake: &mut dyn Intake) -> Result<()> {
        for (number, rows) in self.files.iter().enumerate() {
            if !intake.marks().contains_key(&number.to_string()) {
                deliver(intake, rows, [(number.to_string(), String::new())].into())?;
            }
        }
        Ok(())
    }

    fn load_replacement(&self, _: &Path, intake: &mut dyn Intake) -> Result<()> {
        deliver(intake, &self.correction, BTreeMap::new())
    }

    fn can_repeat(&self, _: &BTreeMap<String, String>) -> bool {
        true
    }
}

/// Where a warehouse keeps its files and does its work, if not at home.
#[derive(Clone, Default)]
pub struct Site {
    pub storage: Option<String>,
    /// With its scheduler's address. It gets all work, however small.
    pub cluster: Option<(&'static dyn Cluster, String)>,
}

#[derive(Default)]
pub struct Surroundings {
    site: Site,
    pub inboxes: BTreeMap<String, Inbox>,
}

impl Host for Surroundings {
    fn source(&self, name: &str) -> Result<Box<dyn Source + '_>> {
        Ok(Box::new(self.inboxes.get(name).cloned().unwrap_or_default()))
    }

    fn destination<'a>(&'a self, name: &str, _: Context<'a>) -> Result<Box<dyn Destination + 'a>> {
        unreachable!("there is no destination `{name}`")
    }

    fn system_table(&self, _: &str) -> Result<Option<RecordBatch>> {
        Ok(None)
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self.site.cluster.as_ref()?.0)
    }
}

impl Variables for Surroundings {
    fn expand(&self, text: &str) -> Result<Vec<Piece>, String> {
        Ok(vec![Piece::Text(text.to_owned())])
    }

    fn save(&self) -> String {
        String::new()
    }

    fn restore(&self, _: &str) -> Result<Box<dyn Variables>, String> {
        Ok(Box::new(Self::default()))
    }
}

#[derive(serde::Deserialize)]
struct Project {
    sources: IndexMap<String, SourceDef>,
    stores: IndexMap<String, StoreDef>,
    dtps: IndexMap<String, DtpDef>,
}

#[derive(serde::Deserialize)]
struct SourceDef {
    delta: deltachain_engine::DeltaProcess,
    fields: IndexMap<String, FieldDef>,
    key_figures: Option<Names>,
}

fn model(yaml: &str, around: &Surroundings) -> Model {
    let Project { sources, stores, dtps } = serde_yaml::from_str(yaml).unwrap();
    let psa =
        |SourceDef { delta, fields, key_figures }| PsaDef { fields, delta, key_figures, renamed_from: None };
    let sources = sources.into_iter().map(|(name, def)| (name, psa(def))).collect();
    let Site { storage, cluster } = around.site.clone();
    let storage = StorageDef { url: storage.map(Template), ..StorageDef::default() };
    let cluster = cluster.map(|(_, address)| ClusterDef { scheduler: Template(address), min_rows: Some(0) });
    let definitions = Definitions { sources, stores, dtps, storage, cluster, ..Definitions::default() };
    let (model, problems) = Model::build(&definitions, around, around);
    assert_eq!(problems, [], "{yaml}");
    model
}

pub struct Warehouse {
    pub model: Model,
    pub around: Surroundings,
    engine: Option<Engine>,
    grain: Grain,
    home: TempDir,
}

impl Warehouse {
    pub fn at(site: Site, yaml: &str, grain: Grain) -> Self {
        let around = Surroundings { site, inboxes: BTreeMap::new() };
        let mut warehouse =
            Self { model: model(yaml, &around), around, engine: None, grain, home: TempDir::new().unwrap() };
        warehouse.restart(FailPoints::default());
        warehouse
    }

    pub fn define(&mut self, yaml: &str) {
        self.model = model(yaml, &self.around);
    }

    pub fn restart(&mut self, fail_points: FailPoints) {
        self.engine = None;
        self.engine = Some(Engine::open_with(self.home.path(), fail_points, self.grain).unwrap());
    }

    pub fn inbox(&mut self, source: &str) -> &mut Inbox {
        self.around.inboxes.entry(source.to_owned()).or_default()
    }

    fn act<T>(&self, actor: Actor, operation: impl FnOnce(&Engine, Context<'_>) -> T) -> T {
        let (around, cancel) = (&self.around, &AtomicBool::new(false));
        let context = Context {
            model: &self.model,
            variables: around,
            host: around,
            actor: &actor,
            cancel,
            progress: &drop,
        };
        operation(self.engine.as_ref().unwrap(), context)
    }

    pub fn step<T>(&self, run: i64, name: &str, operation: impl FnOnce(&Engine, Context<'_>) -> T) -> T {
        self.act(Actor::Step { run: RunId(run), key: format!("{run} {name}") }, operation)
    }

    pub fn by_hand<T>(&self, operation: impl FnOnce(&Engine, Context<'_>) -> T) -> T {
        self.act(Actor::Person { user: "test".to_owned(), command: "test".to_owned() }, operation)
    }

    pub fn load(&self, run: i64, source: &str) -> Result<Report> {
        let inbox = self.around.source(source)?;
        self.step(run, source, |engine, context| {
            engine.load(context, source, &*inbox, LoadMode::Delta, &Default::default())
        })
    }

    /// Each row as its cells with commas between them, sorted.
    pub fn query(&self, sql: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for rows in
            self.by_hand(|engine, context| engine.query(context, &Template(sql.to_owned()), None)).unwrap()
        {
            let rows = rows.unwrap();
            let cells =
                |row| rows.columns().iter().map(move |column| array_value_to_string(column, row).unwrap());
            lines.extend((0..rows.num_rows()).map(|row| cells(row).collect::<Vec<_>>().join(",")));
        }
        lines.sort();
        lines
    }
}
