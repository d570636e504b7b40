//! A `date_trunc` under which a date stays a date, and 9999-12-31 does not overflow.

use std::sync::LazyLock;

use datafusion::{
    arrow::datatypes::DataType,
    common::{ScalarValue, exec_err, plan_err},
    error::Result,
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility},
};

use crate::{calendar::Period, error::Error, field::FieldType};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct DateTrunc(Signature);

impl Default for DateTrunc {
    fn default() -> Self {
        Self(Signature::user_defined(Volatility::Immutable))
    }
}

impl ScalarUDFImpl for DateTrunc {
    fn name(&self) -> &str {
        "date_trunc"
    }

    fn aliases(&self) -> &[String] {
        static ALIASES: LazyLock<[String; 1]> = LazyLock::new(|| ["datetrunc".to_owned()]);
        &*ALIASES
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let types: Vec<_> = arguments.iter().map(FieldType::nearest).collect();
        match types[..] {
            [Some(FieldType::Text), Some(FieldType::Date)] => Ok(vec![DataType::Utf8, DataType::Date32]),
            [Some(FieldType::Text), Some(FieldType::Timestamp | FieldType::Text) | None] => {
                Ok(vec![DataType::Utf8, FieldType::Timestamp.arrow()])
            }
            _ => {
                plan_err!("date_trunc takes a period and a date or timestamp, as in date_trunc('month', day)")
            }
        }
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.coerce_types(arguments)?.swap_remove(1))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [ColumnarValue::Scalar(ScalarValue::Utf8(Some(unit))), values] = call.args.as_slice() else {
            return exec_err!("the period of date_trunc must be a constant, such as 'month'");
        };
        let period: Period = unit.parse().map_err(Error::Computation)?;
        Ok(ColumnarValue::Array(period.truncate(&values.to_array(call.number_rows)?)?))
    }
}
