//! `noop`: does nothing, and so serves to collect links.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use serde::Deserialize;

use super::site::{Site, StepType};

/// A step that succeeds at once, maybe with a message.
pub(super) struct Note(pub Option<String>);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Noop {
    #[serde(rename = "noop")]
    _noop: Option<bool>,
}

impl StepType for Noop {
    fn build(&self, _: &Site) -> Result<Arc<dyn Step>, Problem> {
        Ok(Arc::new(Note(None)))
    }
}

#[async_trait]
impl Step for Note {
    async fn run(&self, _: &StepContext) -> Result<Outcome, StepError> {
        Ok(Outcome { message: self.0.clone(), ..Outcome::default() })
    }

    async fn preview(&self, _: &Variables) -> Result<String, StepError> {
        Ok(self.0.clone().unwrap_or_default())
    }
}
