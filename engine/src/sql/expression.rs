//! Expressions over the rows of a DTP, planned as queries are.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::{
    arrow::{
        array::{ArrayRef, BooleanArray, new_null_array},
        buffer::BooleanBuffer,
        compute::FilterBuilder,
        datatypes::{DataType, SchemaRef},
    },
    common::{
        DFSchema,
        tree_node::{TreeNode, TreeNodeRecursion},
    },
    execution::SessionState,
    logical_expr::{EmptyRelation, Expr, LogicalPlan, Projection, Volatility, simplify::SimplifyContext},
    optimizer::simplify_expressions::ExprSimplifier,
    physical_expr::PhysicalExpr,
};
use itertools::Itertools;

use super::text::Text;
use crate::{
    error::{Error, Result},
    problem::Problem,
    table::{Column, batch, schema},
};

/// Some rows, with a place for each column of a [`Scope`]. Columns that nothing reads stay empty.
#[derive(Debug, Clone)]
pub struct Frame {
    pub columns: Vec<Option<ArrayRef>>,
    pub rows: usize,
}

impl Frame {
    fn map(&self, rows: usize, change: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<Self> {
        let columns = self.columns.iter().map(|column| column.as_ref().map(&change).transpose());
        Ok(Self { columns: columns.try_collect()?, rows })
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Result<Self> {
        let filter = FilterBuilder::new(&BooleanArray::new(mask.clone(), None)).optimize().build();
        self.map(filter.count(), |column| Ok(filter.filter(column)?))
    }

    pub fn slice(&self, start: usize, rows: usize) -> Result<Self> {
        self.map(rows, |column| Ok(column.slice(start, rows)))
    }

    pub fn get(&self, index: usize) -> Result<ArrayRef> {
        self.columns[index].clone().ok_or_else(|| Error::Computation(format!("column {index} was not read")))
    }
}

/// The columns that expressions can name.
pub struct Scope {
    state: SessionState,
    schema: Arc<DFSchema>,
    now: DateTime<Utc>,
}

pub struct Expression {
    /// The columns of the scope that it reads.
    pub inputs: Vec<usize>,
    pub data_type: DataType,
    /// Whether it can give another result for the same row.
    pub is_volatile: bool,
    /// As it was written, without regard to spaces and letter case.
    pub written: Expr,
    /// `None` if it is just its one input.
    computed: Option<(Arc<dyn PhysicalExpr>, SchemaRef)>,
}

impl Scope {
    pub fn new(columns: &[Column], now: DateTime<Utc>) -> Result<Self> {
        Ok(Self {
            now,
            state: super::session(Default::default()),
            schema: Arc::new(schema(columns).try_into()?),
        })
    }

    pub fn column(&self, index: usize) -> Expression {
        let field = self.schema.field(index);
        let written = datafusion::logical_expr::ident(field.name());
        Expression {
            inputs: vec![index],
            data_type: field.data_type().clone(),
            is_volatile: false,
            written,
            computed: None,
        }
    }

    pub fn compile(&self, text: &Text) -> Result<Expression> {
        let written = self.state.create_logical_expr_from_sql_expr(text.expression()?, &self.schema)?;
        let index = |column| self.schema.index_of_column(column);
        let inputs: Vec<usize> = written.column_refs().into_iter().map(index).try_collect()?;
        let inputs = inputs.into_iter().sorted().collect_vec();
        if let Expr::Column(_) = written {
            return Ok(self.column(inputs[0]));
        }
        let mut is_volatile = false;
        let mut spans_rows = false;
        written.apply(|expr| {
            match expr {
                Expr::ScalarFunction(call) => {
                    is_volatile |= call.func.signature().volatility != Volatility::Immutable
                }
                Expr::AggregateFunction(_)
                | Expr::WindowFunction(_)
                | Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_) => spans_rows = true,
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        if spans_rows {
            let problem = Problem::new("an expression sees one row, so it cannot aggregate or hold a query");
            return Err(problem.help("a datamart sums by itself, and `lookup` reads other stores").into());
        }

        let input_schema = Arc::new(self.schema.as_arrow().project(&inputs)?);
        let physical = self.plan(written.clone(), Arc::new(Arc::clone(&input_schema).try_into()?))?;
        let data_type = physical.data_type(&input_schema)?;
        let expression =
            Expression { inputs, data_type, is_volatile, written, computed: Some((physical, input_schema)) };
        // Some faults, such as an unknown period, only show in a call.
        let nothing = self.schema.fields().iter().map(|field| Some(new_null_array(field.data_type(), 0)));
        expression.evaluate(&Frame { columns: nothing.collect(), rows: 0 })?;
        Ok(expression)
    }

    fn plan(&self, expr: Expr, schema: Arc<DFSchema>) -> Result<Arc<dyn PhysicalExpr>> {
        let input =
            LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: Arc::clone(&schema) });
        let plan = LogicalPlan::Projection(Projection::try_new(vec![expr], Arc::new(input))?);
        let mended = self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?;
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&schema))
            .with_config_options(Arc::clone(self.state.config_options()))
            .with_query_execution_start_time(Some(self.now));
        let simplified =
            ExprSimplifier::new(context.build()).simplify(mended.expressions().swap_remove(0).unalias())?;
        Ok(self.state.create_physical_expr(simplified, &schema)?)
    }
}

impl Expression {
    /// The column that it copies, if it does no more.
    pub fn copied(&self) -> Option<usize> {
        self.computed.is_none().then(|| self.inputs[0])
    }

    pub fn evaluate(&self, frame: &Frame) -> Result<ArrayRef> {
        let mut inputs: Vec<ArrayRef> = self.inputs.iter().map(|&index| frame.get(index)).try_collect()?;
        match &self.computed {
            Some((physical, schema)) => {
                Ok(physical.evaluate(&batch(schema, inputs, frame.rows)?)?.into_array(frame.rows)?)
            }
            None => Ok(inputs.swap_remove(0)),
        }
    }
}
