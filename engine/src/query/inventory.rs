//! An inventory as reports see it: rows whose sum up to any day is the stock on that day.

use itertools::Itertools;

use crate::{
    sql::quoted,
    table::{Hidden, Inventory, Table},
};

/// SQL over `stored`, which has the store's fields and the opening flag.
///
/// An opening balance is the stock at the start of its day, so it contains the movements before that
/// day already. For each such movement, its reverse is booked on the day before the first of them,
/// and the balance moves there too. Today's stock then stays as it is, and earlier days' comes out right.
/// Where a group has no opening balance, it is zero at the store's first.
pub fn movements(table: &Table, inventory: &Inventory) -> String {
    let name = |index: usize| quoted(&table.fields[index].name);
    let (time, opening) = (name(inventory.time), format!("{} = 1", quoted(&Hidden::Opening.column().name)));
    let group =
        table.key.iter().filter(|&&index| index != inventory.time).map(|&index| name(index)).join(", ");
    let of_group = if group.is_empty() { String::new() } else { format!("PARTITION BY {group}") };
    let opened = format!("min(CASE WHEN {opening} THEN {time} END)");

    let select = |start: bool| {
        let field = |index: usize| match (start, name(index)) {
            (false, name) => name,
            (true, name) if index == inventory.time => {
                format!(
                    "CASE WHEN \"$first\" < \"$opened\" THEN \"$first\" - INTERVAL '1 day' ELSE \
                     {name} END AS {name}"
                )
            }
            (true, name) if inventory.stock.contains(&index) => {
                format!("CASE WHEN {opening} THEN {name} ELSE -{name} END AS {name}")
            }
            (true, name) if table.key.contains(&index) => name,
            (true, name) => format!("CASE WHEN {opening} THEN {name} END AS {name}"),
        };
        (0..table.fields.len()).map(field).join(", ")
    };
    let total = |index: usize| match table.key.contains(&index) {
        true => name(index),
        false => {
            let data_type = table.fields[index].field_type().arrow();
            let aggregate = if table.fields[index].field_type().is_number() { "sum" } else { "max" };
            format!("arrow_cast({aggregate}({0}), '{data_type}') AS {0}", name(index))
        }
    };
    format!(
        "WITH dated AS (
             SELECT *, min({time}) OVER ({of_group}) AS \"$first\",
                 coalesce({opened} OVER ({of_group}), {opened} OVER ()) AS \"$opened\"
             FROM stored
         ), booked AS (
             SELECT {as_booked} FROM dated WHERE NOT {opening}
             UNION ALL
             SELECT {at_start} FROM dated WHERE {opening} OR {time} < \"$opened\"
         )
         SELECT {totals} FROM booked GROUP BY {key}",
        as_booked = select(false),
        at_start = select(true),
        totals = (0..table.fields.len()).map(total).join(", "),
        key = table.key.iter().map(|&index| name(index)).join(", "),
    )
}
