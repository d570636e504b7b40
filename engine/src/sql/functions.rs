//! Our own functions in a plan that is sent to other machines. By their names alone, they would be taken
//! for DataFusion's, whose `sum` wraps around.

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use serde::{Deserialize, Serialize};

use super::{checked::Checked, date_trunc::DateTrunc, sum::CheckedSum};
use crate::{
    error::{Error, Result},
    spread::{pack, unpack},
};

#[derive(Serialize, Deserialize)]
enum Scalar {
    DateTrunc,
    /// With the type of its result.
    Checked(String),
}

/// Empty unless it is ours.
pub fn encode_scalar(function: &ScalarUDF) -> Result<Vec<u8>> {
    match function.inner().downcast_ref::<Checked>() {
        Some(checked) => pack(&Scalar::Checked(checked.result.to_string())),
        None if function.inner().is::<DateTrunc>() => pack(&Scalar::DateTrunc),
        None => Ok(Vec::new()),
    }
}

pub fn decode_scalar(name: &str, bytes: &[u8]) -> Result<ScalarUDF> {
    Ok(match unpack(bytes)? {
        Scalar::DateTrunc => DateTrunc::default().into(),
        Scalar::Checked(result) => Checked::named(name, result.parse()?)
            .ok_or_else(|| Error::Computation(format!("there is no function `{name}`")))?
            .into(),
    })
}

/// Empty unless it is ours.
pub fn encode_aggregate(function: &AggregateUDF) -> Result<Vec<u8>> {
    if function.inner().is::<CheckedSum>() { pack(&()) } else { Ok(Vec::new()) }
}

pub fn decode_aggregate(bytes: &[u8]) -> Result<AggregateUDF> {
    unpack(bytes).map(|()| CheckedSum::default().into())
}
