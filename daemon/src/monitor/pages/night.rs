//! The overview's picture of the last 24 hours.

use chains::{Period, Run, RunStatus};
use chrono::{DurationRound, TimeDelta, Timelike, Utc};
use chrono_tz::Tz;
use maud::{Markup, html};

use crate::{
    failure::Result,
    host::Host,
    monitor::{drawing::scale::Scale, links, marks::Mark, words},
    output::run_time,
};

const HOURS: i64 = 24;
const HOURS_A_TICK: u32 = 6;
/// A chain that runs often has more runs than its lane gets. Its failures are shown all the same, up to this.
const MAX_GONE_WRONG: u32 = 200;

pub struct Night {
    scale: Scale,
    period: Period,
}

impl Night {
    pub fn of(host: &Host) -> Result<Self> {
        let to = Utc::now();
        let scale = Scale { from: to - TimeDelta::hours(HOURS), to };
        Ok(Self { scale, period: host.history.since(scale.from, MAX_GONE_WRONG)? })
    }

    pub fn tiles(&self, running: usize, queued: usize) -> Markup {
        let Period { succeeded, failed, cancelled, .. } = self.period;
        let tiles = [
            (RunStatus::Success, succeeded as usize),
            (RunStatus::Failed, failed as usize),
            (RunStatus::Cancelled, cancelled as usize),
            (RunStatus::Running, running),
            (RunStatus::Queued, queued),
        ];
        html! {
            div.tiles { @for (status, count) in tiles {
                a.tile.none[count == 0] href={ "/runs?status=" (status) } { b { (words::number(count)) } (Mark::from(status)) }
            } }
        }
    }

    pub fn axis(&self, zone: Tz) -> Markup {
        // By quarters of an hour, as some zones are not a whole hour from UTC.
        let quarter = TimeDelta::minutes(15);
        let first = self.scale.from.duration_round_up(quarter).unwrap_or(self.scale.from);
        let times = (0..HOURS as i32 * 4).map(|index| (first + quarter * index).with_timezone(&zone));
        let ticks = times.filter(|time| time.minute() == 0 && time.hour() % HOURS_A_TICK == 0);
        self.scale.axis(ticks.map(|time| (time.to_utc(), time.format("%H:%M").to_string())))
    }

    /// `runs` are the chain's newest, and with `has_more` not all.
    pub fn lane(&self, chain: &str, runs: &[Run], has_more: bool) -> Markup {
        let oldest = runs.last().filter(|oldest| has_more && oldest.created > self.scale.from);
        let earlier = self.period.gone_wrong.iter().filter(|run| {
            oldest.is_some_and(|oldest| run.id < oldest.id) && run.chain.eq_ignore_ascii_case(chain)
        });
        let mut shown: Vec<_> = runs
            .iter()
            .chain(earlier)
            .filter(|run| run.ended.is_none_or(|ended| ended > self.scale.from))
            .collect();
        // Later ones are drawn on top.
        shown.sort_by_key(|run| run.status != RunStatus::Success);
        html! {
            svg.lane.ruled {
                @if let Some(oldest) = oldest {
                    rect.more x="0" y="8" height="4" width=(self.scale.at(oldest.created)) { title { "More runs than are drawn" } }
                }
                @for run in shown { @if let Some(started) = run.started {
                    @let mark = Mark::from(run.status);
                    a href=(links::run(run.id)) tabindex="-1" class=(mark.tone) {
                        title { "Run " (run.id) ": " (mark.word) ", " (run_time(run)) }
                        (self.scale.bar(mark, started, run.ended))
                        @if run.status != RunStatus::Success { text.glyph x=(self.scale.at(started)) dx="-9" y="14" { (mark.glyph) } }
                    }
                } }
            }
        }
    }
}
