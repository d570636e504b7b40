//! Brings a column to a field's type: rounded half away from zero, and never wrapped or cut.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, AsArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Decimal64Type, Decimal128Type, Decimal256Type, Float64Type},
    error::ArrowError,
    util::display::FormatOptions,
};

use crate::{
    error::{Error, Result},
    field::FieldType,
};

/// Arrow's default is NULL for a value that does not fit.
const STRICT: CastOptions<'static> = CastOptions { safe: false, format_options: FormatOptions::new() };

pub fn strict_cast(column: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(column, to, &STRICT)
}

pub fn fit(column: &ArrayRef, field_type: FieldType) -> Result<ArrayRef> {
    let cast = || {
        let rounded = match (column.data_type(), field_type) {
            (from, FieldType::Int) if from.is_decimal() => strict_cast(column, &DataType::Decimal128(38, 0))?,
            (from, FieldType::Int) if from.is_floating() => {
                let floats = strict_cast(column, &DataType::Float64)?;
                Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round))
            }
            _ => Arc::clone(column),
        };
        let fitted = strict_cast(&rounded, &field_type.arrow())?;
        check_precision(&fitted)?;
        Ok(one_zero(fitted))
    };
    cast().map_err(|cause: ArrowError| {
        Error::Computation(format!("a value does not fit {field_type}: {}", Error::from(cause)))
    })
}

/// As [`fit`], for stored values, which are known to fit the type that they have.
pub fn widen(column: &ArrayRef, field_type: FieldType) -> Result<ArrayRef> {
    match (column.data_type(), field_type.arrow()) {
        (own, wanted) if *own == wanted => Ok(Arc::clone(column)),
        (&DataType::Decimal64(digits, scale), _) => {
            let wide = column.as_primitive::<Decimal64Type>().unary::<_, Decimal128Type>(i128::from);
            widen(&(Arc::new(wide.with_data_type(DataType::Decimal128(digits, scale))) as _), field_type)
        }
        (&DataType::Decimal128(digits, scale), wanted @ DataType::Decimal128(more, same))
            if more >= digits && same == scale =>
        {
            Ok(Arc::new(column.as_primitive::<Decimal128Type>().clone().with_data_type(wanted)))
        }
        _ => fit(column, field_type),
    }
}

/// A float has two zeros, which would be two keys.
pub fn one_zero(column: ArrayRef) -> ArrayRef {
    match column.as_primitive_opt::<Float64Type>() {
        Some(floats) => Arc::new(floats.unary::<_, Float64Type>(|value| value + 0.0)),
        None => column,
    }
}

/// Arrow's decimal kernels only notice when the machine's integer overflows.
pub fn check_precision(column: &ArrayRef) -> Result<(), ArrowError> {
    match *column.data_type() {
        DataType::Decimal128(digits, _) => {
            column.as_primitive::<Decimal128Type>().validate_decimal_precision(digits)
        }
        DataType::Decimal256(digits, _) => {
            column.as_primitive::<Decimal256Type>().validate_decimal_precision(digits)
        }
        _ => Ok(()),
    }
}
