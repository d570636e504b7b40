//! `error_dtp`: tries the rows on a DTP's error stack again.

use crate::{context::Context, dtp::retry, engine::Engine, error::Result, report::Report, store::catch_up};

impl Engine {
    pub fn error_dtp(&self, context: Context<'_>, name: &str) -> Result<Report> {
        let dtp = context.model.dtp(name)?;
        self.change(context, &dtp.target.name, |draft| {
            let (source, mut target) = (draft.object(&dtp.source)?, draft.object(&dtp.target)?);
            let mut report = Report::default();
            report.rows = retry(&draft, dtp, &source, &mut target, &mut report)?;
            if !target.table.defers() {
                report.changes = catch_up(&draft, &mut target)?;
            }
            draft.commit(&[&target], report)
        })
    }
}
