//! The engine's part on the machines of a cluster. They have no catalog, and commit nothing.

use std::sync::{Arc, atomic::AtomicBool};

use serde::de::IgnoredAny;

pub use crate::sql::{
    functions::{decode_aggregate, decode_scalar, encode_aggregate, encode_scalar},
    scan_exec::{lanes_of, read_lane},
};
pub use crate::storage::shed;
use crate::{
    dtp::Consignment,
    error::{Error, Result},
    reconcile::KeyPartition,
    report::Failure,
    spread::{Answer, Docket, Trade, Unit, pack, unpack},
    storage::{Folder, Writer},
};

/// Does a unit of work, and blocks. Each call writes files under new names, so a unit may be done twice.
/// It fails if the files are out of reach, so that the other units are given up. Any other failure is its answer.
pub fn perform(unit: &[u8], cancel: &AtomicBool) -> Result<Vec<u8>> {
    let answer = unpack(unit).and_then(|(docket, IgnoredAny): (Docket, _)| match docket.trade {
        Trade::Transfer => attempt::<Consignment>(unit, cancel),
        Trade::Reconcile => attempt::<KeyPartition>(unit, cancel),
    });
    answer.or_else(|error| match error {
        Error::Io { .. } | Error::Damaged { .. } => Err(error),
        _ => pack(&Answer::<()>::Err(Failure::from(error))),
    })
}

fn attempt<U: Unit>(unit: &[u8], cancel: &AtomicBool) -> Result<Vec<u8>> {
    let (Docket { shelf, grain, memory, .. }, unit): (Docket, U) = unpack(unit)?;
    shelf.check_shared()?;
    let folder = Folder::away(grain);
    let writer = Writer::new(&folder, Arc::new(shelf), cancel, &drop, memory);
    let result = unit.perform(&writer)?;
    pack(&Answer::Ok((result, writer.hand_over()?)))
}
