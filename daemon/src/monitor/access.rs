//! Who gets in: a request must name this monitor, come from its own pages, and carry the token.

use std::sync::Arc;

use axum::{
    extract::{Query, Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use serde::Deserialize;

use super::{address::Names, frame, links::Form, token::Token};

const SESSION_SECONDS: u32 = 30 * 86_400;

/// Should any text ever go unescaped, it could still run no script and call no other site.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    // With `no-referrer`, browsers would also leave out the origin of forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Gate {
    pub names: Names,
    pub token: Token,
}

impl Gate {
    /// Browsers share cookies between ports, so each monitor of a machine names its own.
    fn cookie_name(&self) -> String {
        format!("deltachain-{}", self.names.port())
    }

    fn with_cookie(&self, value: &str, seconds: u32, response: impl IntoResponse) -> Response {
        let cookie =
            format!("{}={value}; Path=/; HttpOnly; SameSite=Lax; Max-Age={seconds}", self.cookie_name());
        ([(header::SET_COOKIE, cookie)], response).into_response()
    }

    fn is_signed_in(&self, headers: &HeaderMap) -> bool {
        let cookies = values(headers, header::COOKIE).flat_map(|line| line.split(';'));
        let own = cookies
            .filter_map(|cookie| cookie.trim().split_once('='))
            .filter(|(name, _)| *name == self.cookie_name());
        own.map(|(_, value)| value).chain(bearer(headers)).any(|offered| self.token.is(offered))
    }

    fn refusal(&self, method: &Method, headers: &HeaderMap) -> Option<&'static str> {
        let Some(host) = values(headers, header::HOST).next().filter(|host| self.names.include(host)) else {
            return Some("The monitor does not answer to this name. `daemon --http-host NAME` adds one.\n");
        };
        let is_own = match headers.get(header::ORIGIN) {
            Some(origin) => {
                let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
                origin.is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
            }
            // A browser adds its cookie by itself, but never the header.
            None => method.is_safe() || bearer(headers).is_some() || !headers.contains_key(header::COOKIE),
        };
        (!is_own).then_some("The request does not come from the monitor's own pages.\n")
    }
}

fn values(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    values(headers, header::AUTHORIZATION).find_map(|value| value.strip_prefix("Bearer "))
}

pub async fn require_own_site(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let mut response = match gate.refusal(request.method(), request.headers()) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

#[derive(Deserialize)]
struct Link {
    token: String,
}

pub async fn require_token(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let (uri, reads) = (request.uri(), request.method().is_safe());
    let linked = Query::<Link>::try_from_uri(uri).ok().filter(|_| reads);
    if linked.as_ref().is_some_and(|link| gate.token.is(&link.token)) {
        return gate.with_cookie(gate.token.reveal(), SESSION_SECONDS, next.run(request).await);
    }
    if gate.is_signed_in(request.headers()) {
        return next.run(request).await;
    }
    let is_front_door = reads && uri.path() == "/" && linked.is_none();
    let status = if is_front_door { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    sign_in_page(status, if reads { uri.path() } else { "/" }, linked.is_some())
}

pub async fn sign_in(State(gate): State<Arc<Gate>>, form: Form) -> Response {
    // Only a path on this site: `//host` and `/\host` lead browsers elsewhere.
    let is_local = |path: &&str| {
        path.starts_with('/')
            && !path.starts_with("//")
            && !path.contains('\\')
            && path.parse::<Uri>().is_ok()
    };
    let next = form.get("next").filter(is_local).unwrap_or("/");
    // People paste the whole link as readily as the token.
    match form.get("token").and_then(|offered| offered.rsplit("token=").next()) {
        Some(offered) if gate.token.is(offered) => {
            gate.with_cookie(gate.token.reveal(), SESSION_SECONDS, Redirect::to(next))
        }
        _ => sign_in_page(StatusCode::UNAUTHORIZED, next, true),
    }
}

pub async fn sign_out(State(gate): State<Arc<Gate>>) -> Response {
    gate.with_cookie("", 0, Redirect::to("/"))
}

fn sign_in_page(status: StatusCode, next: &str, is_wrong: bool) -> Response {
    let body = html! {
        main.sign-in {
            h1 { "Sign in to deltachain" }
            p { "In the project's folder, " code { "deltachain status" } " gives a link that signs you in. "
                "Or paste the token from " code { ".deltachain/monitor.token" } "." }
            @if is_wrong { p.notice.bad role="alert" { "That is not this project's token." } }
            form method="post" action="/sign-in" {
                input type="hidden" name="next" value=(next);
                label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                button.primary { "Sign in" }
            }
        }
    };
    (status, [(header::WWW_AUTHENTICATE, "Bearer")], frame::document("Sign in", &body)).into_response()
}
