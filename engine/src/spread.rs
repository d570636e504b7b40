//! Sends units of work to a cluster. A unit goes from files to files, so it carries only their descriptions.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use datafusion::{config::ConfigOptions, execution::SendableRecordBatchStream, physical_plan::ExecutionPlan};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    error::{Error, Result},
    memory::Memory,
    progress::Progress,
    report::{Failure, counted},
    storage::{Grain, Shelf, Writer},
};

/// Both sides must be the same program.
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Work is cut into about so many units, unless they would be very small or very large.
const USUAL_UNITS: u64 = 16;
/// A unit reads no more than so many files' worth of rows, where the work allows it.
const MOST_FILES: u64 = 4;

/// Other machines that run this program. `scheduler` is the address from the project's settings.
pub trait Cluster: Send + Sync {
    /// Has [`executor::perform`](crate::executor::perform) called on each unit, at least once, and gives one
    /// answer for each, in order. While it waits it calls `proceed`, and gives up if that fails.
    fn perform(
        &self,
        scheduler: &str,
        units: Vec<Vec<u8>>,
        proceed: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Vec<u8>>>;

    /// Sets how a query over so many rows must be planned for [`Self::query`].
    fn configure(&self, options: &mut ConfigOptions, rows: u64);

    /// `None` if the plan has an operator that cannot be spread over machines.
    fn query(
        &self,
        scheduler: &str,
        plan: Arc<dyn ExecutionPlan>,
        rows: u64,
    ) -> Result<Option<SendableRecordBatchStream>>;
}

/// The `cluster` setting.
#[derive(Debug, Clone)]
pub struct ClusterSetting {
    pub scheduler: String,
    pub min_rows: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Trade {
    Transfer,
    Reconcile,
}

/// What an executor can be given.
pub trait Unit: Serialize + DeserializeOwned {
    const TRADE: Trade;
    type Result: Serialize + DeserializeOwned;

    fn perform(self, writer: &Writer<'_>) -> Result<Self::Result>;
}

/// It stands before the unit.
#[derive(Serialize, Deserialize)]
pub struct Docket {
    pub trade: Trade,
    pub shelf: Shelf,
    pub grain: Grain,
    pub memory: Memory,
}

/// A unit's result, and the names of the files that were written for it.
pub type Answer<T> = std::result::Result<(T, Vec<String>), Failure>;

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(&(VERSION, value))
        .map_err(|cause| Error::Computation(format!("cannot send the work to the cluster: {cause}")))
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let cause = match rmp_serde::from_slice::<(String, T)>(bytes) {
        Ok((version, value)) if version == VERSION => return Ok(value),
        Ok((version, _)) => format!("one is {version}, and the other {VERSION}"),
        Err(cause) => cause.to_string(),
    };
    Err(Error::refused(
        format!("an executor and the project's deltachain do not understand each other: {cause}"),
        "run the same version on all machines",
    ))
}

/// Who does some work: it is written through the writer, and goes to the cluster if it is large.
pub type Hands<'a> = (&'a Writer<'a>, Option<&'a Spread<'a>>);

/// The cluster of one operation.
pub struct Spread<'a> {
    pub cluster: &'a dyn Cluster,
    pub setting: &'a ClusterSetting,
    performed: AtomicU64,
}

impl<'a> Spread<'a> {
    pub fn new(cluster: &'a dyn Cluster, setting: &'a ClusterSetting) -> Self {
        Self { cluster, setting, performed: 0.into() }
    }

    pub fn is_worth(&self, rows: u64) -> bool {
        rows >= self.setting.min_rows.max(1)
    }

    /// About how many of `rows` rows a unit should have.
    pub fn unit_rows(rows: u64, grain: Grain) -> u64 {
        (rows / USUAL_UNITS).clamp(grain.file_rows as u64, MOST_FILES * grain.file_rows as u64)
    }

    /// The results in the order of `units`, which have `rows` rows in all. Their files become `writer`'s.
    pub fn perform<U: Unit>(&self, units: &[U], rows: u64, writer: &Writer<'_>) -> Result<Vec<U::Result>> {
        writer.flush()?;
        (writer.progress)(Progress::Stage(1));
        let docket = Docket {
            trade: U::TRADE,
            shelf: Shelf::clone(&writer.shelf),
            grain: writer.grain(),
            memory: writer.memory.of_one_core(),
        };
        let packed = units.iter().map(|unit| pack(&(&docket, unit))).collect::<Result<_>>()?;
        let answers = self.cluster.perform(&self.setting.scheduler, packed, &|| writer.proceed());
        let take = |answer: &Vec<u8>| {
            let (result, files) = unpack::<Answer<U::Result>>(answer)??;
            writer.adopt(files);
            Ok(result)
        };
        // All are taken, so that the files of the others go if one has failed.
        let results: Vec<_> = answers.inspect_err(|_| writer.expect_orphans())?.iter().map(take).collect();
        (writer.progress)(Progress::Done { units: 1, rows });
        self.performed.fetch_add(units.len() as u64, Ordering::Relaxed);
        results.into_iter().collect()
    }

    pub fn has_worked(&self) -> bool {
        self.performed.load(Ordering::Relaxed) > 0
    }

    /// A line for the step's log, if the cluster has had any work.
    pub fn note(&self) -> Option<String> {
        let units = self.performed.load(Ordering::Relaxed);
        (units > 0).then(|| format!("{} of work ran on the cluster", counted(units, "unit")))
    }
}
