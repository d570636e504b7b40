//! `/runs`: the history, a page at a time.

use std::sync::Arc;

use axum::extract::{Query, State};
use chains::{Run, RunStatus};
use chrono_tz::Tz;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use crate::{
    commands::history::{self, Item},
    failure::Result,
    host::Host,
    monitor::{
        frame::{self, Area, Pace, Page, Trouble},
        links,
        marks::Mark,
        words,
    },
    operation::carry_out,
    output::run_time,
};

const PAGE: u32 = 60;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Choice {
    chain: Option<String>,
    status: Option<RunStatus>,
    before: Option<i64>,
}

impl Choice {
    pub fn of_chain(name: &str) -> Self {
        Self { chain: Some(name.to_owned()), ..Self::default() }
    }

    pub async fn items(&self, host: &Arc<Host>) -> Result<Vec<Item>> {
        let Self { chain, status, before } = self.clone();
        carry_out(host, history::Args { chain, status, before, limit: Some(PAGE), ..Default::default() })
            .await
    }

    fn href(&self) -> String {
        format!("/runs?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }
}

pub async fn page(State(host): State<Arc<Host>>, Query(choice): Query<Choice>) -> Page {
    let items = choice.items(&host).await.map_err(Trouble::missing)?;
    let states =
        [RunStatus::Failed, RunStatus::Cancelled, RunStatus::Running, RunStatus::Queued, RunStatus::Success];
    let content = html! {
        header.title {
            h1 { "Runs" @if let Some(chain) = &choice.chain { " of " a href=(links::chain(chain)) { (chain) } } }
            nav.choices aria-label="Status" {
                @for status in [None].into_iter().chain(states.map(Some)) {
                    a href=(Choice { status, before: None, ..choice.clone() }.href()) aria-current=[(status == choice.status).then_some("true")] {
                        (status.map_or("all", RunStatus::word))
                    }
                }
            }
        }
        (table(&items, &choice, host.project().zone()))
    };
    Ok(frame::page(&host, Area::Runs, "Runs", pace(&items), &content))
}

pub fn runs(items: &[Item]) -> impl DoubleEndedIterator<Item = &Run> {
    items.iter().filter_map(|item| if let Item::Run(run) = item { Some(run) } else { None })
}

pub fn pace(items: &[Item]) -> Pace {
    Pace::live_if(runs(items).any(|run| !run.status.has_ended()))
}

pub fn table(items: &[Item], choice: &Choice, zone: Tz) -> Markup {
    let oldest = runs(items).next_back().filter(|_| items.len() == PAGE as usize);
    html! {
        div.sheet { table {
            (words::headings(["Run", "Chain", "Status", "Date", "Cause", "Started", "#Time", "Message"]))
            tbody { @for item in items { (row(item, zone)) } }
        } }
        @if items.is_empty() { p.empty { "There is no such run." } }
        @if let Some(oldest) = oldest {
            p { a href=(Choice { before: Some(oldest.id.0), ..choice.clone() }.href()) rel="next" { "Older runs" } }
        }
    }
}

fn row(item: &Item, zone: Tz) -> Markup {
    html! {
        @match item {
            Item::Run(run) => tr.failure[run.status == RunStatus::Failed] {
                th scope="row" { a.row href=(links::run(run.id)) { "#" (run.id) } }
                td { a href=(links::chain(&run.chain)) { (run.chain) } }
                td { (Mark::from(run.status)) }
                td { (run.date) }
                td { (run.cause) @if run.repairs > 0 { ", " (words::counted(run.repairs, "repair")) } }
                td { @if let Some(started) = run.started { (words::time(started, zone)) } }
                td.number { (run_time(run)) }
                td.wide.clip { (words::first_line(run.message.as_deref())) }
            },
            Item::Slot(slot) => tr {
                td {}
                td { a href=(links::chain(&slot.chain)) { (slot.chain) } }
                td { (Mark::from(slot.status)) }
                td {}
                td { "schedule" }
                td { (words::time(slot.slot, zone)) }
                td {}
                td.wide.clip { (slot.message) }
            },
        }
    }
}
