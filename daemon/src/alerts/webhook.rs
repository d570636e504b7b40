//! An alert as a POST of JSON.

use std::sync::Arc;

use serde::Deserialize;
use ureq::{
    Agent,
    http::Uri,
    tls::{RootCerts, TlsConfig},
};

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
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with just a C compiler")]
    pub(super) fn send(&self, message: &Message) -> Result<(), String> {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let mut config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false);
        if self.0.host().is_some_and(super::is_this_machine) {
            config = config.proxy(None);
        }
        let request = config.build().new_agent().post(&self.0).content_type("application/json");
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
