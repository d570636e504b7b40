//! `error_dtp`: tries the rows on a DTP's error stack again.

use itertools::Itertools;

use crate::{
    context::Context,
    dtp::{Attempt, Job, Route},
    engine::Engine,
    error::Result,
    ids::SetId,
    ledger::{Part, Receipt},
    report::{Report, counted},
    store::{catch_up, staging},
};

impl Engine {
    /// Rows that pass join their own request, right after its other rows, so they never beat newer data.
    pub fn error_dtp(&self, context: Context<'_>, name: &str) -> Result<Report> {
        let dtp = context.model.dtp(name)?;
        self.change(context, &dtp.target.name, |draft| {
            let (source, mut target) = (draft.object(&dtp.source)?, draft.object(&dtp.target)?);
            let (mut report, mut left, mut retried) = (Report::default(), 0, Vec::new());
            let stacks = target.stacks(&draft.dtp_id(dtp));
            let by_variables = stacks.chunk_by(|(a, _), (b, _)| a.variables() == b.variables());
            for stacks in by_variables {
                let route = Route::new(&draft, dtp, &source, &target.table, stacks[0].0.variables())?;
                let jobs: Vec<Job> =
                    stacks.iter().map(|(request, part)| route.stack_job(request, part)).try_collect()?;
                let parts = route.compute(&draft, &jobs, Attempt::Retry)?.parts;
                retried
                    .extend(stacks.iter().map(|(request, part)| (request.id, part.place.clone())).zip(parts));
            }

            for ((id, place), part) in retried {
                report.rows += part.count;
                left += part.stacked;
                let kept = staging::kept(&draft, &target.table, &target, &place, part.rows)?;
                let parts = &mut target.request_mut(id).parts;
                let annex = place.annex(parts.len() as i64);
                if let Some(old) = parts.iter_mut().find(|old| old.place == place) {
                    (old.stack, old.stacked) = (part.stack, part.stacked);
                }
                if part.count > 0 {
                    parts.push(Part {
                        place: annex,
                        receipt: Receipt::None,
                        stack: SetId::EMPTY,
                        stacked: 0,
                        kept,
                        ..part
                    });
                }
            }
            if left > 0 {
                report.note(format!(
                    "{} still on the error stack; see `deltachain errors {}`",
                    counted(left, "row"),
                    dtp.name
                ));
            }
            if !target.table.defers() {
                report.changes = catch_up(&draft, &mut target)?;
            }
            draft.commit(&[&target], report)
        })
    }
}
