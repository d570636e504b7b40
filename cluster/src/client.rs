//! The engine's way to the cluster.

use std::sync::{Arc, LazyLock};

use datafusion::{
    arrow::array::RecordBatch,
    config::ConfigOptions,
    error::DataFusionError,
    execution::SendableRecordBatchStream,
    physical_plan::{ExecutionPlan, stream::RecordBatchStreamAdapter},
};
use engine::{Cluster, Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{
    runtime::{Builder, Runtime},
    sync::mpsc::{Sender, channel},
};

use crate::{
    job::{Job, Lost, fetch},
    plans::{self, Submission},
    work::{Task, WorkExec, numbered_rows, numbered_schema},
};

/// The scheduler does again what a lost executor had begun. What one had finished is handed in again from
/// here, so many times at most.
const ROUNDS: usize = 4;
/// Results that are fetched side by side.
const FETCHES: usize = 8;

pub struct Ballista;

/// The engine's threads have no runtime that can do I/O.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(2).thread_name("cluster").enable_all().build()
    });
    RUNTIME.as_ref().map_err(|cause| Error::Computation(format!("cannot start threads: {cause}")))
}

fn given_up(Lost(reason): Lost) -> Error {
    Error::refused(reason, "see that this machine can reach the executors' ports, and try again")
}

impl Cluster for Ballista {
    fn perform(
        &self,
        scheduler: &str,
        units: Vec<Vec<u8>>,
        proceed: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Vec<u8>>> {
        runtime()?.block_on(async {
            let (mut answers, mut round) = (vec![None; units.len()], 0);
            while answers.contains(&None) {
                let open = units.iter().enumerate().filter(|(number, _)| answers[*number].is_none());
                let plan =
                    Submission::new(WorkExec::of(Task::Perform, numbered_schema(), open)?, plans::session())?;
                let job = Job::submit(scheduler, plan).await?;
                let mut results =
                    stream::iter(job.outcome(proceed).await?).map(fetch).flatten_unordered(FETCHES);
                let mut lost = Lost("the cluster has left some work undone".to_owned());
                while let Some(rows) = results.next().await {
                    for (number, answer) in rows.map_err(|cause| lost = cause).iter().flat_map(numbered_rows)
                    {
                        // Of two attempts at one unit, only one may count.
                        answers.get_mut(number).map(|known| known.get_or_insert(answer));
                    }
                }
                job.dismiss().await;
                round += 1;
                if round == ROUNDS && answers.contains(&None) {
                    return Err(given_up(lost));
                }
            }
            Ok(answers.into_iter().flatten().collect())
        })
    }

    fn configure(&self, options: &mut ConfigOptions, rows: u64) {
        plans::configure(options, rows);
    }

    fn query(
        &self,
        scheduler: &str,
        plan: Arc<dyn ExecutionPlan>,
        rows: u64,
    ) -> Result<Option<SendableRecordBatchStream>> {
        let schema = plan.schema();
        let Some(plan) = Submission::of_query(plan, rows)? else { return Ok(None) };
        let (scheduler, (sender, mut receiver)) = (scheduler.to_owned(), channel(2));
        runtime()?.spawn(async move {
            if let Err(error) = relay(&scheduler, plan, &sender).await {
                let _ = sender.send(Err(error)).await;
            }
        });
        let rows = stream::poll_fn(move |waker| receiver.poll_recv(waker)).map_err(DataFusionError::from);
        Ok(Some(Box::pin(RecordBatchStreamAdapter::new(schema, rows))))
    }
}

/// Passes a query's rows on for as long as they are read. Once some are, it cannot start over.
async fn relay(scheduler: &str, plan: Submission, reader: &Sender<Result<RecordBatch>>) -> Result<()> {
    let proceed = || if reader.is_closed() { Err(Error::Cancelled) } else { Ok(()) };
    let (mut round, mut has_sent) = (0, false);
    loop {
        let job = Job::submit(scheduler, plan.clone()).await?;
        let mut results = stream::iter(job.outcome(proceed).await?).flat_map(fetch);
        let lost = loop {
            match results.try_next().await {
                Ok(Some(rows)) if !reader.is_closed() => has_sent = reader.send(Ok(rows)).await.is_ok(),
                end => break end.err(),
            }
        };
        job.dismiss().await;
        round += 1;
        match lost {
            Some(lost) if has_sent || round == ROUNDS => return Err(given_up(lost)),
            Some(_) => {}
            None => return Ok(()),
        }
    }
}
