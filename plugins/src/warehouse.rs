//! A project's data: its model and sources, and the engine that works on them.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use chains::{Outcome, Problem, StepContext, StepError, Variables};
use engine::{
    Actor, CancelOnDrop, Cluster, Context, Engine, Host, Model, Progress, Report, Template,
    arrow::array::RecordBatch, definition::Definitions, destination::Destination, source::Source,
};
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::{
    bridge::{RunVariables, chain_problem, step_error, summary},
    connection::{ConnectionDef, Connections},
    destinations::DestinationDef,
    sources::{Databases, Post, SourceDef},
};

/// Supplies `sys.runs` and the like. Without `rows`, only the columns are wanted.
pub trait SystemTables: Send + Sync {
    fn table(&self, name: &str, rows: bool) -> engine::Result<Option<RecordBatch>>;
}

/// What outlives the edits of a project.
pub struct State {
    root: PathBuf,
    folder: PathBuf,
    system: Box<dyn SystemTables>,
    cluster: Option<&'static dyn Cluster>,
    /// Whether databases are asked again for the fields that are left to them.
    pub refreshes: AtomicBool,
    writer: Mutex<Option<Arc<Engine>>>,
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl State {
    /// `root` is the project's folder, and `folder` that of its state.
    pub fn new(
        root: PathBuf,
        folder: PathBuf,
        system: Box<dyn SystemTables>,
        cluster: Option<&'static dyn Cluster>,
    ) -> Arc<Self> {
        Arc::new(Self {
            root,
            folder,
            system,
            cluster,
            refreshes: AtomicBool::default(),
            writer: Mutex::default(),
            turns: Mutex::default(),
        })
    }

    /// The engine is opened for writing by the first change, so only under the project's lock.
    fn engine(&self, actor: &Actor) -> engine::Result<Arc<Engine>> {
        let mut writer = self.writer.lock();
        Ok(match &*writer {
            Some(engine) => Arc::clone(engine),
            None if *actor == Actor::Onlooker => Arc::new(Engine::read_only(&self.folder)),
            None => Arc::clone(writer.insert(Arc::new(Engine::open(&self.folder)?))),
        })
    }
}

/// One version of a project's data definitions.
pub struct Warehouse {
    pub model: Model,
    pub connections: Connections,
    views: IndexMap<String, Template>,
    /// By name in lower case.
    sources: HashMap<String, SourceDef>,
    destinations: IndexMap<String, DestinationDef>,
    state: Arc<State>,
}

/// The warehouse as the engine sees it.
pub(crate) struct Surroundings<'a> {
    pub warehouse: &'a Warehouse,
    pub rows: bool,
}

impl Host for Surroundings<'_> {
    fn source(&self, name: &str) -> engine::Result<Box<dyn Source + '_>> {
        Ok(self.warehouse.source(name)?.open(name, self.warehouse.root(), false))
    }

    fn destination<'a>(
        &'a self,
        name: &str,
        context: Context<'a>,
    ) -> engine::Result<Box<dyn Destination + 'a>> {
        let missing = || engine::Problem::new(format!("there is no destination `{name}`"));
        self.warehouse.destinations.get(name).ok_or_else(missing)?.open(
            name,
            self.warehouse.root(),
            &self.warehouse.connections,
            context,
        )
    }

    fn system_table(&self, name: &str) -> engine::Result<Option<RecordBatch>> {
        self.warehouse.state.system.table(name, self.rows)
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        self.warehouse.state.cluster
    }
}

impl Warehouse {
    /// An empty post to a source with `push`.
    pub fn post(&self, source: &str) -> engine::Result<Post> {
        let name = self.model.source(source)?.name.clone();
        let def = self.source(&name)?.clone();
        Post::new(name, def, self.root())
    }

    /// It is fit to run only if there is no problem. `definitions` gets its sources from `sources`.
    pub fn build(
        state: Arc<State>,
        connections: &IndexMap<String, ConnectionDef>,
        mut sources: IndexMap<String, SourceDef>,
        destinations: IndexMap<String, DestinationDef>,
        mut definitions: Definitions,
        samples: Variables,
    ) -> (Self, Vec<Problem>) {
        let samples = RunVariables(samples);
        let (connections, mut problems) = Connections::build(connections, &state.root);
        definitions.destinations =
            destinations.iter().map(|(name, def)| (name.clone(), def.outlet())).collect();
        let refresh = state.refreshes.load(Ordering::Relaxed);
        let databases = Databases {
            connections: &connections,
            definitions: &definitions,
            samples: &samples,
            state: &state.folder,
            refresh,
        };
        problems.extend(databases.bind(&mut sources));
        for (name, source) in &sources {
            problems.extend(source.check(name, &samples));
            definitions.sources.insert(name.clone(), source.psa());
        }
        let sources = sources.into_iter().map(|(name, source)| (name.to_lowercase(), source)).collect();
        let mut empty = Self {
            model: Model::default(),
            connections,
            views: definitions.views.clone(),
            sources,
            destinations,
            state,
        };
        let (model, more) =
            Model::build(&definitions, &samples, &Surroundings { warehouse: &empty, rows: false });
        problems.extend(DestinationDef::check_all(&empty.destinations, &model, &empty.connections, &samples));
        empty.sources.values_mut().for_each(|source| source.s3 = model.s3.clone());
        (Self { model, ..empty }, problems.into_iter().chain(more).map(chain_problem).collect())
    }

    pub fn root(&self) -> &std::path::Path {
        &self.state.root
    }

    /// The names of the tables that a view's SQL mentions.
    pub fn read_by(&self, view: &str) -> impl Iterator<Item = &str> + use<'_> {
        let words =
            self.views.get(view).map_or("", |sql| &sql.0).split(|c: char| !c.is_alphanumeric() && c != '_');
        words.filter_map(|word| Some(self.model.table(word).ok()?.name.as_str()))
    }

    pub(crate) fn source(&self, name: &str) -> Result<&SourceDef, engine::Problem> {
        let missing = || engine::Problem::new(format!("there is no source `{name}`"));
        self.sources.get(&name.to_lowercase()).ok_or_else(missing)
    }

    /// Calls the engine, and blocks. Any actor but an onlooker needs the project's lock.
    pub fn operate<T>(
        &self,
        actor: &Actor,
        variables: &Variables,
        cancel: &AtomicBool,
        operation: impl FnOnce(&Engine, Context<'_>) -> engine::Result<T>,
    ) -> engine::Result<T> {
        let (variables, host) =
            (RunVariables(variables.clone()), Surroundings { warehouse: self, rows: true });
        let context = Context {
            model: &self.model,
            variables: &variables,
            host: &host,
            actor,
            cancel,
            progress: &drop,
        };
        tokio::task::block_in_place(|| operation(&*self.state.engine(actor)?, context))
    }

    /// For a dry run.
    pub(crate) fn look<T>(
        &self,
        variables: &Variables,
        operation: impl FnOnce(&Engine, Context<'_>) -> engine::Result<T>,
    ) -> Result<T, StepError> {
        self.operate(&Actor::Onlooker, variables, &AtomicBool::new(false), operation).map_err(step_error)
    }

    /// Calls the engine on another thread, and passes a stop of the step on to it.
    async fn apart<T: Send + 'static>(
        self: &Arc<Self>,
        step: &StepContext,
        actor: Actor,
        operation: impl FnOnce(&Engine, Context<'_>) -> engine::Result<T> + Send + 'static,
    ) -> Result<T, StepError> {
        let (warehouse, variables, cancel) =
            (Arc::clone(self), Arc::clone(&step.variables), CancelOnDrop::default());
        let flag = Arc::clone(&cancel.0);
        let mut work =
            tokio::task::spawn_blocking(move || warehouse.operate(&actor, &variables, &flag, operation));
        let joined = tokio::select! {
            joined = &mut work => joined,
            () = step.stopped() => {
                drop(cancel);
                work.await
            }
        };
        match joined.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result.map_err(step_error),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_)) => Err(StepError::stopped()),
        }
    }

    /// A step that only reads. On a stop it is left behind, as it has nothing to roll back.
    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        step: &StepContext,
        operation: impl FnOnce(&Engine, Context<'_>) -> engine::Result<T> + Send + 'static,
    ) -> Result<T, StepError> {
        step.interruptible(self.apart(step, Actor::Onlooker, operation)).await
    }

    /// A step that changes `object`.
    pub(crate) async fn change(
        self: &Arc<Self>,
        step: &StepContext,
        object: &str,
        operation: impl FnOnce(&Engine, Context<'_>) -> engine::Result<Report> + Send + 'static,
    ) -> Result<Outcome, StepError> {
        // The engine would also make it wait, but out of reach of a cancel or a timeout.
        let turn = Arc::clone(self.state.turns.lock().entry(object.to_lowercase()).or_default());
        let _turn = step.interruptible(async { Ok(turn.lock().await) }).await?;
        let actor = Actor::Step { run: engine::RunId(step.run.id.0), key: step.key.clone() };
        let meter = Arc::clone(&step.meter);
        let progress = move |progress| match progress {
            Progress::Stage(units) => meter.begin(units),
            Progress::Done { units, rows } => meter.advance(units, rows),
        };
        let metered = move |engine: &Engine, context: Context<'_>| {
            operation(engine, Context { progress: &progress, ..context })
        };
        let report = self.apart(step, actor, metered).await?;
        report.notes.iter().for_each(|note| step.log.line(note));
        let mut message = summary(&report);
        if let Some(failure) = report.failure {
            return Err(StepError { message: failure.reason, help: failure.help });
        }
        let notes: Vec<_> = report.notes.iter().filter(|note| **note != message).collect();
        notes.iter().take(MAX_NOTES).for_each(|note| message += &format!("\n{note}"));
        if notes.len() > MAX_NOTES {
            message += &format!("\nand {} more lines in the log", notes.len() - MAX_NOTES);
        }
        Ok(Outcome { rows: Some(report.rows), ..Outcome::said(message) })
    }
}

/// How many of a report's notes go into the step's message as well.
const MAX_NOTES: usize = 3;
