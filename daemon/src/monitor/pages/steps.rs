//! The steps of a chain or a run, as a graph and as a timeline.

use std::collections::{HashMap, HashSet};

use chains::{Run, StepRecord, StepStatus};
use chrono::{DateTime, Utc};
use maud::{Markup, html};

use crate::{
    commands::{
        graph::{Edge, Graph, Vertex},
        show::Shown,
    },
    monitor::{
        drawing::{
            diagram::{self, Arrow, Direction, Node},
            scale::Scale,
        },
        links,
        marks::Mark,
        words,
    },
    output::{cell, elapsed, step_name},
};

/// A longer timeline keeps the steps that went wrong or are running, and the first of the others.
const MAX_ROWS: usize = 1500;
const FEWEST_IN_STRIP: usize = 12;

/// A step that has fired several times shows as its last firing. Without records, it is the bare chain.
pub fn diagram(graph: &Graph, records: &[StepRecord], current: Option<&StepRecord>) -> Markup {
    let records: HashMap<_, _> = records.iter().map(|record| (record.step.to_lowercase(), record)).collect();
    let node = |step: &Vertex| {
        let record = records.get(&step.id.to_lowercase());
        let conditions = step.after.iter().filter_map(|edge| Some(format!("on {}", edge.on.as_ref()?)));
        let plain = step
            .join
            .iter()
            .map(|join| format!("join: {join}"))
            .chain(conditions)
            .chain(step.description.clone())
            .next();
        Node {
            title: step.id.clone(),
            detail: record.map_or(plain.unwrap_or_default(), |record| summary(record)),
            mark: record.map_or(StepStatus::Waiting, |record| record.status).into(),
            href: record.map(|record| links::step(record.run, &record.step)),
            is_round: false,
            is_current: record.zip(current).is_some_and(|(own, current)| own.step == current.step),
        }
    };
    let edges =
        graph.steps.iter().enumerate().flat_map(|(to, step)| drawn(graph, step).map(move |edge| (to, edge)));
    let arrows: Vec<_> = edges
        .map(|(to, edge)| {
            let label = edge.on.as_ref().map(|on| format!("{}.{on}", edge.step));
            Arrow { from: edge.index, to, label, is_weak: false }
        })
        .collect();
    diagram::draw(
        "Graph of the steps",
        &graph.steps.iter().map(node).collect::<Vec<_>>(),
        &arrows,
        Direction::Fitting,
    )
}

/// A step's links without those that its others imply. An `update` step has one from each of its members.
fn drawn<'a>(graph: &'a Graph, step: &'a Vertex) -> impl Iterator<Item = &'a Edge> {
    let needed = |step: &'a Vertex| step.after.iter().filter(|edge| step.join.is_none() && edge.on.is_none());
    let implied: HashSet<_> =
        needed(step).flat_map(|edge| needed(&graph.steps[edge.index])).map(|edge| edge.index).collect();
    step.after.iter().filter(move |edge| edge.on.is_some() || !implied.contains(&edge.index))
}

/// All steps at a glance, where the graph may not show them all at once.
pub fn strip(steps: &[StepRecord], current: Option<&StepRecord>) -> Markup {
    html! {
        div.strip { @if (FEWEST_IN_STRIP..=MAX_ROWS).contains(&steps.len()) { @for step in steps {
            @let is_current = current.is_some_and(|current| current.step == step.step);
            (Mark::from(step.status).square(&step_name(step), &links::step(step.run, &step.step), is_current))
        } } }
    }
}

fn summary(step: &StepRecord) -> String {
    let what = step.rows.map_or_else(|| step.status.to_string(), |rows| words::counted(rows, "row"));
    match step.started {
        Some(_) => format!("{what} · {}", elapsed(step.started, step.ended)),
        None => what,
    }
}

/// Moves a time back by the stretches before it in which no step of a repaired run was at work. The wait for
/// the repair would leave nothing to see of the steps.
fn without_waits(run: &Run, steps: &[StepRecord]) -> impl Fn(DateTime<Utc>) -> DateTime<Utc> {
    let repaired = steps.iter().filter(|_| run.repairs > 0);
    let mut spans: Vec<_> =
        repaired.filter_map(|step| Some((step.started?, step.ended.unwrap_or_else(Utc::now)))).collect();
    spans.sort_unstable();
    let (mut reached, mut waits) = (run.started.unwrap_or(run.created), Vec::new());
    for (started, ended) in spans {
        waits.extend((reached < started).then(|| (started, started - reached)));
        reached = reached.max(ended);
    }
    move |time| waits.iter().take_while(|(end, _)| *end <= time).fold(time, |time, (_, wait)| time - *wait)
}

pub fn timeline(shown: &Shown, current: Option<&StepRecord>) -> Markup {
    let Shown { run, steps, .. } = shown;
    let from = run.started.unwrap_or(run.created);
    let moved = without_waits(run, steps);
    let scale = Scale { from, to: moved(run.ended.unwrap_or_else(Utc::now)) };
    let ticks = (0..=2).map(|half| from + (scale.to - from) * half / 2);
    let is_notable = |step: &StepRecord| matches!(step.status, StepStatus::Failed | StepStatus::Running);
    let listed = steps.iter().enumerate().filter(|(index, step)| *index < MAX_ROWS || is_notable(step));
    html! {
        div.sheet { table.timeline {
            thead { tr {
                th { "Step" } th { "Status" } th.number { "Rows" } th.number { "Time" }
                th.wide aria-label="When it ran" { (scale.axis(ticks.map(|tick| (tick, elapsed(Some(from), Some(tick)))))) }
            } }
            tbody { @for (_, step) in listed {
                @let (mark, is_current) = (Mark::from(step.status), current.is_some_and(|current| current.step == step.step));
                tr.failure[mark.is_bad()] aria-current=[is_current.then_some("true")] {
                    th scope="row" { a.row.name href=(links::step(step.run, &step.step)) { (step_name(step)) } }
                    td { (mark) @if step.attempt > 1 { span.quiet { " ×" (step.attempt) } }
                        @if let Some(share) = shown.reading(step).and_then(|reading| reading.share) { span.quiet { " " ((share * 100.0).floor()) "%" } }
                    }
                    td.number { (cell(step.rows.map(words::number))) }
                    td.number { (elapsed(step.started, step.ended)) }
                    td.wide { svg.lane aria-hidden="true" { @if let Some(started) = step.started { (scale.bar(mark, moved(started), step.ended.map(&moved))) } } }
                }
            } }
        } }
        @if steps.is_empty() { p.empty { "No step has begun." } }
        @if steps.len() > MAX_ROWS {
            p.empty { "Past the first " (words::number(MAX_ROWS)) " steps, only failed and running ones are listed. "
                code { "deltachain show " (run.id) } " lists all." }
        }
    }
}
