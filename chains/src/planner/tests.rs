use std::sync::Arc;

use chrono::NaiveDate;
use chrono_tz::Europe::Berlin;

use super::*;
use crate::{definition::Calendar, schedule::on_day};

fn at(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

fn berlin(pattern: &str) -> Schedule {
    Schedule::new(&[pattern.to_owned()], Berlin, None).unwrap()
}

fn shown(slots: &[DateTime<Utc>]) -> Vec<String> {
    slots.iter().map(|slot| slot.with_timezone(&Berlin).format("%d %H:%M%:z").to_string()).collect()
}

/// Lives through `day`, waking every five minutes with nothing in memory but the last slot.
fn live_through(pattern: &str, day: &str) -> Vec<String> {
    let (schedule, day) = (berlin(pattern), day.parse::<NaiveDate>().unwrap());
    let start = on_day(day, NaiveTime::MIN, Berlin);
    let (mut now, mut last, mut ran) = (start, start - TimeDelta::seconds(1), Vec::new());
    while now.with_timezone(&Berlin).date_naive() == day {
        let plan = plan(&schedule, Catchup::Last, last, now, now);
        assert!(plan.missed.is_empty());
        ran.extend(plan.run);
        last = plan.last.unwrap_or(last);
        now += TimeDelta::minutes(5);
    }
    shown(&ran)
}

#[test]
fn each_slot_runs_once_when_the_clocks_change() {
    let (spring, autumn) = ("2027-03-28", "2027-10-31");
    assert_eq!(live_through("30 2 * * *", spring), ["28 03:00+02:00"]);
    assert_eq!(live_through("30 2 * * *", autumn), ["31 02:30+02:00"]);
    assert_eq!(live_through("0 1 * * *", spring), ["28 01:00+01:00"]);
    assert_eq!(live_through("0 2,14 * * *", spring), ["28 03:00+02:00", "28 14:00+02:00"]);
    assert_eq!(live_through("0 2,14 * * *", autumn), ["31 02:00+02:00", "31 14:00+01:00"]);
    assert_eq!(live_through("0 * * * *", spring).len(), 23);
    assert_eq!(live_through("0 * * * *", autumn).len(), 25);
}

#[test]
fn a_schedule_that_starts_in_the_repeated_hour_waits_for_the_next_day() {
    let next = berlin("30 2 * * *").slots_after(at("2027-10-31T02:10:00+01:00")).next();
    assert_eq!(next, Some(at("2027-11-01T02:30:00+01:00")));
}

#[test]
fn a_daily_slot_runs_on_every_day_of_the_year_in_every_kind_of_zone() {
    let zones = [
        "UTC",
        "Europe/Berlin",
        "America/New_York",
        "America/Santiago",
        "America/Havana",
        "Australia/Lord_Howe",
        "Asia/Kathmandu",
        "Africa/Casablanca",
    ];
    for zone in zones.map(|name| name.parse::<Tz>().unwrap()) {
        for (hour, minute) in [(0, 0), (0, 30), (1, 45), (2, 0), (2, 15), (3, 0), (23, 30)] {
            let schedule = Schedule::new(&[format!("{minute} {hour} * * *")], zone, None).unwrap();
            let time = NaiveTime::from_hms_opt(hour, minute, 0).unwrap();
            let first = NaiveDate::from_ymd_opt(2027, 1, 1).unwrap();
            let mut last = on_day(first, NaiveTime::MIN, zone) - TimeDelta::seconds(1);
            for day in first.iter_days().take(365) {
                let now = on_day(day.succ_opt().unwrap(), NaiveTime::MIN, zone) - TimeDelta::seconds(1);
                let plan = plan(&schedule, Catchup::All, last, last, now);
                assert_eq!(plan.run, [on_day(day, time, zone)], "{time} on {day} in {zone}");
                last = plan.run[0];
            }
        }
    }
}

#[test]
fn no_slot_repeats_when_the_clock_is_set_back() {
    let last = at("2027-01-10T02:30:00+01:00");
    for now in ["2027-01-09T02:30:00+01:00", "2027-01-10T02:30:00+01:00", "2027-01-10T12:00:00+01:00"] {
        assert_eq!(plan(&berlin("30 2 * * *"), Catchup::All, last, at(now), at(now)), Plan::default());
    }
}

#[test]
fn three_nights_down() {
    let (last, now) = (at("2027-01-10T02:30:00+01:00"), at("2027-01-13T09:00:00+01:00"));
    let nights = ["11 02:30+01:00", "12 02:30+01:00", "13 02:30+01:00"];
    for (catchup, missed) in [(Catchup::All, 0), (Catchup::Last, 2), (Catchup::None, 3)] {
        let plan = plan(&berlin("30 2 * * *"), catchup, last, now, now);
        assert_eq!(shown(&plan.missed), nights[..missed]);
        assert_eq!(shown(&plan.run), nights[missed..]);
    }
}

#[test]
fn a_year_down_on_a_schedule_of_seconds_is_bounded() {
    let (last, now) = (at("2026-01-01T00:00:00Z"), at("2027-01-01T12:00:00Z"));
    let plan = plan(&berlin("* * * * * *"), Catchup::Last, last, now, now);
    assert_eq!(plan.run, [now]);
    assert!((1..MAX_BACKLOG).contains(&plan.missed.len()));
}

#[test]
fn a_calendar_leaves_days_out() {
    let calendar = Calendar { holidays: ["2027-01-04".parse().unwrap()].into(), ..Calendar::default() };
    let schedule = Schedule::new(&["30 0 * * *".to_owned()], Berlin, Some(Arc::new(calendar))).unwrap();
    let (friday, now) = (at("2027-01-01T00:30:00+01:00"), at("2027-01-05T00:30:00+01:00"));
    let plan = plan(&schedule, Catchup::All, friday, friday, now);
    assert_eq!((plan.run, plan.off_days.len()), (vec![now], 3));
    assert_eq!(schedule.slots_after(friday).next(), Some(now));
}

#[test]
fn impossible_schedules_are_refused() {
    for pattern in ["0 0 30 2 *", "61 * * * *", "* * *", "@reboot", "", "*/0 * * * *"] {
        assert!(Schedule::new(&[pattern.to_owned()], Berlin, None).is_err(), "{pattern}");
    }
}

#[test]
fn a_deadline_is_about_the_last_slot_before_it() {
    let six = (NaiveTime::from_hms_opt(6, 0, 0).unwrap(), Berlin);
    let (known, deadline) = (at("2027-01-01T12:00:00+01:00"), at("2027-01-05T06:00:00+01:00"));
    let expected =
        |pattern, known| passed_deadline(&berlin(pattern), six, known, known, deadline).unwrap().expected;
    assert_eq!(expected("0 22 * * *", known), Some(at("2027-01-04T22:00:00+01:00")));
    assert_eq!(expected("0 22 * * sat", known), None);
    assert_eq!(expected("0 22 * * *", at("2027-01-04T23:00:00+01:00")), None);
    assert_eq!(
        passed_deadline(&berlin("0 22 * * *"), six, known, deadline, deadline + TimeDelta::hours(23)),
        None
    );
}
