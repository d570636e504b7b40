//! Checks definitions, all at once, and builds the model from them.

mod destinations;
mod dtps;
mod scale;
mod steps;
mod tables;

use std::sync::{Arc, atomic::AtomicBool};

use itertools::Itertools;
pub use scale::without_cluster;
pub use steps::StepChecks;

use crate::{
    context::{Actor, Context, Host},
    definition::Definitions,
    field::FieldType,
    model::Model,
    problem::Problem,
    query::Planner,
    table::{Column, Kind, Table},
    variables::Variables,
};

impl Model {
    /// The model holds whatever could be resolved. It is fit to run only if there is no problem.
    /// `variables` give samples, and `host` only the columns of its tables.
    pub fn build(
        definitions: &Definitions,
        variables: &dyn Variables,
        host: &dyn Host,
    ) -> (Self, Vec<Problem>) {
        let mut problems = Vec::new();
        let mut model = Self { memory: definitions.memory, ..Self::default() };
        scale::resolve(definitions, variables, host, &mut model, &mut problems);
        tables::build(definitions, &mut model, &mut problems);

        // A view's columns are known once it is planned, which may need other views.
        let views = definitions
            .views
            .keys()
            .filter(|name| model.table(name).is_ok_and(|table| table.kind == Kind::View));
        let planned = views.map(|name| (name, view(name, onlooker(&model, variables, host)))).collect_vec();
        for (name, table) in planned {
            match table {
                Ok(table) => drop(model.tables.insert(name.to_lowercase(), Arc::new(table))),
                Err(problem) => problems.push(problem.under(&["views", name])),
            }
        }

        let mut definitions = definitions.clone();
        for table in destinations::build(&mut definitions, onlooker(&model, variables, host), &mut problems) {
            model.tables.insert(table.name.to_lowercase(), Arc::new(table));
        }

        dtps::resolve(&definitions, &mut model, &mut problems);
        dtps::check(onlooker(&model, variables, host), &mut problems);
        (model, problems)
    }
}

fn onlooker<'a>(model: &'a Model, variables: &'a dyn Variables, host: &'a dyn Host) -> Context<'a> {
    static NEVER: AtomicBool = AtomicBool::new(false);
    Context { model, variables, host, actor: &Actor::Onlooker, cancel: &NEVER, progress: &drop }
}

fn view(name: &str, context: Context<'_>) -> Result<Table, Problem> {
    let schema = Planner::without_data(context).view_schema(name)?;
    // A column that no field could hold can still be queried.
    let typed = schema.fields().iter().filter_map(|field| {
        let field_type = FieldType::nearest(field.data_type())
            .or(field.data_type().is_null().then_some(FieldType::Text))?;
        Some(Column::new(field.name(), field_type.into()))
    });
    if let Some(twice) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
        return Err(
            Problem::new(format!("the view has two columns named `{twice}`")).help("rename one with AS")
        );
    }
    Ok(Table::new(name, Kind::View, typed.collect()))
}

/// Reports a `renamed_from` that names something still defined, or that another also names.
fn check_renames<'a>(
    renames: impl Iterator<Item = (Vec<&'a str>, Option<&'a String>)>,
    defined: impl Fn(&str) -> bool,
    problems: &mut Vec<Problem>,
) {
    let mut taken = std::collections::HashSet::new();
    for (path, old) in renames.filter_map(|(path, old)| Some((path, old?))) {
        let problem = if defined(&old.to_lowercase()) {
            Problem::new(format!("`{old}` is still defined"))
                .help("remove `renamed_from`, or that definition")
        } else if !taken.insert(old.to_lowercase()) {
            Problem::new(format!("something else is renamed from `{old}` too"))
                .help("only one can keep its data")
        } else {
            continue;
        };
        problems.push(problem.under(&["renamed_from"]).under(&path));
    }
}
