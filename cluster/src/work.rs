//! The operator that does the engine's work. Ballista would run a leaf of ours whole in every task, so it
//! stands above a table in memory that lists the units, which Ballista does share out.

use std::{fmt, sync::Arc, time::Instant};

use datafusion::{
    arrow::{
        array::{AsArray, LargeBinaryArray, RecordBatch, UInt64Array},
        datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type},
    },
    common::{exec_datafusion_err, tree_node::TreeNodeRecursion},
    datasource::memory::MemorySourceConfig,
    error::{DataFusionError, Result},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
        execution_plan::{Boundedness, EmissionType},
        stream::RecordBatchStreamAdapter,
    },
};
use engine::CancelOnDrop;
use futures::{StreamExt, TryStreamExt, stream};

use crate::faults::carry;

/// Expressions are planned recursively.
const STACK: usize = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Task {
    /// A unit gives one row: its number, and its answer.
    Perform,
    /// A unit is a lane of a scan, and gives that lane's rows.
    Scan,
    /// Its input is rows, whose texts it copies out of the buffers that they share with other rows. Between
    /// stages, each batch is written with all the buffers that it points into.
    Shed,
}

#[derive(Debug)]
pub struct WorkExec {
    pub task: Task,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

/// Of the table of units, and of their answers.
pub fn numbered_schema() -> SchemaRef {
    let fields = [("number", DataType::UInt64), ("bytes", DataType::LargeBinary)];
    Arc::new(Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec()))
}

fn numbered_row(number: usize, bytes: &[u8]) -> Result<RecordBatch> {
    let (number, bytes) = (UInt64Array::from(vec![number as u64]), LargeBinaryArray::from(vec![bytes]));
    Ok(RecordBatch::try_new(numbered_schema(), vec![Arc::new(number), Arc::new(bytes)])?)
}

pub fn numbered_rows(rows: &RecordBatch) -> Vec<(usize, Vec<u8>)> {
    let (numbers, bytes) = (rows.column(0).as_primitive::<UInt64Type>(), rows.column(1).as_binary::<i64>());
    (0..rows.num_rows()).map(|row| (numbers.value(row) as usize, bytes.value(row).to_vec())).collect()
}

impl WorkExec {
    /// Each unit is a partition.
    pub fn of<'a>(
        task: Task,
        schema: SchemaRef,
        units: impl Iterator<Item = (usize, &'a Vec<u8>)>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let partitions = units.map(|(number, unit)| Ok(vec![numbered_row(number, unit)?]));
        let partitions = partitions.collect::<Result<Vec<_>>>()?;
        Ok(Self::above(task, schema, MemorySourceConfig::try_new_exec(&partitions, numbered_schema(), None)?))
    }

    pub fn above(task: Task, schema: SchemaRef, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        if task == Task::Shed {
            return Arc::new(Self { task, properties: Arc::clone(input.properties()), input });
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { task, input, properties: Arc::new(properties) })
    }
}

/// The work has a thread of its own, and is cancelled when this future is dropped.
async fn perform(number: usize, unit: Vec<u8>) -> Result<RecordBatch> {
    tracing::info!(unit = number, "unit begun");
    let (cancel, began, (answer, answered)) =
        (CancelOnDrop::default(), Instant::now(), tokio::sync::oneshot::channel());
    let flag = Arc::clone(&cancel.0);
    std::thread::Builder::new()
        .stack_size(STACK)
        .spawn(move || answer.send(engine::executor::perform(&unit, &flag)).is_ok())?;
    let answer = answered
        .await
        .map_err(|_| exec_datafusion_err!("a unit of work has crashed; see the executor's log"))?
        .map_err(carry)?;
    tracing::info!(unit = number, took = ?began.elapsed(), "unit done");
    numbered_row(number, &answer)
}

impl DisplayAs for WorkExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WorkExec: {:?}", self.task)
    }
}

impl ExecutionPlan for WorkExec {
    fn name(&self) -> &str {
        "WorkExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![self.task == Task::Shed]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::above(self.task, self.schema(), children.swap_remove(0)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context)?;
        let units = |input: SendableRecordBatchStream| {
            input
                .map_ok(|rows| stream::iter(numbered_rows(&rows)).map(Ok::<_, DataFusionError>))
                .try_flatten()
        };
        let read = |(number, lane): (usize, Vec<u8>)| async move {
            tracing::info!(lane = number, "scan begun");
            Ok(stream::iter(engine::executor::read_lane(&lane).map_err(carry)?).map_err(carry))
        };
        let rows = match self.task {
            Task::Perform => units(input).and_then(|(number, unit)| perform(number, unit)).boxed(),
            Task::Scan => units(input).and_then(read).try_flatten().boxed(),
            Task::Shed => input.map(|rows| Ok(engine::executor::shed(&rows?)?)).boxed(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
