//! Runs a source's program to its end, and keeps its rows and its position.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
    process::Command,
    sync::atomic::Ordering,
    time::Duration,
};

use chains::{Piece, Secrets, Template};
use engine::{
    Error, Problem, Result, Variables,
    source::{Intake, Wanted},
};
use tokio::{io::AsyncReadExt, net::unix::pipe};

use super::{CommandSource, MAX_POSITION};
use crate::{
    process::{LastWords, Program},
    shell::CommandLine,
    sources::{SourceDef, spool::Spool},
};

const CANCEL_POLL: Duration = Duration::from_millis(50);
/// Linux refuses a variable of twice this length.
const MAX_IN_ENVIRONMENT: usize = 64 << 10;

pub struct Output {
    pub rows: Spool,
    /// What the position's file held at the end.
    pub position: String,
}

/// `with_state` adds a tap's `--state`, whose file is still to be added to a list of words.
pub fn command(
    def: &SourceDef,
    root: &Path,
    variables: &dyn Variables,
    with_state: bool,
) -> Result<Command, Problem> {
    let mut line = def.command.clone().unwrap_or(CommandLine::Words(Vec::new()));
    match &mut line {
        CommandLine::Shell(text) if with_state => {
            *text = format!("{} --state \"$DELTACHAIN_POSITION_FILE\"", text.trim_end())
        }
        CommandLine::Words(words) if with_state => words.push(Template("--state".to_owned())),
        _ => {}
    }
    let variables: chains::Variables = serde_json::from_str(&variables.save()).map_err(Error::from)?;
    let mut command = line
        .command(root, &variables)
        .map_err(|problem| Problem { help: problem.help, ..Problem::new(problem.message) })?;
    command.env("DELTACHAIN_DATE", variables.date.to_string());
    Ok(command)
}

pub fn run(source: &CommandSource, wanted: &Wanted, intake: &dyn Intake) -> Result<Output> {
    let CommandSource { def, name, project } = source;
    let (mode, position) = match wanted {
        Wanted::Everything => ("full", ""),
        Wanted::Init { with_data: true } => ("init", ""),
        Wanted::Init { with_data: false } => ("init_without_data", ""),
        Wanted::Since(position) => ("delta", position.as_str()),
    };
    let cannot = |cause: io::Error| Error::io("run", format!("the command of `{name}`"))(cause);
    let file = tempfile::NamedTempFile::new().map_err(cannot)?.into_temp_path();
    fs::write(&file, position).map_err(cannot)?;

    let with_state = def.singer && !position.is_empty();
    let mut command = command(def, project, intake.variables(), with_state)?;
    command.args((with_state && matches!(def.command, Some(CommandLine::Words(_)))).then_some(&file));
    command.envs([("DELTACHAIN_SOURCE", name.as_str()), ("DELTACHAIN_MODE", mode)]);
    command.env("DELTACHAIN_POSITION_FILE", &file);
    command.envs((position.len() <= MAX_IN_ENVIRONMENT).then_some(("DELTACHAIN_POSITION", position)));

    let (mut rows, last_words) =
        (Spool::new(project, format!("the output of `{name}`"))?, LastWords::default());
    let cancelled = || async {
        while !intake.cancel().load(Ordering::Relaxed) {
            tokio::time::sleep(CANCEL_POLL).await;
        }
    };
    let hear = |bytes: &[u8]| last_words.hear(bytes);
    let work = async {
        let (reader, writer) = io::pipe().map_err(cannot)?;
        let mut printed = pipe::Receiver::from_owned_fd(reader.into()).map_err(cannot)?;
        let program = Program::start_into(&command, writer.into()).map_err(cannot)?;
        // It owns the pipe, so a program whose rows cannot be kept ends at its next write.
        let keep = async {
            let mut buffer = Vec::with_capacity(1 << 16);
            while printed.read_buf(&mut buffer).await.map_err(cannot)? > 0 {
                rows.add(&buffer)?;
                buffer.clear();
            }
            drop(printed);
            Ok(())
        };
        let keep = async {
            tokio::select! {
                kept = keep => kept,
                () = cancelled() => Err(Error::Cancelled),
            }
        };
        let (status, kept) = tokio::join!(program.finish(&[], (&hear, &hear), cancelled()), keep);
        kept.and(status.map_err(cannot)?.ok_or(Error::Cancelled))
    };
    // A runtime of its own, as the one on which a query reads its sources has no I/O and no timers.
    let run =
        || tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot)?.block_on(work);
    let status = tokio::task::block_in_place(run)?;

    let secrets = secrets(def);
    if !status.success() {
        return Err(Error::refused(
            format!("the command of `{name}` failed with {}", secrets.mask(&last_words.explain(status))),
            "nothing was loaded, and the position has not moved; run again once that is put right",
        ));
    }
    last_words.lines().iter().for_each(|line| intake.note(secrets.mask(line)));
    let mut position = String::new();
    let read =
        File::open(&file).and_then(|file| file.take(MAX_POSITION as u64 + 2).read_to_string(&mut position));
    read.map_err(Error::io("read", format!("the position of `{name}`")))?;
    Ok(Output { rows, position: position.trim_end_matches(['\n', '\r', '\0']).to_owned() })
}

/// The values that the command takes from the environment. Its words are kept with the request's commit.
fn secrets(def: &SourceDef) -> Secrets {
    let line = def.command.as_ref().map(ToString::to_string).unwrap_or_default();
    Secrets::new(Piece::split(&line).into_iter().flatten().filter_map(|piece| match piece {
        Piece::Variable(variable) => std::env::var(variable.trim().strip_prefix("env.")?).ok(),
        Piece::Text(_) => None,
    }))
}
