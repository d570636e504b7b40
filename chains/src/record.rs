//! What the history holds of runs, steps and slots.

use std::{fmt, time::Duration};

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use serde::{Deserialize, Serialize};

/// An enum that is one word in the history, in JSON and on the screen.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("write one of {}", [$($word),*].join(", "))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, assign: rusqlite::types::Assign<'_>) -> rusqlite::Result<()> {
                self.word().to_sql(assign)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|_| rusqlite::types::FromSqlError::InvalidType)
            }
        }
    };
}
pub(crate) use words;

/// Rises across the project and is never reused.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub i64);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ToSql for RunId {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        self.0.to_sql(assign)
    }
}

impl FromSql for RunId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        i64::column_result(value).map(Self)
    }
}

words! {
    RunStatus {
        Queued = "queued",
        Running = "running",
        Success = "success",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl RunStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

words! {
    StepStatus {
        Waiting = "waiting",
        Running = "running",
        Success = "success",
        Failed = "failed",
        Skipped = "skipped",
        /// Behind a failure.
        Blocked = "blocked",
        Cancelled = "cancelled",
    }
}

words! {
    /// What started a run.
    Cause {
        Manual = "manual",
        Backfill = "backfill",
        Schedule = "schedule",
        File = "file",
        Event = "event",
        /// Another chain succeeded.
        Chain = "chain",
        /// A step of another run.
        Parent = "parent",
    }
}

words! {
    SlotFate {
        /// No daemon ran at the time.
        Missed = "missed",
        Skipped = "skipped",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub chain: String,
    pub status: RunStatus,
    pub cause: Cause,
    /// The business date.
    pub date: NaiveDate,
    pub slot: Option<DateTime<Utc>>,
    /// The parameters that were given. Defaults are not kept, as they may hold `${env.…}`.
    pub params: std::collections::BTreeMap<String, String>,
    pub parent: Option<RunId>,
    pub created: DateTime<Utc>,
    pub started: Option<DateTime<Utc>>,
    pub ended: Option<DateTime<Utc>>,
    pub repairs: u32,
    /// The microseconds that it has spent waiting for those repairs.
    #[serde(default)]
    pub idle_us: i64,
    /// Why it failed.
    pub message: Option<String>,
}

impl Run {
    /// How long it has been at work, up to now if it has not ended. `None` if it has not begun.
    pub fn duration(&self) -> Option<Duration> {
        let whole = self.ended.unwrap_or_else(Utc::now) - self.started?;
        Some((whole - TimeDelta::microseconds(self.idle_us)).to_std().unwrap_or_default())
    }
}

/// How the runs of a stretch of time have ended.
#[derive(Debug, Clone)]
pub struct Period {
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    /// The newest of the failed and the cancelled ones.
    pub gone_wrong: Vec<Run>,
}

/// One firing of one step. Only steps at or behind a `join: each` have several.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepRecord {
    pub run: RunId,
    pub step: String,
    pub firing: u32,
    pub status: StepStatus,
    /// How often it was started, over all retries and repairs.
    pub attempt: u32,
    pub started: Option<DateTime<Utc>>,
    pub ended: Option<DateTime<Utc>>,
    pub rows: Option<i64>,
    pub message: Option<String>,
    pub help: Option<String>,
    pub branch: Option<String>,
    /// The run that a `chain` step started.
    pub child: Option<RunId>,
    #[serde(skip)]
    pub(crate) place: u32,
    /// Attempts since the last repair.
    #[serde(skip)]
    pub(crate) tries: u32,
    /// Attempts whose end was seen. It is part of the step's key, which so outlives a crash and nothing else.
    #[serde(skip)]
    pub(crate) generation: u32,
    /// Skipped on purpose, and not as a branch that was not taken.
    #[serde(skip)]
    pub(crate) passed: bool,
}

impl StepRecord {
    pub(crate) fn waiting(run: RunId, step: &str, place: usize, firing: u32) -> Self {
        Self {
            run,
            step: step.to_owned(),
            firing,
            status: StepStatus::Waiting,
            attempt: 0,
            started: None,
            ended: None,
            rows: None,
            message: None,
            help: None,
            branch: None,
            child: None,
            place: place as u32,
            tries: 0,
            generation: 0,
            passed: false,
        }
    }

    /// The [`StepContext::key`](crate::StepContext::key) of its next attempt.
    pub(crate) fn key(&self, run: &Run) -> String {
        // The time keeps keys apart if the history is ever removed and its numbers start again.
        format!(
            "{}@{}/{}/{}/{}",
            run.id,
            run.created.timestamp_micros(),
            self.step,
            self.firing,
            self.generation
        )
    }

    /// The run, step and firing that a key names.
    pub(crate) fn named_by(key: &str) -> Option<(RunId, &str, u32)> {
        let (run, rest) = key.split_once('@')?;
        let (step, firing) = rest.split_once('/')?.1.rsplit_once('/')?.0.rsplit_once('/')?;
        Some((RunId(run.parse().ok()?), step, firing.parse().ok()?))
    }

    /// Makes the step run again.
    pub(crate) fn reset(&mut self) {
        let blank = Self::waiting(self.run, &self.step, self.place as usize, self.firing);
        *self = Self { attempt: self.attempt, generation: self.generation, child: self.child, ..blank };
    }
}

/// A slot that got no run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LostSlot {
    pub chain: String,
    pub slot: DateTime<Utc>,
    pub status: SlotFate,
    pub message: String,
}
