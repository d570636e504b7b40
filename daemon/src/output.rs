//! Printing: results on standard output, everything else on standard error.

use std::{
    fmt::Display,
    io::{Write, stderr, stdout},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use chains::{Run, Span, StepRecord};
use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

use crate::{
    colour,
    failure::{Failure, Kind, Result},
};

/// The choice that every listing has.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct Json {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Json {
    pub fn wanted(self) -> bool {
        self.json
    }

    pub fn print<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        if !self.json {
            return print(text(value));
        }
        let json = serde_json::to_string_pretty(value).map_err(|cause| Failure::failed(cause.to_string()))?;
        begin_result();
        writeln!(stdout(), "{json}").map_err(Failure::output)
    }
}

static HAS_RESULT: AtomicBool = AtomicBool::new(false);

/// Notes that standard output has its one JSON value, which no failure may follow.
pub fn begin_result() {
    HAS_RESULT.store(true, Ordering::Relaxed);
}

/// The failure as the socket gives it, unless the command has printed a result, such as its failed run.
pub fn failure_as_json(failure: &Failure) {
    if failure.kind != Kind::Unread && !HAS_RESULT.load(Ordering::Relaxed) {
        let _ = writeln!(stdout(), "{}", serde_json::json!(failure));
    }
}

pub fn print(text: impl Display) -> Result<()> {
    let text = colour::for_stream(harmless(&text.to_string()), &stdout());
    if text.is_empty() { Ok(()) } else { writeln!(stdout(), "{text}").map_err(Failure::output) }
}

pub fn note(text: impl Display) {
    let _ = writeln!(stderr(), "{}", colour::for_stream(harmless(&text.to_string()), &stderr()));
}

/// Text from files and programs must not steer the terminal.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// Columns in line, with no frame.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}

pub fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn time(time: DateTime<Utc>, zone: Tz) -> String {
    time.with_timezone(&zone).format("%Y-%m-%d %H:%M:%S").to_string()
}

/// Up to now, if it has not ended.
pub fn elapsed(started: Option<DateTime<Utc>>, ended: Option<DateTime<Utc>>) -> String {
    cell(
        started
            .map(|started| length((ended.unwrap_or_else(Utc::now) - started).to_std().unwrap_or_default())),
    )
}

pub fn run_time(run: &Run) -> String {
    cell(run.duration().map(length))
}

pub fn length(length: Duration) -> String {
    match length.as_secs() {
        0 => format!("{}ms", length.as_millis()),
        1..60 => format!("{:.1}s", length.as_secs_f64()),
        seconds => Span(Duration::from_secs(seconds)).to_string(),
    }
}

/// A step's id, with the number of a later firing.
pub fn step_name(step: &StepRecord) -> String {
    if step.firing == 1 { step.step.clone() } else { format!("{} #{}", step.step, step.firing) }
}
