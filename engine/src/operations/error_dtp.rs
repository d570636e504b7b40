//! `error_dtp`: tries the rows on a DTP's error stack again.

use crate::{
    context::Context, draft::Draft, dtp::retry, engine::Engine, error::Result, export::Sending,
    report::Report, snapshot::Object, store::catch_up,
};

impl Engine {
    pub fn error_dtp(&self, context: Context<'_>, name: &str) -> Result<Report> {
        let dtp = context.model.dtp(name)?;
        let retried = |draft: &Draft<'_>, report: &mut Report| -> Result<Object> {
            let (source, mut target) = (draft.object(&dtp.source)?, draft.object(&dtp.target)?);
            report.rows = retry(draft, dtp, &source, &mut target, report)?;
            if !target.table.defers() {
                report.changes = catch_up(draft, &mut target)?;
            }
            Ok(target)
        };
        if dtp.target.kind.is_destination() {
            return self.ship(context, dtp, |draft, report| Ok((retried(draft, report)?, Sending::Rows)));
        }
        self.change(context, &dtp.target.name, |draft| {
            let mut report = Report::default();
            let target = retried(&draft, &mut report)?;
            draft.commit(&[&target], report)
        })
    }
}
