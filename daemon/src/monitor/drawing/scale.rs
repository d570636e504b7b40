//! A stretch of time laid across a table's column.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use crate::monitor::marks::Mark;

#[derive(Clone, Copy)]
pub struct Scale {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

impl Scale {
    fn share(self, time: DateTime<Utc>) -> f64 {
        ((time - self.from).as_seconds_f64() / (self.to - self.from).as_seconds_f64().max(0.001))
            .clamp(0.0, 1.0)
    }

    pub fn at(self, time: DateTime<Utc>) -> String {
        format!("{:.2}%", 100.0 * self.share(time))
    }

    /// A bar that runs on to the end of the scale if it has not `ended`. The shortest can still be seen.
    pub fn bar(self, mark: Mark, started: DateTime<Utc>, ended: Option<DateTime<Utc>>) -> Markup {
        let width = 100.0 * (self.share(ended.unwrap_or(self.to)) - self.share(started));
        html! { rect class=(mark.tone) x=(self.at(started)) y="5" width=(format!("{:.2}%", width.max(0.1))) height="10" {} }
    }

    pub fn axis(self, ticks: impl Iterator<Item = (DateTime<Utc>, String)>) -> Markup {
        html! {
            svg.lane.axis aria-hidden="true" {
                @for (time, label) in ticks {
                    @let anchor = match self.share(time) { ..0.04 => "start", 0.96.. => "end", _ => "middle" };
                    text x=(self.at(time)) y="14" text-anchor=(anchor) { (label) }
                }
            }
        }
    }
}
