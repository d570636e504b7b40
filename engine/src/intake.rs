//! The engine's side of a load: takes a source's rows, and keeps them in files or in memory.

use std::{collections::BTreeMap, sync::Arc, sync::atomic::Ordering};

use chrono::{DateTime, Utc};
use datafusion::arrow::{
    array::{
        Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringViewArray, new_null_array,
    },
    buffer::BooleanBuffer,
    compute::filter_record_batch,
    datatypes::{DataType, Int64Type},
};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::{
    context::Context,
    draft::Draft,
    error::{Error, Result},
    fit::one_zero,
    ids::RequestId,
    ledger::{Origin, Part, Request},
    mode::{RecordMode, flip_signs},
    selection::Selection,
    source::{Delivery, Fault, Intake, SourceRows, Stretch, StretchWriter},
    storage::{Heat, Segment, count, shed},
    table::{Hidden, Table, batch, schema},
    variables::Variables,
};

/// Where the rows go.
#[derive(Clone, Copy)]
pub enum Sink<'a> {
    Files(&'a Draft<'a>),
    Memory,
    /// They are only counted.
    Nowhere,
}

#[derive(Default)]
struct Finished {
    segment: Option<Segment>,
    batches: Vec<RecordBatch>,
    rows: u64,
}

pub struct Loading<'a> {
    context: Context<'a>,
    table: &'a Table,
    sink: Sink<'a>,
    selection: Selection,
    selection_text: String,
    pub last_delivery: Option<DateTime<Utc>>,
    pub marks: BTreeMap<String, String>,
    pub notes: Mutex<Vec<String>>,
    stretches: Mutex<Vec<Finished>>,
    /// What has been delivered: as requests, as batches, and counted.
    pub requests: Vec<Request>,
    pub batches: Vec<RecordBatch>,
    pub rows: u64,
}

/// Reads all that a source has now, as it sends it, and stores nothing.
pub fn peek<'a>(context: Context<'a>, table: &'a Table) -> Result<Vec<RecordBatch>> {
    let mut loading = Loading::new(context, table, Sink::Memory, Selection::default());
    context.host.source(&table.name)?.load(&mut loading)?;
    Ok(loading.batches)
}

impl<'a> Loading<'a> {
    pub fn new(context: Context<'a>, table: &'a Table, sink: Sink<'a>, selection: Selection) -> Self {
        let saved = serde_json::to_string(&selection).ok();
        let selection_text = saved.filter(|_| !selection.is_everything()).unwrap_or_default();
        let (last_delivery, marks, notes, stretches, requests, batches, rows) = Default::default();
        Self {
            context,
            table,
            sink,
            selection,
            selection_text,
            last_delivery,
            marks,
            notes,
            stretches,
            requests,
            batches,
            rows,
        }
    }

    /// The rows as a PSA holds them: with true values, mode and fault, and within the load's filter.
    fn stored_form(&self, SourceRows { mut columns, modes, faults }: SourceRows) -> Result<RecordBatch> {
        let rows = columns.first().map_or(0, |column| column.len());
        let modes: Int64Array = match modes {
            Some(modes) => modes.unary(i64::from),
            None => Int64Array::from_value(RecordMode::After as i64, rows),
        };
        for &figure in &self.table.key_figures {
            columns[figure] = flip_signs(&columns[figure], modes.values())?;
        }
        let mut columns = columns.into_iter().map(one_zero).collect_vec();
        columns.extend([Arc::new(modes), fault_column(faults, rows)?]);
        let stored = self.table.fields_and(&[Hidden::Mode, Hidden::Fault]);
        let all = batch(&schema(&stored), columns, rows)?;
        if self.selection.is_everything() {
            return Ok(all);
        }
        let [.., modes, faults] = all.columns() else { return Ok(all) };
        let modes = modes.as_primitive::<Int64Type>().values();
        let partial = BooleanBuffer::collect_bool(rows, |row| {
            faults.is_valid(row) || modes[row] == RecordMode::Delete as i64
        });
        let selected = BooleanArray::new(self.selection.mask(&stored, &all, Some(&partial))?, None);
        shed(&filter_record_batch(&all, &selected)?)
    }
}

fn fault_column(faults: Vec<(usize, Fault)>, rows: usize) -> Result<ArrayRef> {
    if faults.is_empty() {
        return Ok(new_null_array(&DataType::Utf8View, rows));
    }
    let mut notes = vec![None; rows];
    for (row, mut fault) in faults {
        fault.text.get_or_insert_default();
        notes[row] = Some(serde_json::to_string(&fault)?);
    }
    Ok(Arc::new(StringViewArray::from(notes)))
}

impl Intake for Loading<'_> {
    fn variables(&self) -> &dyn Variables {
        self.context.variables
    }

    fn selection(&self) -> &str {
        &self.selection_text
    }

    fn overlaps(&self, selection: &str) -> bool {
        self.selection.overlaps(&serde_json::from_str(selection).unwrap_or_default())
    }

    fn takes_faults(&self) -> bool {
        let mut stacks = self.context.model.dtps_from(&self.table.name).map(|dtp| dtp.def.errors.stacks());
        matches!(self.sink, Sink::Files(_)) && stacks.all_equal_value() == Ok(true)
    }

    fn marks(&self) -> &BTreeMap<String, String> {
        &self.marks
    }

    fn mark(&mut self, key: String, value: String) {
        self.marks.insert(key, value);
    }

    fn last_delivery(&self) -> Option<DateTime<Utc>> {
        self.requests.last().map(|request| request.created).or(self.last_delivery)
    }

    fn note(&self, line: String) {
        self.notes.lock().push(line);
    }

    fn stretch(&self) -> Box<dyn StretchWriter + '_> {
        Box::new(Stretching { loading: self, finished: Finished::default() })
    }

    fn deliver(&mut self, Delivery { file, stretches, marks }: Delivery) -> Result<RequestId> {
        let mut segments = Vec::new();
        for Stretch(index) in stretches {
            let finished = std::mem::take(&mut self.stretches.get_mut()[index]);
            segments.extend(finished.segment);
            self.batches.extend(finished.batches);
            self.rows += finished.rows;
        }
        self.marks.extend(marks.clone());
        let Sink::Files(draft) = self.sink else { return Ok(RequestId::default()) };
        let mut request = draft.new_request(Origin::Load { file, marks });
        request.selection = self.selection.clone();
        request.parts.push(Part {
            place: request.place.clone(),
            count: count(&segments),
            rows: draft.set(segments),
            ..Part::default()
        });
        let id = request.id;
        self.requests.push(request);
        Ok(id)
    }
}

struct Stretching<'a> {
    loading: &'a Loading<'a>,
    finished: Finished,
}

impl StretchWriter for Stretching<'_> {
    fn write(&mut self, rows: SourceRows) -> Result<()> {
        let loading = self.loading;
        if loading.context.cancel.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let rows = match loading.sink {
            Sink::Memory => RecordBatch::try_new(schema(&loading.table.fields), rows.columns)?,
            Sink::Files(_) | Sink::Nowhere => loading.stored_form(rows)?,
        };
        self.finished.rows += rows.num_rows() as u64;
        self.finished.batches.extend((!matches!(loading.sink, Sink::Nowhere)).then_some(rows));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Stretch> {
        let Self { loading, mut finished } = *self;
        if let Sink::Files(draft) = loading.sink {
            let columns = loading.table.fields_and(&[Hidden::Mode, Hidden::Fault]);
            finished.segment =
                draft.writer.write(&columns, &finished.batches.drain(..).collect_vec(), Heat::Hot)?;
        }
        let mut stretches = loading.stretches.lock();
        stretches.push(finished);
        Ok(Stretch(stretches.len() - 1))
    }
}
