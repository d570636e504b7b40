//! The `odata` key: a URL alone, or a map with it.

use std::{fmt, num::NonZeroU32, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use chains::Span;
use engine::{Problem, definition::Forms};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use crate::http::is_this_machine;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    url: String,
    user: Option<String>,
    password: Option<String>,
    page_size: Option<NonZeroU32>,
    timeout: Option<Span>,
    retry: Retry,
    plain_http: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    pub times: u32,
    /// It doubles each time.
    pub wait: Span,
}

impl Default for Retry {
    fn default() -> Self {
        Self { times: 4, wait: Span(Duration::from_secs(2)) }
    }
}

#[derive(Clone)]
pub struct Service {
    /// That of the entity set, with no login.
    pub(in crate::sources) url: Url,
    /// The value of the `Authorization` header.
    pub(in crate::sources) login: Option<String>,
    pub(in crate::sources) page_size: u32,
    pub(in crate::sources) timeout: Duration,
    pub(in crate::sources) retry: Retry,
    plain_http: bool,
}

impl Service {
    fn new(written: Written) -> Result<Self, &'static str> {
        const FORM: &str = "`odata` needs the URL of an entity set, as in \
                            https://HOST:44300/sap/opu/odata/sap/SERVICE/EntityOfNAME; a login goes in `user` and `password`";
        let url = Url::parse(written.url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        // An `@` past the host is the rest of a password, which messages would show.
        let mut url = url
            .filter(|url| {
                url.path().len() > 1 && !url.as_str()[url[..url::Position::BeforePath].len()..].contains('@')
            })
            .ok_or(FORM)?;
        if written.url.contains("${") {
            return Err(
                "the URL takes only ${env.NAME}; the `filter` of the load step takes other variables",
            );
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = written.user.unwrap_or_else(|| decoded(url.username()));
        let password = written.password.or(url.password().map(decoded));
        if user.is_empty() && password.is_some() {
            return Err("there is a `password`, but no `user`");
        }
        let login = format!("{user}:{}", password.unwrap_or_default());
        let login = (!user.is_empty()).then(|| format!("Basic {}", BASE64_STANDARD.encode(login)));
        url.set_username("").and(url.set_password(None)).map_err(|()| FORM)?;
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Ok(Self {
            url,
            login,
            page_size: written.page_size.map_or(20_000, NonZeroU32::get),
            timeout: written.timeout.map_or(Duration::from_secs(600), |timeout| timeout.0),
            retry: written.retry,
            plain_http: written.plain_http,
        })
    }

    pub(in crate::sources) fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(in crate::sources) fn entity_set(&self) -> &str {
        self.url.path().rsplit('/').next().unwrap_or_default()
    }

    pub(in crate::sources) fn check(&self) -> Option<Problem> {
        let is_bare = self.url.scheme() == "http" && !is_this_machine(self.host());
        (is_bare && self.login.is_some() && !self.plain_http).then(|| {
            Problem::new("over http://, anybody on the way can read the password")
                .help("use https://, or accept that with `plain_http: true`")
        })
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.path())
    }
}

impl Forms for Service {
    const EXPECTED: &'static str = "a URL, or a map with `url`, `user` and `password`";

    fn scalar<E: Error>(url: &str) -> Result<Self, E> {
        Self::new(Written { url: url.to_owned(), ..Written::default() }).map_err(E::custom)
    }

    fn map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        Self::new(Written::deserialize(map)?).map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Service {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::any(deserializer)
    }
}
