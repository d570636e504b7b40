//! How far the running steps have got. It is kept in memory only.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::record::RunId;

/// Before this much of the work is done, or this much time has passed, the time left would be a wild guess.
const LEAST_SHARE: f64 = 0.02;
const LEAST_TIME: Duration = Duration::from_millis(300);

/// A step's work has stages, each counted in units of its own choosing.
#[derive(Clone, Copy)]
struct Stage {
    begun: Instant,
    units: u64,
    done: u64,
    rows: u64,
}

pub struct Meter {
    run: RunId,
    origin: RunId,
    step: String,
    begun: Instant,
    stage: Mutex<Stage>,
}

/// A running step at one moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub run: RunId,
    pub step: String,
    pub seconds: f64,
    /// These are of its current stage.
    pub rows: u64,
    pub rows_per_second: u64,
    /// From 0 to 1, where the step can tell.
    pub share: Option<f64>,
    pub seconds_left: Option<f64>,
}

impl Stage {
    fn new(units: u64) -> Self {
        Self { begun: Instant::now(), units, done: 0, rows: 0 }
    }
}

impl Meter {
    pub fn begin(&self, units: u64) {
        *self.stage.lock() = Stage::new(units);
    }

    pub fn advance(&self, units: u64, rows: u64) {
        let stage = &mut *self.stage.lock();
        (stage.done, stage.rows) = (stage.done.saturating_add(units), stage.rows.saturating_add(rows));
    }

    fn read(&self, now: Instant) -> Reading {
        let Stage { begun, units, done, rows } = *self.stage.lock();
        // A stage may have underrated its work.
        let (time, share) = (now - begun, (1..=units).contains(&done).then(|| done as f64 / units as f64));
        let telling = share.filter(|share| (LEAST_SHARE..1.0).contains(share) && time >= LEAST_TIME);
        Reading {
            run: self.run,
            step: self.step.clone(),
            seconds: (now - self.begun).as_secs_f64(),
            rows,
            rows_per_second: (rows as f64 / time.as_secs_f64().max(0.001)) as u64,
            share,
            seconds_left: telling.map(|share| time.as_secs_f64() * (1.0 - share) / share),
        }
    }
}

/// The meters of all running steps, by the steps' keys.
#[derive(Clone, Default)]
pub(crate) struct Meters(Arc<Mutex<HashMap<String, Arc<Meter>>>>);

/// A meter that is listed until this is dropped.
pub struct Listed {
    meter: Arc<Meter>,
    key: String,
    list: Meters,
}

impl Meters {
    pub fn list(&self, key: String, (run, origin): (RunId, RunId), step: String) -> Listed {
        let meter =
            Arc::new(Meter { run, origin, step, begun: Instant::now(), stage: Mutex::new(Stage::new(0)) });
        self.0.lock().insert(key.clone(), Arc::clone(&meter));
        Listed { meter, key, list: self.clone() }
    }

    /// Those of a run and, unless it is a child itself, of its children. The oldest come first.
    pub fn read(&self, run: RunId) -> Vec<Reading> {
        let (meters, now) = (self.0.lock(), Instant::now());
        let own = meters.values().filter(|meter| meter.run == run || meter.origin == run);
        let mut readings: Vec<_> = own.map(|meter| meter.read(now)).collect();
        readings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        readings
    }
}

impl Deref for Listed {
    type Target = Arc<Meter>;

    fn deref(&self) -> &Arc<Meter> {
        &self.meter
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.list.0.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_from_the_share_that_is_done() {
        let meters = Meters::default();
        let meter = meters.list("key".into(), (RunId(2), RunId(1)), "load".into());
        meter.begin(400);
        let later = meter.stage.lock().begun + Duration::from_secs(10);
        let figures = || {
            let reading = meter.read(later);
            (reading.rows_per_second, reading.share, reading.seconds_left)
        };
        assert_eq!(figures(), (0, None, None));
        meter.advance(100, 5000);
        assert_eq!(figures(), (500, Some(0.25), Some(30.0)));
        meter.advance(301, 0);
        assert_eq!(figures(), (500, None, None));
        assert_eq!([1, 2, 3].map(|run| meters.read(RunId(run)).len()), [1, 1, 0]);
        drop(meter);
        assert_eq!(meters.read(RunId(1)), []);
    }
}
