//! The operator that reads segments, here or on a cluster.

use std::{fmt, sync::Arc};

use datafusion::{
    arrow::{array::RecordBatch, datatypes::SchemaRef},
    common::{Statistics, stats::Precision, tree_node::TreeNodeRecursion},
    error::Result as DataFusionResult,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
        execution_plan::{Boundedness, EmissionType},
        stream::RecordBatchStreamAdapter,
    },
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    equalities::Equalities,
    piece::{Output, Piece},
};
use crate::{
    error::{Error, Result},
    spread::{pack, unpack},
};

/// One partition of a scan. It carries its segments' bitmaps, so deleted rows stay deleted wherever it is read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lane {
    pub outputs: Vec<Output>,
    pub equalities: Equalities,
    pub pieces: Vec<Piece>,
}

impl Lane {
    fn rows(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.segment.len()).sum()
    }

    fn read(self) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let Self { outputs, equalities, pieces } = self;
        let schema = Output::schema(&outputs);
        let read = move |piece: Piece| {
            let segment = equalities.narrow(piece.segment)?;
            Piece { segment, ..piece }.read(outputs.clone(), Arc::clone(&schema))
        };
        pieces.into_iter().map(read).flatten_ok().map(Result::flatten)
    }
}

/// If `plan` is a scan: each of its partitions, packed for [`read_lane`].
pub fn lanes_of(plan: &dyn ExecutionPlan) -> Option<Result<Vec<Vec<u8>>>> {
    Some(plan.downcast_ref::<ScanExec>()?.lanes.iter().map(pack).collect())
}

pub fn read_lane(packed: &[u8]) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let lane: Lane = unpack(packed)?;
    lane.pieces.iter().take(1).try_for_each(|piece| piece.segment.file.shelf.check_shared())?;
    Ok(lane.read())
}

/// The stored rows that a plan reads.
pub fn scanned_rows(plan: &dyn ExecutionPlan) -> u64 {
    let own = plan.downcast_ref::<ScanExec>().into_iter().flat_map(|scan| &scan.lanes).map(Lane::rows);
    own.chain(plan.children().into_iter().map(|child| scanned_rows(&**child))).sum()
}

#[derive(Debug)]
pub struct ScanExec {
    lanes: Vec<Lane>,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub fn new(schema: SchemaRef, lanes: Vec<Lane>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(lanes.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { lanes, properties: Arc::new(properties) }
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ScanExec: segments={}", self.lanes.iter().map(|lane| lane.pieces.len()).sum::<usize>())
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// The rows are counted from the bitmaps. The files' column statistics also cover killed rows,
    /// so none are given.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> DataFusionResult<Arc<Statistics>> {
        let asked = self
            .lanes
            .iter()
            .enumerate()
            .filter(|(index, _)| args.partition().is_none_or(|asked| asked == *index));
        let rows: u64 = asked.map(|(_, lane)| lane.rows()).sum();
        let rows = Precision::Exact(rows as usize);
        let rows =
            if self.lanes.iter().all(|lane| lane.equalities.is_empty()) { rows } else { rows.to_inexact() };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> DataFusionResult<SendableRecordBatchStream> {
        let batches = self.lanes[partition].clone().read().map(|read| read.map_err(Error::into));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::iter(batches))))
    }
}
