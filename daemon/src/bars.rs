//! A line on the terminal for each step that takes a while.

use std::time::Duration;

use chains::Reading;
use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressStyle};

use crate::output::{self, harmless};

/// Quicker steps only get the line that says how they ended.
const LONG_SECONDS: f64 = 0.5;
const MAX_BARS: usize = 10;
const STEPS: u64 = 1000;

/// It draws on standard error, and nothing unless that is a terminal. Dropping it clears the lines.
pub struct Bars {
    all: MultiProgress,
    bars: Vec<ProgressBar>,
    /// Of the steps' names.
    width: usize,
}

impl Bars {
    pub fn new(width: usize) -> Self {
        Self { all: MultiProgress::new(), bars: Vec::new(), width }
    }

    pub fn are_seen(&self) -> bool {
        !self.all.is_hidden()
    }

    /// Takes the lines away while something else is printed.
    pub fn around<T>(&self, print: impl FnOnce() -> T) -> T {
        self.all.suspend(print)
    }

    pub fn show(&mut self, running: &[Reading]) {
        let long: Vec<_> =
            running.iter().filter(|step| step.seconds >= LONG_SECONDS).take(MAX_BARS).collect();
        self.keep(long.len());
        self.bars.resize_with(long.len(), || self.all.add(ProgressBar::new(STEPS)));
        for (bar, step) in self.bars.iter().zip(long) {
            let template =
                if step.share.is_some() { "{prefix}  {bar:20} {wide_msg}" } else { "{prefix}  {wide_msg}" };
            let style =
                ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            let time = output::length(Duration::from_secs_f64(step.seconds));
            bar.set_style(style);
            bar.set_prefix(format!("running   {:<1$} {time:>7}", harmless(&step.step), self.width));
            bar.set_position((step.share.unwrap_or(0.0) * STEPS as f64) as u64);
            bar.set_message(figures(step));
        }
    }

    fn keep(&mut self, count: usize) {
        for bar in self.bars.drain(count.min(self.bars.len())..) {
            bar.finish_and_clear();
            self.all.remove(&bar);
        }
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.keep(0);
    }
}

/// As in `42%, 3s left, 1,200,000 rows/s`: as much as the step can tell.
pub fn figures(step: &Reading) -> String {
    let share = step.share.map(|share| format!("{:.0}%", (share * 100.0).floor()));
    let left = step
        .seconds_left
        .map(|left| format!("{} left", chains::Span(Duration::from_secs(left.ceil() as u64))));
    let rows = (step.rows > 0 && share.is_none()).then(|| format!("{} rows", HumanCount(step.rows)));
    let rate = (step.rows > 0).then(|| format!("{} rows/s", HumanCount(step.rows_per_second)));
    [share, left, rows, rate].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
