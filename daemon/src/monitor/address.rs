//! The names that the monitor answers to.

use std::net::{IpAddr, SocketAddr};

use axum::http::uri::Authority;

use crate::address::Address;

/// Another site can point a name of its own at this machine, and so pass for the monitor in a browser.
/// Only known names are answered, on any port, as a tunnel may change that.
pub struct Names {
    bound: SocketAddr,
    names: Vec<String>,
}

impl Names {
    pub fn new(address: &Address, bound: SocketAddr, further: Vec<String>) -> Self {
        let bare = |name: String| name.parse().map_or(name, |name: Authority| name.host().to_owned());
        let names = further.into_iter().map(bare).chain([address.host.clone(), "localhost".to_owned()]);
        Self { bound, names: names.collect() }
    }

    /// Whether the value of a `Host` header means this monitor.
    pub fn include(&self, authority: &str) -> bool {
        let Ok(authority) = authority.parse::<Authority>() else { return false };
        let host = authority.host();
        let is_own = |address: IpAddr| address.is_loopback() || !self.bound.ip().is_loopback();
        host.trim_matches(['[', ']']).parse().is_ok_and(is_own)
            || self.names.iter().any(|name| name.eq_ignore_ascii_case(host))
    }

    pub fn port(&self) -> u16 {
        self.bound.port()
    }

    /// The URL of the first page, for a browser on this machine.
    pub fn base(&self) -> String {
        match self.bound.ip().is_unspecified() {
            true => format!("http://localhost:{}/", self.port()),
            false => format!("http://{}/", self.bound),
        }
    }
}
