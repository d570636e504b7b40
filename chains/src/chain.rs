//! A checked chain, and the set of chains that a project has.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use chrono_tz::Tz;
use petgraph::{
    algo::toposort,
    graph::{DiGraph, NodeIndex},
};

use crate::{
    alert::AlertKind,
    dag::{Dag, loops},
    definition::{ChainDef, Trigger},
    problem::Problem,
    record::RunId,
    schedule::Schedule,
    secrets::Secrets,
    span::DateOffset,
    step::Step,
    variables::{Params, Template, Variables},
};

/// How deep chains may call chains.
pub(crate) const MAX_DEPTH: usize = 16;

pub struct Chain {
    pub name: String,
    pub def: ChainDef,
    pub zone: Tz,
    pub schedule: Schedule,
    pub dag: Dag,
    /// What each of the DAG's nodes does.
    pub steps: Vec<Arc<dyn Step>>,
    /// The definition in a form that [`Library::restore`] reads. Runs keep it, so it holds no secrets.
    pub source: String,
}

/// One version of a project.
pub trait Library: Send + Sync {
    fn chains(&self) -> &[Arc<Chain>];

    fn chain(&self, name: &str) -> Result<Arc<Chain>, Problem>;

    /// Whether the chain is defined, or could be in a file that cannot be read.
    fn may_have(&self, name: &str) -> bool;

    /// Builds a chain from the [`Chain::source`] that a run kept.
    fn restore(&self, name: &str, source: &str) -> Result<Arc<Chain>, Problem>;

    /// The notifiers that want this kind of alert. `nested`: the run's parent raises its own.
    fn notifiers(&self, chain: &str, kind: AlertKind, nested: bool) -> Vec<String>;

    fn secrets(&self) -> &Secrets;
}

impl ChainDef {
    /// Stand-ins for a run's variables, to check settings with. A parameter with no default is empty.
    pub fn sample_variables(&self, date: NaiveDate) -> Variables {
        let sample =
            |default: &Option<Template>| default.as_ref().map(|text| text.0.clone()).unwrap_or_default();
        let defaults =
            self.params.iter().map(|(name, default)| (name.to_lowercase(), sample(default))).collect();
        Variables { defaults, ..Variables::plain(RunId(1), date) }
    }

    /// The faults of its parameters.
    pub fn check(&self, date: NaiveDate) -> Vec<Problem> {
        let plain = Variables::plain(RunId(1), date);
        let mut problems = Vec::new();
        for (name, default) in &self.params {
            let problem = match default {
                Some(default) => plain.text(&default.0).err(),
                None if self.schedule.is_empty() && self.on.is_empty() => None,
                None => Some(Problem::new(format!(
                    "parameter `{name}` needs a default, as the chain starts by itself"
                ))),
            };
            problems.extend(problem.map(|problem| problem.at(name).at("params")));
        }
        problems
    }
}

impl Chain {
    /// The business date of a run that is due at `time`.
    pub fn date_at(&self, time: DateTime<Utc>) -> NaiveDate {
        let day = time.with_timezone(&self.zone).date_naive();
        self.def.date_offset.apply(day).unwrap_or(day)
    }

    /// The business dates in a range that the schedule has a slot for or, with no schedule, that are workdays.
    pub fn dates_between(&self, from: NaiveDate, to: NaiveDate) -> Vec<NaiveDate> {
        let DateOffset { months, days } = self.def.date_offset;
        let reach = TimeDelta::days(i64::from(months.abs()) * 31 + i64::from(days.abs()));
        let days =
            from.checked_sub_signed(reach).unwrap_or(from).iter_days().take_while(|&day| day - to <= reach);
        let mut dates: Vec<_> = days
            .filter(|&day| self.schedule.is_due_on(day))
            .filter_map(|day| self.def.date_offset.apply(day))
            .collect();
        dates.retain(|date| (from..=to).contains(date));
        dates.dedup();
        dates
    }

    pub fn has_param(&self, name: &str) -> bool {
        self.def.params.keys().any(|param| param.to_lowercase() == name.to_lowercase())
    }

    /// The variables of a run: `given` parameters over the defaults.
    pub fn variables(&self, run: RunId, date: NaiveDate, given: &Params) -> Result<Variables, Problem> {
        if let Some(name) = given.keys().find(|name| !self.has_param(name)) {
            return Err(Problem::unknown("parameter", name, self.def.params.keys())
                .help(format!("list it under `params` of chain `{}`", self.name)));
        }
        let params: Params = given.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect();
        let mut required = self.def.params.iter().filter(|(_, default)| default.is_none());
        if let Some((name, _)) = required.find(|(name, _)| !params.contains_key(&name.to_lowercase())) {
            return Err(Problem::new(format!("chain `{}` needs the parameter `{name}`", self.name))
                .help(format!("add --param {name}=VALUE")));
        }
        Ok(Variables { run, params, ..self.def.sample_variables(date) })
    }

    pub(crate) fn starts_on(&self, trigger: &Trigger) -> bool {
        self.def.on.iter().any(|own| match (own, trigger) {
            (Trigger::Event(a), Trigger::Event(b)) | (Trigger::Chain(a), Trigger::Chain(b)) => {
                a.to_lowercase() == b.to_lowercase()
            }
            _ => false,
        })
    }
}

/// Finds chains that start each other without end, or nest too deep. Paths begin with the chain's name.
pub fn check_calls(chains: &[Arc<Chain>]) -> Vec<Problem> {
    let index: HashMap<_, _> =
        chains.iter().enumerate().map(|(i, chain)| (chain.name.to_lowercase(), i)).collect();
    let find = |name: &str| index.get(&name.to_lowercase()).copied();
    let children = |chain: usize| chains[chain].steps.iter().filter_map(|step| find(step.child()?));
    let mut starts = DiGraph::<(), ()>::new();
    let nodes: Vec<NodeIndex> = chains.iter().map(|_| starts.add_node(())).collect();
    for (chain, &node) in nodes.iter().enumerate() {
        starts.extend_with_edges(children(chain).map(|child| (node, nodes[child])));
        for trigger in &chains[chain].def.on {
            if let Trigger::Chain(name) = trigger {
                starts.extend_with_edges(find(name).map(|leader| (nodes[leader], node)));
            }
        }
    }
    let Ok(order) = toposort(&starts, None) else {
        let problem = |cycle: Vec<usize>| {
            let names: Vec<_> = cycle.iter().map(|&chain| chains[chain].name.as_str()).collect();
            Problem::new(format!("chains start each other in a cycle: {}", names.join(" -> ")))
                .help("take out one `chain` step or one `on: {chain: …}`")
                .at(names[0])
        };
        return loops(&starts).into_iter().map(problem).collect();
    };
    let mut depths = vec![1; chains.len()];
    for chain in order.iter().rev().map(|node| node.index()) {
        depths[chain] = 1 + children(chain).map(|child| depths[child]).max().unwrap_or(0);
    }
    let too_deep = chains.iter().zip(depths).filter(|(_, depth)| *depth > MAX_DEPTH);
    too_deep
        .map(|(chain, _)| {
            Problem::new(format!("chain `{}` nests chains more than {MAX_DEPTH} deep", chain.name))
                .help("call the inner chains from one chain, one after the other")
                .at(&chain.name)
        })
        .collect()
}
