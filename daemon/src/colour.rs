//! Colour on a terminal. It only stresses words that say the same without it.

use std::{env::var_os, io::IsTerminal};

const RED: &str = "1;31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";
const DIM: &str = "2";

const STATES: [(&str, &[&str]); 5] = [
    (RED, &["failed", "red", "invalid"]),
    (GREEN, &["success", "green"]),
    (YELLOW, &["cancelled", "missed", "paused"]),
    (CYAN, &["running"]),
    (DIM, &["blocked", "skipped", "replaced", "deleted"]),
];
const LABELS: [(&str, &str); 4] = [(RED, "error:"), (YELLOW, "warning:"), (CYAN, "help:"), (GREEN, "ok:")];

pub fn is_wanted(stream: &impl IsTerminal) -> bool {
    let is_refused = var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || var_os("TERM").is_some_and(|name| name == "dumb");
    !is_refused && stream.is_terminal()
}

/// The text as it should go to `stream`.
pub fn for_stream(text: String, stream: &impl IsTerminal) -> String {
    if is_wanted(stream) { text.split('\n').map(line).collect::<Vec<_>>().join("\n") } else { text }
}

fn painted(colour: &str, text: &str) -> String {
    format!("\x1b[{colour}m{text}\x1b[0m")
}

/// Paints a label at its start, and each cell that is a state. Two spaces stand between cells.
fn line(line: &str) -> String {
    if let Some((colour, label)) = LABELS.iter().find(|(_, label)| line.trim_start().starts_with(label)) {
        return line.replacen(label, &painted(colour, label), 1);
    }
    let cell = |cell: &str| match STATES.iter().find(|(_, words)| words.contains(&cell.trim())) {
        Some((colour, _)) => painted(colour, cell),
        None => cell.to_owned(),
    };
    line.split("  ").map(cell).collect::<Vec<_>>().join("  ")
}
