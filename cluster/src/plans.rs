//! Which plans go to the cluster, and in what form. Ballista cuts a plan into tasks that share no memory,
//! and loses the order of rows in a shuffle. An operator that relies on either would give wrong rows.

use std::sync::Arc;

use ballista_core::{error::BallistaError, extension::SessionConfigExt};
use ballista_scheduler::planner::{DefaultDistributedPlanner, DistributedPlanner};
use datafusion::{
    common::{
        JoinType, plan_err,
        tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
    },
    config::ConfigOptions,
    error::Result,
    physical_plan::{
        ExecutionPlan, ExecutionPlanProperties, Partitioning,
        coalesce_partitions::CoalescePartitionsExec,
        empty::EmptyExec,
        joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode},
        placeholder_row::PlaceholderRowExec,
        repartition::RepartitionExec,
        sorts::{sort::SortExec, sort_preserving_merge::SortPreservingMergeExec},
        union::UnionExec,
        windows::{BoundedWindowAggExec, WindowAggExec},
    },
    prelude::{SessionConfig, SessionContext},
};
use datafusion_proto::{physical_plan::AsExecutionPlan, protobuf::PhysicalPlanNode};

use crate::{
    MESSAGE_BYTES,
    codec::Codec,
    work::{Task, WorkExec},
};

/// A query is cut into partitions of about so many rows.
const PARTITION_ROWS: u64 = 2 << 20;
const PARTITIONS: (u64, u64) = (4, 256);

/// These are right however their partitions are shared out.
const SAFE: &[&str] = &[
    "AggregateExec",
    "BoundedWindowAggExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "CrossJoinExec",
    "DataSourceExec",
    "EmptyExec",
    "FilterExec",
    "GlobalLimitExec",
    "InterleaveExec",
    "LocalLimitExec",
    "PlaceholderRowExec",
    "ProjectionExec",
    "SortExec",
    "SortExec(TopK)",
    "SortPreservingMergeExec",
    "UnionExec",
    "WindowAggExec",
    "WorkExec",
];

/// How a query over `rows` rows is planned: here, and again on the scheduler.
pub fn configure(options: &mut ConfigOptions, rows: u64) {
    options.execution.target_partitions = (rows / PARTITION_ROWS).clamp(PARTITIONS.0, PARTITIONS.1) as usize;
    let optimizer = &mut options.optimizer;
    optimizer.enable_round_robin_repartition = false;
    optimizer.enable_dynamic_filter_pushdown = false;
    optimizer.enable_join_dynamic_filter_pushdown = false;
    optimizer.enable_topk_dynamic_filter_pushdown = false;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    (optimizer.hash_join_single_partition_threshold, optimizer.hash_join_single_partition_threshold_rows) =
        (0, 0);
}

/// How the scheduler and the executors treat a plan: they leave its joins as they are.
pub fn session() -> SessionConfig {
    SessionConfig::new_with_ballista()
        .with_ballista_grpc_client_max_message_size(MESSAGE_BYTES as usize)
        .set_usize("ballista.optimizer.broadcast_join_threshold_bytes", 0)
        .set_usize("ballista.scheduler.max_partitions_per_task", 1)
}

/// What the scheduler is sent.
#[derive(Clone)]
pub struct Submission {
    pub plan: Vec<u8>,
    pub session: SessionConfig,
}

impl Submission {
    pub fn new(plan: Arc<dyn ExecutionPlan>, session: SessionConfig) -> Result<Self> {
        let mut bytes = Vec::new();
        PhysicalPlanNode::try_from_physical_plan(plan, &Codec::default())?.try_encode(&mut bytes)?;
        Ok(Self { plan: bytes, session })
    }

    /// `None` if the query must run on one machine.
    pub fn of_query(plan: Arc<dyn ExecutionPlan>, rows: u64) -> Result<Option<Self>> {
        let (plan, mut session) = (shed(&plan.transform_up(adapt).data()?), session());
        configure(session.options_mut(), rows);
        if plan.exists(|node| Ok(!is_safe(&**node)))? {
            return Ok(None);
        }
        let submission =
            Self::new(plan, session).and_then(|submission| submission.rehearse().map(|()| submission));
        Ok(submission.inspect_err(|cause| tracing::debug!("a query stays here: {cause}")).ok())
    }

    fn read_back(&self) -> Result<Arc<dyn ExecutionPlan>> {
        let context = SessionContext::new_with_config(self.session.clone()).task_ctx();
        PhysicalPlanNode::try_decode(&self.plan)?.try_into_physical_plan(&context, &Codec::default())
    }

    /// Cuts the plan into stages as the scheduler will, which optimizes each again, and looks at those as an
    /// executor gets them.
    fn rehearse(&self) -> Result<()> {
        let (job, options) = ("rehearsal".into(), self.session.options());
        let stages = DefaultDistributedPlanner::new().plan_query_stages(&job, self.read_back()?, options);
        for stage in stages.map_err(BallistaError::into_datafusion)? {
            let stage = Self::new(stage, self.session.clone())?.read_back()?;
            stage.apply(|node| {
                flaw(node)?.map_or(Ok(TreeNodeRecursion::Continue), |flaw| plan_err!("{flaw}"))
            })?;
        }
        Ok(())
    }
}

/// Makes a scan one that Ballista can share out, and keeps the texts small that end a stage. Ballista sees to
/// those of a hash repartitioning itself.
fn adapt(node: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    if let Some(lanes) = engine::executor::lanes_of(&*node) {
        return WorkExec::of(Task::Scan, node.schema(), lanes?.iter().enumerate()).map(Transformed::yes);
    }
    if node.is::<CoalescePartitionsExec>() || node.is::<SortPreservingMergeExec>() {
        return node.map_children(|input| Ok(Transformed::yes(shed(&input))));
    }
    Ok(Transformed::no(node))
}

fn shed(rows: &Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    WorkExec::above(Task::Shed, rows.schema(), Arc::clone(rows))
}

/// Why an operator would fail, hang or give wrong rows, inside a stage.
fn flaw(node: &Arc<dyn ExecutionPlan>) -> Result<Option<&'static str>> {
    let window_keys = (node.downcast_ref::<WindowAggExec>().map(WindowAggExec::partition_by_sort_keys))
        .or_else(|| {
            node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::partition_by_sort_keys)
        });
    // A task leaves the other branches of a union no partitions.
    let is_union_over = |is_touchy: fn(&dyn ExecutionPlan) -> bool| -> Result<bool> {
        Ok(node.is::<UnionExec>() && node.exists(|below| Ok(is_touchy(&**below)))?)
    };
    Ok(if node.is::<RepartitionExec>() {
        Some("every task would repartition its own share")
    } else if is_union_over(|below| below.is::<SortExec>())? {
        Some("a sort would panic in the tasks that have another branch of its union")
    } else if is_union_over(|below| below.is::<PlaceholderRowExec>() || below.is::<EmptyExec>())? {
        Some("the tasks of a union would differ in their metrics, and the scheduler would drop their reports")
    } else if window_keys.is_some_and(|keys| keys.is_err()) {
        Some("a window would not know the order of its rows")
    } else {
        None
    })
}

fn is_safe(node: &dyn ExecutionPlan) -> bool {
    let is_safe = if let Some(shuffle) = node.downcast_ref::<RepartitionExec>() {
        matches!(shuffle.partitioning(), Partitioning::Hash(..)) && node.output_ordering().is_none()
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        *join.partition_mode() == PartitionMode::Partitioned && !join.null_aware
    } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
        // The other kinds must know whether any partition has matched a row of the left side.
        matches!(
            join.join_type(),
            JoinType::Inner | JoinType::Right | JoinType::RightSemi | JoinType::RightAnti
        )
    } else {
        SAFE.contains(&node.name())
    };
    if !is_safe {
        tracing::debug!("a query stays here for its {}", node.name());
    }
    is_safe
}
