//! `dtp`: runs a DTP, together with the `delete_previous` that the chain has for it.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use engine::{DeletePrevious, definition::Which};
use serde::Deserialize;

use super::site::{Role, Site, StepType, at};
use crate::{counted, warehouse::Warehouse};

struct Transfer {
    dtp: String,
    target: String,
    /// The DTP's `delete_previous` steps that lie before this one, and one that lies behind it.
    before: Vec<(usize, Which)>,
    behind: Option<Which>,
    warehouse: Arc<Warehouse>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunDtp {
    pub dtp: String,
}

impl StepType for RunDtp {
    fn argument(&self) -> Option<&str> {
        Some(&self.dtp)
    }

    fn role(&self) -> Option<(&str, Role)> {
        Some((&self.dtp, Role::RunsDtp))
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        let dtp = site.warehouse.model.dtp(&self.dtp).map_err(at("dtp"))?;
        let (mut before, mut behind) = (Vec::new(), None);
        for (step, role) in site.roles(&dtp.name) {
            match role {
                Role::DeletesPrevious(which) if site.follows(step) => before.push((step, which)),
                Role::DeletesPrevious(which) => behind = Some(which),
                _ => {}
            }
        }
        let deletes = site.roles(&dtp.target.name).any(|(_, role)| role == Role::DeletesRows);
        if let Some(problem) =
            site.checks.unreplaced(dtp).filter(|_| before.is_empty() && behind.is_none() && !deletes)
        {
            return Err(at("dtp")(problem));
        }
        let (dtp, target) = (dtp.name.clone(), dtp.target.name.clone());
        Ok(Arc::new(Transfer { dtp, target, before, behind, warehouse: Arc::clone(site.warehouse) }))
    }
}

#[async_trait]
impl Step for Transfer {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let (dtp, delete_previous) =
            (self.dtp.clone(), self.delete_previous(|earlier| step.has_succeeded(earlier)));
        self.warehouse
            .change(step, &self.target, move |engine, context| engine.run_dtp(context, &dtp, delete_previous))
            .await
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        let delete_previous = self.delete_previous(|_| true);
        let pending = self
            .warehouse
            .look(variables, |engine, context| engine.pending(context, &self.dtp, delete_previous))?;
        let ids: Vec<_> = pending.requests.iter().map(ToString::to_string).collect();
        let mut lines = vec![format!("{} pending now", counted(pending.rows, "row"))];
        lines.extend((!ids.is_empty()).then(|| format!("requests: {}", ids.join(", "))));
        lines.extend(pending.selection.map(|selection| format!("filter: {selection}")));
        lines.extend(pending.notes);
        Ok(lines.join("\n"))
    }
}

impl Transfer {
    fn delete_previous(&self, succeeded: impl Fn(usize) -> bool) -> DeletePrevious {
        match (self.before.iter().rfind(|(step, _)| succeeded(*step)), self.behind) {
            (Some(&(_, which)), _) => DeletePrevious::Before(which),
            (None, Some(which)) => DeletePrevious::After(which),
            (None, None) => DeletePrevious::Nowhere,
        }
    }
}
