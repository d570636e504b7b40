//! The HTTP client, for webhooks and OData.

use std::{net::IpAddr, sync::Arc, time::Duration};

use rustls::crypto::{CryptoProvider, ring};
use ureq::{
    Agent,
    tls::{RootCerts, TlsConfig},
};

pub fn is_this_machine(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// What every TLS connection uses.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with just a C compiler")]
pub fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// It follows no redirect, and takes any status as an answer.
pub fn agent(host: &str, timeout: Duration) -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(cryptography());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .http_status_as_error(false);
    if is_this_machine(host) { config.proxy(None) } else { config }.build().new_agent()
}
