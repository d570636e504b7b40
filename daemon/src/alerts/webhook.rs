//! An alert as a POST of JSON.

use serde::Deserialize;
use ureq::http::Uri;

use super::{Message, TIMEOUT};

/// The URL is often a secret in itself, so no message holds it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Webhook(Uri);

impl TryFrom<String> for Webhook {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let url = url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        url.map(Self).ok_or("a webhook is a URL that begins with https:// or http://")
    }
}

impl Webhook {
    pub(super) fn send(&self, message: &Message) -> Result<(), String> {
        let agent = plugins::http::agent(self.0.host().unwrap_or_default(), TIMEOUT);
        let request = agent.post(&self.0).content_type("application/json");
        match request.send(message.json.to_string()).map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(format!("the webhook answered {status}")),
            Err(cause) => Err(format!(
                "cannot reach the webhook: {}",
                cause.to_string().replace(&self.0.to_string(), "its URL")
            )),
        }
    }
}
