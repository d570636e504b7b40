//! Plans and runs users' queries.

mod direct;
mod inventory;
mod system;
mod tables;

use std::{cell::RefCell, collections::HashMap, panic::AssertUnwindSafe, sync::Arc, sync::atomic::Ordering};

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch},
        compute::concat_batches,
        datatypes::{Schema, SchemaRef},
    },
    catalog::{
        CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
        MemorySchemaProvider, TableProvider,
    },
    common::TableReference,
    datasource::ViewTable,
    error::DataFusionError,
    execution::{SendableRecordBatchStream, SessionState, context::SQLOptions},
    logical_expr::LogicalPlan,
    physical_plan::{EmptyRecordBatchStream, execute_stream},
};
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
pub use system::{RequestInfo, requests_of};
use tokio::task::JoinError;

use crate::{
    context::Context,
    definition::FilterDef,
    error::{Error, Result},
    problem::Problem,
    selection::{Resolver, Selection},
    snapshot::Snapshot,
    sql::{self, Text, scan_exec::scanned_rows},
    storage::Pin,
    table::{Table, batch},
    variables::Template,
};

/// Views may stand on each other this deep.
const DEEPEST_VIEW: usize = 32;

pub struct Planner<'a> {
    context: Context<'a>,
    /// `None` while definitions are checked: every table is then empty.
    snapshot: Option<&'a Snapshot<'a>>,
    /// The views being planned, outermost first.
    open_views: RefCell<Vec<String>>,
    /// How the columns met so far were declared, by their lower case.
    spellings: RefCell<HashMap<String, String>>,
    readings: direct::Readings,
}

/// The result of a query, computed as it is read.
pub struct Rows {
    schema: SchemaRef,
    stream: SendableRecordBatchStream,
    pub(crate) pin: Option<Pin>,
}

impl Rows {
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        // DataFusion asserts things that odd queries make untrue.
        let next = AssertUnwindSafe(self.stream.next()).catch_unwind();
        let rows = match sql::runtime().block_on(next) {
            Ok(None) => return None,
            Ok(Some(rows)) if !rows.as_ref().is_err_and(is_panic) => rows.map_err(Error::from),
            _ => {
                self.stream = Box::pin(EmptyRecordBatchStream::new(self.schema()));
                Err(Error::refused(
                    "the SQL engine has failed on this query",
                    "write it another way; one known cause is a term that stands twice in an ORDER BY",
                ))
            }
        };
        Some(rows.and_then(|rows| batch(&self.schema, rows.columns().to_vec(), rows.num_rows())))
    }
}

/// Whether it stands for a panic on another thread.
fn is_panic(error: &DataFusionError) -> bool {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |&cause| cause.source());
    causes.any(|cause| cause.is::<JoinError>() || cause.is::<Arc<JoinError>>())
}

impl<'a> Planner<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self { snapshot: Some(snapshot), ..Self::without_data(snapshot.context) }
    }

    pub fn without_data(context: Context<'a>) -> Self {
        Self {
            context,
            snapshot: None,
            open_views: RefCell::default(),
            spellings: RefCell::default(),
            readings: Arc::default(),
        }
    }

    pub fn run(&self, text: &Text) -> Result<Rows> {
        self.execute(self.plan(text, &|reference| self.table(reference))?)
    }

    fn execute(&self, (state, plan): (SessionState, LogicalPlan)) -> Result<Rows> {
        let threads = sql::runtime().enter();
        let physical = futures::executor::block_on(state.create_physical_plan(&plan))?;
        // Sources need their caller's runtime, which can do I/O.
        drop(threads);
        let readings = std::mem::take(&mut *self.readings.lock());
        readings
            .iter()
            .filter(|_| self.snapshot.is_some())
            .try_for_each(|reading| reading.fetch(self.context))?;
        let _threads = sql::runtime().enter();
        let (schema, rows) = (self.spelled(&physical.schema()), scanned_rows(&*physical));
        // Only this machine can reach a source.
        if let Some(spread) =
            self.context.spread().filter(|spread| spread.is_worth(rows) && readings.is_empty())
        {
            let mut state = state.clone();
            spread.cluster.configure(state.config_mut().options_mut(), rows);
            // A query that has no plan under those settings runs here.
            if let Ok(physical) = futures::executor::block_on(state.create_physical_plan(&plan))
                && let Some(stream) = spread.cluster.query(&spread.setting.scheduler, physical, rows)?
            {
                return Ok(Rows { schema, stream, pin: None });
            }
        }
        Ok(Rows { schema, stream: execute_stream(physical, state.task_ctx())?, pin: None })
    }

    /// The columns of a view, as they are declared.
    pub fn view_schema(&self, name: &str) -> Result<SchemaRef> {
        Ok(self.spelled(&self.view(name)?.schema()))
    }

    /// In the view's order, which a query around it would not keep.
    pub fn read_view(&self, view: &Table) -> Result<Rows> {
        let text = Text::bind(&self.context.model.views[&view.name.to_lowercase()], self.context.variables)?;
        let planned = self.plan(&text, &|reference| self.table(reference))?;
        let names = planned.1.schema().fields().iter().map(|field| field.name());
        if names.eq(view.fields.iter().map(|field| &field.name)) {
            return self.execute(planned);
        }
        let fields = view.fields.iter().map(|field| sql::quoted(&field.name)).join(", ");
        self.run(&Text::plain(&format!("SELECT {fields} FROM {}", sql::quoted(&view.name)))?)
    }

    pub fn selection(&self, filter: &FilterDef, table: &Table) -> Result<Selection> {
        Resolver { variables: self.context.variables, query: &|query| self.column(query) }
            .resolve(filter, table)
    }

    fn column(&self, query: &Template) -> Result<ArrayRef> {
        let rows = self.run(&Text::bind(query, self.context.variables)?)?;
        let schema = rows.schema();
        if schema.fields().len() != 1 {
            return Err(Problem::new("the query of a filter must give one column").into());
        }
        let proceed =
            |rows| if self.context.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { rows };
        let batches: Vec<RecordBatch> = rows.map(proceed).try_collect()?;
        Ok(Arc::clone(concat_batches(&schema, &batches)?.column(0)))
    }

    fn spelled(&self, schema: &Schema) -> SchemaRef {
        let spellings = self.spellings.borrow();
        let fields = schema.fields().iter().map(|field| {
            let name = spellings.get(field.name()).unwrap_or(field.name());
            field.as_ref().clone().with_name(name).with_nullable(true)
        });
        Arc::new(Schema::new(fields.collect_vec()))
    }

    /// `find` gives the tables that the query names.
    fn plan(
        &self,
        text: &Text,
        find: &dyn Fn(&TableReference) -> Result<Arc<dyn TableProvider>>,
    ) -> Result<(SessionState, LogicalPlan)> {
        let statement = text.query()?;
        let mut state = sql::session(self.context.model.memory);
        let defaults = state.config_options().catalog.clone();
        let catalog = MemoryCatalogProvider::new();
        for reference in state.resolve_table_references(&statement)? {
            if state.table_functions().contains_key(reference.table())
                && self.context.model.table(reference.table()).is_err()
            {
                continue;
            }
            let space = reference.schema().unwrap_or(&defaults.default_schema);
            let schema = catalog.schema(space).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            schema.register_table(reference.table().to_owned(), find(&reference)?)?;
            catalog.register_schema(space, schema)?;
        }
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(defaults.default_catalog, Arc::new(catalog));
        state.register_catalog_list(Arc::new(catalogs));

        let plan = futures::executor::block_on(state.statement_to_plan(statement))?;
        let options =
            SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        options.verify_plan(&plan).map_err(|_| Text::not_read_only())?;
        self.spellings.borrow_mut().extend(text.aliases.clone());
        Ok((state, plan))
    }

    fn view(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let name = name.to_lowercase();
        let open = self.open_views.borrow().clone();
        if let Some(start) = open.iter().position(|view| *view == name) {
            let circle = open[start..].iter().chain([&name]).join(" -> ");
            return Err(Problem::new(format!("views read each other in a circle: {circle}")).into());
        }
        if open.len() == DEEPEST_VIEW {
            return Err(
                Problem::new(format!("views stand on each other more than {DEEPEST_VIEW} deep")).into()
            );
        }
        let text = Text::bind(&self.context.model.views[&name], self.context.variables)?;
        self.open_views.borrow_mut().push(name);
        let planned = self.plan(&text, &|reference| self.table(reference));
        self.open_views.borrow_mut().pop();
        let (state, plan) = planned?;
        let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
        Ok(Arc::new(ViewTable::new(plan, None)))
    }

    /// A query of our own over one table, which it calls `stored`.
    fn view_over(&self, sql: &str, stored: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
        let (_, plan) = self.plan(&Text::plain(sql)?, &|_| Ok(Arc::clone(&stored)))?;
        Ok(Arc::new(ViewTable::new(plan, None)))
    }
}
