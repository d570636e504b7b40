//! Segments as a table for queries.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::{
        array::{ArrayRef, BooleanArray, Int64Array},
        datatypes::SchemaRef,
    },
    catalog::{Session, TableProvider},
    common::{self, ScalarValue, ToDFSchema, pruning::PruningStatistics},
    error::Result as DataFusionResult,
    logical_expr::{Expr, TableProviderFilterPushDown, TableType, utils::conjunction},
    physical_optimizer::pruning::PruningPredicateBuilder,
    physical_plan::ExecutionPlan,
};
use itertools::Itertools;

use super::{
    equalities::Equalities,
    piece::{Output, Piece},
    scan_exec::{Lane, ScanExec},
};
use crate::{
    storage::{BATCH_ROWS, DataFile},
    value::Value,
};

#[derive(Debug, Clone)]
pub struct Scan {
    pub outputs: Vec<Output>,
    pub pieces: Vec<Piece>,
}

impl Scan {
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
        Output::schema(&self.outputs)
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
        if projection.is_some_and(Vec::is_empty) {
            let files = pieces.iter().map(|piece| &*piece.segment.file).unique_by(|file| &file.name);
            DataFile::check_presence(&files.collect_vec())?;
        }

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
        // `_record` counts the rows that come out, so none may be left out before.
        let is_numbered = outputs.iter().any(|output| matches!(output, Output::Record));
        let fields = outputs.iter().filter_map(|output| match output {
            Output::Field(column) if !is_numbered => Some(column),
            _ => None,
        });
        let equalities = Equalities::among(filters, &fields.collect_vec());
        let schema = Output::schema(&outputs);
        let lane = |(_, pieces)| Lane { outputs: outputs.clone(), equalities: equalities.clone(), pieces };
        Ok(Arc::new(ScanExec::new(schema, partitions.into_iter().map(lane).collect())))
    }
}
