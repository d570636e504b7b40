//! From steps as written to steps that run: what a type says of itself, and what it may see of its chain.

use std::{collections::HashMap, sync::Arc};

use chains::{Dag, Outline, Problem, Step, StepError, Variables, definition::StepDef};
use engine::{
    StepChecks,
    definition::{FilterDef, Which},
};

use crate::{
    bridge::{RunVariables, chain_problem},
    warehouse::{Surroundings, Warehouse},
};

/// The settings of one type of step.
pub trait StepType: Send + Sync {
    /// The name that the step is about, for its default id.
    fn argument(&self) -> Option<&str> {
        None
    }

    fn branches(&self) -> Vec<String> {
        Vec::new()
    }

    /// The steps that run in its place.
    fn members(&self, _: &Warehouse) -> Vec<Member> {
        Vec::new()
    }

    /// What other steps of the chain must know of it.
    fn role(&self) -> Option<(&str, Role)> {
        None
    }

    /// Checks the settings. A problem's path starts inside the step.
    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    RunsDtp,
    DeletesPrevious(Which),
    DeletesRows,
}

pub struct Member {
    pub id: String,
    pub settings: Box<dyn StepType>,
    /// The earlier members that it follows.
    pub after: Vec<usize>,
}

/// A step as the user wrote it.
pub struct Written {
    pub def: StepDef,
    pub step_type: String,
    /// `Err` if they could not be read, with the step's likely argument, so that links to it still resolve.
    pub settings: Result<Box<dyn StepType>, Option<String>>,
}

/// Where a step stands.
pub struct Site<'a> {
    pub(super) warehouse: &'a Arc<Warehouse>,
    pub(super) samples: &'a Variables,
    pub(super) checks: &'a StepChecks<'a>,
    /// The project's chains with the names of their parameters, by name in lower case.
    pub(super) chains: &'a HashMap<String, Vec<String>>,
    dag: Option<&'a Dag>,
    roles: &'a HashMap<String, Vec<(usize, Role)>>,
    node: usize,
}

impl Site<'_> {
    /// The steps of the chain that have a role for the DTP or store of this name.
    pub(super) fn roles(&self, name: &str) -> impl Iterator<Item = (usize, Role)> {
        self.roles.get(&name.to_lowercase()).into_iter().flatten().copied()
    }

    pub(super) fn follows(&self, other: usize) -> bool {
        self.dag.map_or(other < self.node, |dag| dag.leads_to(other, self.node))
    }

    pub(super) fn precedes(&self, other: usize) -> bool {
        self.dag.map_or(self.node < other, |dag| dag.leads_to(self.node, other))
    }

    pub(super) fn bind<T: Clone>(&self, settings: &T) -> Arc<Bound<T>> {
        Arc::new(Bound { settings: Arc::new(settings.clone()), warehouse: Arc::clone(self.warehouse) })
    }
}

/// A step's settings with the warehouse that they were checked against.
pub(super) struct Bound<T> {
    pub settings: Arc<T>,
    pub warehouse: Arc<Warehouse>,
}

/// For `map_err`: puts a problem of the engine that has no place yet at `key`.
pub(super) fn at(key: &str) -> impl Fn(engine::Problem) -> Problem {
    move |problem| {
        if problem.path.is_empty() { chain_problem(problem).at(key) } else { chain_problem(problem) }
    }
}

type Steps = Vec<Arc<dyn Step>>;

/// The graph of a chain and what each node does, or all that is wrong with them. The list of problems is
/// empty if the only fault is a step that could not be read.
pub fn assemble(
    written: &[Written],
    warehouse: &Arc<Warehouse>,
    samples: &Variables,
    chains: &HashMap<String, Vec<String>>,
) -> Result<(Dag, Steps), Vec<Problem>> {
    let members: Vec<_> = written
        .iter()
        .map(|step| step.settings.as_ref().map_or(Vec::new(), |s| s.members(warehouse)))
        .collect();
    let (mut outlines, mut nodes) = (Vec::new(), Vec::new());
    for (place, (step, members)) in written.iter().zip(&members).enumerate() {
        let argument = step.settings.as_ref().map_or_else(Option::as_deref, |settings| settings.argument());
        outlines.push(Outline {
            def: step.def.clone(),
            default_id: format!(
                "{}_{}",
                step.step_type,
                argument.map_or_else(|| (place + 1).to_string(), str::to_owned)
            ),
            branches: step.settings.as_ref().map_or(Vec::new(), |settings| settings.branches()),
            members: members.iter().map(|member| (member.id.clone(), member.after.clone())).collect(),
        });
        nodes.extend(members.iter().map(|member| (place, Some(&*member.settings))));
        nodes.push((place, step.settings.as_deref().ok()));
    }
    let (dag, mut problems) =
        Dag::build(&outlines).map_or_else(|problems| (None, problems), |dag| (Some(dag), Vec::new()));

    let mut roles = HashMap::<_, Vec<_>>::new();
    for (node, (_, settings)) in nodes.iter().enumerate() {
        if let Some((name, role)) = settings.and_then(StepType::role) {
            roles.entry(name.to_lowercase()).or_default().push((node, role));
        }
    }
    let (host, mut steps) = (Surroundings { warehouse, rows: false }, Vec::new());
    let all_samples: Vec<_> =
        [samples.clone()].into_iter().chain(samples.stand_ins()).map(RunVariables).collect();
    for (node, &(place, settings)) in nodes.iter().enumerate() {
        let build = |variables: &RunVariables| {
            let checks = &StepChecks { model: &warehouse.model, variables, host: &host };
            Some(settings?.build(&Site {
                warehouse,
                samples: &variables.0,
                checks,
                chains,
                dag: dag.as_ref(),
                roles: &roles,
                node,
            }))
        };
        match all_samples.iter().filter_map(build).find(Result::is_ok).or_else(|| build(&all_samples[0])) {
            Some(Ok(step)) => steps.push(step),
            Some(Err(problem)) => problems.push(problem.in_step(place)),
            None => {}
        }
    }
    dag.filter(|_| steps.len() == nodes.len()).map(|dag| (dag, steps)).ok_or(problems)
}

impl<T> Bound<T> {
    /// For a dry run: the rows of `object` that a filter stands for.
    pub fn rows_of(
        &self,
        object: &str,
        filter: &FilterDef,
        variables: &Variables,
    ) -> Result<String, StepError> {
        if filter.is_empty() {
            return Ok("all rows".to_owned());
        }
        let selection =
            self.warehouse.look(variables, |engine, context| engine.selection(context, object, filter))?;
        Ok(format!("rows with {selection}"))
    }
}
