//! Chains and calendars as users write them.

use std::{collections::BTreeSet, num::NonZeroUsize, time::Duration};

use chrono::{Datelike, NaiveDate, Weekday};
use chrono_tz::Tz;
use indexmap::IndexMap;
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    Problem,
    span::{DateOffset, TimeOfDay},
    variables::{SpanSetting, Template, Variables},
};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChainDef {
    /// The caller reads these, as it knows the step types, and hands them over as a [`Dag`](crate::Dag).
    pub steps: IgnoredAny,
    pub description: Option<String>,
    /// A parameter with no default must be given.
    pub params: IndexMap<String, Option<Template>>,
    pub timezone: Option<Zone>,
    pub date_offset: DateOffset,
    pub max_parallel: Option<NonZeroUsize>,
    pub schedule: Vec<String>,
    pub calendar: Option<String>,
    pub on: Vec<Trigger>,
    pub catchup: Catchup,
    pub overlap: Overlap,
    pub deadline: Option<TimeOfDay>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(pub Tz);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Tz::from_str_insensitive(&name)
            .map(Self)
            .map_err(|_| format!("unknown time zone `{name}`; write an IANA name such as Europe/Berlin"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    File(Template),
    Event(String),
    /// A run of that chain has succeeded.
    Chain(String),
}

/// Which of the slots that passed while no daemon ran are made up for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Catchup {
    #[default]
    Last,
    All,
    None,
}

/// What becomes of a run that is due while the one before it has not ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Queue,
    Skip,
}

/// The keys that every step has, whatever its type.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StepDef {
    pub id: Option<String>,
    pub description: Option<String>,
    pub after: Option<Vec<String>>,
    pub join: Join,
    pub retry: Option<Retry>,
    pub timeout: Option<SpanSetting>,
    pub skip: bool,
    pub may_fail: bool,
}

impl StepDef {
    pub const KEYS: [&str; 8] =
        ["id", "description", "after", "join", "retry", "timeout", "skip", "may_fail"];
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    #[default]
    All,
    First,
    Each,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// How often the step is tried again after its first failure.
    pub times: u32,
    pub wait: Option<SpanSetting>,
}

impl Retry {
    const DEFAULT_WAIT: Duration = Duration::from_secs(1);
    const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

    /// The pause after the `failures`th failure in a row, or `None` if that was the last try.
    pub(crate) fn pause(&self, failures: u32, variables: &Variables) -> Result<Option<Duration>, Problem> {
        let first = match &self.wait {
            Some(wait) => wait.resolve(variables)?.0,
            None => Self::DEFAULT_WAIT,
        };
        let doubled = first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        Ok((failures <= self.times).then(|| doubled.min(Self::LONGEST_BACKOFF).max(first)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Calendar {
    pub workdays: Vec<Weekday>,
    pub holidays: BTreeSet<NaiveDate>,
}

impl Default for Calendar {
    fn default() -> Self {
        use Weekday::{Fri, Mon, Thu, Tue, Wed};
        Self { workdays: vec![Mon, Tue, Wed, Thu, Fri], holidays: BTreeSet::new() }
    }
}

impl Calendar {
    pub fn works_on(&self, day: NaiveDate) -> bool {
        self.workdays.contains(&day.weekday()) && !self.holidays.contains(&day)
    }
}
