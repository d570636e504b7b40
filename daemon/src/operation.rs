//! An operation is written once. The command line, the socket and the monitor only carry it to a [`Host`].

use std::{fmt, str::FromStr, sync::Arc};

use chains::{History, Run, RunId};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned, Visitor},
};

use crate::{
    failure::{Failure, Result},
    host::Host,
};

/// Its fields are the arguments. On the socket they are a JSON body, or the query of a GET.
pub trait Operation: Serialize + DeserializeOwned + Clone + Send + 'static {
    const PATH: &'static str;
    /// One that does takes a POST and sees the latest edits of the project. Any other is safe to repeat.
    const CHANGES: bool = true;

    type Reply: Serialize + DeserializeOwned + Send;

    fn perform(self, host: &Host) -> impl Future<Output = Result<Self::Reply>> + Send;
}

tokio::task_local! {
    /// Who asks, where that is not the user of this process.
    pub static CALLER: String;
}

/// Performs an operation for a client. It gets its own task, so that it is neither dropped with the
/// connection nor takes the server with it.
pub async fn carry_out<O: Operation>(host: &Arc<Host>, operation: O) -> Result<O::Reply> {
    let host = Arc::clone(host);
    let work = async move {
        if O::CHANGES {
            host.reload(false)?;
        }
        operation.perform(&host).await
    };
    let task = match CALLER.try_with(Clone::clone) {
        Ok(caller) => tokio::spawn(CALLER.scope(caller, work)),
        Err(_) => tokio::spawn(work),
    };
    task.await.map_err(|cause| Failure::failed(cause.to_string()))?
}

/// A run's number, or `last`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunRef {
    Last,
    Number(RunId),
}

impl RunRef {
    pub fn find(self, history: &History) -> Result<Run> {
        Ok(match self {
            Self::Last => history.last_run()?,
            Self::Number(id) => history.run(id)?,
        })
    }
}

impl FromStr for RunRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "last" => Ok(Self::Last),
            _ => text
                .parse()
                .map(|id| Self::Number(RunId(id)))
                .map_err(|_| "a run is a number or `last`".to_owned()),
        }
    }
}

impl fmt::Display for RunRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Last => f.write_str("last"),
            Self::Number(id) => id.fmt(f),
        }
    }
}

impl Serialize for RunRef {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for RunRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrText;

        impl Visitor<'_> for NumberOrText {
            type Value = RunRef;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a run's number or `last`")
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<RunRef, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<RunRef, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(NumberOrText)
    }
}
