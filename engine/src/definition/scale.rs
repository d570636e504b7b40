//! The settings that take a project past one machine.

use serde::Deserialize;

use crate::variables::Template;

/// Where the data files lie, and which server `s3://` stands for.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StorageDef {
    pub url: Option<Template>,
    pub endpoint: Option<Template>,
    pub region: Option<Template>,
}

/// Where large work runs.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterDef {
    pub scheduler: Template,
    /// Work with fewer rows stays on this machine.
    pub min_rows: Option<u64>,
}
