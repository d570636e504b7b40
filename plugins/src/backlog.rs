//! How much of their databases' logs a project's sources hold back.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{RecvTimeoutError, channel},
    },
    thread,
    time::Duration,
};

use engine::{Context, Engine, Result};

use crate::{Warehouse, sources::Backlog};

/// A status must come at once, also from a server that does not.
const PATIENCE: Duration = Duration::from_secs(2);

impl Warehouse {
    /// One for each replication slot. The servers are asked side by side.
    pub fn backlogs(&self, engine: &Engine, context: Context<'_>) -> Result<Vec<Backlog>> {
        let sources =
            self.model.tables().filter_map(|table| Some((&table.name, self.source(&table.name).ok()?)));
        let firsts = sources
            .filter(|(name, def)| def.binding().is_ok_and(|binding| binding.followers.first() == Some(name)));
        let (give_up, (asking, all_answered)) = (&AtomicBool::new(false), channel::<()>());
        thread::scope(|scope| {
            let ask = |(_, def)| {
                let asking = asking.clone();
                scope.spawn(move || {
                    let _until_answered = asking;
                    Backlog::of(def, &|name| engine.position(context, name), give_up)
                })
            };
            let questions: Vec<_> = firsts.map(ask).collect();
            drop(asking);
            give_up.store(
                all_answered.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout),
                Ordering::Relaxed,
            );
            let answers = questions
                .into_iter()
                .map(|question| question.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            answers.filter_map(Result::transpose).collect()
        })
    }
}
