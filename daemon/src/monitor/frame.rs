//! What stands around every page.

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{links, words};
use crate::{
    failure::{Failure, Kind},
    host::Host,
};

/// How often a page asks for itself again.
#[derive(Clone, Copy)]
pub enum Pace {
    Still,
    Calm,
    /// Something on it is running.
    Live,
}

impl Pace {
    pub fn live_if(is_running: bool) -> Self {
        if is_running { Self::Live } else { Self::Calm }
    }

    fn millis(self) -> Option<u32> {
        match self {
            Self::Still => None,
            Self::Calm => Some(5000),
            Self::Live => Some(1000),
        }
    }
}

/// The entry of the navigation that a page belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Area {
    Overview,
    Runs,
    Flow,
}

const AREAS: [(Area, &str, &str, char); 3] = [
    (Area::Overview, "/", "Overview", 'o'),
    (Area::Runs, "/runs", "Runs", 'r'),
    (Area::Flow, "/flow", "Data flow", 'f'),
];

pub type Page = Result<Html<String>, Trouble>;

pub fn document(title: &str, body: &Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · deltachain" }
                link rel="stylesheet" href=(links::STYLE);
                link rel="icon" href=(links::ICON);
                script src=(links::SCRIPT) defer {}
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}

pub fn page(host: &Host, area: Area, title: &str, pace: Pace, content: &Markup) -> Html<String> {
    let project = host.home.root.file_name().unwrap_or_default().to_string_lossy();
    let about =
        html! { span.project { (project) } span.quiet { "times in " (host.project().zone().name()) } };
    framed(Some(area), &format!("{title} · {project}"), &about, pace, content)
}

fn framed(current: Option<Area>, title: &str, about: &Markup, pace: Pace, content: &Markup) -> Html<String> {
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header.top {
            a.brand href="/" { img src=(links::ICON) alt="" width="20" height="20"; "deltachain" }
            nav aria-label="Main" {
                @for (area, path, label, key) in AREAS {
                    a href=(path) data-key=(key) aria-current=[(current == Some(area)).then_some("page")] { (label) }
                }
            }
            (about)
            form method="post" action="/sign-out" { button.plain { "Sign out" } }
        }
        p #offline .notice.warn role="alert" hidden { "The daemon does not answer. This page is out of date." }
        main #content data-pace=[pace.millis()] { (content) }
        footer.keys {
            @for (_, _, label, key) in AREAS { span { kbd { (key) } (label) } }
            span { kbd { "j" } kbd { "k" } "Next and previous row" }
            span { kbd { "x" } "Next failure" }
            span { kbd { "Enter" } "Open" }
            span { "deltachain " (env!("CARGO_PKG_VERSION")) }
        }
    };
    document(title, &body)
}

/// A failure, as a page.
pub struct Trouble(StatusCode, Failure);

impl<E: Into<Failure>> From<E> for Trouble {
    fn from(error: E) -> Self {
        let failure = error.into();
        Self(
            if failure.kind == Kind::Invalid { StatusCode::BAD_REQUEST } else { StatusCode::CONFLICT },
            failure,
        )
    }
}

impl Trouble {
    /// For `map_err`, where a page's subject is looked up.
    pub fn missing(error: impl Into<Failure>) -> Self {
        Self(StatusCode::NOT_FOUND, error.into())
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let content = html! { h1 { "That did not work" } (words::failure(&self.1)) };
        (self.0, framed(None, "Error", &html! { span.project {} }, Pace::Still, &content)).into_response()
    }
}

pub async fn not_found() -> Trouble {
    Trouble::missing(Failure::invalid("there is no such page"))
}

/// A request whose address or form cannot be read is refused in plain text, before it reaches a page.
pub async fn refusal_as_page(response: Response) -> Response {
    let (status, kind) = (response.status(), response.headers().get(CONTENT_TYPE));
    if !status.is_client_error() || !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain")) {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let failure = Failure::invalid(String::from_utf8_lossy(&text).trim());
    Trouble(status, failure.help("check the address, or start again from the overview")).into_response()
}
