//! Reads the parts of one file side by side.

use std::{
    panic::resume_unwind,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use engine::Result;
use parking_lot::Mutex;

use crate::sources::rows::{Pass, Rows, Tally};

/// Each worker holds a stretch in memory, and more than this would only wait for the file.
const MAX_WORKERS: usize = 16;

pub fn count(pass: &Pass<'_>) -> usize {
    pass.intake.map_or(1, |intake| intake.memory().lanes().min(MAX_WORKERS))
}

/// Has `read` put each part into rows of its own. The tally, or the error, is the one that reading
/// the parts in order would give.
pub fn read<P>(
    parts: impl Iterator<Item = P> + Send,
    side_by_side: bool,
    pass: &Pass<'_>,
    read: impl Fn(P, &mut Rows<'_>) -> Result<()> + Sync,
) -> Result<Tally> {
    let (parts, failed) = (Mutex::new(parts.enumerate()), AtomicBool::new(false));
    let work = || {
        let next = || if failed.load(Ordering::Relaxed) { None } else { parts.lock().next() };
        let outcome = |(index, part)| {
            let mut rows = Rows::new(pass);
            let tally = read(part, &mut rows).and_then(|()| rows.finish());
            failed.fetch_or(tally.is_err(), Ordering::Relaxed);
            (index, tally)
        };
        std::iter::from_fn(next).map(outcome).collect::<Vec<_>>()
    };
    // Threads of their own, since they wait for the lock and the disk, which rayon's should not.
    let mut outcomes = thread::scope(|scope| {
        let others: Vec<_> =
            (1..if side_by_side { count(pass) } else { 1 }).map(|_| scope.spawn(work)).collect();
        let mut outcomes = work();
        outcomes
            .extend(others.into_iter().flat_map(|other| other.join().unwrap_or_else(|e| resume_unwind(e))));
        outcomes
    });
    outcomes.sort_by_key(|(index, _)| *index);
    let mut tally = Tally::default();
    for (_, outcome) in outcomes {
        tally.merge(outcome?);
    }
    Ok(tally)
}
