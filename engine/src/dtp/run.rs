//! One run of a DTP, from plan to requests.

use itertools::Itertools;

use super::{feed::Feed, plan::Order, route::Route};
use crate::{
    draft::Draft,
    error::Result,
    fit::fit,
    query::Planner,
    report::Report,
    snapshot::Object,
    source::STRETCH_ROWS,
    storage::Heat,
    table::{Kind, Table, batch, schema},
};

/// Plans a run and adds its requests to the target.
pub fn run(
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
