//! Decides what a destination gets, and prepares it there.

use chrono::Utc;
use itertools::Itertools;

use super::{difference::difference, shipment};
use crate::{
    definition::Outlet,
    destination::{Cargo, Destination, Holding, Label},
    draft::Draft,
    error::{Error, Result},
    ids::SetId,
    ledger::{Outbox, Request, Shipped},
    model::Dtp,
    report::{Report, counted},
    snapshot::Object,
    storage::count,
    table::Kind,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sending {
    Rows,
    /// The destination is taken to hold the rows already.
    LabelOnly,
}

/// Gives the destination if a shipment waits there for its commit. The outbox then has it as under way.
pub fn dispatch<'a>(
    draft: &Draft<'a>,
    dtp: &Dtp,
    target: &mut Object,
    sending: Sending,
    report: &mut Report,
) -> Result<Option<Box<dyn Destination + 'a>>> {
    let (context, outbox) = (draft.context, target.head.outbox.clone().unwrap_or_default());
    let mut destination = context.host.destination(&target.name, context)?;
    let latest = match &outbox.under_way {
        Some(shipped) if destination.finish(&shipped.label)? => Some(shipped),
        _ => outbox.arrived.as_ref(),
    };
    let holding = destination.open(latest.map(|shipped| &shipped.label))?;
    let held = outbox.with_token(holding.token.as_deref()).cloned();
    if let Some(Shipped { label, .. }) = outbox.under_way.as_ref() {
        let fate =
            if holding.token.as_ref() == Some(&label.token) { "has arrived" } else { "goes with this one" };
        report.note(format!("the export of request {} was cut short, and {fate}", label.request));
    }
    target.head.outbox = Some(Outbox { arrived: held.clone(), under_way: None, ..outbox });

    let proceed = || draft.writer.proceed();
    let mut shipment = shipment(&target.table, Cargo::Nothing, Vec::new(), &proceed);
    let layout = shipment.layout();
    shipment.reshaped = outbox.shipments().any(|last| last.layout != layout);
    let comparable = held.as_ref().filter(|held| held.generation == target.head.generation);
    let rows = content(draft, target, comparable)?;

    shipment.cargo = match target.table.kind {
        _ if sending == Sending::LabelOnly => Cargo::Nothing,
        Kind::Destination(Outlet::Table) => {
            check_ownership(target, &outbox, &holding)?;
            let cause = cause_to_rewrite(&outbox, comparable, &holding, shipment.reshaped);
            report.notes.extend(cause.map(|cause| format!("`{}` is written anew: {cause}", target.name)));
            let follows = comparable.is_some_and(|held| target.table.is_keyed() || held.rows == rows);
            if follows && cause.is_none() { Cargo::Changes } else { Cargo::Whole }
        }
        _ if dtp.is_delta() => Cargo::Changes,
        // The file would pass the old rows off as today's.
        _ if report.failure.is_some() => return Ok(None),
        _ => Cargo::Whole,
    };
    let (old, new) =
        (draft.segments(comparable.map_or(SetId::EMPTY, |held| held.rows))?, draft.segments(rows)?);
    shipment.segments = match shipment.cargo {
        Cargo::Whole => new.to_vec(),
        Cargo::Changes => difference(&target.table, &old, &new, draft)?,
        Cargo::Nothing => Vec::new(),
    };
    let sends_images = dtp.flow.retractions || dtp.flow.after_images || dtp.flow.additive;
    shipment.has_modes = shipment.cargo == Cargo::Changes || sends_images && !target.table.is_keyed();
    if shipment.cargo == Cargo::Changes && held.is_some() && comparable.is_none() {
        report.note(format!("`{}` has a new shape, so its files start anew, with all rows", target.name));
    }
    if shipment.cargo == Cargo::Changes && count(&shipment.segments) == 0 {
        match comparable {
            Some(held) => {
                target.head.outbox.get_or_insert_default().arrived = Some(Shipped { rows, ..held.clone() });
                return Ok(None);
            }
            None => shipment.cargo = Cargo::Nothing,
        }
    }

    let request = report.requests.last().copied().unwrap_or_else(|| draft.next_id());
    let token = Utc::now().timestamp_micros().to_string();
    shipment.label = Label { request, token, file: None };
    let file = destination.prepare(&shipment)?;
    let place = file.clone().unwrap_or_else(|| format!("`{}`", target.name));
    report.note(match shipment.cargo {
        Cargo::Whole => format!("wrote {} to {place}", counted(shipment.rows(), "row")),
        Cargo::Changes => format!("sent {} to {place}", counted(shipment.changes(), "change")),
        Cargo::Nothing if new.is_empty() => "nothing to send yet".to_owned(),
        Cargo::Nothing => format!("{place} is taken to have {} already", counted(count(&new), "row")),
    });
    for (request, file) in report.requests.iter().cartesian_product(&file) {
        target.marks.insert(request.to_string(), file.clone());
    }
    let assumed = match shipment.cargo {
        Cargo::Whole => false,
        Cargo::Changes => comparable.is_some_and(|held| held.assumed),
        Cargo::Nothing => true,
    };
    let (label, generation) = (Label { file, ..shipment.label }, target.head.generation);
    target.head.outbox.get_or_insert_default().under_way =
        Some(Shipped { label, rows, layout, generation, assumed });
    Ok(Some(destination))
}

/// All that the destination should hold.
fn content(draft: &Draft<'_>, target: &Object, held: Option<&Shipped>) -> Result<SetId> {
    if target.table.is_keyed() {
        return Ok(target.head.active);
    }
    // A full export has nothing of a DTP that is gone.
    let counts = |request: &Request| {
        let is_fed = || {
            request.dtp().and_then(|dtp| draft.dtp_of(dtp)).is_some_and(|dtp| dtp.target.name == target.name)
        };
        request.is_green() && (!request.full || is_fed())
    };
    let parts = target.parts(counts).into_iter().map(|(_, part)| draft.segments(part.rows));
    let segments: Vec<_> = parts.map_ok(|segments| segments.to_vec()).flatten_ok().try_collect()?;
    match held {
        Some(held)
            if difference(&target.table, &draft.segments(held.rows)?, &segments, draft)?.is_empty() =>
        {
            Ok(held.rows)
        }
        _ => Ok(draft.set(segments)),
    }
}

fn check_ownership(target: &Object, outbox: &Outbox, holding: &Holding) -> Result<()> {
    if holding.token.is_some() || !holding.has_rows || outbox.rewrite {
        return Ok(());
    }
    let name = &target.name;
    Err(Error::refused(
        format!("the table of `{name}` has rows that deltachain has not written"),
        format!(
            "name another table, or empty it; after `deltachain rebuild {name}`, the next run replaces them"
        ),
    ))
}

/// Why a table that has had shipments cannot go on from the last.
fn cause_to_rewrite(
    outbox: &Outbox,
    held: Option<&Shipped>,
    holding: &Holding,
    reshaped: bool,
) -> Option<&'static str> {
    match held {
        _ if reshaped => Some("its fields or its key have changed"),
        _ if outbox.rewrite => Some("it was rebuilt"),
        None if outbox.arrived.is_none() && holding.token.is_none() => None,
        None => Some("it does not hold the request that was sent last"),
        Some(held) => {
            (!holding.has_rows && held.rows != SetId::EMPTY && !held.assumed).then_some("it has been emptied")
        }
    }
}
