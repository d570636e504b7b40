//! Waits for the disk or the bucket on threads of its own, so that the cores go on encoding.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

use super::shelf::Shelf;
use crate::error::{Error, Result};

/// Open files that may wait for their sync.
const UNSYNCED_FILES: usize = 64;
/// Syncs that wait side by side share the file system's journal commits.
const MOST_SYNCS: usize = 16;
/// Each upload holds its file in memory.
const MOST_UPLOADS: usize = 8;

/// Makes the file with that path durable.
type Chore = (PathBuf, Box<dyn FnOnce() -> io::Result<()> + Send>);

/// The first file that could not be made durable. It stays, so that nothing is committed after it.
#[derive(Clone, Default)]
pub struct Mishap(Arc<OnceLock<(PathBuf, io::Error)>>);

impl Mishap {
    pub fn check(&self) -> Result<()> {
        self.0.get().map_or(Ok(()), |(path, cause)| {
            Err(Error::io("write", path)(io::Error::new(cause.kind(), cause.to_string())))
        })
    }
}

pub struct Syncer {
    chores: SyncSender<Chore>,
    queue: Arc<Queue>,
    threads: Vec<JoinHandle<()>>,
    most_threads: usize,
}

struct Queue {
    chores: Mutex<Receiver<Chore>>,
    undone: AtomicUsize,
    mishap: Mishap,
}

impl Queue {
    /// Goes on taking chores after a failure, so that no sender is left waiting.
    fn work(&self) {
        for (path, chore) in std::iter::from_fn(|| self.chores.lock().recv().ok()) {
            if self.mishap.0.get().is_none()
                && let Err(cause) = chore()
            {
                self.mishap.0.get_or_init(|| (path, cause));
            }
            self.undone.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Syncer {
    pub fn new(shelf: &Shelf, mishap: Mishap) -> Self {
        let (waiting, most_threads) = match shelf {
            Shelf::Folder(_) => (UNSYNCED_FILES, MOST_SYNCS),
            Shelf::Bucket(..) => (0, MOST_UPLOADS),
        };
        let (chores, queue) = sync_channel(waiting);
        let queue = Arc::new(Queue { chores: Mutex::new(queue), undone: 0.into(), mishap });
        Self { chores, queue, threads: Vec::new(), most_threads }
    }

    pub fn add(&mut self, chore: Chore) {
        let undone = self.queue.undone.fetch_add(1, Ordering::Relaxed) + 1;
        if self.threads.len() < undone.min(self.most_threads) {
            let queue = Arc::clone(&self.queue);
            self.threads.push(thread::spawn(move || queue.work()));
        }
        self.chores.send(chore).unwrap_or_else(|_| unreachable!("the queue lives as long as this"));
    }

    /// Returns once every file is durable, or there is a mishap.
    pub fn finish(self) {
        drop(self.chores);
        for thread in self.threads {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    }
}
