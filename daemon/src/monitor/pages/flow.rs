//! `/flow`: from sources to destinations, with the rows that wait on each DTP.

use std::{collections::HashMap, sync::Arc};

use axum::extract::State;
use engine::Kind;
use maud::{Markup, html};

use crate::{
    commands::flow::{self, Flow, Object, Transfer},
    host::Host,
    monitor::{
        drawing::diagram::{self, Arrow, Direction, Node},
        frame::{self, Area, Pace, Page},
        links,
        marks::Mark,
        words,
    },
    operation::carry_out,
    output::cell,
};

pub async fn page(State(host): State<Arc<Host>>) -> Page {
    let (flow, zone) = (carry_out(&host, flow::Args::default()).await?, host.project().zone());
    let content = html! {
        header.title { h1 { "Data flow" } }
        @if flow.objects.is_empty() { p.empty { "The project has no source and no store." } } @else {
            (diagram::heading("From sources to destinations"))
            (picture(&flow))
            p.legend.quiet { "Round boxes are DTPs. Dashed arrows are lookups, and what views read." }
            h2 { "DTPs" }
            (table(&flow.dtps))
            h2 { "Objects" }
            div.sheet { table {
                (words::headings(["Name", "Kind", "#Live requests", "Newest request", ""]))
                tbody { @for object in &flow.objects {
                    tr.failure[object.red > 0] {
                        th scope="row" { a.row href=(links::object(&object.name)) { (object.name) } }
                        td { (words::kind(object.kind)) }
                        td.number { @if object.kind != Kind::View { (words::number(object.requests)) } }
                        td { @if let Some(time) = object.last_request { (words::time(time, zone)) } }
                        td.wide { @if object.red > 0 { (object.red) " " (Mark::from(engine::Status::Red)) } }
                    }
                } }
            } }
        }
    };
    Ok(frame::page(&host, Area::Flow, "Data flow", Pace::Calm, &content))
}

pub fn state(dtp: &Transfer) -> Mark {
    match dtp.waiting {
        _ if dtp.errors > 0 => Mark::warning("bad rows"),
        _ if !dtp.delta => Mark::idle('○', "full"),
        None => Mark::bad("cannot run"),
        Some(0) => Mark::good("up to date"),
        Some(_) => Mark::busy("rows wait"),
    }
}

pub fn table(dtps: &[Transfer]) -> Markup {
    html! {
        div.sheet { table {
            (words::headings(["DTP", "State", "From", "To", "#Rows waiting", "#Error stack", "Notes"]))
            tbody { @for dtp in dtps {
                tr.failure[dtp.errors > 0] {
                    th scope="row" { a.row href=(links::dtp(&dtp.name)) { (dtp.name) } }
                    td { (state(dtp)) }
                    td { a href=(links::object(&dtp.from)) { (dtp.from) } }
                    td { a href=(links::object(&dtp.to)) { (dtp.to) } }
                    td.number { (cell(dtp.waiting.map(words::number))) }
                    td.number { (words::number(dtp.errors)) }
                    td.wide.clip { (dtp.notes.join("; ")) }
                }
            } }
        } }
    }
}

fn picture(flow: &Flow) -> Markup {
    let places: HashMap<_, _> =
        flow.objects.iter().enumerate().map(|(index, object)| (&object.name, index)).collect();
    let read = |name: &String, to, how: &str| {
        Some(Arrow { from: *places.get(name)?, to, label: Some(format!("{how} {name}")), is_weak: true })
    };
    let plain = |from, to| Arrow { from, to, label: None, is_weak: false };
    let mut arrows = Vec::new();
    for (index, view) in flow.objects.iter().enumerate() {
        arrows.extend(view.reads.iter().filter_map(|name| read(name, index, "reads")));
    }
    for (index, dtp) in (flow.objects.len()..).zip(&flow.dtps) {
        arrows.extend(places.get(&dtp.from).map(|&source| plain(source, index)));
        arrows.extend(places.get(&dtp.to).map(|&target| plain(index, target)));
        arrows.extend(dtp.lookups.iter().filter_map(|name| read(name, index, "looks up")));
    }
    let nodes: Vec<_> = flow.objects.iter().map(object_node).chain(flow.dtps.iter().map(dtp_node)).collect();
    diagram::draw("The data flow", &nodes, &arrows, Direction::Across)
}

fn object_node(object: &Object) -> Node {
    let glyph = match object.kind {
        Kind::Psa => '▷',
        Kind::Store(_) => '▤',
        Kind::View => '◇',
        Kind::Destination(_) => '▶',
    };
    let (mark, detail) = match object.red {
        0 => (Mark { tone: "plain", glyph, word: "" }, words::kind(object.kind)),
        red => (engine::Status::Red.into(), words::counted(red, "red request")),
    };
    let href = Some(links::object(&object.name));
    Node { title: object.name.clone(), detail, mark, href, is_round: false, is_current: false }
}

fn dtp_node(dtp: &Transfer) -> Node {
    let waiting = dtp
        .waiting
        .filter(|&rows| dtp.delta && rows > 0)
        .map(|rows| format!("{} waiting", words::number(rows)));
    let counts: Vec<_> =
        waiting.into_iter().chain((dtp.errors > 0).then(|| words::counted(dtp.errors, "bad row"))).collect();
    let (mark, href) = (state(dtp), Some(links::dtp(&dtp.name)));
    let detail = if counts.is_empty() { mark.word.to_owned() } else { counts.join(", ") };
    Node { title: dtp.name.clone(), detail, mark, href, is_round: true, is_current: false }
}
