//! `activate`: applies a store's waiting requests or, in a datamart, compresses them.

use crate::{
    context::Context,
    definition::StoreType,
    draft::Draft,
    engine::Engine,
    error::{Error, Result},
    ledger::{Request, Status},
    report::Report,
    snapshot::Object,
    store::{Urgency, catch_up, compact, wanted},
};

impl Engine {
    /// Stops before the first red request. The report fails if green ones wait behind it.
    pub fn activate(&self, context: Context<'_>, name: &str) -> Result<Report> {
        let table = context.model.store(name)?;
        self.change(context, name, |draft| {
            let mut store = draft.object(table)?;
            let mut report = Report::default();
            if store.table.defers() {
                activate(&draft, &mut store, &mut report)?;
            } else if store.table.is(StoreType::Datamart) {
                compress(&draft, &mut store, &mut report)?;
            } else {
                report.note(format!(
                    "`{}` shows its requests at once, so there is nothing to activate",
                    store.name
                ));
            }
            draft.commit(&[&store], report)
        })
    }
}

pub(super) fn activate(draft: &Draft<'_>, store: &mut Object, report: &mut Report) -> Result<()> {
    let reds = store.requests.values().filter(|request| request.status() == Status::Red);
    let first_red =
        reds.min_by_key(|request| &request.place).map(|request| (request.id, request.place.clone()));
    let mut blocked = false;
    for request in store.requests.values_mut().filter(|request| waits(request)) {
        request.activated = first_red.as_ref().is_none_or(|(_, place)| request.place < *place);
        blocked |= !request.activated && request.is_live();
    }
    let arriving = store.parts(|_| true).into_iter().filter(|(request, part)| {
        wanted(store, request, part).is_some_and(|rows| part.applied != Some(rows))
    });
    report.rows += arriving.map(|(_, part)| part.count).sum::<u64>();
    report.count(catch_up(draft, store)?.unwrap_or_default());

    if let Some((red, _)) = first_red {
        let way_out = format!(
            "`deltachain release {red}` lets it through, and `deltachain delete-request {red}` takes it out"
        );
        if blocked {
            report.failure = Some(
                Error::refused(
                    format!("requests of `{}` wait behind the red request {red}", store.name),
                    way_out,
                )
                .into(),
            );
        } else {
            report.note(format!("the red request {red} waits; {way_out}"));
        }
    }
    Ok(())
}

/// A datamart's requests are summed into its active data as they come. What is left is to merge files.
fn compress(draft: &Draft<'_>, store: &mut Object, report: &mut Report) -> Result<()> {
    for request in store.requests.values_mut().filter(|request| waits(request)) {
        request.activated = true;
        report.rows += if request.is_live() { request.rows() } else { 0 };
    }
    let active = draft.segments(store.head.active)?;
    if report.rows > 0 && active.len() > 1 {
        store.head.active = draft.set(compact(&store.table, active.to_vec(), Urgency::Now, draft)?);
    }
    Ok(())
}

fn waits(request: &Request) -> bool {
    !request.activated && request.deleted.is_none() && request.red.is_none()
}
