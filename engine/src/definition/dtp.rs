//! A data transfer process.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{filter::FilterDef, forms::Names};
use crate::variables::Template;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DtpDef {
    pub from: String,
    pub to: String,
    pub description: Option<String>,
    #[serde(default)]
    pub mode: DtpMode,
    #[serde(default)]
    pub once: bool,
    #[serde(default)]
    pub requests: RequestChoice,
    #[serde(default)]
    pub all_green: bool,
    #[serde(default)]
    pub init: Init,
    pub read: Option<Read>,
    /// A cluster is sent the selection that it resolves to.
    #[serde(default, skip_serializing)]
    pub filter: FilterDef,
    #[serde(rename = "where")]
    pub condition: Option<Template>,
    /// An empty value is SQL's NULL.
    #[serde(default)]
    pub transform: IndexMap<String, Option<Template>>,
    #[serde(default)]
    pub lookup: IndexMap<String, LookupDef>,
    #[serde(default)]
    pub update: IndexMap<String, UpdateRule>,
    #[serde(default)]
    pub check: Vec<Template>,
    #[serde(default)]
    pub errors: ErrorMode,
    pub max_errors: Option<u64>,
    pub semantic_key: Option<Names>,
    pub package_size: Option<usize>,
    pub parallel: Option<bool>,
    #[serde(default)]
    pub accumulate: bool,
    pub renamed_from: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookupDef {
    pub store: String,
    /// Each key field of the store, and the expression that it must equal.
    pub on: IndexMap<String, Template>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DtpMode {
    #[default]
    Delta,
    Full,
}

/// Which of the waiting source requests a delta takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestChoice {
    #[default]
    All,
    Last,
    One,
    Each,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Init {
    #[default]
    WithData,
    WithoutData,
}

/// Which table of a store a full DTP, or the first run of a delta DTP, reads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Read {
    #[default]
    Active,
    ActiveOnly,
    Archive,
    Changelog,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpdateRule {
    Overwrite,
    Sum,
    Min,
    Max,
    /// The value that came with the key's first row stays.
    Keep,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorMode {
    #[default]
    Fail,
    Abort,
    StackRed,
    StackGreen,
}

impl ErrorMode {
    pub fn stacks(self) -> bool {
        matches!(self, Self::StackRed | Self::StackGreen)
    }
}

/// Which earlier requests a new one replaces, by how their selections compare.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Which {
    #[default]
    Covered,
    Overlapping,
    All,
}

impl DtpDef {
    /// Every SQL expression, with the keys that lead to it.
    pub(crate) fn expressions(&self) -> impl Iterator<Item = (Vec<String>, &Template)> {
        let path = |keys: &[&str]| keys.iter().map(|key| (*key).to_owned()).collect();
        let condition = self.condition.iter().map(move |text| (path(&["where"]), text));
        let transform = self
            .transform
            .iter()
            .filter_map(move |(field, text)| Some((path(&["transform", field]), text.as_ref()?)));
        let checks = self.check.iter().map(move |text| (path(&["check"]), text));
        let on = self.lookup.iter().flat_map(move |(alias, lookup)| {
            lookup.on.iter().map(move |(field, text)| (path(&["lookup", alias, "on", field]), text))
        });
        condition.chain(transform).chain(checks).chain(on)
    }
}
