//! One plan on its way through Ballista's scheduler. Ballista's own client does not name its job, so it could
//! not cancel it, and it waits for ever on a cluster with no executors.

use std::{
    iter::successors,
    time::{Duration, Instant},
};

use ballista_core::{
    client::BallistaClient,
    extension::SessionConfigHelperExt,
    serde::{
        protobuf::{
            CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobStatusParams,
            execute_query_params::Query, execute_query_result, job_status,
            scheduler_grpc_client::SchedulerGrpcClient,
        },
        scheduler::PartitionLocation,
    },
};
use datafusion::arrow::array::RecordBatch;
use engine::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use tokio::time::{sleep, timeout};
use tonic::{
    codegen::{Service, http},
    transport::{Channel, Endpoint},
};

use crate::{MESSAGE_BYTES, faults, plans::Submission};

/// A scheduler or an executor that is silent for so long is lost.
const SILENCE: Duration = Duration::from_secs(20);
/// A job waits so long, in all, for a cluster with no executor to get one. A task that brings down every
/// executor that takes it is thus not tried for ever.
const UNMANNED: Duration = Duration::from_secs(10);
/// The scheduler is asked more often about a young job.
const POLLS: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(200));
const ROLL_CALL: Duration = Duration::from_secs(1);

pub struct Job {
    address: String,
    channel: Channel,
    id: String,
}

/// An executor that had a result is gone.
#[derive(Debug)]
pub struct Lost(pub String);

fn out_of_reach(address: &str, cause: &dyn std::error::Error) -> Error {
    let root = successors(cause.source(), |&cause| cause.source()).last().unwrap_or(cause);
    Error::refused(
        format!("the cluster's scheduler at {address} does not answer: {root}"),
        "start `deltachain cluster scheduler` there and try again, or remove `cluster` to work on this machine",
    )
}

fn client(channel: &Channel) -> SchedulerGrpcClient<Channel> {
    let client = SchedulerGrpcClient::new(channel.clone());
    client.max_encoding_message_size(MESSAGE_BYTES as usize).max_decoding_message_size(MESSAGE_BYTES as usize)
}

impl Job {
    pub async fn submit(address: &str, Submission { plan, session }: Submission) -> Result<Self> {
        let connect = async {
            Endpoint::new(format!("http://{address}"))?
                .connect_timeout(SILENCE)
                .timeout(SILENCE)
                .connect()
                .await
        };
        let channel = connect.await.map_err(|cause| out_of_reach(address, &cause))?;
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan)),
            settings: session.to_key_value_pairs(),
            session_id: "deltachain".to_owned(),
            operation_id: String::new(),
        });
        ballista_core::version::insert_version_header(request.metadata_mut());
        let reply =
            client(&channel).execute_query(request).await.map_err(|cause| out_of_reach(address, &cause))?;
        match reply.into_inner().result {
            Some(execute_query_result::Result::Success(job)) => {
                tracing::debug!(job = job.job_id, "job submitted");
                Ok(Self { address: address.to_owned(), channel, id: job.job_id })
            }
            other => Err(Error::refused(
                format!("the scheduler at {address} cannot read the plan: {other:?}"),
                "it must be `deltachain cluster scheduler`, of the same version as this program",
            )),
        }
    }

    /// Waits for its end, and gives the places of its results. It is cancelled if that fails.
    pub async fn outcome(&self, proceed: impl Fn() -> Result<()>) -> Result<Vec<PartitionLocation>> {
        let outcome = self.watch(proceed).await;
        if outcome.is_err() {
            let mut client = client(&self.channel);
            let _ = timeout(ROLL_CALL, client.cancel_job(CancelJobParams { job_id: self.id.clone() })).await;
        }
        outcome
    }

    async fn watch(&self, proceed: impl Fn() -> Result<()>) -> Result<Vec<PartitionLocation>> {
        let (began, address) = (Instant::now(), &self.address);
        let (mut called, mut unmanned) = (began, Duration::ZERO);
        loop {
            proceed()?;
            let mut client = client(&self.channel);
            let reply = client.get_job_status(GetJobStatusParams { job_id: self.id.clone() }).await;
            let status = reply.map_err(|cause| out_of_reach(address, &cause))?.into_inner().status;
            match status.and_then(|status| status.status) {
                Some(job_status::Status::Successful(job)) => {
                    let places =
                        job.partition_location.into_iter().map(TryInto::<PartitionLocation>::try_into);
                    return places
                        .collect::<Result<_, _>>()
                        .map_err(|cause| Error::Computation(cause.to_string()));
                }
                Some(job_status::Status::Failed(job)) => return Err(faults::read(&job.error)),
                None if began.elapsed() > UNMANNED => {
                    return Err(Error::refused(
                        format!(
                            "the scheduler at {address} has lost the job, as it does when it is restarted"
                        ),
                        "try again",
                    ));
                }
                _ => {}
            }
            if called.elapsed() > ROLL_CALL {
                unmanned += if self.has_executors().await? { Duration::ZERO } else { ROLL_CALL };
                called = Instant::now();
            }
            if unmanned >= UNMANNED {
                return Err(Error::refused(
                    format!("the cluster at {address} has no executor"),
                    format!("start `deltachain cluster executor --scheduler {address}` and try again"),
                ));
            }
            sleep((began.elapsed() / 50).clamp(POLLS.0, POLLS.1)).await;
        }
    }

    async fn has_executors(&self) -> Result<bool> {
        let (mut channel, mut request) =
            (self.channel.clone(), http::Request::new(tonic::body::Body::empty()));
        *request.uri_mut() = http::Uri::from_static("/readyz");
        let ask = async {
            std::future::poll_fn(|waker| channel.poll_ready(waker)).await?;
            channel.call(request).await
        };
        Ok(ask.await.map_err(|cause| out_of_reach(&self.address, &cause))?.status().is_success())
    }

    /// Lets the executors remove its results. They do so by themselves in time.
    pub async fn dismiss(self) {
        let request = CleanJobDataParams { job_id: self.id, remove_stage_ids: Vec::new() };
        let _ = timeout(ROLL_CALL, client(&self.channel).clean_job_data(request)).await;
    }
}

/// One partition of a job's result, from the executor that has it.
pub fn fetch(place: PartitionLocation) -> BoxStream<'static, Result<RecordBatch, Lost>> {
    let (host, port) = (place.executor_meta.host.clone(), place.executor_meta.port);
    let open = async move {
        let executor = &place.executor_meta;
        let most = MESSAGE_BYTES as usize;
        let mut client = BallistaClient::try_new(&executor.host, port, most, false, None, 1, 0, 0, 0).await?;
        client.fetch_partition(&executor.id, &place.partition_id, place.file_id, place.layout(), false).await
    };
    let rows = stream::once(open).map_err(|cause| cause.into_datafusion()).try_flatten().boxed();
    let next = |mut rows: BoxStream<'static, _>| async move {
        let next = timeout(SILENCE, rows.try_next()).await.map_err(|_| "it is silent".to_owned())?;
        Ok(next
            .map_err(|cause: datafusion::error::DataFusionError| cause.to_string())?
            .map(|batch| (batch, rows)))
    };
    let lost = move |cause: String| {
        Lost(format!("the executor at {host}:{port} was lost with its results: {cause}"))
    };
    stream::try_unfold(rows, next).map_err(lost).boxed()
}
