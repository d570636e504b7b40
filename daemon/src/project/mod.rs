//! A project: its files read, merged and checked. Loading never fails. What is broken is reported and left
//! out, or taken from the version before.

mod chain;
mod data;
mod diagnostic;
mod files;
mod last_good;
mod load;
mod merge;

use std::{collections::HashMap, sync::Arc};

use chains::{AlertKind, Chain, Library, Problem, Secrets, Span};
use chrono_tz::Tz;
pub use diagnostic::{Diagnostic, Reach};
pub use files::Listing;
use indexmap::IndexMap;
#[cfg(test)]
pub use merge::top_level_keys;
use plugins::Warehouse;

use crate::{
    alerts::Notifier,
    failure::{Failure, Result},
    yaml::{Document, Node},
};

pub struct Project {
    /// The files as they were when it was read.
    pub listing: Listing,
    /// All that is wrong with those files.
    pub problems: Vec<Diagnostic>,
    /// What is in force.
    definitions: Arc<Definitions>,
}

struct Definitions {
    /// The data definitions have no problem. If they have, there are no chains.
    sound: bool,
    surroundings: chain::Surroundings,
    retention: Span,
    chains: Vec<Arc<Chain>>,
    /// Indices into `chains`, by name in lower case.
    by_name: HashMap<String, usize>,
    notifiers: IndexMap<String, Notifier>,
    secrets: Secrets,
    /// The last readable version of each file.
    documents: HashMap<String, Arc<Document>>,
}

impl Project {
    pub fn zone(&self) -> Tz {
        self.definitions.surroundings.zone
    }

    pub fn retention(&self) -> Span {
        self.definitions.retention
    }

    pub fn notifiers(&self) -> &IndexMap<String, Notifier> {
        &self.definitions.notifiers
    }

    /// The names of all chains in the files, broken ones too, in lower case.
    pub fn chain_names(&self) -> impl Iterator<Item = &String> {
        self.definitions.surroundings.params_of_chains.keys()
    }

    pub fn warehouse(&self) -> Result<&Arc<Warehouse>> {
        if self.definitions.sound {
            Ok(&self.definitions.surroundings.warehouse)
        } else {
            Err(self.invalid())
        }
    }

    /// As [`Library::chain`], but if a problem in the files may be the cause, it shows them.
    pub fn require_chain(&self, name: &str) -> Result<Arc<Chain>> {
        self.chain(name).map_err(|problem| if self.may_have(name) { self.invalid() } else { problem.into() })
    }

    pub fn invalid(&self) -> Failure {
        const SHOWN: usize = 200;
        let causes = self.problems.iter().take(SHOWN).map(ToString::to_string).collect();
        let errors = plugins::counted(self.problems.len() as u64, "error");
        Failure { causes, ..Failure::invalid(format!("the project has {errors}")) }
    }
}

impl Library for Project {
    fn chains(&self) -> &[Arc<Chain>] {
        &self.definitions.chains
    }

    fn chain(&self, name: &str) -> Result<Arc<Chain>, Problem> {
        match self.definitions.by_name.get(&name.to_lowercase()) {
            Some(&index) => Ok(Arc::clone(&self.definitions.chains[index])),
            None if self.may_have(name) => {
                Err(Problem::new(format!("chain `{name}` has errors"))
                    .help("`deltachain validate` shows them"))
            }
            None => Err(Problem::unknown("chain", name, self.chains().iter().map(|chain| &chain.name))),
        }
    }

    fn may_have(&self, name: &str) -> bool {
        self.definitions.surroundings.params_of_chains.contains_key(&name.to_lowercase())
            || self.problems.iter().any(|problem| matches!(problem.reach, Reach::Project | Reach::File))
    }

    fn restore(&self, name: &str, source: &str) -> Result<Arc<Chain>, Problem> {
        self.warehouse()
            .map_err(|failure| Problem::new(failure.error).help("`deltachain validate` shows them"))?;
        match self.chain(name) {
            Ok(chain) if chain.source == source => Ok(chain),
            _ => self.definitions.surroundings.rebuild(name, source),
        }
    }

    fn notifiers(&self, chain: &str, kind: AlertKind, nested: bool) -> Vec<String> {
        let interested =
            self.definitions.notifiers.iter().filter(|(_, notifier)| notifier.wants(chain, kind, nested));
        interested.map(|(name, _)| name.clone()).collect()
    }

    fn secrets(&self) -> &Secrets {
        &self.definitions.secrets
    }
}

impl chain::Surroundings {
    /// Builds an earlier definition of a chain against today's data definitions.
    fn rebuild(&self, name: &str, source: &str) -> Result<Arc<Chain>, Problem> {
        let node = Node::from_json(source).map_err(|cause| vec![Problem::new(cause.to_string())]);
        node.and_then(|node| self.build(name, &node)).map_err(|problems| {
            let cause = problems.first().map(ToString::to_string).unwrap_or_default();
            Problem::new(format!(
                "the definition of `{name}` that the run began with no longer fits the project: {cause}"
            ))
            .help("`deltachain repair RUN --reload` goes on under today's")
        })
    }
}
