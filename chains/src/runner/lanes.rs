//! The runs that this process is at work on. Those of one chain take turns, in order of arrival.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{
    record::RunId,
    stop::{Signal, Stop},
};

#[derive(Default, Clone)]
pub(super) struct Lanes(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    someone_left: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    queues: HashMap<String, VecDeque<(RunId, Arc<Notify>)>>,
    signals: HashMap<RunId, Signal>,
    /// Applies to runs that enter later, too.
    closing: Option<Stop>,
}

/// A run's place in its lane, given up when dropped.
pub(super) struct Place {
    pub stop: Signal,
    pub turn: Arc<Notify>,
    lanes: Lanes,
    chain: String,
    run: RunId,
}

impl Lanes {
    pub fn enter(&self, chain: &str, run: RunId) -> Place {
        let (chain, stop, turn) = (chain.to_lowercase(), Signal::default(), Arc::new(Notify::new()));
        let mut state = self.0.state.lock();
        if let Some(closing) = state.closing {
            stop.raise(closing);
        }
        state.signals.insert(run, stop.clone());
        let queue = state.queues.entry(chain.clone()).or_default();
        if queue.is_empty() {
            turn.notify_one();
        }
        queue.push_back((run, Arc::clone(&turn)));
        Place { stop, turn, lanes: self.clone(), chain, run }
    }

    pub fn length(&self, chain: &str) -> usize {
        self.0.state.lock().queues.get(&chain.to_lowercase()).map_or(0, VecDeque::len)
    }

    pub fn holds(&self, run: RunId) -> bool {
        self.0.state.lock().signals.contains_key(&run)
    }

    pub fn is_empty(&self) -> bool {
        self.0.state.lock().signals.is_empty()
    }

    /// Returns whether the run is here.
    pub fn stop(&self, run: RunId, stop: Stop) -> bool {
        self.0.state.lock().signals.get(&run).map(|signal| signal.raise(stop)).is_some()
    }

    pub fn stop_all(&self, stop: Stop) {
        let mut state = self.0.state.lock();
        state.closing = Some(stop);
        state.signals.values().for_each(|signal| signal.raise(stop));
    }

    pub async fn left(&self, run: RunId) {
        self.until(|| !self.holds(run)).await;
    }

    pub async fn emptied(&self) {
        self.until(|| self.is_empty()).await;
    }

    async fn until(&self, done: impl Fn() -> bool) {
        let mut departures = self.0.someone_left.subscribe();
        while !done() && departures.changed().await.is_ok() {}
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.lanes.0.state.lock();
        state.signals.remove(&self.run);
        if let Some(queue) = state.queues.get_mut(&self.chain) {
            queue.retain(|(run, _)| *run != self.run);
            match queue.front() {
                Some((_, turn)) => turn.notify_one(),
                None => drop(state.queues.remove(&self.chain)),
            }
        }
        drop(state);
        self.lanes.0.someone_left.send_replace(());
    }
}
