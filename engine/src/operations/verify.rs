//! `verify`: checks the catalog, every data file, and each store's active data against its change log.

use datafusion::arrow::row::{RowConverter, SortField};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::{
    context::Context,
    definition::Outlet,
    engine::Engine,
    error::Result,
    export::inspect,
    ids::{CommitId, SetId},
    parallel,
    snapshot::{Object, Snapshot},
    storage::{BATCH_ROWS, Segment, strays},
    table::Kind,
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verification {
    pub files: u64,
    pub bytes: u64,
    /// The stores whose change log was replayed.
    pub stores: u64,
    /// The destinations whose table was compared with what was sent.
    pub destinations: u64,
    /// Files that the catalog does not know. They do no harm: a load is writing them, or a crash left them.
    pub orphans: u64,
    pub faults: Vec<String>,
}

impl Engine {
    pub fn verify(&self, context: Context<'_>) -> Result<Verification> {
        let _pin = self.folder.pin()?;
        let snapshot = self.snapshot(context)?;
        let mut found = Verification { faults: snapshot.catalog().faults()?, ..Verification::default() };

        for id in snapshot.object_ids() {
            let sets = || -> Result<()> {
                let (ledger, past) = (snapshot.ledger(id)?, snapshot.past_sets(id, CommitId::default())?);
                ledger.sets().chain(past).unique().try_for_each(|set| snapshot.segments(set).map(drop))
            };
            found.faults.extend(sets().err().map(|fault| format!("`{id}`: {fault}")));
        }
        let names = snapshot.catalog().file_names()?;
        found.orphans = strays(&snapshot.shelf, &names)?.len() as u64;
        let files = snapshot.catalog().files(&snapshot.shelf)?;
        (found.files, found.bytes) = (files.len() as u64, files.iter().map(|file| file.bytes()).sum());
        found.faults.extend(
            parallel::map(&files, true, |file| Ok(file.read_whole(&file.shelf).err()))?
                .into_iter()
                .flatten()
                .map(|fault| fault.to_string()),
        );

        // A damaged file would only be named again.
        for table in context
            .model
            .tables()
            .filter(|table| table.logs())
            .take_while(|_| found.faults.is_empty())
            .collect_vec()
        {
            let store = snapshot.object_as_stored(table)?;
            found.stores += 1;
            if !log_adds_up(&snapshot, &store)? {
                found.faults.push(format!(
                    "the active data of `{}` is not what its change log adds up to",
                    store.name
                ));
            }
        }
        let is_sound = found.faults.is_empty();
        for table in
            context.model.tables().filter(|table| is_sound && table.kind == Kind::Destination(Outlet::Table))
        {
            found.destinations += 1;
            let fault = inspect(&snapshot, &snapshot.object_as_defined(table)?);
            found.faults.extend(
                fault.unwrap_or_else(|cause| Some(format!("`{}` cannot be checked: {cause}", table.name))),
            );
        }
        Ok(found)
    }
}

/// Holds the sum of the rows' hashes before the log, plus its images', against the active rows'.
fn log_adds_up(snapshot: &Snapshot<'_>, store: &Object) -> Result<bool> {
    let fields = &store.table.fields;
    let digest = |segment: &Segment| {
        let converter = RowConverter::new(
            fields.iter().map(|field| SortField::new(field.field_type().arrow())).collect(),
        )?;
        let mut sum = 0_u128;
        for rows in segment.read(fields, BATCH_ROWS)? {
            let rows = converter.convert_columns(rows?.columns())?;
            sum = rows.iter().fold(sum, |sum, row| sum.wrapping_add(XxHash3_128::oneshot(row.data())));
        }
        Ok(if segment.mode().is_some_and(|mode| mode.retracts()) { sum.wrapping_neg() } else { sum })
    };
    let total = |sets: Vec<SetId>| -> Result<u128> {
        let segments: Vec<Segment> = sets
            .into_iter()
            .map(|set| snapshot.segments(set).map(|segments| segments.to_vec()))
            .flatten_ok()
            .try_collect()?;
        Ok(parallel::map(&segments, true, digest)?.into_iter().fold(0, u128::wrapping_add))
    };
    let start = match store.log.values().next() {
        _ if store.horizon.log <= store.head.generation => SetId::EMPTY,
        Some(first) => first.before,
        None => return Ok(true),
    };
    Ok(total([start].into_iter().chain(store.log.values().map(|entry| entry.images)).collect())?
        == total(vec![store.head.active])?)
}
