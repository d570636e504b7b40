//! Ballista's scheduler, with our codec.

use std::{io, net::SocketAddr, sync::Arc};

use ballista_scheduler::{
    cluster::BallistaCluster,
    config::{SchedulerConfig, TaskDistributionPolicy},
    scheduler_process::{create_scheduler, start_grpc_service_with_listener},
};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;

use crate::{MESSAGE_BYTES, codec::Codec, plans};

/// An executor reports each second, and is lost after so many without.
const SILENT_SECONDS: u64 = 5;
/// A finished job is kept so long for a client that has yet to ask, and its results for one that reads slowly.
const JOB_SECONDS: u64 = 120;
const RESULT_SECONDS: u64 = 3600;

pub struct Scheduler {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl Scheduler {
    pub async fn bind(address: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        // Connections inherit it. Without it, each small answer waits 40 ms.
        socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    /// `host` is the name under which executors reach this machine. It ends only on a failure.
    pub async fn serve(self, host: String) -> io::Result<()> {
        let config = SchedulerConfig {
            external_host: host,
            bind_host: self.address.ip().to_string(),
            bind_port: self.address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: SILENT_SECONDS,
            expire_dead_executor_interval_seconds: 1,
            finished_job_state_clean_up_interval_seconds: JOB_SECONDS,
            finished_job_data_clean_up_interval_seconds: RESULT_SECONDS,
            grpc_server_max_decoding_message_size: MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MESSAGE_BYTES,
            grpc_client_max_message_size: MESSAGE_BYTES,
            override_config_producer: Some(Arc::new(plans::session)),
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        };
        let serve = async {
            let cluster = BallistaCluster::new_from_config(&config).await?;
            let scheduler =
                create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
            start_grpc_service_with_listener(self.listener, scheduler).await
        };
        serve.await.map_err(io::Error::other)
    }
}
