//! The checks of data steps, for whoever knows the chains. Paths start inside the step.

use datafusion::arrow::datatypes::DataType;

use super::onlooker;
use crate::{
    context::Host,
    definition::{FilterDef, StoreType},
    model::{Dtp, Model},
    problem::Problem,
    query::Planner,
    sql::Text,
    table::Table,
    variables::{Template, Variables},
};

pub struct StepChecks<'a> {
    pub model: &'a Model,
    pub variables: &'a dyn Variables,
    pub host: &'a dyn Host,
}

impl StepChecks<'_> {
    fn filter(&self, filter: &FilterDef, table: &Table) -> Result<(), Problem> {
        let planner = Planner::without_data(onlooker(self.model, self.variables, self.host));
        if table.fields.is_empty() { Ok(()) } else { Ok(planner.selection(filter, table).map(drop)?) }
    }

    pub fn load(&self, source: &str, filter: &FilterDef) -> Result<(), Problem> {
        self.filter(filter, self.model.source(source)?)
    }

    /// A query that must give one true or false.
    pub fn condition(&self, sql: &Template) -> Result<(), Problem> {
        let planner = Planner::without_data(onlooker(self.model, self.variables, self.host));
        let schema = planner.run(&Text::bind(sql, self.variables)?)?.schema();
        match &schema.fields()[..] {
            [field] if field.data_type().is_null() || *field.data_type() == DataType::Boolean => Ok(()),
            _ => Err(Problem::new("the query does not give one true or false")
                .help("compare its value, as in SELECT count(*) > 0 FROM …")),
        }
    }

    pub fn delete_previous(&self, dtp: &str) -> Result<(), Problem> {
        let dtp = self.model.dtp(dtp)?;
        if !dtp.flow.changes {
            return Ok(());
        }
        Err(Problem::new(format!(
            "DTP `{}` carries changes, not full loads, so its earlier requests are still needed",
            dtp.name
        ))
        .help(
            "remove this `delete_previous`; it is for a DTP with `mode: full`, or from a \
             source with `delta: full`",
        ))
    }

    /// The problem of running `dtp` in a chain that has no `delete_previous` for it and no `delete`
    /// for its target.
    pub fn unreplaced(&self, dtp: &Dtp) -> Option<Problem> {
        let target = &dtp.target;
        // An inventory's opening stock is a full load that comes once.
        let replaces_itself = target.snapshot || target.inventory.is_some();
        (dtp.flow.full_loads && dtp.sums() && !dtp.def.accumulate && !replaces_itself).then(|| {
            Problem::new(format!(
                "DTP `{}` would add each full load to the last in `{}`",
                dtp.name, target.name
            ))
            .help(format!(
                "put `delete_previous: {}` before it; `accumulate: true` in the DTP adds them up on purpose",
                dtp.name
            ))
        })
    }

    pub fn delete(&self, store: &str, filter: &FilterDef) -> Result<(), Problem> {
        let store = self.model.store(store)?;
        self.filter(filter, store)?;
        if let Some(dtp) = self.model.dtps_into(&store.name).find(|dtp| dtp.cancels() && !filter.is_empty()) {
            let problem = format!(
                "DTP `{}` takes earlier rows of `{}` back when they change, and would miss \
                 those that this filtered `delete` removes",
                dtp.name, store.name
            );
            return Err(Problem::new(problem)
                .help(format!("delete them from `{}`, or filter the DTP", dtp.source.name))
                .under(&["filter"]));
        }
        key_only(store, filter)
    }

    pub fn archive(&self, store: &str, filter: &FilterDef) -> Result<(), Problem> {
        let store = self.model.store(store)?;
        if !store.is_keyed() || store.is(StoreType::Staging) {
            return Err(Problem::new(format!("`{}` is a staging store, which has no archive", store.name)));
        }
        if filter.is_empty() {
            return Err(Problem::new("`archive` needs a `filter`")
                .help("say which rows are done changing, as in `day: {to: 2024-12-31}`"));
        }
        self.filter(filter, store)?;
        key_only(store, filter)
    }
}

/// A datamart's other fields are sums, which no single row has.
fn key_only(store: &Table, filter: &FilterDef) -> Result<(), Problem> {
    let outside_key = |name: &&String| store.position(name).is_ok_and(|field| !store.key.contains(&field));
    match filter.keys().find(outside_key).filter(|_| store.is(StoreType::Datamart)) {
        Some(name) => {
            Err(Problem::new(format!("a datamart is filtered by its key, and `{name}` is not in it"))
                .under(&["filter", name]))
        }
        None => Ok(()),
    }
}
