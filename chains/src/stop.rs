//! The signal that tells a run or a step to stop.

use tokio::sync::watch;

/// Later ones override earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stop {
    /// The process is about to exit: start nothing new, and give up waiting.
    Drain,
    /// The grace period is over: roll back. The run resumes at the next start.
    Suspend,
    Timeout,
    Cancel,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Signal(watch::Sender<Option<Stop>>);

impl Signal {
    pub fn raise(&self, stop: Stop) {
        self.0.send_modify(|current| *current = (*current).max(Some(stop)));
    }

    pub fn get(&self) -> Option<Stop> {
        *self.0.borrow()
    }

    /// Waits until `least` or something stronger is raised.
    pub async fn reaches(&self, least: Stop) -> Stop {
        let mut changes = self.0.subscribe();
        let reached = changes.wait_for(|stop| *stop >= Some(least)).await.ok().and_then(|stop| *stop);
        reached.unwrap_or(least)
    }
}
