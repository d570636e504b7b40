//! Reads and checks all definitions, and falls back on the version before where they are broken.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use chains::{
    Chain, Library, Piece, Problem, RunId, Secrets, Span, Variables, check_calls, definition::Zone,
};
use chrono::Utc;
use chrono_tz::Tz;
use indexmap::IndexMap;
use plugins::{State, Warehouse};

use super::{
    Definitions, Project,
    chain::Surroundings,
    diagnostic::Reach,
    files::{Listing, ProjectFile},
    merge::{Merged, reach_of_file},
};
use crate::{alerts::Notifier, home::Home, yaml::Node};

const DEFAULT_RETENTION: Span = Span(Duration::from_secs(400 * 86_400));

impl Project {
    /// `before` is the version in force, whose parts stay where their edits are bad.
    pub fn load(home: &Home, state: &Arc<State>, before: Option<&Self>) -> Self {
        let listing = Listing::of(&home.root);
        let files = listing.read(&home.root);
        Self::of_files(listing, files, state, before)
    }

    pub(super) fn of_files(
        listing: Listing,
        read: Vec<ProjectFile>,
        state: &Arc<State>,
        before: Option<&Self>,
    ) -> Self {
        let (mut merged, mut files) = (Merged::default(), Vec::new());
        for file in read {
            let spoiled = file.document.root.is_none()
                || file.document.faults.iter().any(|fault| fault.problem.path.len() < 2);
            match before.and_then(|before| before.definitions.documents.get(&file.name)).filter(|_| spoiled) {
                Some(document) => {
                    let from = merged.diagnostics.len();
                    merged.add_faults(&file);
                    merged.diagnostics[from..]
                        .iter_mut()
                        .for_each(|diagnostic| diagnostic.reach = Reach::File);
                    files.push((ProjectFile { document: Arc::clone(document), ..file }, false));
                }
                None => files.push((file, spoiled)),
            }
        }
        files.iter().for_each(|(file, _)| merged.add(file));
        let mut loader = Loader { merged, before, files: &files };
        let definitions = loader.load(state);
        let mut problems = loader.merged.diagnostics;
        for problem in &mut problems {
            problem.message = definitions.secrets.mask(&problem.message);
        }
        problems.sort_by_key(|problem| {
            (files.iter().position(|(file, _)| file.name == problem.file), problem.line, problem.column)
        });
        problems.dedup();
        let definitions = match before {
            Some(before) if before.definitions.sound && !definitions.sound => Arc::clone(&before.definitions),
            _ => Arc::new(definitions),
        };
        Self { listing, problems, definitions }
    }
}

struct Loader<'a> {
    merged: Merged<'a>,
    before: Option<&'a Project>,
    /// Each with whether its text has faults that cannot be pinned on one definition.
    files: &'a [(ProjectFile, bool)],
}

impl Loader<'_> {
    fn load(&mut self, state: &Arc<State>) -> Definitions {
        let zone = self.merged.setting("timezone").map_or(Tz::UTC, |Zone(zone)| zone);
        let retention = self.merged.setting("retention").unwrap_or(DEFAULT_RETENTION);
        let calendars = self.merged.read_section("calendars").into_iter();
        let calendars = calendars.map(|(name, calendar)| (name.to_lowercase(), Arc::new(calendar))).collect();
        let params_of = |chain: &Node| {
            chain.get("params").map_or(Vec::new(), |params| {
                params.entries().iter().map(|param| param.key.to_lowercase()).collect()
            })
        };
        let chains = self.merged.section("chains").into_iter();
        let params_of_chains =
            chains.map(|chain| (chain.entry.key.to_lowercase(), params_of(&chain.entry.value))).collect();
        let surroundings =
            Surroundings { zone, calendars, params_of_chains, warehouse: Arc::new(self.warehouse(state)) };
        let sound = self.merged.diagnostics.iter().all(|diagnostic| diagnostic.reach != Reach::Project);

        let mut chains = self.chains(&surroundings);
        chains.retain(|_| sound);
        let readable = self.files.iter().filter(|(_, spoiled)| !spoiled);
        Definitions {
            sound,
            retention,
            by_name: chains
                .iter()
                .enumerate()
                .map(|(index, chain)| (chain.name.to_lowercase(), index))
                .collect(),
            chains,
            notifiers: self.notifiers(&surroundings),
            secrets: Secrets::new(
                self.merged
                    .scalars()
                    .flat_map(environment_values)
                    .chain(surroundings.warehouse.connections.passwords())
                    .chain(engine::s3::secrets()),
            ),
            documents: readable.map(|(file, _)| (file.name.clone(), Arc::clone(&file.document))).collect(),
            surroundings,
        }
    }

    fn warehouse(&mut self, state: &Arc<State>) -> Warehouse {
        let merged = &mut self.merged;
        let connections = merged.read_section("connections");
        let sources: IndexMap<_, plugins::sources::SourceDef> = merged.read_section("sources");
        let destinations: IndexMap<_, plugins::destinations::DestinationDef> =
            merged.read_section("destinations");
        let definitions = engine::definition::Definitions {
            stores: merged.read_section("stores"),
            views: merged.read_section("views"),
            dtps: merged.read_section("dtps"),
            memory: merged.setting("memory").unwrap_or_default(),
            storage: merged.setting("storage").unwrap_or_default(),
            cluster: merged.setting("cluster"),
            ..Default::default()
        };
        // A DTP belongs to no chain, so it may use the parameters of any.
        let mut samples = Variables::plain(RunId(1), Utc::now().date_naive());
        for chain in merged.section("chains") {
            for param in chain.entry.value.get("params").map_or(&[][..], Node::entries) {
                let sample = samples.defaults.entry(param.key.to_lowercase()).or_default();
                if sample.is_empty() {
                    *sample = param.value.text().unwrap_or_default().to_owned();
                }
            }
        }
        let build = |samples| {
            Warehouse::build(
                Arc::clone(state),
                &connections,
                sources.clone(),
                destinations.clone(),
                definitions.clone(),
                samples,
            )
        };
        let (warehouse, mut problems) = build(samples.clone());
        for samples in samples.stand_ins() {
            if !problems.is_empty() {
                let (_, others) = build(samples);
                problems.retain(|problem| others.iter().any(|other| other.path == problem.path));
            }
        }
        let (own, following): (Vec<_>, Vec<_>) =
            problems.iter().partition(|problem| !self.follows_from_another(problem, &warehouse));
        own.iter().for_each(|problem| self.merged.report(problem));
        if self.merged.diagnostics.iter().all(|diagnostic| diagnostic.reach != Reach::Project) {
            following.iter().for_each(|problem| self.merged.report(problem));
        }
        warehouse
    }

    /// Whether the name is unknown only because its definition, or its file, is broken.
    fn follows_from_another(&self, problem: &Problem, warehouse: &Warehouse) -> bool {
        let Some(name) = problem.unknown.as_ref().map(|unknown| unknown.name.to_lowercase()) else {
            return false;
        };
        let in_unreadable_file = |(file, _): &(ProjectFile, bool)| {
            file.document.root.is_none()
                && reach_of_file(file) == Reach::Project
                && file.document.text.to_lowercase().contains(&format!("{name}:"))
        };
        let defined = if problem.path.last().is_some_and(|key| key == "calendar") {
            self.merged.find("calendars", &name).is_some()
        } else {
            let left_out = |section, in_model: bool| !in_model && self.merged.find(section, &name).is_some();
            let model = &warehouse.model;
            left_out("dtps", model.dtp(&name).is_ok())
                || left_out("destinations", model.target(&name).is_ok())
                || left_out("connections", warehouse.connections.is_usable(&name))
                || ["sources", "stores", "views"]
                    .iter()
                    .any(|section| left_out(section, model.table(&name).is_ok()))
        };
        defined || self.files.iter().any(in_unreadable_file)
    }

    fn chains(&mut self, surroundings: &Surroundings) -> Vec<Arc<Chain>> {
        let spoiled = self.files.iter().filter(|(_, spoiled)| *spoiled);
        let spoiled_files: HashSet<_> = spoiled.map(|(file, _)| &file.name).collect();
        let mut built = HashMap::new();
        for definition in self.merged.section("chains") {
            let name = &definition.entry.key;
            match surroundings.build(name, &definition.entry.value) {
                Ok(_) if spoiled_files.contains(&definition.file.name) => {}
                Ok(chain) => drop(built.insert(name.to_lowercase(), chain)),
                Err(problems) => {
                    for problem in problems.into_iter().map(|problem| problem.at(name).at("chains")) {
                        if !self.follows_from_another(&problem, &surroundings.warehouse) {
                            self.merged.report(&problem);
                        }
                    }
                }
            }
        }
        let names: Vec<_> =
            self.merged.section("chains").iter().map(|chain| chain.entry.key.to_lowercase()).collect();
        let in_order: Vec<_> = names.iter().filter_map(|name| built.get(name).cloned()).collect();
        check_calls(&in_order).into_iter().for_each(|problem| self.merged.report(&problem.at("chains")));
        for diagnostic in &self.merged.diagnostics {
            if let Reach::Chain(name) = &diagnostic.reach {
                built.remove(name);
            }
        }
        let last_good = |name: &str| {
            let chain = self.before?.chain(name).ok()?;
            surroundings.rebuild(&chain.name, &chain.source).ok()
        };
        names.iter().filter_map(|name| built.remove(name).or_else(|| last_good(name))).collect()
    }

    fn notifiers(&mut self, surroundings: &Surroundings) -> IndexMap<String, Notifier> {
        let mut notifiers: IndexMap<String, Notifier> = self.merged.read_section("notify");
        notifiers.retain(|name, notifier| {
            let problems = notifier.check(surroundings.warehouse.root(), &surroundings.params_of_chains);
            problems.iter().for_each(|problem| self.merged.report(&problem.clone().at(name).at("notify")));
            problems.is_empty()
        });
        for (name, notifier) in self.before.into_iter().flat_map(|before| &before.definitions.notifiers) {
            if self.merged.find("notify", name).is_some()
                && !notifiers.keys().any(|own| own.eq_ignore_ascii_case(name))
            {
                notifiers.insert(name.clone(), notifier.clone());
            }
        }
        notifiers
    }
}

/// The values of the environment variables that a scalar names, and the password if it is a URL with one.
fn environment_values(text: &str) -> Vec<String> {
    let value = |piece| match piece {
        Piece::Variable(variable) => std::env::var(variable.trim().strip_prefix("env.")?).ok(),
        Piece::Text(_) => None,
    };
    let password = || {
        Some(text.split_once("://")?.1.split('/').next()?.rsplit_once('@')?.0.split_once(':')?.1.to_owned())
    };
    Piece::split(text).into_iter().flatten().filter_map(value).chain(password()).collect()
}
