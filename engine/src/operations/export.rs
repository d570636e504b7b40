//! A DTP into a destination: the ledger takes its rows as a store would, and the difference goes out.

use chrono::Utc;
use itertools::Itertools;

use super::dtp::transfer;
use crate::{
    context::{Actor, Context},
    definition::{Init, Outlet, Which},
    draft::Draft,
    dtp::{DeletePrevious, Intent, refeed_all},
    engine::Engine,
    error::Result,
    export::{Sending, dispatch},
    ledger::Outbox,
    model::Dtp,
    report::Report,
    snapshot::Object,
    table::Kind,
};

impl Engine {
    pub(super) fn export(
        &self,
        context: Context<'_>,
        dtp: &Dtp,
        intent: Intent,
        delete_previous: DeletePrevious,
    ) -> Result<Report> {
        let to_files = dtp.target.kind == Kind::Destination(Outlet::Files);
        // In a table, the selections of a moving filter add up.
        let replaces_all = !dtp.is_delta() && (to_files || !dtp.filter_moves() && !dtp.def.accumulate);
        let delete_previous = if replaces_all { DeletePrevious::Before(Which::All) } else { delete_previous };
        // Without the rows that it passes over, the ledger could not tell what later images change. So
        // it fetches them, and only does not send them.
        let mut plain = dtp.clone();
        if context.model.dtps_into(&dtp.target.name).all(Dtp::is_delta) {
            plain.def.init = Init::WithData;
        }
        let passes_over = intent == Intent::Mark || plain.def.init != dtp.def.init;

        self.ship(context, dtp, |draft, report| {
            let mut target = draft.object_as_defined(&dtp.target)?;
            // Only for delta files would somebody out there notice a new start.
            if target.breach().is_some() && !(to_files && dtp.is_delta()) {
                reshape(draft, &mut target)?;
            } else {
                target = draft.object(&dtp.target)?;
            }
            let is_first = target.head.outbox.iter().flat_map(Outbox::shipments).next().is_none();
            let (sending, intent) = match passes_over && is_first {
                true => (Sending::LabelOnly, Intent::Fetch),
                false => (Sending::Rows, intent),
            };
            transfer(draft, &plain, &mut target, intent, delete_previous, report)?;
            Ok((target, sending))
        })
    }

    /// Lets `change` edit the ledger of the DTP's destination, and sends what that then lacks. If the
    /// sending fails before the destination's commit, the edit is not committed either.
    pub(super) fn ship(
        &self,
        context: Context<'_>,
        dtp: &Dtp,
        change: impl FnOnce(&Draft<'_>, &mut Report) -> Result<(Object, Sending)>,
    ) -> Result<Report> {
        self.change(context, &dtp.target.name, |draft| {
            let mut report = Report::default();
            let (mut target, sending) = change(&draft, &mut report)?;
            let prepared = match context.actor {
                Actor::Rehearsal => None,
                _ => dispatch(&draft, dtp, &mut target, sending, &mut report)?,
            };
            let Some(destination) = prepared else { return draft.commit(&[&target], report) };

            // The step's own key is for the last commit, so that a step which is cut short runs again.
            let interim = match context.actor {
                Actor::Step { run, key } => {
                    Actor::Step { run: *run, key: format!("{key} at {}", Utc::now().timestamp_micros()) }
                }
                other => other.clone(),
            };
            let report = draft.commit_as(&interim, &[&target], report)?;
            destination.commit()?;

            let draft = Draft::new(self.snapshot(context)?, &self.catalog, &self.folder);
            let mut ledger = draft.ledger(&target.id)?;
            let arrived = ledger.head.outbox.take().and_then(|outbox| outbox.under_way);
            ledger.head.outbox = Some(Outbox { arrived, ..Outbox::default() });
            draft.commit(&[&ledger], report)
        })
    }
}

fn reshape(draft: &Draft<'_>, target: &mut Object) -> Result<()> {
    let feeders = draft.context.model.dtps_into(&target.name);
    let sources = feeders.map(|dtp| &dtp.source).unique_by(|source| &source.name);
    let sources: Vec<Object> = sources.map(|source| draft.object(source)).try_collect()?;
    refeed_all(draft, target, &sources, &mut Report::default())
}
