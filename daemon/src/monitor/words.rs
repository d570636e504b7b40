//! Numbers, times and messages as pages write them.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use engine::Kind;
use indicatif::HumanCount;
use maud::{Markup, html};

use super::links;
use crate::{failure::Failure, output, project::Project};

/// With separators of thousands.
pub fn number(count: impl TryInto<u64>) -> String {
    HumanCount(count.try_into().unwrap_or_default()).to_string()
}

pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or_default();
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// The day is named where it is near, and the whole time is a hover away.
pub fn time(time: DateTime<Utc>, zone: Tz) -> Markup {
    let local = time.with_timezone(&zone);
    let format = match (local.date_naive() - Utc::now().with_timezone(&zone).date_naive()).num_days() {
        -1 => "yesterday %H:%M",
        0 => "today %H:%M",
        1 => "tomorrow %H:%M",
        _ => "%Y-%m-%d %H:%M",
    };
    html! { time title=(output::time(time, zone)) { (local.format(format)) } }
}

/// At most `length` characters, the last of which shows that more follow.
pub fn clipped(text: &str, length: usize) -> String {
    match text.chars().nth(length) {
        Some(_) => text.chars().take(length - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

pub fn first_line(message: Option<&str>) -> String {
    clipped(message.and_then(|message| message.lines().next()).unwrap_or_default(), 200)
}

pub fn kind(kind: Kind) -> String {
    match kind {
        Kind::Store(store_type) => format!("{store_type} store"),
        other => other.noun().to_owned(),
    }
}

/// A message of the program, with what stands in backticks set as code.
pub fn message(text: &str) -> Markup {
    with_code(text, |_| None)
}

/// As [`message`], with links on the names of objects and DTPs.
pub fn linked_message(text: &str, project: &Project) -> Markup {
    with_code(text, |name| {
        let model = &project.warehouse().ok()?.model;
        model
            .dtp(name)
            .map(|_| links::dtp(name))
            .or_else(|_| model.anything(name).map(|_| links::object(name)))
            .ok()
    })
}

fn with_code(text: &str, href: impl Fn(&str) -> Option<String>) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        span.message {
            @if is_paired {
                @for (index, part) in text.split('`').enumerate() {
                    @if index % 2 == 0 { (part) }
                    @else if let Some(href) = href(part) { a href=(href) { code { (part) } } }
                    @else { code { (part) } }
                }
            } @else { (text) }
        }
    }
}

pub fn help(help: Option<&str>) -> Markup {
    html! { @if let Some(help) = help { p.help { "Help: " (message(help)) } } }
}

pub fn failure(failure: &Failure) -> Markup {
    html! {
        div.notice.bad role="alert" {
            p { (message(&failure.error)) }
            (help(failure.help.as_deref()))
            @for cause in &failure.causes { pre { (cause) } }
        }
    }
}

/// The head of a table. A heading that starts with `#` stands over numbers.
pub fn headings<const N: usize>(headings: [&str; N]) -> Markup {
    html! {
        thead { tr { @for heading in headings {
            th.number[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) }
        } } }
    }
}
