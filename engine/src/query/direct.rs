//! `source.NAME`: a source read now. Planning only notes what the query needs of it, so that the source
//! is then asked for no more.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::{
    arrow::{array::RecordBatch, datatypes::SchemaRef},
    catalog::{Session, TableProvider},
    error::Result as DataFusionResult,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType},
    physical_plan::{
        ExecutionPlan,
        stream::RecordBatchStreamAdapter,
        streaming::{PartitionStream, StreamingTableExec},
    },
};
use parking_lot::Mutex;

use crate::{
    context::Context,
    error::Result,
    intake::peek,
    selection::{Selection, ValueSet},
    table::{ColumnId, Table, schema},
    value::Value,
};

/// The readings of sources that a plan waits for.
pub type Readings = Arc<Mutex<Vec<Arc<Reading>>>>;

#[derive(Debug)]
pub struct Direct {
    pub source: Arc<Table>,
    pub readings: Readings,
}

#[derive(Debug)]
pub struct Reading {
    source: Arc<Table>,
    schema: SchemaRef,
    selection: Selection,
    limit: Option<usize>,
    rows: OnceLock<Vec<RecordBatch>>,
}

impl Reading {
    pub fn fetch(&self, context: Context<'_>) -> Result<()> {
        let rows = peek(context, &self.source, self.selection.clone(), self.limit)?;
        self.rows.get_or_init(|| rows);
        Ok(())
    }
}

impl PartitionStream for Reading {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self.rows.get().cloned().unwrap_or_default().into_iter().map(Ok);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), futures::stream::iter(rows)))
    }
}

impl Direct {
    /// Values of one field, outside which the filter cannot hold.
    fn condition(&self, filter: &Expr) -> Option<(ColumnId, ValueSet)> {
        let operands = |column: &Expr, constant: &Expr| {
            let field = self.source.field(&column.try_as_col()?.name).ok()?;
            let constant =
                constant.as_literal().filter(|value| value.data_type() == field.field_type().arrow())?;
            Some((
                field.id.clone(),
                Value::try_from(constant.clone()).ok().filter(|value| *value != Value::Null)?,
            ))
        };
        match filter {
            Expr::InList(test) if !test.negated => {
                let listed: Vec<_> =
                    test.list.iter().map(|item| operands(&test.expr, item)).collect::<Option<_>>()?;
                Some((listed.first()?.0.clone(), ValueSet::of(listed.into_iter().map(|(_, value)| value))))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                let ((field, one), (same, other)) = (self.condition(left)?, self.condition(right)?);
                (field == same).then(|| (field, one.or(&other)))
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (field, value) = operands(left, right)?;
                let values = match op {
                    Operator::Eq => ValueSet::of([value]),
                    Operator::Gt | Operator::GtEq => ValueSet::between(Some(value), None),
                    Operator::Lt | Operator::LtEq => ValueSet::between(None, Some(value)),
                    _ => return None,
                };
                Some((field, values))
            }
            _ => None,
        }
    }
}

#[async_trait]
impl TableProvider for Direct {
    fn schema(&self) -> SchemaRef {
        schema(&self.source.fields)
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
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let reading = Arc::new(Reading {
            source: Arc::clone(&self.source),
            schema: self.schema(),
            selection: filters.iter().filter_map(|filter| self.condition(filter)).collect(),
            limit: limit.filter(|_| filters.is_empty()),
            rows: OnceLock::new(),
        });
        self.readings.lock().push(Arc::clone(&reading));
        Ok(Arc::new(StreamingTableExec::try_new(self.schema(), vec![reading], projection, [], false, None)?))
    }
}
