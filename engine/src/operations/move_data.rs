//! `move-data`: brings the data files to where the `storage` setting wants them.

use std::sync::Arc;

use crate::{
    context::{Actor, Context},
    engine::Engine,
    error::{Error, Result},
    report::{Report, counted, mebibytes},
    storage::{Shelf, Whereabouts, check_vacant, fill, resolve, vacate},
};

impl Engine {
    /// Loads wait meanwhile, and queries go on. The project is on its old files until all are copied, and
    /// a move that was cut short goes on where it was. On the place `taken_over`, another's claim is void.
    pub fn move_data(&self, context: Context<'_>, taken_over: Option<&str>) -> Result<Report> {
        let _project = self.alone();
        let (home, mut wanted) = (&self.folder.home, context.model.storage.clone());
        let mut record = Whereabouts::read(home)?;
        let from = Arc::new(resolve(home, record.at.as_ref()));
        if let Some(url) = taken_over {
            let named = resolve(home, Some(&Shelf::parse(url, &context.model.s3)?));
            let set = resolve(home, wanted.as_ref());
            if named.is_named_as(&from) && !named.is_named_as(&set) {
                wanted.clone_from(&record.at);
            } else if !named.is_named_as(&set) {
                let reason = format!("the project's data is in {from}, and its `storage` setting says {set}");
                return Err(Error::refused(reason, "--take-over must name one of them"));
            }
        }
        let (to, files) = (resolve(home, wanted.as_ref()), self.catalog.read()?.files(&from)?);
        let size = mebibytes(files.iter().map(|file| file.bytes()).sum());
        let is_there = record.are_as(wanted.as_ref()) && self.folder.check_own(&record, &to).is_ok();

        let mut report = Report::default();
        report.note(match is_there {
            true => format!("the data is in {to}"),
            false if *from == to => format!("this project now owns {to}"),
            false => format!("moved {} ({size}) from {from} to {to}", counted(files.len() as u64, "file")),
        });
        if context.actor == &Actor::Rehearsal {
            return check_vacant(home, &to, &files, taken_over.is_some()).map(|_| report);
        }
        if !is_there {
            record.claim = Some(fill(home, &to, &files, taken_over.is_some())?);
            record.left.push(std::mem::replace(&mut record.at, wanted));
            if record.are_as(context.model.storage.as_ref()) {
                record.despite.clear();
            }
            record.write(home)?;
            self.audit(context.actor, report.notes.join("\n"))?;
        }
        if !record.left.is_empty() && self.folder.is_pinned()? {
            report.note("a query or a backup is reading the old files; run this again to remove them");
        } else if !record.left.is_empty() {
            record.left.retain(|old| {
                let failure = vacate(home, old.as_ref(), &to).err();
                failure
                    .map(|cause| report.note(format!("the old files stay until this is run again: {cause}")))
                    .is_some()
            });
            record.write(home)?;
        }
        Ok(report)
    }
}
