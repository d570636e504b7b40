//! The monitor's addresses, and the forms that its pages send.

use std::fmt::Display;

use axum::{
    extract::{FromRequest, Request},
    http::StatusCode,
};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::http::BODY_TIMEOUT;

pub const STYLE: &str = "/assets/monitor.css";
pub const SCRIPT: &str = "/assets/monitor.js";
pub const ICON: &str = "/assets/icon.svg";

const MAX_FORM: usize = 256 << 10;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

pub fn escaped(name: &str) -> impl Display {
    utf8_percent_encode(name, ESCAPED)
}

pub fn run(run: impl Display) -> String {
    format!("/runs/{run}")
}

pub fn step(run: impl Display, step: &str) -> String {
    format!("/runs/{run}?step={}", escaped(step))
}

pub fn chain(name: &str) -> String {
    format!("/chains/{}", escaped(name))
}

pub fn object(name: &str) -> String {
    format!("/objects/{}", escaped(name))
}

pub fn dtp(name: &str) -> String {
    format!("/dtps/{}", escaped(name))
}

/// A button that leads to the preview of an action on `subject`.
pub fn action(action: &str, label: &str, subject: impl Display) -> Markup {
    action_with(action, label, subject, None)
}

pub fn action_with(action: &str, label: &str, subject: impl Display, option: Option<(&str, &str)>) -> Markup {
    html! {
        form.action method="post" action={ "/actions/" (action) } {
            input type="hidden" name="subject" value=(subject.to_string());
            @if let Some((name, value)) = option { input type="hidden" name=(name) value=(value); }
            button { (label) "…" }
        }
    }
}

/// The fields of a form, in order. Those that were left empty are not among them.
#[derive(Clone)]
pub struct Form(pub Vec<(String, String)>);

impl Form {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(own, _)| own == name).map(|(_, value)| value.clone()).collect()
    }
}

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = (StatusCode, &'static str);

    async fn from_request(request: Request, _: &S) -> Result<Self, Self::Rejection> {
        let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(request.into_body(), MAX_FORM))
            .await
            .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "The form did not come within 5 seconds.\n"))?
            .map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "The form is larger than 256 KiB.\n"))?;
        let mut fields: Vec<(String, String)> = serde_urlencoded::from_bytes(&body)
            .map_err(|_| (StatusCode::BAD_REQUEST, "That is no form.\n"))?;
        fields.retain(|(_, value)| !value.is_empty());
        Ok(Self(fields))
    }
}
