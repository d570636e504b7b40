//! Which slots run, which are missed and which are late: pure functions of a schedule and `now`.

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;

use crate::{
    definition::Catchup,
    schedule::{Schedule, next_time_of_day},
};

/// After a longer downtime only the newest slots are run or recorded.
const MAX_BACKLOG: usize = 1000;
/// A slot that is noticed later than this, as after a suspend, falls under `catchup`.
const ON_TIME: TimeDelta = TimeDelta::seconds(60);

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// Oldest first.
    pub run: Vec<DateTime<Utc>>,
    pub missed: Vec<DateTime<Utc>>,
    /// On days that the calendar leaves out.
    pub off_days: Vec<DateTime<Utc>>,
    /// The new last slot, if any was due.
    pub last: Option<DateTime<Utc>>,
}

/// Decides on every slot in `(last, now]`. `awake` is when the daemon started.
pub(crate) fn plan(
    schedule: &Schedule,
    catchup: Catchup,
    last: DateTime<Utc>,
    awake: DateTime<Utc>,
    now: DateTime<Utc>,
) -> Plan {
    let due = newest(last, now, |from| schedule.times_after(from));
    let last = due.last().copied();
    let (mut run, off_days): (Vec<_>, Vec<_>) = due.into_iter().partition(|&slot| schedule.works_at(slot));
    let overdue = run.partition_point(|&slot| slot < awake || now - slot > ON_TIME);
    let missed = match catchup {
        Catchup::All => 0,
        Catchup::Last => overdue.min(run.len().saturating_sub(1)),
        Catchup::None => overdue,
    };
    Plan { missed: run.drain(..missed).collect(), run, off_days, last }
}

/// The times in `(from, to]`, or a newest part of them where they are too many.
fn newest<I: Iterator<Item = DateTime<Utc>>>(
    mut from: DateTime<Utc>,
    to: DateTime<Utc>,
    after: impl Fn(DateTime<Utc>) -> I,
) -> Vec<DateTime<Utc>> {
    loop {
        let times: Vec<_> = after(from).take_while(|&time| time <= to).take(MAX_BACKLOG + 1).collect();
        if times.len() <= MAX_BACKLOG {
            return times;
        }
        let halfway = from + (to - from) / 2;
        from = if after(halfway).next().is_some_and(|time| time <= to) {
            halfway
        } else {
            times[MAX_BACKLOG - 1]
        };
    }
}

/// A deadline that has passed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub at: DateTime<Utc>,
    /// A run for this time or a later one should have succeeded. `None` if nothing was expected.
    pub expected: Option<DateTime<Utc>>,
}

/// The newest deadline in `(checked, now]`. It is about the last slot before it or, for a chain without
/// a schedule, about the day before it. Slots before `known`, when the schedule was written, do not count.
pub(crate) fn passed_deadline(
    schedule: &Schedule,
    (time, zone): (NaiveTime, Tz),
    known: DateTime<Utc>,
    checked: DateTime<Utc>,
    now: DateTime<Utc>,
) -> Option<Deadline> {
    let next = |after| Some(next_time_of_day(after, time, zone));
    let mut recent = std::iter::successors(next(now - TimeDelta::days(3)), |&at| next(at))
        .take_while(|&at| at <= now)
        .collect::<Vec<_>>();
    let at = recent.pop().filter(|&at| at > checked)?;
    let before = recent.pop()?;
    let second = TimeDelta::seconds(1);
    let expected = if schedule.is_empty() {
        schedule.works_at(at).then_some(before)
    } else {
        newest(known.max(before - second), at - second, |from| schedule.slots_after(from)).pop()
    };
    Some(Deadline { at, expected })
}

#[cfg(test)]
mod tests;
