//! An address on the command line: HOST:PORT, or a port on loopback.

use std::{fmt, str::FromStr};

#[derive(Clone)]
pub struct Address {
    pub host: String,
    port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port = port.parse().map_err(|_| "write a port such as 8080, or HOST:PORT")?;
        Ok(Self { host: self::host(if host.is_empty() { "127.0.0.1" } else { host })?, port })
    }
}

pub fn host(text: &str) -> Result<String, &'static str> {
    match text.parse::<axum::http::uri::Authority>() {
        Ok(authority) if authority.host() == text => Ok(text.to_lowercase()),
        _ => Err("a host is a name or an IP address, with no http:// and no port of its own"),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
