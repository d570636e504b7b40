//! `/chains/NAME`: a chain's state, the length of its runs, and its steps.

use std::sync::Arc;

use axum::extract::{Path, State};
use chains::{Library, Run};
use maud::html;

use super::{
    history::{self, Choice},
    steps, trouble,
};
use crate::{
    commands::{graph::Graph, status::Status},
    host::Host,
    monitor::{
        drawing::{
            bars::{self, Bar},
            diagram,
        },
        frame::{self, Area, Page, Trouble},
        links,
        marks::Mark,
        words,
    },
    output::run_time,
};

pub async fn page(State(host): State<Arc<Host>>, Path(name): Path<String>) -> Page {
    let choice = Choice::of_chain(&name);
    let items = choice.items(&host).await.map_err(Trouble::missing)?;
    let (status, chain) = (Status::of(&host)?, host.project().chain(&name).ok());
    let (state, zone) =
        (status.chains.iter().find(|own| own.name.to_lowercase() == name.to_lowercase()), status.timezone);
    let bar = |run: &Run| {
        Some(Bar {
            value: run.ended.and(run.duration())?.as_secs_f64(),
            text: run_time(run),
            name: format!("Run {} for {}", run.id, run.date),
            when: words::time(run.started?, zone),
            mark: run.status.into(),
            href: Some(links::run(run.id)),
        })
    };
    let content = html! {
        header.title {
            h1 { (name) }
            @match state {
                Some(state) => {
                    @if !state.valid { (Mark::INVALID) }
                    @if state.paused { (Mark::PAUSED) }
                    div.actions {
                        @if state.valid { (links::action("run", "Run", &name)) }
                        @if state.paused { (links::action("resume", "Resume", &name)) } @else { (links::action("pause", "Pause", &name)) }
                    }
                },
                None => span.quiet { "is no longer defined" },
            }
        }
        dl.facts { @if let Some(chain) = &chain {
            @if let Some(description) = &chain.def.description { div { dt { "About" } dd { (description) } } }
            @if !chain.def.schedule.is_empty() {
                div { dt { "Schedule" } dd { code { (chain.def.schedule.join(" | ")) } " in " (chain.zone.name()) } }
            }
            @if let Some(calendar) = &chain.def.calendar { div { dt { "Calendar" } dd { (calendar) } } }
            @if let Some(deadline) = chain.def.deadline { div { dt { "Deadline" } dd { (deadline.0.format("%H:%M")) } } }
            @if let Some(slot) = state.and_then(|state| state.next_slot) { div { dt { "Next" } dd { (words::time(slot.to_utc(), zone)) } } }
        } }
        div.troubles { @if let Some(state) = state { (trouble::of_chain(&host, state, zone)?) } }
        div.charts { (bars::draw("Time of each run", &history::runs(&items).rev().filter_map(bar).collect::<Vec<_>>())) }
        @if let Some(chain) = &chain {
            (diagram::heading("Steps"))
            (steps::diagram(&Graph::of(chain), &[], None))
        }
        h2 { "Runs" }
        (history::table(&items, &choice, zone))
    };
    Ok(frame::page(&host, Area::Runs, &name, history::pace(&items), &content))
}
