//! Waits for the disk on threads of its own, so that the cores go on encoding.

use std::{
    fs::File,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

use crate::{
    error::{Error, Result},
    fail_point::{FailPoint, FailPoints},
};

/// Open files that may wait for their sync.
const UNSYNCED_FILES: usize = 64;
/// Syncs that wait side by side share the file system's journal commits.
const MOST_THREADS: usize = 16;

pub struct Syncer {
    files: SyncSender<(File, PathBuf)>,
    queue: Arc<Queue>,
    threads: Vec<JoinHandle<Result<()>>>,
}

struct Queue {
    files: Mutex<Receiver<(File, PathBuf)>>,
    unsynced: AtomicUsize,
    fail_points: FailPoints,
}

impl Queue {
    /// Goes on after a failure, so that no sender is left waiting.
    fn work(&self) -> Result<()> {
        let sync = |(file, path): (File, PathBuf)| {
            let synced = (self.fail_points.pass(FailPoint::BeforeFileSync))
                .and_then(|()| file.sync_data())
                .and_then(|()| self.fail_points.pass(FailPoint::AfterFileSync));
            self.unsynced.fetch_sub(1, Ordering::Relaxed);
            synced.map_err(Error::io("write", path))
        };
        let outcomes: Vec<_> = std::iter::from_fn(|| self.files.lock().recv().ok()).map(sync).collect();
        outcomes.into_iter().collect()
    }
}

impl Syncer {
    pub fn new(fail_points: FailPoints) -> Self {
        let (files, queue) = sync_channel(UNSYNCED_FILES);
        let queue = Arc::new(Queue { files: Mutex::new(queue), unsynced: 0.into(), fail_points });
        Self { files, queue, threads: Vec::new() }
    }

    pub fn add(&mut self, file: File, path: PathBuf) {
        let unsynced = self.queue.unsynced.fetch_add(1, Ordering::Relaxed) + 1;
        if self.threads.len() < unsynced.min(MOST_THREADS) {
            let queue = Arc::clone(&self.queue);
            self.threads.push(thread::spawn(move || queue.work()));
        }
        self.files.send((file, path)).unwrap_or_else(|_| unreachable!("the queue lives as long as this"));
    }

    /// Returns once every file is durable.
    pub fn finish(self) -> Result<()> {
        drop(self.files);
        let join =
            |thread: JoinHandle<_>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.threads.into_iter().try_for_each(join)
    }
}
