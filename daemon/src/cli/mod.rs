//! The command line: its grammar, its help, and what is made from those.

#[cfg(test)]
mod reference;

use std::{io::Write, path::PathBuf};

use clap::{CommandFactory, FromArgMatches};
use clap_complete::Shell;

use crate::{
    cluster, commands, daemon,
    failure::{Failure, Result},
    logging::LogFormat,
    output,
};

/// Each line is a command and, after ` # `, what it does.
const EXAMPLES: &str = include_str!("examples.txt");

const FIRST_STEPS: &str = "\
To start:
  deltachain init --from orders.csv
  deltachain run nightly
  deltachain daemon --http 8080

Exit status 0 means done, 1 failed or refused, 2 bad usage or an invalid project.";

/// Process chains and a delta engine for nightly loads.
#[derive(clap::Parser)]
#[command(name = "deltachain", version, after_help = FIRST_STEPS, max_term_width = 110)]
pub struct Cli {
    /// The project's folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true, display_order = 900)]
    pub project: PathBuf,
    /// How log lines on standard error are written
    #[arg(
        long,
        value_name = "FORMAT",
        value_enum,
        default_value = "text",
        global = true,
        display_order = 901
    )]
    pub log_format: LogFormat,
    #[command(subcommand)]
    pub command: Command,
    /// Whether the command was given `--json`.
    #[arg(skip)]
    pub json: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    OnProject(commands::Command),
    Daemon(daemon::Args),
    #[command(subcommand)]
    Cluster(cluster::Part),
    /// Print the script that gives a shell completions
    Completions {
        /// The shell that is to read it
        shell: Shell,
    },
}

impl Cli {
    /// Ends the process if the arguments are wrong, or ask for help.
    pub fn read() -> Self {
        let matches = grammar().try_get_matches().unwrap_or_else(|error| refuse(&error));
        let json =
            matches.subcommand().is_some_and(|(_, own)| matches!(own.try_get_one("json"), Ok(Some(&true))));
        Self { json, ..Self::from_arg_matches(&matches).unwrap_or_else(|error| refuse(&error)) }
    }
}

fn refuse(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let text = error.to_string();
        let (error, help) = text.trim_start_matches("error: ").split_once("\n\n").unwrap_or((&text, ""));
        output::failure_as_json(&Failure::invalid(error).help(help.trim()));
    }
    error.exit()
}

fn grammar() -> clap::Command {
    Cli::command().mut_subcommands(|command| {
        let lines: String =
            examples(command.get_name()).map(|(line, what)| format!("\n  # {what}\n  {line}")).collect();
        command.after_help(format!("Examples:{lines}"))
    })
}

fn examples(command: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    EXAMPLES
        .lines()
        .filter(move |line| line.split(' ').nth(1) == Some(command))
        .filter_map(|line| line.split_once(" # "))
}

pub fn print_completions(shell: Shell) -> Result<()> {
    // Into memory first, as the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "deltachain", &mut script);
    std::io::stdout().write_all(&script).map_err(Failure::output)
}
