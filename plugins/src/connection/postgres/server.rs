//! A PostgreSQL URL, taken apart, and the errors of that server in plain words.

use std::{error::Error as _, path::Path, time::Duration};

use engine::{Error, Problem, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::Host, error::SqlState};

use super::tls::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// After this much silence the system starts to ask whether the server is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Server {
    label: String,
    pub(super) config: Config,
    pub(super) tls: Tls,
}

impl Server {
    /// `url` starts after its `://`.
    pub(crate) fn parse(
        label: &str,
        url: &str,
        password: Option<&str>,
        root: &Path,
    ) -> Result<Self, Problem> {
        let (login, address) = split_login(url);
        let (address, options) = address.split_once('?').unwrap_or((address, ""));
        let (mut tls, mut others) = (Tls::default(), Vec::new());
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            if !tls.set(key, &decoded(value), root)? {
                others.push(option.replace('@', "%40"));
            }
        }
        // The parser's own words could quote a piece of a password that stands in the wrong place.
        let unreadable = |_| {
            Problem::new("the URL's host, port or options cannot be read").help(
                "write postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=require; \
                 the other options are sslrootcert, sslcert, sslkey, connect_timeout, options and host",
            )
        };
        let mut config: Config =
            format!("postgres://{address}?{}", others.join("&")).parse().map_err(unreadable)?;

        let (user, in_url) = login.split_once(':').map_or((login, None), |(user, rest)| (user, Some(rest)));
        let variable = |name| std::env::var(name).ok();
        let user = Some(decoded(user)).filter(|user| !user.is_empty());
        let user = user.or(config.get_user().map(str::to_owned)).or(variable("PGUSER")).or(variable("USER"));
        config.user(
            &user
                .ok_or_else(|| Problem::new("the URL names no user").help("write postgres://USER@HOST/…"))?,
        );
        if let Some(password) = password.map(str::to_owned).or(in_url.map(decoded)) {
            config.password(password);
        } else if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_hosts().is_empty() {
            config.host("localhost");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
        Ok(Self { label: label.to_owned(), config, tls })
    }

    pub(crate) fn password(&self) -> Option<String> {
        self.config.get_password().map(|password| String::from_utf8_lossy(password).into_owned())
    }

    /// `HOST:PORT/DATABASE`.
    pub fn address(&self) -> String {
        let host = match self.config.get_hosts().first() {
            Some(Host::Unix(folder)) => folder.display().to_string(),
            Some(Host::Tcp(host)) => host.clone(),
            None => String::new(),
        };
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        format!("{host}:{}/{database}", self.config.get_ports().first().unwrap_or(&5432))
    }

    /// An error that names this server.
    pub fn refusal(&self, reason: impl std::fmt::Display, help: impl Into<String>) -> Error {
        Error::refused(format!("{} ({}): {reason}", self.label, self.address()), help)
    }

    /// The error with its cause and the way out.
    pub fn explain(&self, error: tokio_postgres::Error) -> Error {
        const LOGIN: &str = "check the user and the password in the connection's `url`";
        const LOST: &str = "nothing was changed here; run again, or give the step a `retry`";
        let Some(answer) = error.as_db_error() else {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            return match error.to_string() {
                _ if is_tls_failure(&error) => self.refusal(
                    format!("TLS failed: {cause}"),
                    "check `sslmode` in the URL, and that `sslrootcert` names who signed the server's certificate",
                ),
                text if text.starts_with("error connecting") => self.refusal(
                    format!("cannot connect: {cause}"),
                    "check that the server runs, and the host and port in the connection's `url`",
                ),
                text if text.starts_with("authentication") || text.starts_with("invalid configuration") => {
                    self.refusal(format!("cannot log in: {cause}"), LOGIN)
                }
                text if error.is_closed() || text.starts_with("error communicating") => {
                    self.refusal(format!("the connection was lost: {cause}"), LOST)
                }
                _ => self.refusal(cause, LOST),
            };
        };
        let reason = [answer.message()].into_iter().chain(answer.detail()).collect::<Vec<_>>().join(": ");
        let help = match answer.code() {
            code if code.code().starts_with("57P") => {
                return self.refusal(format!("the connection was lost: {reason}"), LOST);
            }
            &SqlState::INVALID_PASSWORD => LOGIN,
            &SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
                "check the user and `sslmode` in the connection's `url`, and the server's pg_hba.conf"
            }
            &SqlState::INVALID_CATALOG_NAME => "check the database's name in the connection's `url`",
            &SqlState::INSUFFICIENT_PRIVILEGE => "have that right granted to the connection's user",
            _ => answer.hint().unwrap_or("correct the definition or the database, and run again"),
        };
        self.refusal(reason, help)
    }
}

/// The library tells the kinds of its errors apart only by their text.
pub(super) fn is_tls_failure(error: &tokio_postgres::Error) -> bool {
    error.to_string().starts_with("error performing TLS handshake")
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// `USER:PASSWORD` and the rest. People leave `@`, `/` and `?` in passwords as they are, and no piece of
/// one may be taken for the host, which messages show. So the login ends at the last `@` outside an option.
fn split_login(url: &str) -> (&str, &str) {
    let in_option = |before: &str| {
        let option = before.rsplit_once(['?', '&']).filter(|_| before.contains('?'));
        option.is_some_and(|(_, last)| {
            ["user=", "password=", "options=", "ssl"].iter().any(|key| last.starts_with(key))
        })
    };
    let at = url.rmatch_indices('@').map(|(at, _)| at).find(|&at| !in_option(&url[..at]));
    at.map_or(("", url), |at| (&url[..at], &url[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_piece_of_a_password_becomes_the_address() {
        for (url, password) in [
            ("me:s3cret@db:5433/erp", "s3cret"),
            ("me:a%40b%2F@db:5433/erp?sslmode=require", "a@b/"),
            ("me:p@ss/w?r:d@db:5433/erp", "p@ss/w?r:d"),
            ("db:5433/erp?user=me@corp&password=x@y", "x@y"),
        ] {
            let server = Server::parse("it", url, None, Path::new("")).unwrap();
            assert_eq!((server.address(), server.password()), ("db:5433/erp".into(), Some(password.into())));
        }
        let problem = Server::parse("it", "me:s3cret/erp", None, Path::new("")).err().unwrap();
        assert!(!format!("{problem:?}").contains("s3cret"));
    }
}
