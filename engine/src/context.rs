//! What the caller brings to every operation.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use datafusion::arrow::array::RecordBatch;

use crate::{
    destination::Destination,
    error::Result,
    ids::RunId,
    model::Model,
    progress::Progress,
    source::Source,
    spread::{Cluster, Spread},
    variables::Variables,
};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub model: &'a Model,
    pub variables: &'a dyn Variables,
    pub host: &'a dyn Host,
    pub actor: &'a Actor,
    /// Once it is set, the operation soon ends with [`Error::Cancelled`](crate::Error::Cancelled).
    pub cancel: &'a AtomicBool,
    /// Called from any thread, after each large piece of work.
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

impl<'a> Context<'a> {
    /// The project's cluster, if it has one.
    pub(crate) fn spread(self) -> Option<Spread<'a>> {
        Some(Spread::new(self.host.cluster()?, self.model.cluster.as_ref()?))
    }
}

/// Sets a flag for [`Context::cancel`] when it is dropped, as it is with a future that holds it.
#[derive(Default)]
pub struct CancelOnDrop(pub Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Who asks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actor {
    /// A step of a run. If a commit has its `key` already, that commit's report is the result.
    Step { run: RunId, key: String },
    /// A person. The commit is listed in `sys.audit`.
    Person { user: String, command: String },
    /// A program that pushes rows.
    Sender,
    /// A dry run: the operation does its work, files included, and reports, but commits nothing.
    Rehearsal,
    /// Someone who only reads.
    Onlooker,
}

/// What only the program around the engine can supply.
pub trait Host: Sync {
    /// The source of that name, for `source.NAME`, `undo` and `replace-request`.
    fn source(&self, name: &str) -> Result<Box<dyn Source + '_>>;

    /// The destination of that name. It may connect, but writes nothing yet.
    fn destination<'a>(&'a self, name: &str, context: Context<'a>) -> Result<Box<dyn Destination + 'a>>;

    /// The table `sys.NAME`, if the host has one of that name.
    fn system_table(&self, name: &str) -> Result<Option<RecordBatch>>;

    /// `None` if the program cannot use one.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }
}
