//! `POST /actions/ACTION`. The first request shows what the action would do, and its answer carries it out.

use std::{str::FromStr, sync::Arc};

use axum::{
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    frame::{self, Area, Pace, Trouble},
    links::{self, Form},
    previews, words,
};
use crate::{
    commands::{
        by_hand::{Done, Flags},
        cancel, pause, release, repair, resume, run, undo,
    },
    failure::{Failure, Result},
    host::Host,
    operation::{CALLER, RunRef, carry_out},
    output::Json,
};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Run,
    Repair,
    Cancel,
    Pause,
    Resume,
    Release,
    Undo,
}

/// An operation as a form asks for it.
#[derive(Clone)]
enum Action {
    Run(run::Start),
    Repair(repair::Args),
    Cancel(RunRef),
    Pause(String),
    Resume(String),
    Release(release::Args),
    Undo(undo::Args),
}

pub async fn submit(
    State(host): State<Arc<Host>>,
    Path(verb): Path<Verb>,
    form: Form,
) -> Result<Response, Trouble> {
    let (action, asked) = (Action::read(verb, &form)?, fingerprint(&form));
    // Options that were edited since the preview get a new one.
    if form.get("confirm") == Some(&asked) {
        return CALLER.scope("monitor".to_owned(), action.perform(&host)).await;
    }
    let preview = action.clone().preview(&host).await;
    let (title, back) = action.title_and_way_back();
    let content = html! {
        h1 { (title) "?" }
        form.confirm method="post" {
            input type="hidden" name="subject" value=[form.get("subject")];
            @if let Some(options) = action.options(&host) {
                div.options { (options) button { "Update the preview" } }
            }
            @if form.get("confirm").is_some() { p.notice.warn { "The options have changed, so nothing was done. Look again." } }
            div.actions {
                @if preview.is_ok() { button.primary name="confirm" value=(asked) { (title) } }
                a href=(back) data-key="Escape" { "Back, and change nothing" }
            }
        }
        @match &preview {
            Ok(preview) => { h2 { "What it will do" } (preview) },
            Err(failure) => (words::failure(failure)),
        }
    };
    Ok(frame::page(&host, Area::Runs, &title, Pace::Still, &content).into_response())
}

/// The subject and the options of a form, in no order.
fn fingerprint(form: &Form) -> String {
    let mut fields: Vec<_> = form.0.iter().filter(|(name, _)| name != "confirm").collect();
    fields.sort();
    serde_urlencoded::to_string(fields).unwrap_or_default()
}

fn parse<T: FromStr>(text: &str, what: &str) -> Result<T> {
    text.parse().map_err(|_| Failure::invalid(format!("`{text}` is no {what}")))
}

impl Action {
    fn read(verb: Verb, form: &Form) -> Result<Self> {
        let subject = form.get("subject").ok_or_else(|| Failure::invalid("the form names no subject"))?;
        // Never `last`, which may be another run by the time of the answer.
        let run = || parse(subject, "run").map(|id| RunRef::Number(chains::RunId(id)));
        let (flags, json, is_set) = (Flags::default(), Json::default(), |name| form.get(name).is_some());
        let param =
            |(name, value): &(String, String)| Some((name.strip_prefix("param.")?.to_owned(), value.clone()));
        Ok(match verb {
            Verb::Run => Self::Run(run::Start {
                chain: subject.to_owned(),
                date: form.get("date").map(|date| parse(date, "date")).transpose()?,
                params: form.0.iter().filter_map(param).collect(),
            }),
            Verb::Repair => {
                let (from, skip, reload) = (form.all("from"), form.all("skip"), is_set("reload"));
                Self::Repair(repair::Args { run: run()?, from, skip, reload, dry_run: false, json })
            }
            Verb::Cancel => Self::Cancel(run()?),
            Verb::Pause => Self::Pause(subject.to_owned()),
            Verb::Resume => Self::Resume(subject.to_owned()),
            Verb::Release => Self::Release(release::Args { id: parse(subject, "request")?, flags }),
            Verb::Undo => Self::Undo(undo::Args { run: run()?, cascade: is_set("cascade"), flags }),
        })
    }

    fn title_and_way_back(&self) -> (String, String) {
        match self {
            Self::Run(start) => (format!("Run {}", start.chain), links::chain(&start.chain)),
            Self::Repair(repair) => (format!("Repair run {}", repair.run), links::run(repair.run)),
            Self::Cancel(run) => (format!("Cancel run {run}"), links::run(run)),
            Self::Pause(chain) => (format!("Pause {chain}"), links::chain(chain)),
            Self::Resume(chain) => (format!("Resume {chain}"), links::chain(chain)),
            Self::Release(release) => (format!("Release request {}", release.id), "/flow".to_owned()),
            Self::Undo(undo) => (format!("Undo run {}", undo.run), links::run(undo.run)),
        }
    }

    fn options(&self, host: &Host) -> Option<Markup> {
        let check = |name: &str, value: &str, is_set: bool, label: &str| {
            html! { label.check { input type="checkbox" name=(name) value=(value) checked[is_set]; (label) } }
        };
        Some(match self {
            Self::Run(start) => html! {
                label { "Business date" input type="date" name="date" value=[start.date]; }
                @for (name, default) in &host.project().require_chain(&start.chain).ok()?.def.params {
                    label { (name) input name={ "param." (name) } value=[start.params.get(name)] placeholder=[default.as_ref().map(|text| &text.0)]; }
                }
            },
            Self::Repair(repair) => html! {
                @for step in &repair.from { (check("from", step, true, &format!("Run again from {step}"))) }
                @for step in &repair.skip { (check("skip", step, true, &format!("Skip {step}"))) }
                (check("reload", "on", repair.reload, "Use today's definition of the chain"))
            },
            Self::Undo(undo) => {
                check("cascade", "on", undo.cascade, "Also undo the later work that has built on it")
            }
            _ => return None,
        })
    }

    async fn preview(self, host: &Arc<Host>) -> Result<Markup> {
        let flags = Flags { dry_run: true, ..Flags::default() };
        match self {
            Self::Run(start) => Ok(previews::run(&carry_out(host, run::DryRun(start)).await?)),
            Self::Repair(repair) => Ok(previews::repair(&carry_out(host, repair::DryRun(repair)).await?)),
            Self::Cancel(run) => previews::cancel(host, run).await,
            Self::Pause(chain) => previews::pause(host, &chain, true),
            Self::Resume(chain) => previews::pause(host, &chain, false),
            Self::Release(release) => {
                previews::report(carry_out(host, release::Args { flags, ..release }).await?)
            }
            Self::Undo(undo) => previews::report(carry_out(host, undo::Args { flags, ..undo }).await?),
        }
    }

    async fn perform(self, host: &Arc<Host>) -> Result<Response, Trouble> {
        let ((title, mut next), json) = (self.title_and_way_back(), Json::default());
        let mut done: Option<Done> = None;
        match self {
            Self::Run(start) => {
                next = carry_out(host, start).await?.runs.first().map_or(next, |run| links::run(run.id))
            }
            Self::Repair(repair) => drop(carry_out(host, repair).await?),
            Self::Cancel(run) => drop(carry_out(host, cancel::Args::of(run)).await?),
            Self::Pause(chain) => drop(carry_out(host, pause::Args { chain, json }).await?),
            Self::Resume(chain) => drop(carry_out(host, resume::Args { chain, json }).await?),
            Self::Release(release) => done = Some(carry_out(host, release).await?),
            Self::Undo(undo) => done = Some(carry_out(host, undo).await?),
        }
        let Some(done) = done else { return Ok(Redirect::to(&next).into_response()) };
        let content = html! {
            h1 { (title) ": done" }
            (previews::report(done)?)
            p { a href=(next) data-key="Escape" { "Go on" } }
        };
        Ok(frame::page(host, Area::Runs, &title, Pace::Still, &content).into_response())
    }
}
