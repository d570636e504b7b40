//! Arithmetic on integers and decimals that fails on overflow, where DataFusion's wraps around.

use datafusion::{
    arrow::{compute::kernels::numeric, datatypes::DataType},
    common::{ScalarValue, config::ConfigOptions, internal_err, tree_node::Transformed},
    error::Result,
    logical_expr::{
        BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF,
        ScalarUDFImpl, Signature, Volatility, lit,
    },
    optimizer::AnalyzerRule,
    physical_expr_common::datum::apply,
};

use crate::fit::check_precision;

#[derive(Debug)]
pub struct CheckedArithmetic;

impl AnalyzerRule for CheckedArithmetic {
    fn name(&self) -> &str {
        "checked_arithmetic"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        super::rewrite(plan, |expr, schema| {
            let is_arithmetic = match &expr {
                Expr::BinaryExpr(binary) => NAMES.iter().any(|(operator, _)| *operator == binary.op),
                other => matches!(other, Expr::Negative(_)),
            };
            if !is_arithmetic {
                return Ok(Transformed::no(expr));
            }
            let result = expr.get_type(schema)?;
            let is_exact =
                |operand: &Expr| operand.get_type(schema).is_ok_and(|of| of.is_integer() || of.is_decimal());
            let (operator, operands) = match expr {
                Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_exact(&left) && is_exact(&right) => {
                    (op, vec![*left, *right])
                }
                Expr::Negative(value) if result.is_integer() => {
                    (Operator::Minus, vec![lit(ScalarValue::new_zero(&result)?), *value])
                }
                other => return Ok(Transformed::no(other)),
            };
            Ok(Transformed::yes(ScalarUDF::from(Checked::new(operator, result)).call(operands)))
        })
    }
}

const NAMES: [(Operator, &str); 4] = [
    (Operator::Plus, "checked_add"),
    (Operator::Minus, "checked_subtract"),
    (Operator::Multiply, "checked_multiply"),
    (Operator::Divide, "checked_divide"),
];

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Checked {
    operator: Operator,
    pub result: DataType,
    signature: Signature,
}

impl Checked {
    fn new(operator: Operator, result: DataType) -> Self {
        Self { operator, result, signature: Signature::any(2, Volatility::Immutable) }
    }

    pub fn named(name: &str, result: DataType) -> Option<Self> {
        NAMES.iter().find(|(_, known)| *known == name).map(|(operator, _)| Self::new(*operator, result))
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        NAMES.iter().find(|(operator, _)| *operator == self.operator).map_or("checked", |(_, name)| name)
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [left, right] = call.args.as_slice() else { return internal_err!("arithmetic has two operands") };
        let kernel = match self.operator {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            Operator::Multiply => numeric::mul,
            _ => numeric::div,
        };
        apply(left, right, |left, right| {
            kernel(left, right).and_then(|result| check_precision(&result).map(|()| result))
        })
    }
}
