//! Keeps a source row from reaching a summing target twice.

use crate::{
    catalog::Space,
    error::{Error, Result},
    ledger::{Part, Receipt, Request, Span},
    snapshot::{Object, Snapshot},
};

/// Refuses `new` if an earlier live request, other than the `excused`, has brought the same rows.
pub fn check_doubling(
    snapshot: &Snapshot<'_>,
    target: &Object,
    new: &Request,
    excused: &[&Request],
) -> Result<()> {
    let is_rival = |old: &&Request| {
        old.id < new.id
            && old.is_live()
            && old.source() == new.source()
            && old.rows() + old.stacked() > 0
            && repeats(old, new)
            // What is fetched again into an old place may be replaced from the start.
            && !old.would_replace(new)
            && old.selection.overlaps(&new.selection)
            && excused.iter().all(|excused| excused.id != old.id)
    };
    let Some(old) = target.requests.values().rfind(is_rival) else { return Ok(()) };
    if deleted_between(snapshot, target, old, new)? {
        return Ok(());
    }
    let dtp = new.dtp().map(|dtp| snapshot.name_of(Space::Dtp, dtp)).unwrap_or_default();
    let replace = match old.dtp().filter(|other| Some(*other) != new.dtp()) {
        None => format!(
            "put `delete_previous: {dtp}` before the DTP, with `which: overlapping` if the selections differ"
        ),
        Some(other) if snapshot.dtp_of(other).is_none() => format!(
            "if it was renamed, add `renamed_from: {}`; or run `deltachain rebuild {}`",
            snapshot.name_of(Space::Dtp, other),
            target.name
        ),
        Some(_) => {
            "give the DTPs filters that do not overlap, or the delta one `init: without_data`".to_owned()
        }
    };
    // A request of this run is never committed, and its number will go to another.
    let is_committed = snapshot.catalog().owner_of(old.id)?.is_some();
    let blames_source = !is_committed || new.full && !old.full;
    let source = new.source().filter(|_| blames_source).map(|source| snapshot.ledger(source));
    let source = source.transpose()?.unwrap_or_default();
    let places = new.parts.iter().filter_map(|part| part.receipt.place()).collect::<Vec<_>>();
    let culprit = match source.deliveries().into_iter().rfind(|(_, part)| places.contains(&&part.place)) {
        Some((from, _)) => Some((from.id, format!("of `{}` repeats earlier rows", source.name))),
        None => is_committed.then(|| (old.id, "has brought the same selection".to_owned())),
    };
    let (cause, other_ways) = culprit.map_or_else(Default::default, |(id, fault)| {
        let ways = format!(
            "; or take it out with `deltachain delete-request {id}`; `accumulate: true` adds them up on purpose"
        );
        (format!(": request {id} {fault}"), ways)
    });
    Err(Error::refused(
        format!("DTP `{dtp}` would count rows twice in `{}`{cause}", target.name),
        format!("{replace}{other_ways}"),
    ))
}

fn repeats(old: &Request, new: &Request) -> bool {
    let reads_all = |part: &Part| {
        matches!(part.receipt, Receipt::Whole { .. } | Receipt::Span(Span { from: None, passed: false, .. }))
    };
    let delivery = |part: &Part| matches!(part.receipt, Receipt::Delivery { .. });
    let shares = |part: &Part| {
        old.parts.iter().any(|own| delivery(own) && own.receipt.place() == part.receipt.place())
    };
    // The whole state of a source holds what its deltas have brought, too.
    let follows_deltas = !new.opening && old.dtp() == new.dtp();
    new.full && (old.full || follows_deltas)
        || new.parts.iter().any(|part| reads_all(part) || delivery(part) && shares(part))
}

/// Whether every row of `new` lies in a range that was deleted after `old` came.
fn deleted_between(snapshot: &Snapshot<'_>, target: &Object, old: &Request, new: &Request) -> Result<bool> {
    let between = |request: &&Request| {
        request.is_deletion() && request.is_live() && old.place < request.place && request.place < new.place
    };
    let deletions: Vec<&Request> = target.requests.values().filter(between).collect();
    for part in &new.parts {
        for segment in snapshot.segments(part.rows)?.iter() {
            let mut outside = segment.clone();
            for deletion in &deletions {
                outside.rows -= outside.select(&deletion.selection, &target.table)?;
            }
            if !outside.is_empty() {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
