//! Builds the tables of destinations, which take from their DTPs whatever they do not say.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    check_renames, dtps,
    tables::{add_fields, figures, positions},
};
use crate::{
    context::Context,
    definition::{Definitions, FieldDef, Outlet, OutletDef},
    export::UNSENT,
    field::FieldType,
    model::{Dtp, Flow},
    problem::Problem,
    sql::quoted,
    table::{Column, Kind, Table},
    variables::Template,
};

/// The model must have all other tables. The DTPs in `definitions` get to fill the unsent key fields.
pub fn build(definitions: &mut Definitions, context: Context<'_>, all: &mut Vec<Problem>) -> Vec<Table> {
    let mut others = context.model.clone();
    dtps::resolve(definitions, &mut others, &mut Vec::new());
    let mut tables: Vec<Table> = Vec::new();
    for (name, def) in &definitions.destinations {
        let mut problems = Vec::new();
        if let Ok(first) = others.table(name) {
            let problem = Problem::new(format!("`{name}` is defined twice: also as a {}", first.kind.noun()));
            problems.push(problem.help("sources, stores, views and destinations share their names"));
        } else {
            let blank = Arc::new(Table::new(name, Kind::Destination(def.outlet), Vec::new()));
            let feeders =
                definitions.dtps.iter().filter(|(_, dtp)| dtp.to.to_lowercase() == name.to_lowercase());
            let named = feeders.clone().count();
            let feeders = feeders.filter_map(|(name, def)| {
                let (source, target) = (Arc::clone(others.table(&def.from).ok()?), Arc::clone(&blank));
                let dtp = Dtp { name: name.clone(), def: def.clone(), source, target, flow: Flow::default() };
                Some(Dtp { flow: others.flow(&dtp), ..dtp })
            });
            let feeders = feeders.collect_vec();
            let table = Builder { context, def, feeders: &feeders, problems: &mut problems }.table(&blank);
            if table.fields.is_empty() && named == 0 && problems.is_empty() {
                let problem = Problem::new(format!("`{name}` has no fields, and no DTP to take them from"));
                problems.push(problem.help(format!("add a DTP with `to: {name}`")));
            }
            for (dtp, field) in feeders.iter().cartesian_product(&table.fields) {
                if let Some(key) = field.name.strip_prefix(UNSENT) {
                    let value = if key.is_empty() { "0".to_owned() } else { quoted(key) };
                    definitions.dtps[&dtp.name].transform.insert(field.name.clone(), Some(Template(value)));
                }
            }
            tables.push(table);
        }
        all.extend(problems.into_iter().map(|problem| problem.under(&["destinations", name])));
    }
    let renames = tables.iter().map(|table| (vec!["destinations", &table.name], table.renamed_from.as_ref()));
    let is_defined = |name: &str| {
        others.table(name).is_ok() || tables.iter().any(|table| table.name.to_lowercase() == name)
    };
    check_renames(renames, is_defined, all);
    tables
}

struct Builder<'a> {
    context: Context<'a>,
    def: &'a OutletDef,
    /// Their target has no fields yet.
    feeders: &'a [Dtp],
    problems: &'a mut Vec<Problem>,
}

impl Builder<'_> {
    fn table(&mut self, blank: &Table) -> Table {
        let def = self.def;
        let mut table = Table {
            renamed_from: def.renamed_from.clone(),
            snapshot: self.feeders.iter().any(|dtp| dtp.flow.full_loads && !dtp.def.accumulate),
            // It mirrors something that has its own guard.
            allow_shrink: true,
            ..blank.clone()
        };
        match (&def.like, self.feeders.first()) {
            (Some(like), _) => match self.context.model.table(like) {
                Ok(like) => table.fields = like.fields.iter().map(plain).collect(),
                Err(problem) => {
                    self.problems.push(problem.under(&["like"]));
                    return table;
                }
            },
            (None, Some(dtp)) if def.fields.is_empty() => table.fields = self.fields_of(dtp),
            (None, _) => {}
        }
        if !def.fields.is_empty() {
            add_fields(&mut table, &def.fields, self.problems);
        }
        if table.fields.is_empty() {
            return table;
        }
        match &def.key {
            Some(key) => table.key = positions(&table, Some(key), "key", self.problems),
            None => self.imply_key(&mut table),
        }
        table.key.clone().into_iter().for_each(|index| table.fields[index].prunes = true);
        table.key_figures = match &def.key_figures {
            Some(names) => figures(&table, names, "key_figures", self.problems),
            None => table.fields.iter().positions(|field| self.is_figure(field)).collect(),
        };
        self.check_feeders(&table);
        table
    }

    /// The source's fields and those that the DTP computes, in the types of their expressions.
    fn fields_of(&self, dtp: &Dtp) -> Vec<Column> {
        let mut fields = dtp.source.fields.iter().map(plain).collect_vec();
        let mut computed = Vec::new();
        for name in dtp.def.transform.keys().unique_by(|name| name.to_lowercase()) {
            // Text takes a value of any type.
            let text = Column::new(name, FieldType::Text.into());
            let index = dtp.source.position(name).unwrap_or(fields.len());
            fields.splice(index..fields.len().min(index + 1), [text]);
            computed.push(index);
        }
        let mut trial =
            Dtp { target: Arc::new(Table::new("", dtp.target.kind, fields.clone())), ..dtp.clone() };
        trial.def.update.clear();
        let outputs = dtps::compile(self.context, &trial).map(|program| program.outputs).unwrap_or_default();
        for (index, output) in outputs.iter().enumerate().filter(|(index, _)| computed.contains(index)) {
            let field_type = FieldType::nearest(&output.value.data_type).unwrap_or(FieldType::Text);
            fields[index] = Column::new(&output.column.spelling, field_type.into());
        }
        fields
    }

    /// The key of the store that feeds it. Files need not show that key.
    fn imply_key(&self, table: &mut Table) {
        let Ok(source) =
            self.feeders.iter().map(|dtp| &dtp.source).unique_by(|source| &source.name).exactly_one()
        else {
            return;
        };
        let to_files = self.def.outlet == Outlet::Files;
        if source.delivers() || !source.is_keyed() || to_files && !self.feeders.iter().all(Dtp::is_delta) {
            return;
        }
        let copied = |field: &Column| {
            let mut computed = self.feeders.iter().flat_map(|dtp| dtp.def.transform.keys());
            let index = table.position(&field.name).ok()?;
            let is_exact = field.field_type().widens_to(table.fields[index].field_type());
            (is_exact && !computed.any(|name| name.to_lowercase() == field.name)).then_some(index)
        };
        let key = source.key.iter().map(|&index| &source.fields[index]);
        let key = key.map(|field| (field, copied(field))).collect_vec();
        // A grand total's one row has no key.
        let total = Column::new("", FieldType::Int.into());
        let key = match key.is_empty() {
            true => vec![(&total, None)],
            false if to_files || key.iter().all(|(_, copy)| copy.is_some()) => key,
            false => return,
        };
        for (field, copy) in key {
            table.key.push(copy.unwrap_or(table.fields.len()));
            let unsent = || Column::new(&format!("{UNSENT}{}", field.name), field.field_type().into());
            table.fields.extend(copy.is_none().then(unsent));
        }
    }

    fn is_figure(&self, field: &Column) -> bool {
        let has_it =
            |source: &Table| source.position(&field.name).is_ok_and(|at| source.key_figures.contains(&at));
        field.field_type().is_number() && self.feeders.iter().any(|dtp| has_it(&dtp.source))
    }

    fn check_feeders(&mut self, table: &Table) {
        let (name, to_files) = (&table.name, self.def.outlet == Outlet::Files);
        if to_files && !self.feeders.iter().map(Dtp::is_delta).all_equal() {
            let problem = Problem::new(format!("`{name}` is fed by both full and delta DTPs"));
            self.problems
                .push(problem.help("their files differ, so give each kind a destination of its own"));
        }
        let needs_key = |dtp: &&Dtp| {
            let changes_rows = dtp.flow.after_images || dtp.flow.retractions;
            if to_files { dtp.is_delta() && changes_rows } else { dtp.is_delta() || changes_rows }
        };
        let is_keyless = table.key.is_empty() && self.def.key.as_ref().is_none_or(|key| key.is_empty());
        if let Some(dtp) = self.feeders.iter().find(needs_key).filter(|_| is_keyless) {
            let problem =
                Problem::new(format!("`{name}` needs a `key`, as DTP `{}` changes its rows", dtp.name));
            self.problems.push(problem.help("list the fields that tell its rows apart"));
        }
        for (field, def) in &self.def.fields {
            if def.alpha.is_some() || def.optional || def.round {
                let problem = Problem::new("`alpha`, `round` and `optional` say how a source is read");
                self.problems.push(problem.help("set them in the source").under(&["fields", field]));
            }
        }
    }
}

/// A field without what says how a source spells it.
fn plain(field: &Column) -> Column {
    let def = FieldDef { renamed_from: field.def.renamed_from.clone(), ..field.field_type().into() };
    Column { prunes: field.prunes, ..Column::new(&field.spelling, def) }
}
