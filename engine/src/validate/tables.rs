//! Builds the tables of sources and stores.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use itertools::Itertools;

use super::check_renames;
use crate::{
    definition::{Definitions, DtpMode, FieldDef, Names, PsaDef, StoreDef, StoreType, UpdateRule},
    field::FieldType,
    mode::DeltaProcess,
    model::Model,
    partition::Partition,
    problem::{Problem, Unknown},
    table::{Column, Inventory, Kind, Table},
};

/// The columns that SQL adds to a table's fields.
const RESERVED: [&str; 8] = ["_request", "_record", "_mode", "_reason", "_file", "_line", "_text", "_action"];

pub fn build(definitions: &Definitions, model: &mut Model, problems: &mut Vec<Problem>) {
    let mut builder = Builder { definitions, tables: IndexMap::new(), open: Vec::new(), problems };
    let names = [
        ("sources", definitions.sources.keys().collect_vec()),
        ("stores", definitions.stores.keys().collect()),
        ("views", definitions.views.keys().collect()),
    ];
    let mut seen = IndexMap::new();
    for (section, name) in
        names.iter().flat_map(|(section, names)| names.iter().map(move |name| (*section, *name)))
    {
        if let Some(first) = seen.insert(name.to_lowercase(), section) {
            let problem = Problem::new(format!("`{name}` is defined twice: also under `{first}`"));
            builder.problems.push(
                problem
                    .help("sources, stores and views share their names, in any letter case")
                    .under(&[section, name]),
            );
        } else if section == "views" {
            model.views.insert(name.to_lowercase(), definitions.views[name].clone());
            builder.tables.insert(name.to_lowercase(), Table::new(name, Kind::View, Vec::new()));
        } else {
            builder.table(name);
        }
    }
    let mut tables = builder.tables;
    let renames = tables.values().map(|table| {
        (
            vec![if table.kind == Kind::Psa { "sources" } else { "stores" }, table.name.as_str()],
            table.renamed_from.as_ref(),
        )
    });
    check_renames(renames, |name| seen.contains_key(name), problems);

    let pruning = pruning_names(definitions);
    for field in tables.values_mut().flat_map(|table| &mut table.fields) {
        field.prunes |= pruning.contains(&field.name);
    }
    let widths: HashMap<_, _> =
        tables.iter().map(|(name, table)| (name.clone(), table.fields.len())).collect();
    for (name, table) in &mut tables {
        let followers = definitions
            .dtps
            .values()
            .filter(|dtp| dtp.mode == DtpMode::Delta && dtp.from.to_lowercase() == *name);
        let read: usize =
            followers.map(|dtp| widths.get(&dtp.to.to_lowercase()).unwrap_or(&widths[name])).sum();
        // Each passes over those files once for the X images and once for the R images.
        table.has_light_readers = 2 * read <= table.fields.len();
    }
    model.processes =
        definitions.sources.iter().map(|(name, def)| (name.to_lowercase(), def.delta)).collect();
    model.tables = tables.into_iter().map(|(name, table)| (name, Arc::new(table))).collect();
}

/// The names of the fields that some key, partition, filter or lookup uses, and of those copied into them.
fn pruning_names(definitions: &Definitions) -> HashSet<String> {
    let stores = definitions.stores.values();
    let keys = stores.flat_map(|store| store.key.iter().flat_map(|key| key.iter()).chain(&store.partition));
    let filtered = definitions.dtps.values().flat_map(|dtp| dtp.filter.keys());
    let lookups = definitions.dtps.values().flat_map(|dtp| dtp.lookup.values());
    let matched = lookups.flat_map(|lookup| lookup.on.values()).map(|value| &value.0);
    let mut names: HashSet<String> =
        keys.chain(filtered).chain(matched).map(|name| name.trim().to_lowercase()).collect();
    let transforms = definitions.dtps.values().flat_map(|dtp| &dtp.transform);
    let copied = transforms
        .filter(|(target, _)| names.contains(&target.to_lowercase()))
        .filter_map(|(_, value)| value.as_ref());
    names.extend(copied.map(|value| value.0.trim().to_lowercase()).collect_vec());
    names
}

struct Builder<'a> {
    definitions: &'a Definitions,
    tables: IndexMap<String, Table>,
    /// The stores whose `like` is being followed.
    open: Vec<String>,
    problems: &'a mut Vec<Problem>,
}

impl Builder<'_> {
    fn table(&mut self, name: &str) -> Option<Table> {
        let lower = name.to_lowercase();
        if let Some(built) = self.tables.get(&lower) {
            return Some(built.clone()).filter(|table| table.kind != Kind::View);
        }
        let (definitions, mut problems) = (self.definitions, Vec::new());
        let (section, table) = match definitions.sources.iter().find(|(own, _)| own.to_lowercase() == lower) {
            Some((name, def)) => ("sources", source(name, def, &mut problems)),
            None => {
                let (name, def) = definitions.stores.iter().find(|(own, _)| own.to_lowercase() == lower)?;
                self.open.push(lower.clone());
                let model = def.like.as_ref().and_then(|like| {
                    self.like(like).map_err(|problem| problems.push(problem.under(&["like"]))).ok()
                });
                self.open.pop();
                ("stores", self.store(name, def, model, &mut problems))
            }
        };
        self.problems.extend(problems.into_iter().map(|problem| problem.under(&[section, &table.name])));
        self.tables.insert(lower, table.clone());
        Some(table)
    }

    fn like(&mut self, name: &str) -> Result<Table, Problem> {
        if let Some(start) = self.open.iter().position(|open| *open == name.to_lowercase()) {
            let circle = self.open[start..].iter().chain([&self.open[start]]).join(" -> ");
            return Err(Problem::new(format!("stores are like each other in a circle: {circle}")));
        }
        let definitions = self.definitions;
        self.table(name).ok_or_else(|| {
            let known = definitions.sources.keys().chain(definitions.stores.keys());
            Problem::new(format!("there is no source or store `{name}`")).unknown(Unknown::new(name, known))
        })
    }

    fn store(&self, name: &str, def: &StoreDef, like: Option<Table>, problems: &mut Vec<Problem>) -> Table {
        let mut table = Table {
            renamed_from: def.renamed_from.clone(),
            unique: def.unique,
            snapshot: def.snapshot,
            allow_shrink: def.allow_shrink,
            ..Table::new(name, Kind::Store(def.store_type), Vec::new())
        };
        if def.like.is_some() && like.is_none() {
            return table;
        }
        table.fields = like.iter().flat_map(|like| like.fields.clone()).collect();
        add_fields(&mut table, &def.fields, problems);
        for (field, def) in def.fields.iter().filter(|(_, def)| {
            def.column.is_some() || def.format.is_some() || def.alpha.is_some() || def.optional || def.round
        }) {
            let problem =
                Problem::new("`column`, `alpha`, `format`, `round` and `optional` say how a source is read");
            problems.push(
                problem
                    .help(format!("set them in the source, and write `{field}: {}` here", def.field_type))
                    .under(&["fields", field]),
            );
        }
        table.key = positions(&table, def.key.as_ref(), "key", problems);
        table.key_figures = match &def.key_figures {
            Some(names) => figures(&table, names, "key_figures", problems),
            None => self.implied_figures(&table, like.as_ref()),
        };
        if let Some(text) = &def.partition {
            let find =
                |name: &str| table.position(name).map(|index| (index, table.fields[index].field_type()));
            table.partition = Partition::parse(text, find)
                .map_err(|problem| problems.push(problem.under(&["partition"])))
                .ok();
        }
        table.inventory = inventory(&table, def, problems);
        check_store(&table, def, problems);
        table
    }

    /// What is summed, and those of the store's `like`. A staging store also takes its feeders', to
    /// show images as they came.
    fn implied_figures(&self, table: &Table, like: Option<&Table>) -> Vec<usize> {
        let inherited = like
            .iter()
            .flat_map(|like| like.key_figures.iter().map(|&index| like.fields[index].name.clone()));
        let feeders = self
            .definitions
            .dtps
            .values()
            .filter(|dtp| table.is(StoreType::Staging) && dtp.to.eq_ignore_ascii_case(&table.name));
        let declared = feeders.flat_map(|dtp| {
            let sources = self.definitions.sources.iter().map(|(name, def)| (name, &def.key_figures));
            let stores = self.definitions.stores.iter().map(|(name, def)| (name, &def.key_figures));
            sources
                .chain(stores)
                .filter(|(name, _)| name.eq_ignore_ascii_case(&dtp.from))
                .flat_map(|(_, names)| names.iter().flat_map(|names| names.iter()))
        });
        let updates = self
            .definitions
            .dtps
            .values()
            .filter(|dtp| dtp.to.eq_ignore_ascii_case(&table.name))
            .flat_map(|dtp| &dtp.update);
        let summed = updates.filter(|(_, rule)| **rule == UpdateRule::Sum).map(|(name, _)| name);
        let names: HashSet<String> =
            inherited.chain(declared.chain(summed).map(|name| name.to_lowercase())).collect();
        let is_figure = |field: &Column| {
            field.field_type().is_number() && (table.is(StoreType::Datamart) || names.contains(&field.name))
        };
        table.fields.iter().positions(is_figure).filter(|index| !table.key.contains(index)).collect()
    }
}

fn source(name: &str, def: &PsaDef, problems: &mut Vec<Problem>) -> Table {
    let mut table =
        Table { renamed_from: def.renamed_from.clone(), ..Table::new(name, Kind::Psa, Vec::new()) };
    add_fields(&mut table, &def.fields, problems);
    match &def.key_figures {
        Some(names) => table.key_figures = figures(&table, names, "key_figures", problems),
        None if def.delta == DeltaProcess::BeforeAfter => problems.push(
            Problem::new(format!("`{name}` sends before images, so it must list its `key_figures`"))
                .help("name the fields whose sign is reversed in X and R rows, or write `key_figures: []`"),
        ),
        None => {}
    }
    table
}

/// A field that the table has from its `like` is redefined in its place.
pub(super) fn add_fields(
    table: &mut Table,
    fields: &IndexMap<String, FieldDef>,
    problems: &mut Vec<Problem>,
) {
    let mut own = HashSet::new();
    for (name, def) in fields {
        let column = Column::new(name, def.clone());
        let problem = if !own.insert(column.name.clone()) {
            Problem::new(format!("the field `{name}` is defined twice"))
                .help("names match in any letter case")
        } else if RESERVED.contains(&column.name.as_str()) || name.starts_with('$') || name.trim().is_empty()
        {
            Problem::new(format!("`{name}` cannot be the name of a field"))
                .help(format!("give it another name; in a source, add `column: \"{name}\"`"))
        } else {
            match table.position(name) {
                Ok(index) => table.fields[index] = column,
                Err(_) => table.fields.push(column),
            }
            continue;
        };
        problems.push(problem.under(&["fields", name]));
    }
    if table.fields.is_empty() && fields.is_empty() {
        problems.push(
            Problem::new(format!("`{}` has no fields", table.name))
                .help("list them under `fields`, each with its type"),
        );
    }
    let renames = fields.iter().map(|(name, def)| (vec!["fields", name.as_str()], def.renamed_from.as_ref()));
    check_renames(renames, |name| table.position(name).is_ok(), problems);
}

pub(super) fn positions(
    table: &Table,
    names: Option<&Names>,
    key: &str,
    problems: &mut Vec<Problem>,
) -> Vec<usize> {
    let mut positions = Vec::new();
    for name in names.iter().flat_map(|names| names.iter()) {
        match table.position(name) {
            Ok(index) if positions.contains(&index) => {
                problems.push(Problem::new(format!("`{name}` is listed twice")).under(&[key]))
            }
            Ok(index) => positions.push(index),
            Err(problem) => problems.push(problem.under(&[key])),
        }
    }
    positions
}

pub(super) fn figures(table: &Table, names: &Names, key: &str, problems: &mut Vec<Problem>) -> Vec<usize> {
    let (figures, others) =
        positions(table, Some(names), key, problems).into_iter().partition::<Vec<_>, _>(|index| {
            table.fields[*index].field_type().is_number() && !table.key.contains(index)
        });
    for field in others.into_iter().map(|index| &table.fields[index]) {
        let problem = Problem::new(format!("`{}` cannot be added up", field.spelling));
        problems.push(problem.help("only a number that is not in the key can").under(&[key]));
    }
    figures
}

fn inventory(table: &Table, def: &StoreDef, problems: &mut Vec<Problem>) -> Option<Inventory> {
    let (stock, time) = match (&def.stock, &def.time) {
        (None, None) => return None,
        (Some(stock), Some(time)) if table.is(StoreType::Datamart) => (stock, time),
        _ => {
            let problem = Problem::new("an inventory is a datamart with both `stock` and `time`");
            problems.push(problem.under(&[if def.stock.is_some() { "stock" } else { "time" }]));
            return None;
        }
    };
    let stock = figures(table, stock, "stock", problems);
    let time = table.position(time).and_then(|index| match table.fields[index].field_type() {
        FieldType::Date | FieldType::Timestamp if table.key.contains(&index) => Ok(index),
        _ => Err(Problem::new(format!("`{time}` must be a date or timestamp in the key"))),
    });
    time.map(|time| Inventory { stock, time }).map_err(|problem| problems.push(problem.under(&["time"]))).ok()
}

fn check_store(table: &Table, def: &StoreDef, problems: &mut Vec<Problem>) {
    let (name, store_type) = (&table.name, def.store_type);
    let no_key = def.key.as_ref().is_none_or(|key| key.is_empty());
    let needs_key = match store_type {
        StoreType::Standard | StoreType::Direct => no_key,
        StoreType::Datamart => def.key.is_none(),
        StoreType::Staging => false,
    };
    if needs_key {
        let help = match store_type {
            StoreType::Datamart => "list the fields to group by, or write `key: []` for one grand total",
            _ => "list the fields that tell its rows apart, or use `type: staging` to keep rows as they come",
        };
        problems.push(Problem::new(format!("the {store_type} store `{name}` needs a `key`")).help(help));
    }
    if def.unique && (store_type == StoreType::Datamart || no_key) {
        problems
            .push(Problem::new("only a keyed store that is no datamart can be `unique`").under(&["unique"]));
    }
}
