//! What each action would do, in words.

use std::sync::Arc;

use chains::StepStatus;
use chrono::Utc;
use maud::{Markup, html};

use super::{marks::Mark, words};
use crate::{
    commands::{by_hand::Done, repair, run, show},
    failure::{Failure, Result},
    host::Host,
    operation::{RunRef, carry_out},
    output::{Json, elapsed, step_name},
};

const SLOTS: usize = 3;

fn steps(rows: impl Iterator<Item = (String, Markup)>, heading: &str) -> Markup {
    html! {
        div.sheet { table {
            (words::headings(["Step", heading]))
            tbody { @for (step, what) in rows { tr { th.name scope="row" { (step) } td.wide.wrap { (what) } } } }
        } }
    }
}

pub fn run(preview: &run::Preview) -> Markup {
    html! {
        p { "It starts a run for the business date " b { (preview.date) } ". Later steps also get what earlier ones load." }
        (steps(preview.steps.iter().map(|step| (step.step.clone(), words::message(&step.would))), "As things stand"))
    }
}

pub fn repair(preview: &repair::Preview) -> Markup {
    let (kept, changed): (Vec<_>, Vec<_>) =
        preview.steps.iter().partition(|step| step.status == StepStatus::Success);
    let row = |step: &chains::StepRecord| {
        let of_child = html! { @if step.run != preview.run.id { span.quiet { ", in run " (step.run) } } };
        (step_name(step), html! { (repair::Preview::fate(step)) (of_child) })
    };
    html! {
        p { "The run goes on under its number and its business date " b { (preview.run.date) } ". "
            "What succeeded stays done: " (words::counted(kept.len(), "step")) "." }
        (steps(changed.into_iter().map(row), "In the repair"))
    }
}

pub async fn cancel(host: &Arc<Host>, run: RunRef) -> Result<Markup> {
    let shown = carry_out(host, show::Args { run, json: Json::default() }).await?;
    if shown.run.status.has_ended() {
        return Err(Failure::failed(format!("run {run} has already ended: {}", shown.run.status)));
    }
    let with = |status| shown.steps.iter().filter(move |step| step.status == status);
    let row = |step: &chains::StepRecord| {
        (step_name(step), html! { (Mark::from(step.status)) " for " (elapsed(step.started, None)) })
    };
    Ok(html! {
        p { "Running steps are stopped: data steps roll back, and commands and child chains are ended. "
            "A repair can go on from there." }
        ul {
            li { "Will not start: " (words::counted(with(StepStatus::Waiting).count(), "step")) }
            li { "Stay done: " (words::counted(with(StepStatus::Success).count(), "step")) }
        }
        (steps(with(StepStatus::Running).map(row), "Is stopped"))
    })
}

pub fn pause(host: &Host, name: &str, pauses: bool) -> Result<Markup> {
    let project = host.project();
    let chain = project.require_chain(name);
    // A chain with errors can be paused too.
    if let Some(failure) = chain.as_ref().err().filter(|_| !chains::Library::may_have(&*project, name)) {
        return Err(failure.clone());
    }
    let slots: Vec<_> =
        chain.iter().flat_map(|chain| chain.schedule.slots_after(Utc::now()).take(SLOTS)).collect();
    Ok(html! {
        @if pauses {
            p { "Neither its schedule nor a trigger starts the chain until it is resumed. "
                "Runs that exist go on, it can still be run by hand, and its deadline still raises an alert." }
        } @else {
            p { "Its schedule and its triggers start the chain again. The slots that fell into the pause are not made up for." }
        }
        @if !slots.is_empty() {
            p { (if pauses { "The next slots that would get no run:" } else { "The next slots:" }) }
            ul { @for slot in slots { li { (words::time(slot, project.zone())) } } }
        }
    })
}

pub fn report(Done { report, dry_run }: Done) -> Result<Markup> {
    if let Some(failure) = report.failure {
        return Err(failure.into());
    }
    Ok(html! {
        @if dry_run { p { "A rehearsal, which changed nothing, reports:" } }
        ul.report { @for note in &report.notes { li { (words::message(note)) } } }
        @if report.notes.is_empty() { p.empty { "There is nothing to do." } }
    })
}
