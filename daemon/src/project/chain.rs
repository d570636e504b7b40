//! Builds a chain from its YAML.

use std::{collections::HashMap, sync::Arc};

use chains::{
    Chain, Problem, Schedule,
    definition::{Calendar, ChainDef, StepDef, Trigger},
};
use chrono::Utc;
use chrono_tz::Tz;
use plugins::{
    Warehouse,
    steps::{self, TYPES, Written},
};

use crate::{
    suggest::closest,
    yaml::{self, Entry, Kind, Node},
};

/// What a chain may refer to.
pub struct Surroundings {
    pub zone: Tz,
    pub warehouse: Arc<Warehouse>,
    /// These two are by name in lower case.
    pub calendars: HashMap<String, Arc<Calendar>>,
    pub params_of_chains: HashMap<String, Vec<String>>,
}

impl Surroundings {
    /// The paths of problems start inside the chain.
    pub fn build(&self, name: &str, node: &Node) -> Result<Arc<Chain>, Vec<Problem>> {
        let (mut problems, today) = (Vec::new(), Utc::now().date_naive());
        let def: ChainDef = yaml::read(node, &mut problems).unwrap_or_else(|| {
            // The steps can still be checked, if they find their parameters.
            let params = node.get("params").and_then(|params| yaml::read(params, &mut Vec::new()));
            ChainDef { params: params.unwrap_or_default(), ..ChainDef::default() }
        });
        problems.extend(def.check(today));
        problems.extend(self.check_triggers(&def));
        let zone = def.timezone.map_or(self.zone, |zone| zone.0);
        let calendar = def.calendar.as_ref().and_then(|name| {
            let calendar = self.calendars.get(&name.to_lowercase()).cloned();
            problems.extend(
                calendar
                    .is_none()
                    .then(|| Problem::unknown("calendar", name, self.calendars.keys()).at("calendar")),
            );
            calendar
        });
        let schedule = Schedule::new(&def.schedule, zone, calendar)
            .map_err(|problem| problems.push(problem.at("schedule")));

        let written: Vec<Written> = match node.get("steps") {
            Some(Node { kind: Kind::List(steps), .. }) => {
                steps.iter().enumerate().map(|(place, step)| read_step(step, place, &mut problems)).collect()
            }
            None if !problems.is_empty() => return Err(problems),
            None | Some(Node { kind: Kind::Null, .. }) => Vec::new(),
            Some(_) => {
                problems.push(
                    Problem::new("expected a list of steps").help("begin each step with `- `").at("steps"),
                );
                return Err(problems);
            }
        };
        let samples = def.sample_variables(today);
        for (place, step) in written.iter().enumerate() {
            let wait = step.def.retry.as_ref().and_then(|retry| retry.wait.as_ref());
            for (key, span) in [("timeout", step.def.timeout.as_ref()), ("retry", wait)] {
                let fault = span.and_then(|span| span.check(&samples).err());
                problems.extend(fault.map(|problem| problem.at(key).in_step(place)));
            }
        }
        let assembled = steps::assemble(&written, &self.warehouse, &samples, &self.params_of_chains);
        match (assembled.map_err(|more| problems.extend(more)), schedule) {
            (Ok((dag, steps)), Ok(schedule)) if problems.is_empty() => Ok(Arc::new(Chain {
                name: name.to_owned(),
                def,
                zone,
                schedule,
                dag,
                steps,
                source: node.to_json(),
            })),
            _ => Err(problems),
        }
    }

    fn check_triggers(&self, def: &ChainDef) -> Vec<Problem> {
        let check = |(index, trigger): (usize, &Trigger)| {
            let problem = match trigger {
                Trigger::Chain(name) if !self.params_of_chains.contains_key(&name.to_lowercase()) => {
                    Problem::unknown("chain", name, self.params_of_chains.keys())
                }
                Trigger::File(pattern) => {
                    let samples = def.sample_variables(Utc::now().date_naive());
                    plugins::files::Wanted::check(&pattern.0, &samples).err()?
                }
                _ => return None,
            };
            Some(problem.at(index).at("on"))
        };
        def.on.iter().enumerate().filter_map(check).collect()
    }
}

/// Splits a step into the keys that all steps have and those of its type.
fn read_step(node: &Node, place: usize, all: &mut Vec<Problem>) -> Written {
    let mut problems = Vec::new();
    let (mut common, mut own): (Vec<Entry>, Vec<Entry>) =
        node.entries().iter().cloned().partition(|entry| StepDef::KEYS.contains(&entry.key.as_str()));
    let step_type = type_of(&mut own, &mut problems);
    let map = |entries| Node { at: None, kind: Kind::Map(entries) };
    let argument = own
        .iter()
        .find(|entry| entry.key == step_type)
        .and_then(|entry| entry.value.text().map(str::to_owned));
    let own = map(own);
    let settings = (!step_type.is_empty())
        .then(|| yaml::read_with(&own, &mut problems, |keys| steps::read(&step_type, keys)));

    for problem in &mut problems {
        let in_step = problem.path.len() == 1 && problem.message.starts_with("unknown key");
        if let Some(unknown) = problem.unknown.as_deref_mut().filter(|_| in_step) {
            unknown.known.extend(StepDef::KEYS.map(str::to_owned));
            if let Some(meant) = closest(unknown)
                .filter(|key| StepDef::KEYS.contains(key) && common.iter().all(|entry| entry.key != *key))
            {
                common.extend(own.get(&unknown.name).map(|value| Entry {
                    key: meant.to_owned(),
                    at: None,
                    value: value.clone(),
                }));
            }
        }
    }
    let def = yaml::read(&map(common), &mut problems).unwrap_or_else(|| {
        let id = node.get("id").and_then(Node::text).map(str::to_owned);
        StepDef { id, after: node.get("after").map(|_| Vec::new()), ..StepDef::default() }
    });
    all.extend(problems.into_iter().map(|problem| problem.in_step(place)));
    Written { def, step_type, settings: settings.flatten().ok_or(argument) }
}

/// The step's one type key, or the one that was meant. Empty if there is none.
fn type_of(own: &mut Vec<Entry>, problems: &mut Vec<Problem>) -> String {
    let types: Vec<_> =
        own.iter().map(|entry| entry.key.clone()).filter(|key| TYPES.contains(&key.as_str())).collect();
    if let [first, second, ..] = &types[..] {
        problems.push(
            Problem::new(format!("the step has two types, `{first}` and `{second}`"))
                .help("begin the second step with `- `")
                .at(second),
        );
        own.retain(|entry| !types[1..].contains(&entry.key));
    }
    if let Some(step_type) = types.into_iter().next() {
        return step_type;
    }
    let Some(entry) = own.first_mut() else {
        problems.push(
            Problem::new("the step has no type")
                .help(format!("give it one of the keys {}", TYPES.join(", "))),
        );
        return String::new();
    };
    let problem = Problem::unknown("step type", &entry.key, TYPES).at(&entry.key);
    entry.key = problem.unknown.as_deref().and_then(closest).unwrap_or_default().to_owned();
    problems.push(problem);
    entry.key.clone()
}
