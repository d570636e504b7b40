//! The tables that queries can name.

use std::sync::Arc;

use datafusion::{
    arrow::array::RecordBatch, catalog::TableProvider, common::TableReference, datasource::MemTable,
};
use itertools::Itertools;

use super::{Planner, direct::Direct};
use crate::{
    error::Result,
    ids::{RequestId, SetId},
    ledger::{Ledger, Part, Request},
    problem::{Problem, Unknown},
    snapshot::Object,
    sql::{Output, Piece, Scan, quoted},
    stack::Stack,
    table::{Hidden, Kind, Table},
};

const SPACES: [&str; 6] = ["changelog", "inbound", "psa", "errors", "source", "sys"];

pub(super) fn in_memory(rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}

/// The fields as images show them, and with `numbered` the columns that say which image each is.
fn image_outputs(table: &Table, numbered: bool) -> Vec<Output> {
    let output = |(index, field): (usize, &crate::table::Column)| match table.key_figures.contains(&index) {
        true => Output::KeyFigure(field.clone()),
        false => Output::Field(field.clone()),
    };
    let numbers = [Output::Request, Output::Record, Output::Mode].into_iter().filter(|_| numbered);
    table.fields.iter().enumerate().map(output).chain(numbers).collect()
}

impl Planner<'_> {
    pub(super) fn table(&self, reference: &TableReference) -> Result<Arc<dyn TableProvider>> {
        let (model, name) = (self.context.model, reference.table());
        match reference.schema() {
            None if model.views.contains_key(name) => self.view(name),
            None => match model.table(name)? {
                source if source.kind == Kind::Psa => {
                    let problem = Problem::new(format!("`{name}` is a source"));
                    Err(problem.help(format!("its loaded rows are in `psa.{name}`")).into())
                }
                store => self.reported(&self.object(store)?),
            },
            Some("psa") => {
                let psa = self.object(model.source(name)?)?;
                self.requested(&psa, psa.deliveries(), true)
            }
            Some("inbound") => {
                let store = self.object(model.store(name)?)?;
                let mut waiting = store.deliveries();
                waiting.retain(|(request, part)| {
                    !request.activated || part.applied != crate::store::wanted(&store, request, part)
                });
                self.requested(&store, waiting, true)
            }
            Some("changelog") => self.change_log(&self.object(model.store(name)?)?),
            Some("errors") => {
                let dtp = model.dtp(name)?;
                self.spell(&dtp.source);
                let stack = self.snapshot.map(|snapshot| Stack::read(snapshot, dtp)).transpose()?;
                in_memory(stack.unwrap_or_else(|| Stack::empty(&dtp.source)).table()?)
            }
            Some("source") => {
                let source = model.source(name)?;
                self.spell(source);
                Ok(Arc::new(Direct { source: Arc::clone(source), readings: Arc::clone(&self.readings) }))
            }
            Some("sys") => self.system_table(name),
            Some(other) => Err(Problem::new(format!("there is no table `{reference}`"))
                .help(format!("before the dot may stand {}", SPACES.join(", ")))
                .unknown(Unknown::new(other, SPACES))
                .into()),
        }
    }

    fn spell(&self, table: &Table) {
        let mut spellings = self.spellings.borrow_mut();
        for field in &table.fields {
            spellings.entry(field.name.clone()).or_insert_with(|| field.spelling.clone());
        }
    }

    fn object(&self, table: &Arc<Table>) -> Result<Object> {
        self.spell(table);
        match self.snapshot {
            Some(snapshot) => snapshot.object_as_stored(table),
            None => Ok(Object { table: Arc::clone(table), ledger: Ledger::default() }),
        }
    }

    /// `sets` come with their requests, those of one request in order.
    fn scan(
        &self,
        outputs: Vec<Output>,
        sets: impl IntoIterator<Item = (RequestId, SetId)>,
    ) -> Result<Arc<dyn TableProvider>> {
        let (mut pieces, mut offsets) = (Vec::new(), std::collections::HashMap::<_, u64>::new());
        for ((request, set), snapshot) in sets.into_iter().cartesian_product(self.snapshot) {
            for segment in snapshot.segments(set)?.iter() {
                let offset = offsets.entry(request).or_default();
                pieces.push(Piece { segment: segment.clone(), request, offset: *offset });
                *offset += segment.len();
            }
        }
        Ok(Arc::new(Scan { outputs, pieces }))
    }

    fn requested(
        &self,
        object: &Object,
        parts: Vec<(&Request, &Part)>,
        numbered: bool,
    ) -> Result<Arc<dyn TableProvider>> {
        self.scan(
            image_outputs(&object.table, numbered),
            parts.into_iter().map(|(request, part)| (request.id, part.shown())),
        )
    }

    /// What reports see of a store.
    fn reported(&self, store: &Object) -> Result<Arc<dyn TableProvider>> {
        if !store.table.is_keyed() {
            return self.requested(store, store.parts(Request::is_green), false);
        }
        let hidden = store.table.inventory.as_ref().map(|_| Hidden::Opening);
        let outputs = store.table.fields_and(hidden.as_slice()).into_iter().map(Output::Field).collect();
        let active = self.scan(outputs, [(RequestId::default(), store.head.active)])?;
        match &store.table.inventory {
            Some(inventory) => self.view_over(&super::inventory::movements(&store.table, inventory), active),
            None => Ok(active),
        }
    }

    /// An entry is stored by mode. Its records are numbered by key, each X before its after image.
    fn change_log(&self, store: &Object) -> Result<Arc<dyn TableProvider>> {
        let table = &store.table;
        if !table.logs() {
            let problem = Problem::new(format!("`{}` has no change log", table.name));
            return Err(problem.help("standard stores and datamarts have one").into());
        }
        let stored =
            self.scan(image_outputs(table, true), store.log.iter().map(|(id, entry)| (*id, entry.images)))?;
        let fields = table.fields.iter().map(|field| quoted(&field.name)).join(", ");
        let key: String = table
            .key
            .iter()
            .map(|&index| format!("{} NULLS FIRST, ", quoted(&table.fields[index].name)))
            .collect();
        let record =
            format!("CAST(row_number() OVER (PARTITION BY _request ORDER BY {key}_record) AS BIGINT)");
        self.view_over(&format!("SELECT {fields}, _request, {record} AS _record, _mode FROM stored"), stored)
    }
}
