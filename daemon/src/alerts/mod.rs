//! Delivers the alerts that wait in the history, by mail, webhook or command.

mod command;
mod mail;
mod webhook;

use std::{collections::HashMap, path::Path, time::Duration};

use chains::{Alert, AlertKind, History, PendingAlert, Problem, Secrets};
use chrono::{TimeDelta, Utc};
use indexmap::IndexMap;
use plugins::shell::CommandLine;
use serde::Deserialize;

use crate::home::Home;

/// For one try at one alert.
const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: i64 = 600;
const GIVE_UP_AFTER: TimeDelta = TimeDelta::days(7);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notifier {
    /// By default, all.
    on: Option<Vec<AlertKind>>,
    chains: Option<Vec<String>>,
    mail: Option<mail::Mail>,
    webhook: Option<webhook::Webhook>,
    command: Option<CommandLine>,
}

/// What a notifier sends.
struct Message {
    subject: String,
    /// The subject, the cause, and the commands to go on with.
    text: String,
    /// The alert's fields and `text`.
    json: serde_json::Value,
}

impl Notifier {
    /// `chains` are the project's, by name in lower case.
    pub fn check<T>(&self, root: &Path, chains: &HashMap<String, T>) -> Vec<Problem> {
        let mut problems = Vec::new();
        if [self.mail.is_some(), self.webhook.is_some(), self.command.is_some()]
            .iter()
            .filter(|&&given| given)
            .count()
            != 1
        {
            problems.push(
                Problem::new("a notifier has one of `mail`, `webhook` and `command`")
                    .help("make a notifier for each way"),
            );
        }
        for (index, name) in self
            .chains
            .iter()
            .flatten()
            .enumerate()
            .filter(|(_, name)| !chains.contains_key(&name.to_lowercase()))
        {
            problems.push(Problem::unknown("chain", name, chains.keys()).at(index).at("chains"));
        }
        problems
            .extend(self.mail.as_ref().and_then(|mail| mail.check().err()).map(|problem| problem.at("mail")));
        problems.extend(
            self.command
                .as_ref()
                .and_then(|line| command::prepare(line, root, &trial()).err())
                .map(|problem| problem.at("command")),
        );
        problems
    }

    /// A failure inside a child chain is told once, by its parent, unless `chains` names the child.
    pub fn wants(&self, chain: &str, kind: AlertKind, nested: bool) -> bool {
        let named =
            |chains: &Vec<String>| chains.iter().any(|name| name.to_lowercase() == chain.to_lowercase());
        self.on.as_ref().is_none_or(|kinds| kinds.contains(&kind))
            && self.chains.as_ref().map_or(!nested, named)
    }

    pub async fn send_trial(&self, home: &Home) -> Result<(), String> {
        let alert = trial();
        let mut message = Message::new(&alert, "deltachain: test alert".to_owned(), String::new());
        message.json["event"] = "test".into();
        let refused = self.send(home, &alert, message).await?;
        if refused.is_empty() { Ok(()) } else { Err(format!("sent only to some: {}", refused.join("; "))) }
    }

    /// Returns a line for each recipient of a mail whom it did not reach.
    async fn send(&self, home: &Home, alert: &Alert, message: Message) -> Result<Vec<String>, String> {
        if let Some(line) = &self.command {
            return command::send(line, &home.root, alert, &message).await.map(|()| Vec::new());
        }
        let sending = async {
            match (&self.mail, self.webhook.clone()) {
                (Some(mail), _) => mail.send(&message).await,
                (None, webhook) => {
                    let post = move || webhook.iter().try_for_each(|webhook| webhook.send(&message));
                    tokio::task::spawn_blocking(post).await.map_err(|cause| cause.to_string())??;
                    Ok(Vec::new())
                }
            }
        };
        tokio::time::timeout(2 * TIMEOUT, sending).await.map_err(|_| "timed out".to_owned())?
    }
}

fn trial() -> Alert {
    let message = "This is a test. Nothing has failed.".to_owned();
    Alert {
        event: AlertKind::Failed,
        chain: "test".to_owned(),
        run: None,
        date: None,
        slot: None,
        time: Utc::now(),
        message,
    }
}

impl Message {
    fn of(alert: &Alert, home: &Home) -> Self {
        let what = match alert.event {
            AlertKind::Failed => "failed",
            AlertKind::Late => "is late",
            AlertKind::Missed => "missed its slot",
            AlertKind::Recovered => "has recovered",
        };
        let command = format!("deltachain -C {}", home.root.display());
        let advice = match (alert.event, alert.run) {
            (AlertKind::Failed, Some(run)) => {
                format!("Look: {command} show {run}\nGo on: {command} repair {run}")
            }
            _ => format!("Look: {command} status"),
        };
        Self::new(alert, format!("deltachain: {} {what}", alert.chain), advice)
    }

    fn new(alert: &Alert, subject: String, advice: String) -> Self {
        let text = format!("{subject}\n\n{}\n\n{advice}", alert.message).trim_end().to_owned();
        let mut json = serde_json::json!(alert);
        // Chat services show `text`, and read what stands in angle brackets as links and mentions.
        json["text"] = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").into();
        Self { subject: subject.replace(char::is_control, " "), text, json }
    }
}

/// Tries each alert whose time has come. Notifiers go side by side, and each keeps its alerts in order.
pub async fn deliver_due(
    history: &History,
    home: &Home,
    notifiers: &IndexMap<String, Notifier>,
    secrets: &Secrets,
) {
    let mut queues = IndexMap::<_, Vec<_>>::new();
    for pending in history.pending_alerts().unwrap_or_default() {
        queues.entry(pending.notifier.clone()).or_default().push(pending);
    }
    let deliver = |(name, queue): (String, Vec<PendingAlert>)| async move {
        for PendingAlert { id, alert, attempts, next_try, .. } in queue {
            if Utc::now() - alert.time > GIVE_UP_AFTER {
                history.remove_alert(id)?;
                tracing::error!(notifier = name, chain = alert.chain, "alert given up");
            } else {
                // A notifier that is missing may only be broken.
                let Some(notifier) = notifiers.get(&name).filter(|_| next_try <= Utc::now()) else { break };
                let sent = notifier.send(home, &alert, Message::of(&alert, home)).await;
                for refusal in sent.iter().flatten() {
                    tracing::warn!(notifier = name, chain = alert.chain, "{}", secrets.mask(refusal));
                }
                if let Err(error) = sent {
                    let (error, pause) =
                        (secrets.mask(&error), 2i64.saturating_pow(attempts + 1).min(LONGEST_PAUSE));
                    tracing::warn!(notifier = name, chain = alert.chain, "alert not delivered: {error}");
                    return history.postpone_alert(id, Utc::now() + TimeDelta::seconds(pause), &error);
                }
                history.remove_alert(id)?;
                tracing::info!(notifier = name, chain = alert.chain, event = %alert.event, "alert delivered");
            }
        }
        Ok(())
    };
    for error in
        futures::future::join_all(queues.into_iter().map(deliver)).await.into_iter().filter_map(Result::err)
    {
        tracing::error!("{error}");
    }
}
