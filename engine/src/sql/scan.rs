//! Segments as a table for queries.

use std::{collections::HashSet, fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringViewArray},
        datatypes::{Field, Int64Type, Schema, SchemaRef},
    },
    catalog::{Session, TableProvider},
    common::{
        self, ScalarValue, Statistics, ToDFSchema, pruning::PruningStatistics, stats::Precision,
        tree_node::TreeNodeRecursion,
    },
    error::Result as DataFusionResult,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{Expr, TableProviderFilterPushDown, TableType, utils::conjunction},
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_optimizer::pruning::PruningPredicateBuilder,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
        execution_plan::{Boundedness, EmissionType},
        stream::RecordBatchStreamAdapter,
    },
};
use itertools::Itertools;

use super::equalities::Equalities;
use crate::{
    error::{Error, Result},
    field::FieldType,
    ids::RequestId,
    mode::{RecordMode, flip_signs},
    storage::{BATCH_ROWS, Segment},
    table::{Column, Hidden, batch},
    value::Value,
};

#[derive(Debug, Clone)]
pub enum Output {
    Field(Column),
    /// A field that shows with its sign reversed in X and R rows.
    KeyFigure(Column),
    Request,
    Record,
    Mode,
}

impl Output {
    fn field(&self) -> Field {
        let (name, field_type) = match self {
            Self::Field(column) | Self::KeyFigure(column) => (column.name.as_str(), column.field_type()),
            Self::Request => ("_request", FieldType::Int),
            Self::Record => ("_record", FieldType::Int),
            Self::Mode => ("_mode", FieldType::Text),
        };
        Field::new(name, field_type.arrow(), true)
    }
}

/// A segment, with its request and the number of that request's rows before it.
#[derive(Debug, Clone)]
pub struct Piece {
    pub segment: Segment,
    pub request: RequestId,
    pub offset: u64,
}

#[derive(Debug, Clone)]
pub struct Scan {
    pub outputs: Vec<Output>,
    pub pieces: Vec<Piece>,
}

impl Scan {
    fn read(
        outputs: Vec<Output>,
        schema: SchemaRef,
        piece: Piece,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let stored = |output: &Output| match output {
            Output::Field(column) | Output::KeyFigure(column) => Some(column.clone()),
            _ => None,
        };
        let needs_mode = outputs.iter().any(|output| matches!(output, Output::KeyFigure(_) | Output::Mode));
        let columns =
            outputs.iter().filter_map(stored).chain(needs_mode.then(|| Hidden::Mode.column())).collect_vec();
        let mut done = piece.offset as i64;
        Ok(piece.segment.read(&columns, BATCH_ROWS)?.map(move |read| {
            let read = read?;
            let (rows, first) = (read.num_rows(), done + 1);
            done += rows as i64;
            let modes = || read.column(read.num_columns() - 1).as_primitive::<Int64Type>().values();
            let mut stored = 0..;
            let mut next = || read.column(stored.next().unwrap_or_default());
            let column = |output: &Output| -> Result<ArrayRef> {
                Ok(match output {
                    Output::Field(_) => Arc::clone(next()),
                    Output::KeyFigure(_) => flip_signs(next(), modes())?,
                    Output::Request => Arc::new(Int64Array::from_value(piece.request.0, rows)),
                    Output::Record => Arc::new(Int64Array::from_iter_values(first..first + rows as i64)),
                    Output::Mode => Arc::new(StringViewArray::from_iter_values(
                        modes().iter().map(|&code| RecordMode::from_code(code).letter()),
                    )),
                })
            };
            batch(&schema, outputs.iter().map(column).try_collect()?, rows)
        }))
    }

    /// One end of each piece's range in a column, NULL where it is not known.
    fn ends(&self, column: &common::Column, end: fn((Value, Value)) -> Value) -> Option<ArrayRef> {
        match self.outputs.iter().find(|output| *output.field().name() == column.name)? {
            Output::Field(column) => {
                let ends =
                    self.pieces.iter().map(|piece| piece.segment.bounds(column).map_or(Value::Null, end));
                Value::column(&ends.collect_vec(), column.field_type()).ok()
            }
            Output::Request => {
                Some(Arc::new(Int64Array::from_iter_values(self.pieces.iter().map(|piece| piece.request.0))))
            }
            _ => None,
        }
    }
}

impl PruningStatistics for Scan {
    fn min_values(&self, column: &common::Column) -> Option<ArrayRef> {
        self.ends(column, |bounds| bounds.0)
    }

    fn max_values(&self, column: &common::Column) -> Option<ArrayRef> {
        self.ends(column, |bounds| bounds.1)
    }

    fn num_containers(&self) -> usize {
        self.pieces.len()
    }

    fn null_counts(&self, _: &common::Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &common::Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

#[async_trait]
impl TableProvider for Scan {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.outputs.iter().map(Output::field).collect_vec()))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let mut pieces = self.pieces.clone();
        if let Some(filter) = conjunction(filters.to_vec()).filter(|_| pieces.len() > 1) {
            let filter = session.create_physical_expr(filter, &self.schema().to_dfschema()?)?;
            if let Some(pruning) =
                PruningPredicateBuilder::new().with_file_schema(self.schema()).build(filter)
            {
                let mut needed = pruning.prune(self)?.into_iter();
                pieces.retain(|_| needed.next() != Some(false));
            }
        }
        // A count is answered from the bitmaps, which must not hide that a file is gone.
        pieces
            .iter()
            .unique_by(|piece| &piece.segment.file.name)
            .try_for_each(|piece| piece.segment.file.open().map(drop))?;

        let rows: u64 = pieces.iter().map(|piece| piece.segment.len()).sum();
        let lanes = session
            .config()
            .target_partitions()
            .min(pieces.len())
            .min(rows as usize / (4 * BATCH_ROWS))
            .max(1);
        let mut partitions = vec![(0, Vec::new()); lanes];
        for piece in pieces {
            if let Some((load, pieces)) = partitions.iter_mut().min_by_key(|(load, _)| *load) {
                *load += piece.segment.len();
                pieces.push(piece);
            }
        }
        let outputs = projection.map_or_else(
            || self.outputs.clone(),
            |kept| kept.iter().map(|&index| self.outputs[index].clone()).collect(),
        );
        let schema = Self { outputs: outputs.clone(), pieces: Vec::new() }.schema();
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(lanes),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        // `_record` counts the rows that come out, so none may be left out before.
        let is_numbered = outputs.iter().any(|output| matches!(output, Output::Record));
        let fields = outputs.iter().filter_map(|output| match output {
            Output::Field(column) if !is_numbered => Some(column),
            _ => None,
        });
        let equalities = Equalities::among(filters, &fields.collect_vec());
        Ok(Arc::new(ScanExec { outputs, equalities, partitions, properties: Arc::new(properties) }))
    }
}

#[derive(Debug)]
struct ScanExec {
    outputs: Vec<Output>,
    equalities: Equalities,
    /// Each with its number of live rows.
    partitions: Vec<(u64, Vec<Piece>)>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "ScanExec: segments={}",
            self.partitions.iter().map(|(_, pieces)| pieces.len()).sum::<usize>()
        )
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
            .partitions
            .iter()
            .enumerate()
            .filter(|(index, _)| args.partition().is_none_or(|asked| asked == *index));
        let rows: u64 = asked.map(|(_, (rows, _))| rows).sum();
        let rows = Precision::Exact(rows as usize);
        let rows = if self.equalities.is_empty() { rows } else { rows.to_inexact() };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> DataFusionResult<SendableRecordBatchStream> {
        let (outputs, schema) = (self.outputs.clone(), self.schema());
        let pieces = self.partitions[partition].1.clone().into_iter();
        let equalities = self.equalities.clone();
        let read = move |piece: Piece| {
            let segment = equalities.narrow(piece.segment)?;
            Scan::read(outputs.clone(), Arc::clone(&schema), Piece { segment, ..piece })
        };
        let batches = pieces.map(read).flatten_ok();
        let batches = batches.map(|read| read.flatten().map_err(Error::into));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::iter(batches))))
    }
}
