//! Tries the rows on a DTP's error stack again.

use itertools::Itertools;

use super::{
    carry::drop_outdated,
    compute::Attempt,
    route::{Job, Route},
};
use crate::{
    draft::Draft,
    error::Result,
    ids::SetId,
    ledger::{Part, Receipt},
    model::Dtp,
    report::{Report, counted},
    snapshot::Object,
    store::staging,
};

/// Rows that pass join their own request, right after its other rows, so they never beat newer data.
/// Counts them.
pub fn retry(
    draft: &Draft<'_>,
    dtp: &Dtp,
    source: &Object,
    target: &mut Object,
    report: &mut Report,
) -> Result<u64> {
    let mut retried = Vec::new();
    for stacks in target.stacks(&draft.dtp_id(dtp)).chunk_by(|(a, _), (b, _)| a.variables() == b.variables())
    {
        let route = Route::new(draft, dtp, source, &target.table, stacks[0].0.variables())?;
        let jobs: Vec<Job> =
            stacks.iter().map(|(request, part)| route.stack_job(request, part)).try_collect()?;
        let parts = route.compute(draft, &jobs, Attempt::Retry)?.parts;
        retried.extend(stacks.iter().map(|(request, part)| (request.id, part.place.clone())).zip(parts));
    }

    let (table, mut passed, mut left) = (target.table.clone(), 0, 0);
    for ((id, place), part) in retried {
        (passed, left) = (passed + part.count, left + part.stacked);
        let kept = staging::kept(draft, &table, target, &place, part.rows)?;
        let request = target.request_mut(id);
        if let Some(old) = request.parts.iter_mut().find(|old| old.place == place) {
            (old.stack, old.stacked) = (part.stack, part.stacked);
        }
        if part.count > 0 {
            let place = place.annex(request.parts.len() as i64);
            request.parts.push(Part {
                place,
                receipt: Receipt::None,
                stack: SetId::EMPTY,
                stacked: 0,
                kept,
                ..part
            });
            drop_outdated(draft, &table, request)?;
        }
    }
    if left > 0 {
        report.note(format!(
            "{} still on the error stack; see `deltachain errors {}`",
            counted(left, "row"),
            dtp.name
        ));
    }
    Ok(passed)
}
