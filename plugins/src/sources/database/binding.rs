//! Ties each database source to its connection and to the rest of its project.

use std::{path::Path, sync::Arc};

use engine::{
    Problem, Variables,
    definition::{Definitions, DtpDef, OutletDef, StoreDef, StoreType},
};
use indexmap::IndexMap;

use super::{described::Described, layout::Layout};
use crate::{
    connection::Connections,
    sources::{
        SourceDef,
        settings::{Binding, Target},
        shape::folded,
    },
};

impl Target {
    fn of(dtp: &DtpDef, source: &SourceDef, definitions: &Definitions) -> Self {
        let store = definitions.stores.iter().find(|(name, _)| folded(name) == folded(&dtp.to));
        let outlet = definitions.destinations.iter().find(|(name, _)| folded(name) == folded(&dtp.to));
        let (store, key) = match (store, outlet) {
            (Some((_, StoreDef { store_type: StoreType::Datamart, .. })), _) => return Self::Sum,
            (Some((name, StoreDef { key: Some(key), .. })), _)
            | (_, Some((name, OutletDef { key: Some(key), .. }))) => (name.clone(), key),
            _ => return Self::Other,
        };
        let origin = |name: &String| {
            let expression = dtp.transform.iter().find(|(target, _)| folded(target) == folded(name));
            let name = expression.map_or(Some(name), |(_, sql)| sql.as_ref().map(|sql| &sql.0))?;
            source.fields.keys().find(|field| folded(field) == folded(name.trim().trim_matches('"'))).cloned()
        };
        let copied: Vec<_> = key.iter().filter_map(origin).collect();
        Self::Keyed { store, computed: copied.len() < key.len(), copied }
    }
}

impl Binding {
    /// Whether the table's primary key shows that the order of its rows makes no difference to any target.
    pub fn has_one_row_for_each_key(&self, layout: &Layout<'_>) -> bool {
        let is_indifferent = |target: &Target| match target {
            Target::Keyed { copied, .. } => {
                let copied: Vec<_> = copied.iter().filter_map(|name| layout.field(name)).collect();
                !layout.key.is_empty() && layout.key.iter().all(|field| copied.contains(field))
            }
            Target::Sum => true,
            Target::Other => false,
        };
        !self.targets.is_empty() && self.targets.iter().all(is_indifferent)
    }
}

/// Gives the database sources of a project their connections, and the fields that they leave to those.
pub struct Databases<'a> {
    pub connections: &'a Connections,
    pub definitions: &'a Definitions,
    pub samples: &'a dyn Variables,
    /// The folder of the project's state.
    pub state: &'a Path,
    /// Whether to ask the databases for fields that are remembered.
    pub refresh: bool,
}

impl Databases<'_> {
    /// A source whose fields cannot be found is taken out, as nothing could be checked against it.
    pub fn bind(&self, sources: &mut IndexMap<String, SourceDef>) -> Vec<Problem> {
        let (mut problems, mut described) = (Vec::new(), Described::open(self.state, self.refresh));
        let following = sources.iter().filter(|(_, def)| def.cdc);
        let following: Vec<_> =
            following.map(|(name, def)| (name.clone(), def.connection.as_deref().map(folded))).collect();
        sources.retain(|name, def| {
            let Some(connection) = def.connection.clone() else { return true };
            let mut bind = || {
                let found =
                    self.connections.get(&connection).map_err(|problem| problem.under(&["connection"]))?;
                let is_described = def.fields.is_empty();
                if is_described {
                    def.fields = described.fields(name, def, found, self.samples)?;
                }
                let followers = following.iter().filter(|(_, own)| *own == Some(folded(&connection)));
                let dtps = self.definitions.dtps.values().filter(|dtp| folded(&dtp.from) == folded(name));
                Ok::<_, Problem>(Binding {
                    connection: found.clone(),
                    is_described,
                    followers: followers.map(|(name, _)| name.clone()).collect(),
                    slot: self.connections.slot(&connection),
                    targets: dtps.map(|dtp| Target::of(dtp, def, self.definitions)).collect(),
                })
            };
            match bind() {
                Ok(binding) => def.binding = Some(Arc::new(binding)),
                Err(problem) => problems.push(problem.under(&["sources", name])),
            }
            !def.fields.is_empty()
        });
        problems
    }
}
