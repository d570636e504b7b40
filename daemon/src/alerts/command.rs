//! An alert as a command: JSON on its standard input, and the main fields in its environment.

use std::{path::Path, process::Command};

use chains::{Alert, Problem, Variables};
use plugins::{
    process::{LastWords, Program},
    shell::CommandLine,
};

use super::{Message, TIMEOUT};

pub fn prepare(line: &CommandLine, root: &Path, alert: &Alert) -> Result<Command, Problem> {
    line.command(
        root,
        &Variables::plain(alert.run.unwrap_or_default(), alert.date.unwrap_or(alert.time.date_naive())),
    )
}

pub async fn send(line: &CommandLine, root: &Path, alert: &Alert, message: &Message) -> Result<(), String> {
    let mut command = prepare(line, root, alert).map_err(|problem| problem.message)?;
    command.envs([
        ("DELTACHAIN_EVENT", message.json["event"].as_str().unwrap_or_default()),
        ("DELTACHAIN_CHAIN", &alert.chain),
        ("DELTACHAIN_RUN", &alert.run.map(|run| run.to_string()).unwrap_or_default()),
        ("DELTACHAIN_MESSAGE", &alert.message.replace('\0', "")),
    ]);
    let (last_words, input) = (LastWords::default(), format!("{}\n", message.json));
    let hear = |bytes: &[u8]| last_words.hear(bytes);
    let cannot = |cause| format!("cannot run the command: {cause}");
    let program = Program::start(&command, false).map_err(cannot)?;
    match program
        .finish(input.as_bytes(), (&hear, &hear), tokio::time::sleep(TIMEOUT))
        .await
        .map_err(cannot)?
    {
        Some(status) if status.success() => Ok(()),
        Some(status) => Err(last_words.explain(status)),
        None => Err("timed out".to_owned()),
    }
}
