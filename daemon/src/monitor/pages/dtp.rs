//! `/dtps/NAME`: what waits for a DTP, and its error stack.

use std::sync::Arc;

use axum::extract::{Path, State};
use maud::{Markup, html};

use crate::{
    commands::{
        errors::{Stack, Stacked},
        flow,
    },
    failure::Failure,
    host::Host,
    monitor::{
        frame::{self, Area, Pace, Page, Trouble},
        links, words,
    },
    operation::carry_out,
    output::Json,
};

const MAX_ROWS: usize = 200;
const MAX_CELL: usize = 300;

pub async fn page(State(host): State<Arc<Host>>, Path(name): Path<String>) -> Page {
    let name = host.project().warehouse()?.model.dtp(&name).map_err(Trouble::missing)?.name.clone();
    let flow = carry_out(&host, flow::Args { name: Some(name.clone()), json: Json::default() }).await?;
    let dtp = flow.dtps.iter().find(|dtp| dtp.name == name);
    let dtp = dtp.ok_or_else(|| Trouble::missing(Failure::failed("the DTP has just been removed")))?;
    let object = |name: &str| html! { a href=(links::object(name)) { (name) } " " };
    let content = html! {
        header.title { h1 { (name) } span.quiet { (dtp.mode()) " DTP" } (super::flow::state(dtp)) }
        dl.facts {
            div { dt { "From" } dd { (object(&dtp.from)) } }
            div { dt { "To" } dd { (object(&dtp.to)) } }
            @if !dtp.lookups.is_empty() { div { dt { "Looks up" } dd { @for store in &dtp.lookups { (object(store)) } } } }
            @if let Some(rows) = dtp.waiting { div { dt { "Rows waiting" } dd { (words::number(rows)) } } }
        }
        @for note in &dtp.notes { p { (words::message(note)) } }
        h2 { "Error stack" }
        @if dtp.errors == 0 { p.empty { "No row is on the error stack." } } @else {
            p {
                (words::counted(dtp.errors, "row")) @if dtp.errors > MAX_ROWS as u64 { ", of which these are the first " (MAX_ROWS) }
                ". To correct them: " code { "deltachain errors " (name) " --export FILE" } ", edit the file, "
                code { "--import FILE" } ", and run a chain with the step " code { "error_dtp: " (name) } "."
            }
            (table(&carry_out(&host, Stack { dtp: name.clone(), limit: Some(MAX_ROWS) }).await?))
        }
    };
    Ok(frame::page(&host, Area::Flow, &name, Pace::Calm, &content))
}

/// The reason comes first, as a source may have more fields than the screen has room for.
fn table(Stacked { columns, rows }: &Stacked) -> Markup {
    let mut order: Vec<_> = (0..columns.len()).collect();
    order.sort_by_key(|&column| columns[column] != "_reason");
    html! {
        div.sheet { table.data {
            thead { tr { @for &column in &order { th { (columns[column]) } } } }
            tbody { @for row in rows { tr { @for &column in &order {
                @match &row[column] {
                    Some(text) => td { (words::clipped(text, MAX_CELL)) },
                    None => td.quiet { "NULL" },
                }
            } } } }
        } }
    }
}
