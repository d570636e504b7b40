//! DataFusion casts to timestamps in nanoseconds, which end in 2262. Ours reach 9999-12-31.

use datafusion::{
    arrow::datatypes::{DataType, TimeUnit},
    common::{config::ConfigOptions, tree_node::Transformed},
    error::Result,
    logical_expr::{Cast, Expr, LogicalPlan, TryCast},
    optimizer::AnalyzerRule,
};

#[derive(Debug)]
pub struct Microseconds;

impl AnalyzerRule for Microseconds {
    fn name(&self) -> &str {
        "microseconds"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        super::rewrite(plan, |expr, _| {
            let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
                &expr
            else {
                return Ok(Transformed::no(expr));
            };
            let DataType::Timestamp(TimeUnit::Nanosecond, zone) = field.data_type() else {
                return Ok(Transformed::no(expr));
            };
            let (value, micros) = (value.clone(), DataType::Timestamp(TimeUnit::Microsecond, zone.clone()));
            Ok(Transformed::yes(match expr {
                Expr::Cast(_) => Expr::Cast(Cast::new(value, micros)),
                _ => Expr::TryCast(TryCast::new(value, micros)),
            }))
        })
    }
}
