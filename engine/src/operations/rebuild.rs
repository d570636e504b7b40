//! `rebuild`: computes a store afresh from its feeders, under today's definitions.

use std::slice;

use datafusion::arrow::compute::kernels::cmp::distinct;
use itertools::Itertools;

use super::{activate::activate, delete_request::show};
use crate::{
    context::Context,
    draft::Draft,
    dtp::refeed_all,
    engine::Engine,
    error::{Error, Result},
    field::FieldType,
    fit::fit,
    ledger::Ledger,
    parallel,
    report::Report,
    snapshot::Object,
    storage::Segment,
    table::{Column, Kind, Table},
    value::Value,
};

impl Engine {
    /// For a source, it only takes over changed types, if the loaded rows fit them.
    pub fn rebuild(&self, context: Context<'_>, name: &str) -> Result<Report> {
        let table = context.model.object(name)?;
        self.change_any(context, |draft| {
            let mut report = Report::default();
            if table.kind == Kind::Psa {
                let psa = retyped(&draft, table, &mut report)?;
                return draft.commit(&[&psa], report);
            }
            let sources =
                context.model.dtps_into(name).map(|dtp| &dtp.source).unique_by(|source| &source.name);
            let sources: Vec<Object> =
                sources.map(|source| retyped(&draft, source, &mut report)).try_collect()?;
            let mut store = draft.object_as_defined(table)?;
            refeed_all(&draft, &mut store, &sources, &mut report)?;

            report.note(format!("rebuilt `{}`", store.name));
            if table.kind.is_destination() {
                store.head.outbox.get_or_insert_default().rewrite = true;
                report.note("the next run of its DTP sends the result");
            }
            report.rows = 0;
            if store.table.defers() {
                activate(&draft, &mut store, &mut report)?;
                report.note(format!("`{}`: {}", store.name, report.changes.unwrap_or_default()));
            } else {
                show(&draft, &mut store, &mut report)?;
            }
            let psas = sources.iter().filter(|source| source.table.kind == Kind::Psa);
            let ledgers: Vec<&Ledger> = psas.chain([&store]).map(|object| &object.ledger).collect();
            draft.commit(&ledgers, report)
        })
    }
}

/// A feeder under today's definition. A PSA's files stay as they are, and are converted as they are read.
fn retyped(draft: &Draft<'_>, table: &Table, report: &mut Report) -> Result<Object> {
    let mut psa = draft.object_as_defined(table)?;
    let Some(breach) = psa.breach().filter(|_| table.kind == Kind::Psa) else { return draft.object(table) };
    let stored = draft.object_as_stored(table)?.table;
    let retyped = psa.table.fields.iter().filter_map(|new| {
        stored
            .fields
            .iter()
            .find(|old| old.id == new.id && old.field_type() != new.field_type())
            .map(|old| (old, new))
    });
    for ((old, new), (request, part)) in retyped.cartesian_product(psa.deliveries()) {
        let checked =
            parallel::map(&draft.segments(part.rows)?, true, |segment| check_fit(segment, old, new));
        checked.map_err(|cause| match cause {
            Error::Computation(cause) => Error::refused(
                format!(
                    "`{}` in request {} of `{}` does not fit its new type: {cause}",
                    new.spelling, request.id, psa.name
                ),
                format!(
                    "take the edit back; `deltachain replace-request {} FILE` then corrects the old rows",
                    request.id
                ),
            ),
            other => other,
        })?;
    }
    psa.adopt_shape();
    report.note(format!("`{}` is read in its new types: {breach}", psa.name));
    Ok(psa)
}

/// Text may be spelled in many ways, but a number or a timestamp must come through whole.
fn check_fit(segment: &Segment, old: &Column, new: &Column) -> Result<()> {
    let read = |column: &Column| segment.read_all(slice::from_ref(column)).map(|rows| rows.column(0).clone());
    let converted = read(new)?;
    if new.def.round || [old, new].iter().any(|column| column.field_type() == FieldType::Text) {
        return Ok(());
    }
    let original = read(old)?;
    match distinct(&original, &fit(&converted, old.field_type())?)?.values().set_indices().next() {
        Some(row) => Err(Error::Computation(format!(
            "{} would lose digits, which only `round: true` allows",
            Value::at(&original, row)?
        ))),
        None => Ok(()),
    }
}
