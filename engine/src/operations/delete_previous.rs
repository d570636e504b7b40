//! `delete_previous`, where it stands after its DTP or alone. Before it, it is an argument of the DTP.

use itertools::Itertools;

use crate::{
    context::Context,
    definition::{RequestChoice, Which},
    dtp::{check_shrinking, shrink_help},
    engine::Engine,
    error::{Error, Result},
    ledger::{Among, Replaces},
    report::Report,
    store::catch_up,
};

impl Engine {
    /// Lets the requests of the DTP's latest run replace its earlier ones.
    pub fn delete_previous(&self, context: Context<'_>, name: &str, which: Which) -> Result<Report> {
        let dtp = context.model.dtp(name)?;
        self.change(context, &dtp.target.name, |draft| {
            let (id, mut store) = (draft.dtp_id(dtp), draft.object(&dtp.target)?);
            let own = store
                .requests
                .values()
                .filter(|request| request.dtp() == Some(&id) && request.is_green() && request.full)
                .collect_vec();
            let latest = own.iter().filter(|request| own.last().is_some_and(|last| last.run == request.run));
            let latest = latest.map(|request| request.id).collect_vec();

            let mut replaced = Vec::new();
            for &newer in &latest {
                let in_turn = which == Which::Covered || dtp.def.requests == RequestChoice::Each;
                let rule = Replaces {
                    which,
                    among: Among::Dtps(vec![id.clone()]),
                    spared: if in_turn { Vec::new() } else { latest.clone() },
                };
                if store.requests[&newer].replaces.contains(&rule) {
                    continue;
                }
                store.request_mut(newer).replaces.push(rule);
                let request = &store.requests[&newer];
                if let Some(why) = check_shrinking(&store.table, request, &store.doomed_by(request)) {
                    return Err(Error::refused(
                        format!("request {newer} of `{}` replaces nothing: {why}", store.name),
                        shrink_help(newer),
                    ));
                }
                replaced.extend(store.settle(newer)?);
            }

            let mut report = Report {
                rows: replaced.iter().map(|id| store.requests[id].rows()).sum(),
                ..Report::default()
            };
            if !replaced.is_empty() {
                report.note(format!("replaced request {} of `{}`", replaced.iter().join(", "), store.name));
            }
            // A standard store shows it at the next activation, even if the newest request is active.
            if !store.table.defers() {
                report.changes = catch_up(&draft, &mut store)?;
            }
            draft.commit(&[&store], report)
        })
    }
}
