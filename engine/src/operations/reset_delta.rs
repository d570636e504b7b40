//! `reset-delta`: makes a source forget how far it has been read. Its requests stay.

use crate::{
    context::Context,
    engine::Engine,
    error::{Error, Result},
    report::Report,
    source::Tracking,
};

impl Engine {
    pub fn reset_delta(&self, context: Context<'_>, name: &str) -> Result<Report> {
        let table = context.model.source(name)?;
        let (source, mut forgotten) = (context.host.source(name)?, None);
        let mut report = self.change_any(context, |draft| {
            let mut psa = draft.object_as_defined(table)?;
            let (mut report, name) = (Report::default(), &table.name);
            forgotten = psa.head.position.take();
            let has_files = source.tracking() == Tracking::Files && !psa.marks.is_empty();
            if forgotten.is_none() && source.tracking() == Tracking::None {
                let help = "each load reads all that it has, so there is nothing to reset";
                return Err(Error::refused(format!("`{name}` has no delta position"), help));
            }
            if has_files {
                psa.marks.clear();
                psa.head.was_reset = true;
            }
            psa.requests.values_mut().for_each(|request| request.rewind = None);
            report.note(match forgotten.is_some() || has_files {
                true => {
                    format!("reset the delta of `{name}`: its next load is an init, and its requests stay")
                }
                false => format!("the delta of `{name}` is not initialised"),
            });
            draft.commit(&[&psa], report)
        })?;
        self.acknowledge(context, &*source, forgotten.as_ref().map(|position| &*position.value), &mut report);
        Ok(report)
    }
}
