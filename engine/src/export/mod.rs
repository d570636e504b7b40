//! Sends a destination what it lacks.
//!
//! A destination has a ledger like a store's, so its DTPs, and all that takes data back, need not know
//! of it. The ledger says what should be out there and its outbox what is, and a shipment is the difference.

mod difference;
mod dispatch;

use itertools::Itertools;

pub use self::dispatch::{Sending, dispatch};
use crate::{
    destination::{Cargo, Field, Label, Shipment},
    error::Result,
    snapshot::{Object, Snapshot},
    storage::Segment,
    table::Table,
};

/// Starts the name of a field that holds the source's key for the ledger, and is not sent.
pub const UNSENT: &str = "$key.";

fn shipment<'a>(
    table: &Table,
    cargo: Cargo,
    segments: Vec<Segment>,
    proceed: &'a (dyn Fn() -> Result<()> + Sync),
) -> Shipment<'a> {
    let sent = table.fields.iter().positions(|field| !field.name.starts_with(UNSENT)).collect_vec();
    let field = |&index: &usize| {
        let column = &table.fields[index];
        Field {
            column: column.def.column.clone().unwrap_or_else(|| column.spelling.clone()),
            def: column.def.clone(),
            is_key_figure: table.key_figures.contains(&index),
        }
    };
    Shipment {
        label: Label::default(),
        cargo,
        fields: sent.iter().map(field).collect(),
        key: table.key.iter().filter_map(|key| sent.iter().position(|index| index == key)).collect(),
        reshaped: false,
        has_modes: cargo == Cargo::Changes,
        columns: sent.iter().map(|&index| table.fields[index].clone()).collect(),
        segments,
        proceed,
    }
}

impl Shipment<'_> {
    fn layout(&self) -> String {
        let fields = self.fields.iter().map(|field| format!("{} {}", field.column, field.def.field_type));
        format!("{}; key {:?}", fields.format(", "), self.key)
    }
}

/// What is wrong with a destination's table, if it is not as the last shipment left it.
pub fn inspect(snapshot: &Snapshot<'_>, object: &Object) -> Result<Option<String>> {
    let Some(outbox) = object.head.outbox.as_ref().filter(|outbox| outbox.arrived.is_some()) else {
        return Ok(None);
    };
    let (name, context) = (&object.name, snapshot.context);
    let mut destination = context.host.destination(name, context)?;
    let holding = destination.open(None)?;
    let Some(shipped) = outbox.with_token(holding.token.as_deref()) else {
        return Ok(Some(format!("`{name}` does not hold the last request; its next DTP writes it anew")));
    };
    let whole = shipment(&object.table, Cargo::Whole, snapshot.segments(shipped.rows)?.to_vec(), &|| Ok(()));
    let is_comparable = !shipped.assumed && shipped.layout == whole.layout();
    Ok((is_comparable && !destination.equals(&whole)?).then(|| {
        format!(
            "the rows of `{name}` are not those that were sent; after `deltachain rebuild {name}`, its \
             next DTP writes it anew"
        )
    }))
}
