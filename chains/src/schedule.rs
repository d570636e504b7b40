//! When a chain is due: cron patterns in a time zone, thinned by a calendar.

use std::{iter::successors, sync::Arc};

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, TimeZone, Utc};
use chrono_tz::{GapInfo, Tz};
use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};

use crate::{definition::Calendar, problem::Problem};

/// How many days in a row the calendar may refuse before the schedule counts as never due.
const MAX_DAYS_OFF: usize = 3700;

#[derive(Debug, Clone)]
pub struct Schedule {
    patterns: Vec<Cron>,
    zone: Tz,
    calendar: Option<Arc<Calendar>>,
}

impl Schedule {
    pub fn new(patterns: &[String], zone: Tz, calendar: Option<Arc<Calendar>>) -> Result<Self, Problem> {
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let mut schedule = Self { patterns: Vec::new(), zone, calendar };
        for (index, text) in patterns.iter().enumerate() {
            let wrong = |message: String| {
                Problem::new(message)
                    .help("write minute, hour, day, month and weekday, as in \"30 2 * * *\"")
                    .at(index)
            };
            let pattern = parser.parse(text).map_err(|cause| {
                wrong(format!(
                    "`{text}` is no schedule: {}",
                    cause.to_string().rsplit(": ").next().unwrap_or_default()
                ))
            })?;
            let alone = Self { patterns: vec![pattern.clone()], ..schedule.clone() };
            if alone.slots_after(DateTime::UNIX_EPOCH).next().is_none() {
                return Err(wrong(format!("the schedule `{text}` is never due")));
            }
            schedule.patterns.push(pattern);
        }
        Ok(schedule)
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Changes when an edit moves the slots.
    pub(crate) fn fingerprint(&self) -> String {
        self.patterns.iter().map(Cron::as_str).chain([self.zone.name()]).collect::<Vec<_>>().join(";")
    }

    /// The times after `time` that the patterns match, whatever the calendar says.
    pub(crate) fn times_after(&self, time: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
        successors(self.next_time(time), |&time| self.next_time(time))
    }

    /// The slots after `time`.
    pub fn slots_after(&self, time: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
        successors(self.next_slot(time), |&time| self.next_slot(time))
    }

    pub(crate) fn works_at(&self, time: DateTime<Utc>) -> bool {
        self.calendar
            .as_ref()
            .is_none_or(|calendar| calendar.works_on(time.with_timezone(&self.zone).date_naive()))
    }

    /// With no patterns, only the calendar counts.
    pub(crate) fn is_due_on(&self, day: NaiveDate) -> bool {
        let start = on_day(day, NaiveTime::MIN, self.zone);
        let on_that_day = |time: DateTime<Utc>| time.with_timezone(&self.zone).date_naive() == day;
        self.works_at(start)
            && (self.is_empty() || self.next_time(start - TimeDelta::seconds(1)).is_some_and(on_that_day))
    }

    fn next_time(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let local = DateTime::from_timestamp(time.timestamp(), 0)?.with_timezone(&self.zone);
        let next = |pattern: &Cron| pattern.find_next_occurrence(&local, false).ok();
        self.patterns.iter().filter_map(next).min().map(|time| time.to_utc())
    }

    fn next_slot(&self, mut time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        for _ in 0..MAX_DAYS_OFF {
            let next = self.next_time(time)?;
            if self.works_at(next) {
                return Some(next);
            }
            let tomorrow = next.with_timezone(&self.zone).date_naive().succ_opt()?;
            time = next.max(on_day(tomorrow, NaiveTime::MIN, self.zone) - TimeDelta::seconds(1));
        }
        None
    }
}

/// When the wall clock shows `time` on `day`: on its first pass, or at the end of the gap that swallows it.
pub fn on_day(day: NaiveDate, time: NaiveTime, zone: Tz) -> DateTime<Utc> {
    let local = day.and_time(time);
    let instant = zone.from_local_datetime(&local).earliest().or_else(|| GapInfo::new(&local, &zone)?.end);
    instant.map_or_else(|| local.and_utc(), |instant| instant.to_utc())
}

/// The first time after `after` that the wall clock shows `time`.
pub fn next_time_of_day(after: DateTime<Utc>, time: NaiveTime, zone: Tz) -> DateTime<Utc> {
    let days = after.with_timezone(&zone).date_naive().iter_days();
    days.map(|day| on_day(day, time, zone)).find(|&instant| instant > after).unwrap_or(after)
}
