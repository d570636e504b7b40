//! Asks the service, tries again where that may help, and puts its refusals in plain words.

use std::{
    fmt::Display,
    sync::{atomic::Ordering, mpsc},
    time::{Duration, Instant},
};

use engine::{Error, Result, source::Intake};
use serde_json::Value;
use ureq::{Agent, http::StatusCode};
use url::Url;

use super::{Service, page::Page};
use crate::http;

const MAX_PAGE: u64 = 256 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const CANCEL_POLL: Duration = Duration::from_millis(50);
const UNMOVED: &str = "nothing was loaded, and the position has not moved";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ask {
    /// With no change tracking.
    Rows,
    /// The first page of an init.
    Subscription,
    /// A delta link.
    Changes,
    /// A later page of either.
    MoreChanges,
    Metadata,
}

pub struct Client<'a> {
    pub service: &'a Service,
    source: &'a str,
    intake: &'a dyn Intake,
    agent: Agent,
}

struct Answer {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

/// Why a request came to nothing.
enum Setback {
    /// With the time that the service asks us to wait.
    Passing(Error, Option<Duration>),
    Lasting(Error),
}

impl<'a> Client<'a> {
    pub fn new(service: &'a Service, source: &'a str, intake: &'a dyn Intake) -> Self {
        Self { service, source, intake, agent: http::agent(service.host(), service.timeout) }
    }

    pub fn refusal(&self, reason: impl Display, help: impl Into<String>) -> Error {
        Error::refused(format!("the service of `{}` ({}): {reason}", self.source, self.service.host()), help)
    }

    /// A link in the page at `base`. The host stays ours: the login goes nowhere else, and behind a proxy
    /// SAP writes its inner name. Options such as `sap-client`, which links may lack, are kept.
    pub fn follow(&self, base: &Url, link: &str) -> Result<Url> {
        let link =
            base.join(link).map_err(|cause| self.refusal(format!("it gave a bad link: {cause}"), UNMOVED))?;
        let mut url = self.service.url.clone();
        url.set_path(link.path());
        url.set_query(link.query());
        let own = self.service.url.query_pairs().filter(|(key, _)| !key.starts_with(['$', '!']));
        for (key, value) in own.filter(|(key, _)| link.query_pairs().all(|(has, _)| has != *key)) {
            url.query_pairs_mut().append_pair(&key, &value);
        }
        Ok(url)
    }

    pub fn page(&self, url: &Url, ask: Ask) -> Result<Page> {
        self.patiently(|| {
            if ask == Ask::Subscription {
                self.unsubscribe()?;
            }
            Page::parse(&self.get(url, ask)?).map_err(|fault| match fault {
                _ if fault.is_eof() => {
                    Setback::Passing(self.refusal("its answer was cut off", UNMOVED), None)
                }
                _ => Setback::Lasting(self.refusal(
                    format!("its answer is no entity set of ODP in OData 2: {fault}"),
                    "check that the URL ends in an entity set, and leads to no login page",
                )),
            })
        })
    }

    pub fn metadata(&self) -> Result<String> {
        let url = self.follow(&self.service.url, "$metadata")?;
        self.patiently(|| self.get(&url, Ask::Metadata))
            .map(|body| String::from_utf8_lossy(&body).into_owned())
    }

    /// With a subscription left from an init that failed, SAP may take a new init for its next delta.
    fn unsubscribe(&self) -> Result<(), Setback> {
        let function = |name: &str| {
            self.follow(&self.service.url, &format!("{name}{}", self.service.entity_set()))
                .map_err(Setback::Lasting)
        };
        let url = function("SubscribedTo")?;
        let answer = self.send(&url, Ask::Rows)?;
        // Not every service has these functions.
        if matches!(answer.status.as_u16(), 400 | 404 | 405 | 501) {
            return Ok(());
        }
        let answer: Value = serde_json::from_slice(&self.judge(answer, Ask::Rows)?).unwrap_or_default();
        let mut details =
            [&answer["d"]].into_iter().chain(answer["d"].as_object().into_iter().flat_map(|d| d.values()));
        if details.any(|details| details["SubscribedFlag"] == true) {
            self.get(&function("TerminateDeltasFor")?, Ask::Rows)?;
            self.intake
                .note("ended the user's earlier subscription, so that the init has all rows".to_owned());
        }
        Ok(())
    }

    fn patiently<T>(&self, attempt: impl Fn() -> Result<T, Setback>) -> Result<T> {
        let (mut left, mut wait) = (self.service.retry.times, self.service.retry.wait.0);
        loop {
            let until = match attempt() {
                Ok(done) => return Ok(done),
                Err(Setback::Passing(error, asked)) if left > 0 => {
                    self.intake.note(format!("tried again after: {error}"));
                    Instant::now() + asked.unwrap_or(wait).min(LONGEST_WAIT)
                }
                Err(Setback::Passing(error, _) | Setback::Lasting(error)) => return Err(error),
            };
            (left, wait) = (left - 1, wait.saturating_mul(2));
            while Instant::now() < until {
                self.proceed()?;
                std::thread::sleep(CANCEL_POLL.min(until.saturating_duration_since(Instant::now())));
            }
        }
    }

    fn proceed(&self) -> Result<()> {
        if self.intake.cancel().load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn get(&self, url: &Url, ask: Ask) -> Result<Vec<u8>, Setback> {
        self.judge(self.send(url, ask)?, ask)
    }

    /// On a thread of its own, which a cancel leaves behind until its timeout.
    fn send(&self, url: &Url, ask: Ask) -> Result<Answer, Setback> {
        let tracking = if matches!(ask, Ask::Rows | Ask::Metadata) { "" } else { "odata.track-changes," };
        let mut request = (self.agent.get(url.as_str()))
            .header("Accept", if ask == Ask::Metadata { "application/xml" } else { "application/json" })
            .header("Prefer", format!("{tracking}odata.maxpagesize={}", self.service.page_size));
        if let Some(login) = &self.service.login {
            request = request.header("Authorization", login);
        }
        let exchange = || {
            let mut response = request.call()?;
            let seconds =
                response.headers().get("retry-after").and_then(|wait| wait.to_str().ok()?.parse().ok());
            let body = response.body_mut().with_config().limit(MAX_PAGE).read_to_vec()?;
            Ok(Answer { status: response.status(), retry_after: seconds.map(Duration::from_secs), body })
        };
        let (sender, answers) = mpsc::channel();
        std::thread::spawn(move || sender.send(exchange()));
        let answer = loop {
            self.proceed().map_err(Setback::Lasting)?;
            match answers.recv_timeout(CANCEL_POLL) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                answer => break answer.unwrap_or(Err(ureq::Error::ConnectionFailed)),
            }
        };
        answer.map_err(|cause| match cause {
            ureq::Error::BodyExceedsLimit(_) => Setback::Lasting(
                self.refusal("a page is larger than 256 MiB, which is the limit", "lower `page_size`"),
            ),
            cause if cause.to_string().contains("certificate") => Setback::Lasting(self.refusal(
                cause,
                "add its signer to the system's certificates, or name that in SSL_CERT_FILE",
            )),
            cause => {
                let help = format!("{UNMOVED}; check the URL, and `timeout`, and run again");
                Setback::Passing(self.refusal(format!("the connection failed: {cause}"), help), None)
            }
        })
    }

    fn judge(&self, Answer { status, retry_after, body }: Answer, ask: Ask) -> Result<Vec<u8>, Setback> {
        let help = match status.as_u16() {
            200 => return Ok(body),
            401 => "check `user` and `password`, and `sap-client` in the URL".to_owned(),
            403 => "have the user authorised for the service and for its ODP".to_owned(),
            300..400 => "redirects are not followed; give the URL that it leads to".to_owned(),
            400 | 404 | 410 | 500 if ask == Ask::Changes => format!(
                "{UNMOVED}; if the delta link has expired, `deltachain reset-delta {}` starts over with all rows",
                self.source
            ),
            404 => "check the service and the entity set in the URL".to_owned(),
            _ => format!("{UNMOVED}; see the service's error log, and run again"),
        };
        let said: Value = serde_json::from_slice(&body).unwrap_or_default();
        let said = said["error"]["message"]["value"]
            .as_str()
            .map(|text| format!(": {text:.500}"))
            .unwrap_or_default();
        let what = if ask == Ask::Changes { " to the delta link" } else { "" };
        let error = self.refusal(format!("it answered {status}{what}{said}"), help);
        // Never a login again: SAP locks the user after a few.
        Err(match status.as_u16() {
            408 | 429 | 500 | 502..=504 => Setback::Passing(error, retry_after),
            _ => Setback::Lasting(error),
        })
    }
}
