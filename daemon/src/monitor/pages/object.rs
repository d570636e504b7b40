//! `/objects/NAME`: the requests of a source, a store or a destination, with their size and time.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use chains::StepRecord;
use chrono_tz::Tz;
use engine::{Kind, RequestInfo, Status, Table};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    commands::{flow, requests},
    host::Host,
    monitor::{
        drawing::bars::{self, Bar},
        frame::{self, Area, Pace, Page, Trouble},
        links,
        marks::Mark,
        words,
    },
    operation::carry_out,
    output::{Json, cell, elapsed},
};

const PAGE: usize = 60;

#[derive(Deserialize)]
pub struct Choice {
    /// A request's id.
    before: Option<i64>,
}

/// A request, with the step that made it.
type Made<'a> = (&'a RequestInfo, Option<StepRecord>);

pub async fn page(
    State(host): State<Arc<Host>>,
    Path(name): Path<String>,
    Query(choice): Query<Choice>,
) -> Page {
    let project = host.project();
    let (table, zone) =
        (project.warehouse()?.model.anything(&name).map_err(Trouble::missing)?, project.zone());
    let flow = carry_out(&host, flow::Args { name: Some(name.clone()), json: Json::default() }).await?;
    let mut all = match table.kind {
        Kind::View => Vec::new(),
        _ => carry_out(&host, requests::Args { object: name, json: Json::default() }).await?,
    };
    all.retain(|request| choice.before.is_none_or(|before| request.id.0 < before));
    let (older, listed) = all.split_at(all.len().saturating_sub(PAGE));
    let made: Vec<Made> = listed.iter().zip(requests::steps_behind(&host, listed)?).collect();
    let older_red = older.iter().rfind(|request| request.status == Status::Red);
    let content = html! {
        header.title { h1 { (table.name) } span.quiet { (words::kind(table.kind)) } }
        (fields(table))
        div.charts { (charts(&made, zone)) }
        @if !flow.dtps.is_empty() { h2 { "DTPs" } (super::flow::table(&flow.dtps)) }
        @if table.kind != Kind::View {
            h2 { "Requests" }
            div.sheet { table {
                (words::headings(["Request", "Status", "Kind", "#Rows", "#Time", "Created", "Run", "From", "Notes", ""]))
                tbody { @for (request, step) in made.iter().rev() { (row(request, step.as_ref(), zone)) } }
            } }
            @if made.is_empty() { p.empty { "Nothing has been loaded." } }
            @if !older.is_empty() { p {
                a href={ "?before=" (listed[0].id) } rel="next" { "Older requests" }
                @if let Some(red) = older_red { ", among them the red " a href={ "?before=" (red.id.0 + 1) } { "request " (red.id) } }
            } }
        }
    };
    Ok(frame::page(&host, Area::Flow, &table.name, Pace::Calm, &content))
}

fn fields(table: &Table) -> Markup {
    html! {
        details {
            summary { (words::counted(table.fields.len(), "field"))
                @for (place, &index) in table.key.iter().enumerate() {
                    (if place == 0 { "; key " } else { ", " }) code { (table.fields[index].spelling) }
                }
            }
            dl.facts { @for field in &table.fields { div { dt { (field.spelling) } dd { (field.field_type()) } } } }
        }
    }
}

fn charts(made: &[Made], zone: Tz) -> Markup {
    let bar = |(request, step): &Made, value, text| Bar {
        value,
        text,
        name: format!("Request {}", request.id),
        when: words::time(request.created, zone),
        mark: request.status.into(),
        href: step.as_ref().map(|step| links::step(step.run, &step.step)),
    };
    let size = |made: &Made| bar(made, made.0.rows as f64, words::number(made.0.rows));
    let time = |made: &Made| {
        let (started, ended) = made.1.as_ref().map_or((None, None), |step| (step.started, step.ended));
        Some(bar(made, (ended? - started?).as_seconds_f64(), elapsed(started, ended)))
    };
    html! {
        (bars::draw("Rows of each request", &made.iter().map(size).collect::<Vec<_>>()))
        (bars::draw("Time of its step", &made.iter().filter_map(time).collect::<Vec<_>>()))
    }
}

fn row(request: &RequestInfo, step: Option<&StepRecord>, zone: Tz) -> Markup {
    let notes: Vec<_> = request.selection.iter().chain(&request.note).map(String::as_str).collect();
    html! {
        tr.failure[request.status == Status::Red] {
            th scope="row" { (request.id) }
            td { (Mark::from(request.status)) }
            td { (request.kind) }
            td.number { (words::number(request.rows)) }
            td.number { (cell(step.map(|step| elapsed(step.started, step.ended)))) }
            td { (words::time(request.created, zone)) }
            td { @if let Some(run) = request.run {
                a.row href=(step.map_or_else(|| links::run(run), |step| links::step(run, &step.step))) { "#" (run) }
            } }
            td { @match &request.dtp {
                Some(dtp) => a href=(links::dtp(dtp)) { (dtp) },
                None => (cell(request.file.as_ref())),
            } }
            td.wide.wrap {
                (words::message(&notes.join("; "))) " "
                @if let Some(dtp) = request.dtp.as_ref().filter(|_| request.errors > 0) {
                    a href=(links::dtp(dtp)) { (words::number(request.errors)) " on the error stack" }
                }
            }
            td { @if request.status == Status::Red { (links::action("release", "Release", request.id)) } }
        }
    }
}
