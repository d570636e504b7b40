//! `dtp` and `mark-fetched`.

use itertools::Itertools;

use crate::{
    context::Context,
    draft::Draft,
    dtp::{DeletePrevious, Intent, Order, Recompute, Route, correct, refeed_all, run},
    engine::Engine,
    error::{Error, Result},
    ledger::{Origin, Receipt, Request},
    model::Dtp,
    query::Planner,
    report::Report,
    snapshot::Object,
    store::catch_up,
    table::Kind,
};

impl Engine {
    pub fn run_dtp(
        &self,
        context: Context<'_>,
        name: &str,
        delete_previous: DeletePrevious,
    ) -> Result<Report> {
        self.fetch(context, name, Intent::Fetch, delete_previous)
    }

    /// Counts all that waits for a delta DTP as fetched, without reading it.
    pub fn mark_fetched(&self, context: Context<'_>, name: &str) -> Result<Report> {
        if !context.model.dtp(name)?.is_delta() {
            return Err(Error::refused(
                format!("`{name}` is a full DTP, which has no position"),
                "`mark-fetched` is for delta DTPs",
            ));
        }
        self.fetch(context, name, Intent::Mark, DeletePrevious::Nowhere)
    }

    fn fetch(
        &self,
        context: Context<'_>,
        name: &str,
        intent: Intent,
        delete_previous: DeletePrevious,
    ) -> Result<Report> {
        let dtp = context.model.dtp(name)?;
        if dtp.target.kind.is_destination() {
            return self.export(context, dtp, intent, delete_previous);
        }
        self.change(context, &dtp.target.name, |draft| {
            let (mut target, mut report) = (draft.object(&dtp.target)?, Report::default());
            transfer(&draft, dtp, &mut target, intent, delete_previous, &mut report)?;
            draft.commit(&[&target], report)
        })
    }
}

/// Adds what the DTP fetches to its target's ledger.
pub(super) fn transfer(
    draft: &Draft<'_>,
    dtp: &Dtp,
    target: &mut Object,
    intent: Intent,
    delete_previous: DeletePrevious,
    report: &mut Report,
) -> Result<()> {
    let source = draft.object(&dtp.source)?;
    let selection = Planner::new(draft).selection(&dtp.def.filter, &source.table)?;
    let order = Order { intent, delete_previous, selection };
    let route = Route::new(draft, dtp, &source, &target.table, None)?;
    if intent == Intent::Fetch {
        correct_before(draft, &route, target, &order, report)?;
    }
    run(draft, &route, target, &order, report)?;
    // What was built from a replaced request goes only once its replacement has come through.
    let is_held_back = route.share_of(dtp, target).iter().any(|request| request.red.is_some());
    if intent == Intent::Fetch && follows_requests(&route) && !is_held_back && report.failure.is_none() {
        correct(draft, target, &source, Recompute::Stale(Some(&route.id)), report)?;
    }
    if !target.table.defers() {
        report.changes = catch_up(draft, target)?;
    }
    Ok(())
}

/// Whether the DTP's requests change with the source's that they were built from.
fn follows_requests(route: &Route<'_>) -> bool {
    route.source.table.kind == Kind::Psa || route.source.table.delivers() && route.dtp.is_delta()
}

/// Brings earlier requests in line with the source and with today's definitions.
fn correct_before(
    draft: &Draft<'_>,
    route: &Route<'_>,
    target: &mut Object,
    order: &Order,
    report: &mut Report,
) -> Result<()> {
    let (source, today) = (route.source, route.binding_definition(&order.selection));
    let is_outdated = |request: &&Request| {
        let has_read = request
            .parts
            .iter()
            .any(|part| matches!(part.receipt, Receipt::Delivery { edition: Some(_), .. }));
        has_read && matches!(&request.origin, Origin::Dtp { definition, .. } if *definition != today)
    };
    if today.is_some() && route.share_of(route.dtp, target).iter().any(is_outdated) {
        report.note(format!(
            "DTP `{}` was edited, and must take earlier rows back as it wrote them, so it \
             recomputes its share of `{}`",
            route.dtp.name, target.name
        ));
        correct(draft, target, source, Recompute::All(&route.id), report)?;
    } else if follows_requests(route) {
        correct(draft, target, source, Recompute::StaleUnlessReplaced(&route.id), report)?;
    }

    // `cleanup` has folded its share together with others', so they can only be recomputed together.
    let shares_base =
        target.base().is_some_and(|base| base.is_live() && matches!(base.origin, Origin::Base { dtp: None }));
    if shares_base && route.starts_over(target, order) {
        report.note(format!(
            "DTP `{}` recomputes its share of `{}`, and so do the store's other DTPs",
            route.dtp.name, target.name
        ));
        let sources = draft
            .context
            .model
            .dtps_into(&target.name)
            .map(|dtp| &dtp.source)
            .unique_by(|source| &source.name);
        let sources: Vec<Object> = sources.map(|source| draft.object(source)).try_collect()?;
        refeed_all(draft, target, &sources, report)?;
    }

    // A sibling that has ceded part of its filter gives up those rows in the same commit.
    for sibling in route.siblings().filter(|_| route.dtp.sums()) {
        if route.share_of(sibling, target).iter().any(|request| request.selection.overlaps(&order.selection))
        {
            let selection = Planner::new(draft).selection(&sibling.def.filter, &source.table)?;
            let theirs = Route::new(draft, sibling, source, &target.table, None)?;
            run(draft, &theirs, target, &Order { selection, ..*order }, report)?;
        }
    }
    Ok(())
}
