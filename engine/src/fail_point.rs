//! The places where a test can make the disk fail.

use std::{io, sync::Arc};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailPoint {
    WriteFile,
    BeforeFileSync,
    AfterFileSync,
    BeforeFolderSync,
    AfterFolderSync,
    BeforeCommit,
    AfterCommit,
}

type Decide = dyn Fn(FailPoint) -> io::Result<()> + Send + Sync;

/// Decides at each point whether it fails. By default none does.
#[derive(Clone, Default)]
pub struct FailPoints(Option<Arc<Decide>>);

impl FailPoints {
    pub fn new(decide: impl Fn(FailPoint) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(decide)))
    }

    pub(crate) fn pass(&self, point: FailPoint) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |decide| decide(point))
    }
}
