//! A project's objects and DTPs, with their names resolved. [`Model::build`] makes one.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{
    definition::{DtpDef, DtpMode, Read, StoreType, UpdateRule},
    memory::Memory,
    mode::DeltaProcess,
    problem::{Problem, Unknown},
    s3::Service,
    spread::ClusterSetting,
    storage::{BATCH_ROWS, Shelf},
    table::{Kind, Table},
    variables::Template,
};

/// All maps are by name in lower case.
#[derive(Debug, Clone, Default)]
pub struct Model {
    pub(crate) tables: IndexMap<String, Arc<Table>>,
    pub(crate) processes: IndexMap<String, DeltaProcess>,
    pub(crate) views: IndexMap<String, Template>,
    pub(crate) dtps: IndexMap<String, Dtp>,
    pub(crate) memory: Memory,
    /// The server that `s3://` stands for.
    pub s3: Service,
    /// Where the data files should be, if not in the state folder.
    pub(crate) storage: Option<Shelf>,
    pub(crate) cluster: Option<ClusterSetting>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dtp {
    pub name: String,
    pub def: DtpDef,
    pub source: Arc<Table>,
    pub target: Arc<Table>,
    pub(crate) flow: Flow,
}

/// What a DTP can carry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Flow {
    /// Requests that are the whole state of their selection.
    pub full_loads: bool,
    /// Requests that are not.
    pub changes: bool,
    /// After images with no before image.
    pub after_images: bool,
    pub additive: bool,
    /// X and R images.
    pub retractions: bool,
    /// Whether those come from a change log, and so repeat earlier rows exactly.
    pub logged: bool,
}

impl Flow {
    fn of(process: DeltaProcess) -> Self {
        Self {
            full_loads: process == DeltaProcess::Full,
            changes: process != DeltaProcess::Full,
            after_images: process.sends_after_images(),
            additive: process == DeltaProcess::Additive,
            retractions: process == DeltaProcess::BeforeAfter,
            logged: false,
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            full_loads: self.full_loads || other.full_loads,
            changes: self.changes || other.changes,
            after_images: self.after_images || other.after_images,
            additive: self.additive || other.additive,
            retractions: self.retractions || other.retractions,
            logged: self.logged || other.logged,
        }
    }
}

impl Dtp {
    pub fn is_delta(&self) -> bool {
        self.def.mode == DtpMode::Delta
    }

    pub fn sums(&self) -> bool {
        self.target.is(StoreType::Datamart) || self.def.update.values().any(|rule| *rule == UpdateRule::Sum)
    }

    /// Whether it only lines rows up, in a staging store that never folds them.
    pub(crate) fn appends(&self) -> bool {
        !self.target.is_keyed()
    }

    /// Whether its X and R images must cancel what it has written before.
    pub(crate) fn cancels(&self) -> bool {
        self.flow.retractions && self.is_delta() && !self.appends() && (self.flow.logged || self.sums())
    }

    /// Whether a delta of it reads a change log, as opposed to requests.
    pub(crate) fn follows_log(&self) -> bool {
        self.is_delta() && self.source.logs()
    }

    pub(crate) fn batch_rows(&self) -> usize {
        self.def.package_size.unwrap_or(BATCH_ROWS).clamp(1, BATCH_ROWS)
    }

    pub fn filter_moves(&self) -> bool {
        self.def.filter.values().any(|condition| condition.moves())
    }
}

impl Model {
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    pub fn dtps(&self) -> impl Iterator<Item = &Dtp> {
        self.dtps.values()
    }

    pub fn dtps_from(&self, source: &str) -> impl Iterator<Item = &Dtp> {
        let source = source.to_lowercase();
        self.dtps().filter(move |dtp| dtp.source.name.to_lowercase() == source)
    }

    pub fn dtps_into(&self, target: &str) -> impl Iterator<Item = &Dtp> {
        let target = target.to_lowercase();
        self.dtps().filter(move |dtp| dtp.target.name.to_lowercase() == target)
    }

    pub fn dtp(&self, name: &str) -> Result<&Dtp, Problem> {
        self.dtps.get(&name.to_lowercase()).ok_or_else(|| {
            Problem::new(format!("there is no DTP `{name}`"))
                .unknown(Unknown::new(name, self.dtps().map(|dtp| &dtp.name)))
        })
    }

    fn find(&self, name: &str, wanted: &str, fits: fn(Kind) -> bool) -> Result<&Arc<Table>, Problem> {
        match self.tables.get(&name.to_lowercase()) {
            Some(table) if fits(table.kind) => Ok(table),
            Some(table) => {
                Err(Problem::new(format!("`{}` is a {}, not a {wanted}", table.name, table.kind.noun())))
            }
            None => {
                let known = self.tables().filter(|table| fits(table.kind)).map(|table| &table.name);
                Err(Problem::new(format!("there is no {wanted} `{name}`")).unknown(Unknown::new(name, known)))
            }
        }
    }

    pub fn anything(&self, name: &str) -> Result<&Arc<Table>, Problem> {
        self.find(name, "source, store, view or destination", |_| true)
    }

    /// Something that can be read.
    pub fn table(&self, name: &str) -> Result<&Arc<Table>, Problem> {
        self.find(name, "source, store or view", |kind| !kind.is_destination())
    }

    /// A source, a store or a destination: something that has requests.
    pub fn object(&self, name: &str) -> Result<&Arc<Table>, Problem> {
        self.find(name, "source or store", |kind| kind != Kind::View)
    }

    pub fn source(&self, name: &str) -> Result<&Arc<Table>, Problem> {
        self.find(name, "source", |kind| kind == Kind::Psa)
    }

    pub fn store(&self, name: &str) -> Result<&Arc<Table>, Problem> {
        self.find(name, "store", |kind| matches!(kind, Kind::Store(_)))
    }

    /// A store or a destination.
    pub fn target(&self, name: &str) -> Result<&Arc<Table>, Problem> {
        self.find(name, "store", Kind::is_target)
    }

    pub(crate) fn process(&self, source: &Table) -> DeltaProcess {
        self.processes.get(&source.name.to_lowercase()).copied().unwrap_or_default()
    }

    /// The DTPs must not run in a circle.
    pub(crate) fn flow(&self, dtp: &Dtp) -> Flow {
        let offered = match dtp.source.kind {
            Kind::Psa => Flow::of(self.process(&dtp.source)),
            Kind::Store(StoreType::Staging) => self
                .dtps_into(&dtp.source.name)
                .map(|feeder| self.flow(feeder))
                .fold(Flow::default(), Flow::or),
            _ if dtp.follows_log() || dtp.def.read == Some(Read::Changelog) => {
                Flow { logged: true, ..Flow::of(DeltaProcess::BeforeAfter) }
            }
            _ => Flow::of(DeltaProcess::Full),
        };
        if dtp.is_delta() { offered } else { Flow { full_loads: true, changes: false, ..offered } }
    }
}
