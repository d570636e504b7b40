//! `dtp` and `mark-fetched`.

use itertools::Itertools;

use crate::{
    context::Context,
    draft::Draft,
    dtp::{DeletePrevious, Feed, Intent, Order, Recompute, Route, correct},
    engine::Engine,
    error::{Error, Result},
    fit::fit,
    ledger::{Origin, Receipt, Request},
    query::Planner,
    report::Report,
    snapshot::Object,
    source::STRETCH_ROWS,
    storage::Heat,
    store::catch_up,
    table::{Kind, Table, batch, schema},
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
        self.change(context, &dtp.target.name, |draft| {
            let (source, mut target) = (draft.object(&dtp.source)?, draft.object(&dtp.target)?);
            let selection = Planner::new(&draft).selection(&dtp.def.filter, &source.table)?;
            let (order, mut report) = (Order { intent, delete_previous, selection }, Report::default());
            let route = Route::new(&draft, dtp, &source, &target.table, None)?;
            if intent == Intent::Fetch {
                correct_before(&draft, &route, &mut target, &order, &mut report)?;
            }
            run(&draft, &route, &mut target, &order, &mut report)?;
            // What was built from a replaced request goes only once its replacement has come through.
            let is_held_back = route.share_of(dtp, &target).iter().any(|request| request.red.is_some());
            if intent == Intent::Fetch
                && follows_requests(&route)
                && !is_held_back
                && report.failure.is_none()
            {
                correct(&draft, &mut target, &source, Recompute::Stale(Some(&route.id)), &mut report)?;
            }
            if !target.table.defers() {
                report.changes = catch_up(&draft, &mut target)?;
            }
            drop(route);
            draft.commit(&[&target], report)
        })
    }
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
            "DTP `{}` was edited, and must take earlier rows back as it wrote them, so it recomputes its share of `{}`",
            route.dtp.name, target.name
        ));
        correct(draft, target, source, Recompute::All(&route.id), report)?;
    } else if follows_requests(route) {
        correct(draft, target, source, Recompute::StaleUnlessReplaced(&route.id), report)?;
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

/// Plans a run and adds its requests to the target.
pub(super) fn run(
    draft: &Draft<'_>,
    route: &Route<'_>,
    target: &mut Object,
    order: &Order,
    report: &mut Report,
) -> Result<()> {
    let mut plan = route.plan(target, order)?;
    if route.source.table.kind == Kind::View {
        plan.consignments[0].jobs[0].feeds = materialise(draft, &route.source.table)?;
    }
    route.append(draft, target, plan, order, report)
}

/// Writes a view's rows to files, which a DTP that only copies hands on as they are.
fn materialise(draft: &Draft<'_>, view: &Table) -> Result<Vec<Feed>> {
    let (mut feeds, mut pending, mut rows) = (Vec::new(), Vec::new(), 0);
    let mut batches = Planner::new(draft).read_view(view)?.peekable();
    while let Some(read) = batches.next().transpose()? {
        draft.writer.proceed()?;
        let columns =
            view.fields.iter().zip(read.columns()).map(|(field, values)| fit(values, field.field_type()));
        pending.push(batch(&schema(&view.fields), columns.try_collect()?, read.num_rows())?);
        rows += read.num_rows();
        if rows >= STRETCH_ROWS || batches.peek().is_none() {
            let segment = draft.writer.write(&view.fields, &std::mem::take(&mut pending), Heat::Hot)?;
            feeds.extend(segment.map(|segment| Feed::new(segment, Default::default())));
            rows = 0;
        }
    }
    Ok(feeds)
}
