//! `update`: expands to every load, DTP and activation that some stores depend on.

use std::{collections::HashMap, sync::Arc};

use chains::{Problem, Step};
use engine::{Kind, Table, definition::StoreType};
use glob::Pattern;
use serde::Deserialize;

use super::{
    activate::Activate,
    dtp::RunDtp,
    load::Load,
    noop::Note,
    site::{Member, Site, StepType},
};
use crate::warehouse::Warehouse;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Update {
    /// Stores, views and destinations, or patterns such as `sales_*`.
    update: Vec<String>,
}

impl StepType for Update {
    fn argument(&self) -> Option<&str> {
        let [name] = &self.update[..] else { return None };
        Some(name.as_str()).filter(|name| !name.contains(['*', '?', '[']))
    }

    fn members(&self, warehouse: &Warehouse) -> Vec<Member> {
        let mut expansion = Expansion { warehouse, members: Vec::new(), ready: HashMap::new() };
        self.update
            .iter()
            .flat_map(|name| targets(name, warehouse))
            .for_each(|table| drop(expansion.bring_up(table)));
        expansion.members
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        if self.update.is_empty() {
            return Err(Problem::new("the step updates nothing").help("name a store").at("update"));
        }
        let is_unknown = |(_, name): &(_, &String)| targets(name, site.warehouse).next().is_none();
        if let Some((index, name)) = self.update.iter().enumerate().find(is_unknown) {
            let stores = targets("*", site.warehouse).map(|table| &table.name);
            return Err(Problem::unknown("store", name, stores).at(index).at("update"));
        }
        Ok(Arc::new(Note(None)))
    }
}

fn targets<'a>(pattern: &str, warehouse: &'a Warehouse) -> impl Iterator<Item = &'a Arc<Table>> {
    let pattern = Pattern::new(&pattern.to_lowercase()).unwrap_or_default();
    warehouse
        .model
        .tables()
        .filter(move |table| table.kind != Kind::Psa && pattern.matches(&table.name.to_lowercase()))
}

struct Expansion<'a> {
    warehouse: &'a Warehouse,
    members: Vec<Member>,
    /// For each table, the members after which it is up to date.
    ready: HashMap<String, Vec<usize>>,
}

impl Expansion<'_> {
    fn bring_up(&mut self, table: &Table) -> Vec<usize> {
        let name = table.name.clone();
        if let Some(ready) = self.ready.get(&name) {
            return ready.clone();
        }
        // A store that is looked up by its own feeders is read as it stands.
        self.ready.insert(name.clone(), Vec::new());
        let ready = match table.kind {
            Kind::Psa => {
                self.add(format!("load_{name}"), Load { load: name.clone(), ..Load::default() }, Vec::new())
            }
            Kind::View => self.bring_up_all(self.warehouse.read_by(&name)),
            Kind::Store(_) | Kind::Destination(_) => {
                // Feeders run in written order, so that it is always the same one that overwrites.
                let mut fed = Vec::new();
                for dtp in self.warehouse.model.dtps_into(&name) {
                    let looked_up = dtp.def.lookup.values().map(|lookup| lookup.store.as_str());
                    fed.extend(self.bring_up_all(looked_up.chain([dtp.source.name.as_str()])));
                    fed = self.add(format!("dtp_{}", dtp.name), RunDtp { dtp: dtp.name.clone() }, fed);
                }
                match table.kind {
                    Kind::Store(StoreType::Standard | StoreType::Staging) if !table.key.is_empty() => {
                        self.add(format!("activate_{name}"), Activate { activate: name.clone() }, fed)
                    }
                    _ => fed,
                }
            }
        };
        self.ready.insert(name, ready.clone());
        ready
    }

    /// Names that are no table's are passed over.
    fn bring_up_all<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let model = &self.warehouse.model;
        names.filter_map(|name| model.table(name).ok()).flat_map(|table| self.bring_up(table)).collect()
    }

    fn add(&mut self, id: String, settings: impl StepType + 'static, mut after: Vec<usize>) -> Vec<usize> {
        after.sort_unstable();
        after.dedup();
        self.members.push(Member { id, settings: Box::new(settings), after });
        vec![self.members.len() - 1]
    }
}
