//! What needs attention, each with its cause and the way on.

use chains::{PendingAlert, Run, RunStatus};
use chrono_tz::Tz;
use maud::{Markup, html};

use crate::{
    commands::status::{ChainStatus, Status},
    failure::Result,
    host::Host,
    monitor::{links, marks::Mark, words},
};

/// Of each kind. The table of chains marks the rest.
const MAX_LISTED: usize = 10;
const MAX_STEPS: usize = 3;

fn failed_run(chain: &ChainStatus) -> Option<&Run> {
    chain.last_run.as_ref().filter(|run| run.status == RunStatus::Failed)
}

pub fn needs_attention(chain: &ChainStatus) -> bool {
    failed_run(chain).is_some() || chain.late_since.is_some() || chain.missed > 0
}

pub fn count(status: &Status) -> usize {
    let chains = status.chains.iter().filter(|chain| needs_attention(chain)).count();
    chains + status.alerts.len() + usize::from(!status.problems.is_empty())
}

pub fn list(host: &Host, status: &Status) -> Result<Markup> {
    Ok(html! {
        div.troubles {
            @for chain in status.chains.iter().filter(|chain| needs_attention(chain)).take(MAX_LISTED) {
                (of_chain(host, chain, status.timezone)?)
            }
            @for PendingAlert { notifier, alert, next_try, error, .. } in &status.alerts {
                div.notice.warn {
                    p { (Mark::warning("not delivered")) " Notifier " b { (notifier) } " could not send " code { (alert.event) }
                        " of " (alert.chain) ". The next try is due " (words::time(*next_try, status.timezone)) "." }
                    p { (words::message(error.as_deref().unwrap_or_default())) }
                }
            }
            @if !status.problems.is_empty() {
                div.notice.warn {
                    p { (Mark::warning("invalid")) " The project's files have " (words::counted(status.problems.len(), "error"))
                        ". The last good definitions stay in force." }
                    @for problem in status.problems.iter().take(MAX_LISTED) {
                        p { code { (problem.file) ":" (problem.line) } " " (words::message(&problem.message)) }
                        (words::help(problem.help.as_deref()))
                    }
                }
            }
        }
    })
}

/// Empty if all is well with it.
pub fn of_chain(host: &Host, chain: &ChainStatus, zone: Tz) -> Result<Markup> {
    let (name, failed) =
        (html! { a href=(links::chain(&chain.name)) { b { (chain.name) } } }, failed_run(chain));
    Ok(html! {
        @if needs_attention(chain) {
            div.notice.bad[failed.is_some()].warn[failed.is_none()] {
                @if let Some(run) = failed {
                    (links::action("repair", "Repair", host.history.origin_of(run)?.id))
                    p { (Mark::from(run.status)) " " (name) " in " a.row href=(links::run(run.id)) { "run " (run.id) } " for " (run.date)
                        @if let Some(ended) = run.ended { span.quiet { ", " (words::time(ended, zone)) } } }
                    @for step in chain.steps.iter().take(MAX_STEPS) {
                        p { a.name href=(links::step(step.run, &step.step)) { (step.step) } ": "
                            (words::linked_message(&words::clipped(step.message.as_deref().unwrap_or_default(), 600), &host.project())) }
                        (words::help(step.help.as_deref()))
                    }
                    @if chain.steps.is_empty() { p { (words::message(run.message.as_deref().unwrap_or_default())) } }
                }
                @if let Some(deadline) = chain.late_since {
                    p { (Mark::LATE) " No run of " (name) " had succeeded by " (words::time(deadline, zone)) "." }
                }
                @if chain.missed > 0 {
                    p { (Mark::warning("missed")) " " (name) " missed " (words::counted(chain.missed, "slot")) "." }
                }
            }
        }
    })
}
