//! Ballista's executor, with our codec.

use std::{
    io,
    net::{IpAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use ballista_executor::{
    executor_process::{ExecutorProcessConfig, start_executor_process},
    health::ExecutorHealth,
    metrics::ExecutorMetricCollectionPolicy,
};
use tokio::time::sleep;

use crate::{MESSAGE_BYTES, codec::Codec, plans, scratch::Scratch};

const LOOK_AGAIN: Duration = Duration::from_millis(20);
const UPKEEP: Duration = Duration::from_secs(1);

pub struct Executor {
    /// As HOST:PORT.
    pub scheduler: String,
    pub bind: IpAddr,
    /// 0 for any that is free.
    pub ports: [u16; 2],
    /// The tasks that it runs side by side.
    pub cores: usize,
}

impl Executor {
    /// Waits for the scheduler, and works until a signal or the scheduler tells it to stop.
    pub async fn serve(self) -> io::Result<()> {
        let (host, port) = self.scheduler.rsplit_once(':').unwrap_or_default();
        // Ballista binds them itself, and would announce port 0 as it is.
        let [results, tasks] = self.ports.map(|port| TcpListener::bind((self.bind, port)));
        let [results, tasks] = [results?, tasks?].map(|listener| listener.local_addr());
        let (results, tasks, mut scratch, health) =
            (results?, tasks?, Scratch::new()?, ExecutorHealth::new());
        let own = if self.bind.is_ipv6() { format!("[{}]", self.bind) } else { self.bind.to_string() };
        let config = ExecutorProcessConfig {
            // With none, the scheduler takes the address that the executor calls from.
            external_host: (!self.bind.is_unspecified()).then(|| own.clone()),
            bind_host: own,
            port: results.port(),
            grpc_port: tasks.port(),
            scheduler_host: host.to_owned(),
            scheduler_port: port.parse().map_err(io::Error::other)?,
            scheduler_connect_timeout_seconds: u16::MAX,
            vcores: self.cores,
            work_dir: Some(scratch.path().to_string_lossy().into_owned()),
            grpc_max_decoding_message_size: MESSAGE_BYTES,
            grpc_max_encoding_message_size: MESSAGE_BYTES,
            executor_heartbeat_interval_seconds: 1,
            metric_collection_policy: ExecutorMetricCollectionPolicy::Off,
            override_config_producer: Some(Arc::new(plans::session)),
            override_physical_codec: Some(Arc::new(Codec::default())),
            health: health.clone(),
            ..ExecutorProcessConfig::default()
        };
        let attend = async {
            while !health.is_ready() {
                sleep(LOOK_AGAIN).await;
            }
            tracing::info!(%results, %tasks, cores = self.cores, "executor ready");
            loop {
                sleep(UPKEEP).await;
                scratch.keep_up()?;
            }
        };
        tokio::select! {
            ended = start_executor_process(Arc::new(config)) => ended.map_err(io::Error::other),
            failed = attend => failed,
        }
    }
}
