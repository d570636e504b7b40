//! One step of a run: its figures, its error and its log.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use chains::{RunId, StepRecord, StepStatus};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    bars,
    commands::{
        logs::{self, Line},
        show::Shown,
    },
    failure::Result,
    host::Host,
    monitor::{frame::Trouble, links, marks::Mark, words},
    operation::{RunRef, carry_out},
    output::{self, Json, elapsed, step_name},
};

const TAIL: usize = 200;
const MAX_LINE: usize = 1000;

#[derive(Deserialize)]
pub struct Chosen {
    pub step: Option<String>,
}

async fn log(host: &Arc<Host>, run: RunRef, step: Option<String>, tail: Option<usize>) -> Result<Vec<Line>> {
    carry_out(host, logs::Args { run, step, tail, follow: false, json: Json::default() }).await
}

/// `/runs/RUN/log`, as plain text.
pub async fn whole_log(
    State(host): State<Arc<Host>>,
    Path(run): Path<RunId>,
    Query(Chosen { step }): Query<Chosen>,
) -> Result<String, Trouble> {
    let is_one = step.is_some();
    let lines = log(&host, RunRef::Number(run), step, None).await.map_err(Trouble::missing)?;
    let text =
        |Line { step, line, .. }| if is_one { format!("{line}\n") } else { format!("{step}: {line}\n") };
    Ok(lines.into_iter().map(text).collect())
}

pub async fn panel(host: &Arc<Host>, shown: &Shown, step: &StepRecord, is_undone: bool) -> Result<Markup> {
    let run = &shown.run;
    let mut lines = log(host, RunRef::Number(run.id), Some(step.step.clone()), Some(TAIL)).await?;
    lines.retain(|line| line.run == run.id);
    let has_failed = step.status == StepStatus::Failed;
    Ok(html! {
        h2 { span.name { (step_name(step)) } (Mark::from(step.status)) }
        dl.facts {
            @if let Some(started) = step.started {
                div { dt { "Started" } dd { (output::time(started, host.project().zone())) } }
                div { dt { "Time" } dd { (elapsed(step.started, step.ended)) } }
            }
            @if let Some(rows) = step.rows { div { dt { "Rows" } dd { (words::number(rows)) } } }
            @if step.attempt > 1 { div { dt { "Attempts" } dd { (step.attempt) } } }
            @if let Some(branch) = &step.branch { div { dt { "Branch" } dd { (branch) } } }
            @if let Some(child) = step.child { div { dt { "Child chain" } dd { a href=(links::run(child)) { "run " (child) } } } }
        }
        p.progress { @if let Some(reading) = shown.reading(step) {
            @if let Some(share) = reading.share { progress value=(share) {} }
            (bars::figures(reading))
        } }
        div.notice[has_failed].bad[has_failed] {
            @if let Some(message) = &step.message { p { (words::linked_message(message, &host.project())) } }
            (words::help(step.help.as_deref()))
        }
        div.actions { @if run.status.has_ended() && !is_undone {
            @if has_failed {
                (links::action_with("repair", "Skip it and go on", run.id, Some(("skip", &step.step))))
            } @else if step.status == StepStatus::Success {
                (links::action_with("repair", "Run again from here", run.id, Some(("from", &step.step))))
            }
        } }
        h3 { "Log" @if !lines.is_empty() {
            a href={ (links::run(run.id)) "/log?step=" (links::escaped(&step.step)) } {
                @if lines.len() == TAIL { "These are the last " (TAIL) " lines; see all" } @else { "As plain text" }
            }
        } }
        @if lines.is_empty() { p.quiet { "The step has logged nothing." } } @else {
            pre.log tabindex="0" { @for line in &lines { (words::clipped(&line.line, MAX_LINE)) "\n" } }
        }
    })
}
