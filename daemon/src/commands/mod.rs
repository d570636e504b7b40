//! The commands, one to a file. Each has its `Args` with an `execute`. One that needs the project's lock,
//! or that the socket offers, is an [`Operation`](crate::operation::Operation) and is listed in [`routes`].

mod follow;
mod metrics;

use crate::{failure::Result, session::Session, socket::Routes};

macro_rules! commands {
    ($($variant:ident: $module:ident,)*) => {
        $(mod $module;)*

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
    Validate: validate,
    Run: run,
    Daemon: daemon,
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
    Requests: requests,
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
        .operation::<graph::Args>()
        .operation::<schedule::Args>()
        .operation::<repair::Args>()
        .operation::<cancel::Args>()
        .operation::<pause::Args>()
        .operation::<resume::Args>()
        .operation::<event::Args>()
        .operation::<backfill::Args>()
        .operation::<notify::Args>()
        .operation::<requests::Args>()
}
