//! The `deltachain` program: reads a project, and runs one command against it.

mod address;
mod alerts;
mod bars;
mod cli;
mod cluster;
mod colour;
mod commands;
mod daemon;
mod failure;
mod home;
mod host;
mod http;
mod lock;
mod logging;
mod monitor;
mod operation;
mod output;
mod project;
mod rows;
mod schema;
mod serve;
mod session;
mod sheet;
mod socket;
mod starter;
mod suggest;
mod system_tables;
mod yaml;

use std::{process::ExitCode, time::Duration};

use crate::{
    cli::{Cli, Command},
    failure::Result,
    session::Session,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// SQL is planned recursively.
const STACK_SIZE: usize = 16 << 20;
const LAST_WAIT: Duration = Duration::from_millis(250);

fn main() -> ExitCode {
    let cli = Cli::read();
    let json = cli.json;
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            if json {
                output::failure_as_json(&failure);
            }
            if let Some(text) = failure.render() {
                output::note(text);
            }
            ExitCode::from(failure.exit_status())
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    logging::start(cli.log_format, matches!(cli.command, Command::Daemon(_) | Command::Cluster(_)));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_SIZE).build();
    let runtime = runtime.map_err(failure::Failure::io("start", "threads"))?;
    let result = runtime.block_on(async {
        let session = Session::new(cli.project, commands::routes);
        let result = match cli.command {
            Command::OnProject(command) => command.execute(&session).await,
            Command::Completions { shell } => cli::print_completions(shell),
            Command::Cluster(part) => Box::pin(part.execute()).await,
            Command::Daemon(args) => Box::pin(args.execute(&session)).await,
        };
        session.close().await;
        result
    });
    // A query that was given up may still be at work, and has nothing to finish. The other threads are
    // waited for: glibc can crash when one is let go just as it ends.
    runtime.shutdown_timeout(LAST_WAIT);
    result
}
