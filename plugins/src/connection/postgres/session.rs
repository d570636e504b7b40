//! An open connection, for code that blocks.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use engine::{Error, Result};
use tokio::{runtime::Runtime, time::timeout};
use tokio_postgres::{Client, Row, config::SslMode, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::server::{Server, is_tls_failure};

const CANCEL_POLL: Duration = Duration::from_millis(50);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// Values that come as text are spelled the same whatever the server's settings are. The time zone is
/// left as the database has it, since that is the clock by which its writers stamp their rows.
const SETTINGS: &str = "SET datestyle = 'ISO'; SET intervalstyle = 'postgres'; SET extra_float_digits = 3;
                        SET bytea_output = 'hex'; SET standard_conforming_strings = on";

#[derive(Clone, Copy)]
pub enum Purpose {
    Reading,
    Writing,
}

impl Purpose {
    /// What the server lists the session as.
    pub fn application(self) -> &'static str {
        match self {
            Self::Reading => "deltachain source",
            Self::Writing => "deltachain",
        }
    }
}

/// Dropping it closes the connection, which rolls back an open transaction.
pub struct Session<'a> {
    /// Its futures make progress only inside [`run`](Self::run) or [`wait`](Self::wait).
    pub client: Client,
    pub server: &'a Server,
    driver: Driver<'a>,
    tls: MakeRustlsConnect,
}

/// Runs futures on the calling thread, so that rows pass between no threads on their way in or out.
struct Driver<'a> {
    runtime: Option<Runtime>,
    cancel: &'a AtomicBool,
}

impl Driver<'_> {
    fn block_on<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let runtime = self.runtime.as_ref()?;
        Some(tokio::task::block_in_place(|| runtime.block_on(work)))
    }

    fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled = async {
            while !self.cancel.load(Ordering::Relaxed) {
                tokio::time::sleep(CANCEL_POLL).await;
            }
            Err(Error::Cancelled)
        };
        let first = async {
            tokio::select! {
                result = work => result,
                result = cancelled => result,
            }
        };
        self.block_on(first).unwrap_or(Err(Error::Cancelled))
    }
}

impl Drop for Driver<'_> {
    /// A plain drop would panic on a thread of another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Server {
    /// Once `cancel` is set, whatever the session waits for ends with [`Error::Cancelled`].
    pub fn connect<'a>(&'a self, purpose: Purpose, cancel: &'a AtomicBool) -> Result<Session<'a>> {
        let tls = self.tls.connector().map_err(|cause| {
            self.refusal(cause, "check `sslrootcert`, `sslcert` and `sslkey` in the connection's `url`")
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| self.refusal(cause, "raise the limit on open files"))?;
        let driver = Driver { runtime: Some(runtime), cancel };
        let mut config = self.config.clone();
        config.ssl_mode(self.tls.ssl_mode()).application_name(purpose.application());
        // The library's own timeout ends with the TCP handshake, and a stuck server still answers that.
        let hosts = config.get_hosts().len() as u32;
        let patience = config.get_connect_timeout().copied().unwrap_or_default().saturating_mul(hosts);
        let connect = async {
            let (client, connection) = match config.connect(tls.clone()).await {
                Err(error) if is_tls_failure(&error) && config.get_ssl_mode() == SslMode::Prefer => {
                    config.ssl_mode(SslMode::Disable).connect(tls.clone()).await?
                }
                other => other?,
            };
            tokio::spawn(connection);
            client.batch_execute(SETTINGS).await.map(|()| client)
        };
        let client = driver.unless_cancelled(async {
            let silent = |_| {
                let help = "check that the server runs, or raise `connect_timeout` in the connection's `url`";
                self.refusal(format!("cannot connect: no answer in {} s", patience.as_secs()), help)
            };
            timeout(patience, connect).await.map_err(silent)?.map_err(|error| self.explain(error))
        })?;
        Ok(Session { client, server: self, driver, tls })
    }
}

impl Session<'_> {
    /// Blocks until `work` is done. A cancel also stops the statement on the server.
    pub fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let result = self.driver.unless_cancelled(work);
        if matches!(result, Err(Error::Cancelled)) {
            let token = self.client.cancel_token();
            self.driver
                .block_on(async { timeout(CANCEL_TIMEOUT, token.cancel_query(self.tls.clone())).await });
        }
        result
    }

    /// As [`run`](Self::run), for work that only the database can make fail.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        self.run(async { work.await.map_err(|error| self.server.explain(error)) })
    }

    /// Runs statements that have no parameters.
    pub fn execute(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    pub fn query(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        self.wait(self.client.query(sql, parameters))
    }

    pub fn query_one(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Row> {
        self.wait(self.client.query_one(sql, parameters))
    }
}
