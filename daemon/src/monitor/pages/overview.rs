//! `/`: what needs attention, the last 24 hours, and each chain's recent runs.

use std::sync::Arc;

use axum::extract::State;
use chains::{Run, RunStatus};
use chrono_tz::Tz;
use maud::{Markup, html};

use super::{night::Night, trouble};
use crate::{
    commands::status::{ChainStatus, Status},
    host::Host,
    monitor::{
        frame::{self, Area, Pace, Page},
        links,
        marks::Mark,
        words,
    },
    output::run_time,
};

const RECENT: usize = 10;
/// The runs that are read for the whole page, so that it stays quick with many chains.
const MAX_RUNS: usize = 2000;
const MAX_RUNS_OF_ONE: usize = 300;

pub async fn page(State(host): State<Arc<Host>>) -> Page {
    let (mut status, night) = (Status::of(&host)?, Night::of(&host)?);
    status.chains.sort_by_key(|chain| !trouble::needs_attention(chain));
    let limit = (MAX_RUNS / status.chains.len().max(1)).clamp(RECENT / 2, MAX_RUNS_OF_ONE);
    let count = |status_of_run| {
        let is_in =
            |chain: &&ChainStatus| chain.last_run.as_ref().is_some_and(|run| run.status == status_of_run);
        status.chains.iter().filter(is_in).count()
    };
    let (running, troubles) = (count(RunStatus::Running), trouble::count(&status));
    let next = status.chains.iter().filter_map(|chain| Some((chain.next_slot?.to_utc(), &chain.name))).min();
    let headline = match troubles {
        0 => "Nothing needs attention".to_owned(),
        1 => "1 thing needs attention".to_owned(),
        _ => format!("{troubles} things need attention"),
    };
    let content = html! {
        header.title {
            h1 { (if troubles == 0 { Mark::good("") } else { Mark::bad("") }) (headline) }
            @if let Some((slot, chain)) = next {
                span.quiet { "Next: " a href=(links::chain(chain)) { (chain) } ", " (words::time(slot, status.timezone)) }
            }
        }
        (trouble::list(&host, &status)?)
        h2 { "The last 24 hours" }
        (night.tiles(running, status.chains.iter().map(|chain| chain.queued).sum()))
        div.sheet { table {
            thead { tr {
                th { "Chain" } th { "Last run" } th { "Started" } th.number { "Time" }
                th.wide aria-label="The last 24 hours" { (night.axis(status.timezone)) }
                th { "Recent runs" } th { "Next" } th {}
            } }
            tbody {
                @for chain in &status.chains {
                    @let runs = host.history.runs(Some(&chain.name), limit as u32)?;
                    (row(chain, &runs, &night.lane(&chain.name, &runs, runs.len() == limit), status.timezone))
                }
            }
        } }
        @if status.chains.is_empty() { p.empty { "The project has no chain yet." } }
    };
    let title = if troubles == 0 { "Overview".to_owned() } else { format!("({troubles}) Overview") };
    Ok(frame::page(&host, Area::Overview, &title, Pace::live_if(running > 0), &content))
}

fn row(chain: &ChainStatus, runs: &[Run], lane: &Markup, zone: Tz) -> Markup {
    let last = chain.last_run.as_ref();
    html! {
        tr.failure[trouble::needs_attention(chain)] {
            th scope="row" { a.row href=(links::chain(&chain.name)) { (chain.name) } }
            td {
                @match last {
                    Some(run) => a.bare href=(links::run(run.id)) { (Mark::from(run.status)) " " span.quiet { "#" (run.id) } },
                    None => span.quiet { "never run" },
                }
                @if chain.late_since.is_some() { " " (Mark::LATE) }
                @if chain.queued > 0 { span.quiet { ", " (chain.queued) " queued" } }
            }
            td { @if let Some(started) = last.and_then(|run| run.started) { (words::time(started, zone)) } }
            td.number { @if let Some(run) = last { (run_time(run)) } }
            td.wide { (lane) }
            td.recent {
                @for run in runs.iter().take(RECENT).rev() {
                    (Mark::from(run.status).square(&format!("Run {} for {}", run.id, run.date), &links::run(run.id), false))
                }
            }
            td {
                @if !chain.valid { (Mark::INVALID) }
                @else if chain.paused { (Mark::PAUSED) }
                @else if let Some(slot) = chain.next_slot { (words::time(slot.to_utc(), zone)) }
            }
            td { @if chain.valid { (links::action("run", "Run", &chain.name)) } }
        }
    }
}
