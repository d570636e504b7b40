//! `/runs/RUN`: a run as a graph and as a timeline, with one step in full.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use chains::{Library, Run, RunStatus, StepRecord, StepStatus};
use chrono_tz::Tz;
use maud::{Markup, html};

use super::{
    step::{self, Chosen},
    steps,
};
use crate::{
    commands::{graph::Graph, show, undo},
    failure::Failure,
    host::Host,
    monitor::{
        drawing::diagram,
        frame::{self, Area, Pace, Page, Trouble},
        links,
        marks::Mark,
        words,
    },
    operation::carry_out,
    output::{Json, run_time},
};

pub async fn page(
    State(host): State<Arc<Host>>,
    Path(run): Path<String>,
    Query(chosen): Query<Chosen>,
) -> Page {
    let run = run.parse().map_err(Failure::invalid).map_err(Trouble::missing)?;
    let shown =
        carry_out(&host, show::Args { run, json: Json::default() }).await.map_err(Trouble::missing)?;
    let (show::Shown { run, steps: records, .. }, project) = (&shown, host.project());
    let source = host.history.source_of(run.id)?;
    let graph =
        tokio::task::block_in_place(|| project.restore(&run.chain, &source)).map(|chain| Graph::of(&chain));
    let current = chosen
        .step
        .and_then(|name| records.iter().rfind(|step| step.step.to_lowercase() == name.to_lowercase()));
    let (current, is_undone) = (current.or_else(|| most_telling(records)), undo::is_undone(&host, run)?);
    let content = html! {
        header.title {
            h1 { "Run " (run.id) " of " a href=(links::chain(&run.chain)) { (run.chain) } }
            (Mark::from(run.status))
            @if is_undone { (Mark::UNDONE) }
            div.actions { @if !is_undone { (actions(run)) } }
        }
        (facts(run, records, project.zone()))
        div.troubles {
            // The panel of the step has the message, unless another step is chosen or none has failed.
            @if let Some(message) = run.message.as_ref().filter(|_| current.is_none_or(|step| step.status != StepStatus::Failed)) {
                div.notice.bad { p { (words::message(&words::clipped(message, 600))) } }
            }
        }
        div.split {
            div {
                (diagram::heading("Graph"))
                (steps::strip(records, current))
                @match &graph {
                    Ok(graph) => (steps::diagram(graph, records, current)),
                    Err(problem) => p.empty { "There is no graph, as " (words::message(&problem.message)) },
                }
                h2 { "Timeline" }
                (steps::timeline(&shown, current))
            }
            aside.panel aria-label="The chosen step" {
                @if let Some(step) = current { (step::panel(&host, &shown, step, is_undone).await?) }
            }
        }
    };
    let title = format!("{} Run {} of {}", Mark::from(run.status).glyph, run.id, run.chain);
    Ok(frame::page(&host, Area::Runs, &title, Pace::live_if(!run.status.has_ended()), &content))
}

/// The step to show when none is chosen.
fn most_telling(steps: &[StepRecord]) -> Option<&StepRecord> {
    let first = |status| steps.iter().find(|step| step.status == status);
    [StepStatus::Failed, StepStatus::Running, StepStatus::Cancelled]
        .into_iter()
        .find_map(first)
        .or(steps.first())
}

fn actions(run: &Run) -> Markup {
    html! {
        @if matches!(run.status, RunStatus::Failed | RunStatus::Cancelled) { (links::action("repair", "Repair", run.id)) }
        @if run.status.has_ended() { (links::action("undo", "Undo", run.id)) } @else { (links::action("cancel", "Cancel", run.id)) }
    }
}

fn facts(run: &Run, steps: &[StepRecord], zone: Tz) -> Markup {
    use StepStatus::{Blocked, Cancelled, Failed, Running, Skipped, Success, Waiting};
    let tally = [Failed, Cancelled, Running, Success, Waiting, Blocked, Skipped]
        .map(|status| (status, steps.iter().filter(|step| step.status == status).count()));
    html! {
        dl.facts {
            div { dt { "Business date" } dd { (run.date) } }
            div { dt { "Cause" } dd {
                @match run.parent {
                    Some(parent) => { "a step of " a href=(links::run(parent)) { "run " (parent) } },
                    None => (run.cause),
                }
            } }
            @if let Some(started) = run.started {
                div { dt { "Started" } dd { (words::time(started, zone)) } }
                div { dt { "Time" } dd { (run_time(run)) } }
            }
            @if run.repairs > 0 { div { dt { "Repairs" } dd { (run.repairs) } } }
            @for (name, value) in &run.params { div { dt { (name) } dd { code { (value) } } } }
            div { dt { "Steps" } dd.tally {
                @for (status, count) in tally.into_iter().filter(|(_, count)| *count > 0) { span { (count) " " (Mark::from(status)) } }
            } }
        }
    }
}
