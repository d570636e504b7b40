//! `move-data`: brings the data files to where the `storage` setting wants them.

use std::sync::Arc;

use crate::{
    context::{Actor, Context},
    engine::Engine,
    error::Result,
    report::{Report, counted},
    storage::{Claim, DataFile, Whereabouts, check_vacant, fill, resolve, vacate},
};

impl Engine {
    /// Loads wait meanwhile, and queries go on. The project is on its old files until all are copied, and
    /// a move that was cut short goes on where it was. With `takes_over`, another project's claim is void.
    pub fn move_data(&self, context: Context<'_>, takes_over: bool) -> Result<Report> {
        let _project = self.alone();
        let (home, wanted) = (&self.folder.home, context.model.storage.as_ref());
        let (mut record, to) = (Whereabouts::read(home)?, resolve(home, wanted));
        let from = Arc::new(resolve(home, record.at.as_ref()));
        let files = self.catalog.read()?.files(&from)?;

        let mut report = Report::default();
        let is_there = record.are_as(wanted)
            && (wanted.is_none() || Claim::on(&to)?.is_some_and(|claim| claim.is_of(home)));
        let all = format!("{} ({:.1} MiB)", counted(files.len() as u64, "file"), mebibytes(&files));
        if context.actor == &Actor::Rehearsal {
            check_vacant(home, &to, &files, takes_over || is_there)?;
            report.notes.extend((!is_there).then(|| format!("moved {all} from {from} to {to}")));
            return Ok(report);
        }
        if is_there {
            report.note(format!("the data is in {to}"));
        } else {
            fill(home, &to, &files, takes_over)?;
            let old = std::mem::replace(&mut record.at, wanted.cloned());
            record.left.push(old);
            record.despite.clear();
            record.write(home)?;
            report.note(match *from == to {
                true => format!("this project now owns {to}"),
                false => format!("moved {all} from {from} to {to}"),
            });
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

fn mebibytes(files: &[Arc<DataFile>]) -> f64 {
    files.iter().map(|file| file.bytes()).sum::<u64>() as f64 / f64::from(1 << 20)
}
