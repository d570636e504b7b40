//! The commands, one to a file. Each has its `Args` with an `execute`. One that needs the project's lock,
//! or that the socket offers, is an [`Operation`](crate::operation::Operation) and is listed in [`routes`].

mod backfill;
mod backup;
pub mod by_hand;
pub mod cancel;
mod delete_request;
pub mod errors;
mod event;
pub mod flow;
pub mod follow;
pub mod graph;
pub mod history;
mod init;
pub mod logs;
mod mark_fetched;
pub mod metrics;
mod move_data;
mod notify;
pub mod pause;
mod query;
mod rebuild;
pub mod release;
pub mod repair;
mod replace_request;
pub mod requests;
mod reset_delta;
pub mod resume;
pub mod run;
mod schedule;
mod schema;
pub mod show;
mod simulate;
pub mod status;
pub mod undo;
mod validate;
mod verify;

use std::path::PathBuf;

use crate::{failure::Result, session::Session, socket::Routes};

macro_rules! commands {
    ($($variant:ident: $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            pub async fn execute(self, session: &Session) -> Result<()> {
                match self {
                    $(Self::$variant(args) => Box::pin(args.execute(session)).await,)*
                }
            }
        }
    };
}

commands! {
    Init: init,
    Validate: validate,
    Run: run,
    Status: status,
    History: history,
    Show: show,
    Logs: logs,
    Graph: graph,
    Schedule: schedule,
    Repair: repair,
    Cancel: cancel,
    Pause: pause,
    Resume: resume,
    Event: event,
    Backfill: backfill,
    Notify: notify,
    Query: query,
    Flow: flow,
    Requests: requests,
    Simulate: simulate,
    Errors: errors,
    Undo: undo,
    DeleteRequest: delete_request,
    ReplaceRequest: replace_request,
    Rebuild: rebuild,
    Release: release,
    MarkFetched: mark_fetched,
    ResetDelta: reset_delta,
    Verify: verify,
    Backup: backup,
    MoveData: move_data,
    Schema: schema,
}

pub fn routes() -> Routes {
    Routes::default()
        .operation::<status::Args>()
        .operation::<metrics::Health>()
        .text("/metrics", metrics::page)
        .operation::<run::Start>()
        .operation::<run::DryRun>()
        .operation::<follow::Follow>()
        .operation::<history::Args>()
        .operation::<show::Args>()
        .operation::<logs::Args>()
        .operation::<graph::Args>()
        .operation::<schedule::Args>()
        .operation::<repair::Args>()
        .operation::<repair::DryRun>()
        .operation::<cancel::Args>()
        .operation::<pause::Args>()
        .operation::<resume::Args>()
        .operation::<event::Args>()
        .operation::<backfill::Args>()
        .operation::<notify::Args>()
        .operation::<requests::Args>()
        .operation::<flow::Args>()
        .operation::<errors::Stack>()
        .operation::<errors::Import>()
        .operation::<undo::Args>()
        .operation::<delete_request::Args>()
        .operation::<replace_request::Args>()
        .operation::<rebuild::Args>()
        .operation::<release::Args>()
        .operation::<mark_fetched::Args>()
        .operation::<reset_delta::Args>()
        .operation::<verify::Args>()
        .operation::<backup::Args>()
        .operation::<move_data::Args>()
        .push()
}

/// A file named on the command line, for a process with another current folder. If it is not found
/// from here, it stays relative, and counts from the project's folder.
fn from_here(file: PathBuf) -> PathBuf {
    std::path::absolute(&file).ok().filter(|file| file.exists()).unwrap_or(file)
}
