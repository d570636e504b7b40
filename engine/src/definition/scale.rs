//! The settings that take a project past one machine.

use serde::Deserialize;

use crate::variables::Template;

/// Where the data files lie, and which server `s3://` stands for.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StorageDef {
    pub endpoint: Option<Template>,
    pub region: Option<Template>,
}
