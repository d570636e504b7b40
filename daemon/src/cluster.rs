//! `cluster`, which needs no project.

use std::{net::IpAddr, num::NonZeroUsize};

use crate::{
    address::{Address, host},
    failure::Result,
};

/// What runs a project's large work, if this program was built to use one.
#[cfg(feature = "cluster")]
pub const CLUSTER: Option<&dyn engine::Cluster> = Some(&cluster::Ballista);
#[cfg(not(feature = "cluster"))]
pub const CLUSTER: Option<&dyn engine::Cluster> = None;

/// Run a part of an Apache DataFusion Ballista cluster
///
/// It needs a build with the `cluster` feature. The parts check no passwords and encrypt nothing, so they
/// belong on a trusted network.
#[derive(clap::Subcommand)]
pub enum Part {
    /// Hand out work to the executors. It prints its address, for the `cluster` setting
    Scheduler {
        /// Where to listen: a port on loopback, or HOST:PORT. Port 0 is any that is free
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
        bind: Address,
        /// The name under which executors reach this machine, if it is not the one in --bind
        #[arg(long, value_name = "HOST", value_parser = host)]
        advertise: Option<String>,
    },
    /// Do the work that a scheduler hands out
    Executor {
        /// The scheduler's HOST:PORT. The executor waits for it
        #[arg(long, value_name = "ADDR")]
        scheduler: Address,
        /// The address of this machine to listen on
        #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
        bind: IpAddr,
        /// The port from which results are fetched. 0 is any that is free
        #[arg(long, value_name = "PORT", default_value = "0")]
        result_port: u16,
        /// The port to which tasks are sent. 0 is any that is free
        #[arg(long, value_name = "PORT", default_value = "0")]
        task_port: u16,
        /// How many tasks to run side by side. The default is one for each core
        #[arg(long, value_name = "N")]
        cores: Option<NonZeroUsize>,
    },
}

#[cfg(not(feature = "cluster"))]
impl Part {
    pub async fn execute(self) -> Result<()> {
        Err(engine::Error::from(engine::without_cluster()).into())
    }
}

#[cfg(feature = "cluster")]
impl Part {
    pub async fn execute(self) -> Result<()> {
        use std::os::unix::process::CommandExt;

        use futures::FutureExt;

        use crate::{failure::Failure, output, session::Interrupts};

        let mut interrupts = Interrupts::listen();
        match self {
            Self::Scheduler { bind, advertise } => {
                let scheduler = cluster::Scheduler::bind(&bind.to_string()).await;
                let scheduler = scheduler.map_err(Failure::io("listen on", bind.to_string()))?;
                let host = advertise.unwrap_or_else(|| match scheduler.address.ip().is_unspecified() {
                    true => gethostname::gethostname().to_string_lossy().into_owned(),
                    false => bind.host,
                });
                let address = format!("{host}:{}", scheduler.address.port());
                output::print(&address)?;
                tracing::info!(%address, "scheduler ready");
                tokio::select! {
                    ended = scheduler.serve(host) => ended.map_err(Failure::io("serve", address)),
                    () = interrupts.next() => Ok(()),
                }
            }
            Self::Executor { scheduler, bind, result_port, task_port, cores } => {
                let cores = cores.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
                let executor = cluster::Executor {
                    scheduler: scheduler.to_string(),
                    bind,
                    ports: [result_port, task_port],
                    cores,
                };
                let stop = interrupts.next().shared();
                let ended = tokio::select! {
                    ended = executor.serve() => ended,
                    // It signs off by itself on a signal, unless it is still waiting for the scheduler.
                    () = stop.clone().then(|()| tokio::time::sleep(std::time::Duration::from_secs(1))) => Ok(()),
                };
                match ended {
                    Ok(()) if stop.now_or_never().is_some() => Ok(()),
                    Ok(()) => {
                        // Ballista's executor can be started only once in a process.
                        tracing::warn!("the scheduler has taken this executor for lost, so it starts again");
                        let mut words = std::env::args_os();
                        let name = words.next().unwrap_or_default();
                        let cause =
                            std::process::Command::new("/proc/self/exe").arg0(&name).args(words).exec();
                        Err(Failure::io("start", name)(cause))
                    }
                    Err(cause) => {
                        Err(Failure::failed(format!("cannot work for {scheduler} on {bind}: {cause}"))
                            .help("--bind must be an address of this machine that the scheduler can reach"))
                    }
                }
            }
        }
    }
}
