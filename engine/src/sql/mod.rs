//! SQL, through DataFusion. Every session is built here, with the defaults mended that would give
//! wrong results.

mod checked;
mod date_trunc;
mod equalities;
mod expression;
pub mod functions;
mod microseconds;
mod piece;
mod scan;
pub mod scan_exec;
mod sum;
mod text;

use std::sync::{Arc, LazyLock};

use datafusion::{
    common::{
        DFSchema,
        tree_node::{Transformed, TransformedResult, TreeNode},
    },
    error::Result as DataFusionResult,
    execution::{
        FunctionRegistry, SessionState, SessionStateBuilder,
        memory_pool::FairSpillPool,
        runtime_env::{RuntimeEnv, RuntimeEnvBuilder},
    },
    logical_expr::{
        Expr, LogicalPlan, LogicalPlanBuilder, expr_rewriter::NamePreserver, utils::merge_schema,
    },
    optimizer::analyzer::{Analyzer, type_coercion::TypeCoercion},
    prelude::SessionConfig,
};
pub use expression::{Expression, Frame, Scope};
pub use piece::{Output, Piece};
pub use scan::Scan;
pub use text::{Text, quoted};
use tokio::runtime::{Builder, Runtime};

use crate::memory::Memory;

const STACK: usize = 16 << 20;

/// A session with no tables. Past `memory`, its sorts and aggregations go to disk and its joins fail.
pub fn session(memory: Memory) -> SessionState {
    static BASE: LazyLock<SessionState> = LazyLock::new(|| {
        let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        config.options_mut().sql_parser.parse_float_as_decimal = true;
        let mut rules = Analyzer::new().rules;
        rules.push(Arc::new(microseconds::Microseconds));
        rules.push(Arc::new(TypeCoercion::new()));
        rules.push(Arc::new(checked::CheckedArithmetic));
        let mut state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(pool(Memory::default()))
            .with_default_features()
            .with_analyzer_rules(rules)
            .build();
        // Registering only puts a function in a map.
        let _ = state.register_udaf(Arc::new(sum::CheckedSum::default().into()));
        let _ = state.register_udf(Arc::new(date_trunc::DateTrunc::default().into()));
        state
    });
    let mut state = BASE.clone();
    if memory != Memory::default() {
        state = SessionStateBuilder::new_from_existing(state).with_runtime_env(pool(memory)).build();
    }
    state.mark_start_execution();
    state
}

fn pool(memory: Memory) -> Arc<RuntimeEnv> {
    let pool = Arc::new(FairSpillPool::new(memory.for_queries()));
    RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().unwrap_or_default()
}

/// Queries have threads of their own, so a large one never holds up the caller's runtime.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = Builder::new_multi_thread().thread_name("sql").thread_stack_size(STACK).build();
        runtime.unwrap_or_else(|cause| panic!("cannot start threads for SQL: {cause}"))
    });
    &RUNTIME
}

/// Rewrites every expression of a plan from the leaves up, and keeps the names of its columns.
fn rewrite(
    plan: LogicalPlan,
    mend: impl Fn(Expr, &DFSchema) -> DataFusionResult<Transformed<Expr>>,
) -> DataFusionResult<LogicalPlan> {
    let node = |plan: LogicalPlan| {
        let mut schema = merge_schema(&plan.inputs());
        if let LogicalPlan::TableScan(scan) = &plan {
            schema
                .merge(&DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?);
        }
        let names = NamePreserver::new(&plan);
        let expression = |expr: Expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(|expr| mend(expr, &schema))?.update_data(|expr| name.restore(expr)))
        };
        plan.map_expressions(expression)?.map_data(|plan| match plan {
            // It would keep the types that its values had before.
            LogicalPlan::Values(list) => LogicalPlanBuilder::values(list.values)?.build(),
            other => other.recompute_schema(),
        })
    };
    plan.transform_up_with_subqueries(node).data()
}
