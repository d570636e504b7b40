//! Where the monitor listens, and the names that it answers to.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use axum::http::uri::Authority;

#[derive(Clone)]
pub struct Address {
    host: String,
    port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port = port.parse().map_err(|_| "write a port such as 8080, or HOST:PORT")?;
        Ok(Self { host: if host.is_empty() { "127.0.0.1" } else { host }.to_lowercase(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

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
