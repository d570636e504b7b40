//! `delete-request`: makes an object what it would be had the request never come.

use itertools::Itertools;

use crate::{
    context::Context,
    definition::StoreType,
    draft::Draft,
    dtp::{Recompute, check_doubling, correct, retry},
    engine::Engine,
    error::{Error, Result},
    ids::RequestId,
    ledger::{Deleted, Ledger, Origin, Request, Rewind},
    report::{Report, counted},
    snapshot::Object,
    source::Tracking,
    store::{archive, catch_up, staging},
    table::Kind,
};

impl Engine {
    pub fn delete_request(&self, context: Context<'_>, id: RequestId) -> Result<Report> {
        self.change_any(context, |draft| {
            let mut object = draft.owner_of(id)?;
            let before = object.ledger.clone();
            let request = &before.requests[&id];
            if request.deleted.is_some() {
                let help = format!("`deltachain requests {}` lists the others", object.name);
                return Err(Error::refused(
                    format!("request {id} of `{}` is deleted already", object.name),
                    help,
                ));
            }
            if request.cleaned.is_some() {
                return Err(object.cleaned_away(id, "would have to be read to take it back"));
            }
            let mut report = Report { rows: request.rows(), ..Report::default() };
            report.note(format!(
                "deleted request {id} of `{}`, which had {}",
                object.name,
                counted(request.rows(), "row")
            ));

            if matches!(request.rewind, Some(Rewind::Position(_))) {
                take_position_back(&draft, &mut object, id)?;
                report.note("the position went back, so the next load fetches those rows again");
            }

            let hidden = object
                .requests
                .values()
                .filter(|old| old.replaced_by == Some(id) && old.deleted.is_none())
                .map(|old| old.id)
                .collect_vec();
            object.request_mut(id).deleted = Some(Deleted::ByHand);
            object.settle(id)?;
            let back = hidden
                .iter()
                .filter(|old| {
                    object.requests[old].is_live()
                        && !matches!(object.requests[old].origin, Origin::Base { .. })
                })
                .join(", ");
            if !back.is_empty() {
                report.note(format!("request {back}, which it had replaced, is back"));
            }

            let mut changed = Vec::new();
            if object.table.kind == Kind::Psa {
                changed = correct_consumers(&draft, &object, &mut report)?;
            } else {
                correct_store(&draft, &mut object, request, &mut report)?;
                free_followers(&draft, &before, &mut object, &mut report)?;
                show(&draft, &mut object, &mut report)?;
            }
            let ledgers: Vec<&Ledger> =
                changed.iter().chain([&object]).map(|object| &object.ledger).collect();
            draft.commit(&ledgers, report)
        })
    }
}

/// A gap in the middle could never be filled, so only the newest request can go.
fn take_position_back(draft: &Draft<'_>, psa: &mut Object, id: RequestId) -> Result<()> {
    let name = &psa.name;
    if draft.context.host.source(name)?.tracking() == (Tracking::Position { rewinds: false }) {
        return Err(Error::refused(
            format!("`{name}` could not deliver the changes in request {id} a second time"),
            format!("delete the store's request instead, or start over with `deltachain reset-delta {name}`"),
        ));
    }
    if let Some(newest) = psa.last_delta().map(|newest| newest.id).filter(|newest| *newest != id) {
        return Err(Error::refused(
            format!(
                "`{name}` is read by position, so it gives up only its newest request, which is {newest}"
            ),
            format!("start with `deltachain delete-request {newest}`, and go back one by one"),
        ));
    }
    psa.rewind(id)
}

/// Corrects what every store has built from a PSA that has changed.
pub(super) fn correct_consumers(draft: &Draft<'_>, psa: &Object, report: &mut Report) -> Result<Vec<Object>> {
    let mut stores = Vec::new();
    for table in draft.context.model.tables().filter(|table| table.kind.is_target()) {
        if draft
            .ledger(&draft.object_id(table))?
            .requests
            .values()
            .any(|request| request.source() == Some(&psa.id))
        {
            let mut store = draft.object(table)?;
            let before = store.clone();
            correct(draft, &mut store, psa, Recompute::Stale(None), report)?;
            free_followers(draft, &before, &mut store, report)?;
            show(draft, &mut store, report)?;
            stores.push(store);
        }
    }
    Ok(stores)
}

/// Rows that waited behind stacked rows which are gone now need wait no longer.
fn free_followers(draft: &Draft<'_>, before: &Ledger, store: &mut Object, report: &mut Report) -> Result<()> {
    for dtp in draft.context.model.dtps_into(&before.name) {
        let id = draft.dtp_id(dtp);
        let [old, new] =
            [before, store].map(|ledger| ledger.stacks(&id).iter().map(|(_, part)| part.stack).collect_vec());
        if old.iter().any(|stack| !new.contains(stack)) && new.iter().any(|stack| old.contains(stack)) {
            let passed = retry(draft, dtp, &draft.object(&dtp.source)?, store, report)?;
            if passed > 0 {
                report.note(format!(
                    "{} had waited on the error stack of `{}`, and need not now",
                    counted(passed, "row"),
                    dtp.name
                ));
            }
        }
    }
    Ok(())
}

fn correct_store(
    draft: &Draft<'_>,
    store: &mut Object,
    deleted: &Request,
    report: &mut Report,
) -> Result<()> {
    // A request that is back may have missed corrections of its PSA.
    let sources = store
        .requests
        .values()
        .filter_map(Request::source)
        .unique()
        .filter_map(|source| draft.table_of(source));
    for psa in sources.filter(|source| source.kind == Kind::Psa).collect_vec() {
        correct(draft, store, &draft.object(psa)?, Recompute::Stale(None), report)?;
    }
    match &deleted.origin {
        Origin::Archive => drop(archive::arrange(draft, store)?),
        Origin::Delete => {
            check_reloads(draft, store, deleted)?;
            if store.table.is(StoreType::Staging) {
                staging::restore(draft, store)?;
            }
        }
        Origin::Dtp { dtp, .. } => {
            if let Some(dtp) = draft.dtp_of(dtp).filter(|dtp| dtp.is_delta() && !dtp.def.once) {
                report.note(format!("the next run of `{}` fetches that data again", dtp.name));
            }
        }
        Origin::Load { .. } | Origin::Base { .. } => {}
    }
    Ok(())
}

/// Rows that a deletion had removed must not come back beside their reload.
fn check_reloads(draft: &Draft<'_>, store: &Object, deletion: &Request) -> Result<()> {
    for later in store.requests.values().filter(|request| request.id > deletion.id && request.is_live()) {
        let Some(dtp) = later.dtp().and_then(|dtp| draft.dtp_of(dtp)).filter(|dtp| !dtp.def.accumulate)
        else {
            continue;
        };
        if (dtp.sums() || dtp.appends() && dtp.is_delta() && !later.full)
            && check_doubling(draft, store, later, &[]).is_err()
        {
            return Err(Error::refused(
                format!(
                    "request {} has loaded again what request {} deleted, so those rows would count twice",
                    later.id, deletion.id
                ),
                format!("take it out first, with `deltachain delete-request {}`", later.id),
            ));
        }
    }
    Ok(())
}

/// Brings a store's active data up to date, and says what that changed.
pub(super) fn show(draft: &Draft<'_>, store: &mut Object, report: &mut Report) -> Result<()> {
    if let Some(changes) = catch_up(draft, store)? {
        report.note(format!("`{}`: {changes}", store.name));
        report.count(changes);
    }
    Ok(())
}
