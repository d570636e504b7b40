//! The engine's side of a load: takes a source's rows, and keeps them in files or in memory.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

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
    field::FieldType,
    fit::one_zero,
    ids::RequestId,
    ledger::{Origin, Part, Position, Request, Rewind},
    memory::Memory,
    mode::{RecordMode, flip_signs},
    progress::Progress,
    selection::Selection,
    source::{Condition, Delivery, Fault, Intake, STRETCH_ROWS, SourceRows, Stretch, StretchWriter, Wanted},
    storage::{Encoder, Heat, Segment, count, shed},
    table::{Column, ColumnId, Hidden, Table, batch, schema},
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
    pub wanted: Wanted,
    /// At first the committed one, and then the source's new one.
    pub position: Option<Position>,
    /// Where positions are read and kept. Only a delta has it.
    pub draft: Option<&'a Draft<'a>>,
    /// Whether all deliveries make one request.
    pub together: bool,
    restarts: bool,
    limit: Option<usize>,
    pub notes: Mutex<Vec<String>>,
    stretches: Mutex<Vec<Finished>>,
    /// What has been delivered: as requests, as batches, and counted.
    pub requests: Vec<Request>,
    pub batches: Vec<RecordBatch>,
    pub rows: u64,
}

/// Reads what a source has now, as it sends it, and stores nothing. It may send more than is asked for.
pub fn peek<'a>(
    context: Context<'a>,
    table: &'a Table,
    selection: Selection,
    limit: Option<usize>,
) -> Result<Vec<RecordBatch>> {
    let mut loading = Loading { limit, ..Loading::new(context, table, Sink::Memory, selection) };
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
            wanted: Wanted::Everything,
            position: None,
            draft: None,
            together: false,
            restarts: false,
            limit: None,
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
        let signed = if modes.is_some() { &self.table.key_figures[..] } else { &[] };
        let modes: Int64Array = match modes {
            Some(modes) => modes.unary(i64::from),
            None => Int64Array::from_value(RecordMode::After as i64, rows),
        };
        for &figure in signed {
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

fn memo_columns() -> [Column; 1] {
    [Column::new("hash", FieldType::Int.into())]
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

    fn conditions(&self) -> Vec<Condition> {
        let place = |id: &ColumnId| self.table.fields.iter().position(|field| field.id == *id);
        self.selection.conditions().filter_map(|(id, values)| Some(values.condition(place(id)?))).collect()
    }

    fn limit(&self) -> Option<usize> {
        self.limit
    }

    fn cancel(&self) -> &AtomicBool {
        self.context.cancel
    }

    fn progress(&self, progress: Progress) {
        (self.context.progress)(progress);
    }

    fn wanted(&self) -> Wanted {
        self.wanted.clone()
    }

    fn position_of(&self, source: &str) -> Result<Option<String>> {
        self.draft.map_or(Ok(None), |draft| draft.position_of(source))
    }

    fn memo(&self) -> Result<Vec<u64>> {
        let mut memo = Vec::new();
        if let Some((draft, position)) = self.draft.zip(self.position.as_ref()) {
            for segment in draft.segments(position.memo)?.iter() {
                let rows = segment.read_all(&memo_columns())?;
                memo.extend(
                    rows.column(0)
                        .as_primitive::<Int64Type>()
                        .values()
                        .iter()
                        .map(|hash| hash.cast_unsigned()),
                );
            }
        }
        Ok(memo)
    }

    fn advance(&mut self, value: String, hashes: Vec<u64>) -> Result<()> {
        let Some(draft) = self.draft else { return Ok(()) };
        let memo = match &self.position {
            // A load that finds nothing new then commits nothing.
            Some(position) if self.memo()? == hashes => position.memo,
            _ => {
                let columns = memo_columns();
                let write = |hashes: &[u64]| {
                    let values = Int64Array::from_iter_values(hashes.iter().map(|hash| hash.cast_signed()));
                    let rows = batch(&schema(&columns), vec![Arc::new(values)], hashes.len())?;
                    draft.writer.write(&columns, &[rows], Heat::Hot)
                };
                draft.set(hashes.chunks(STRETCH_ROWS).map(write).flatten_ok().try_collect()?)
            }
        };
        self.position = Some(Position { selection: self.selection.clone(), value, memo });
        Ok(())
    }

    fn restart(&mut self) {
        self.restarts = true;
    }

    fn memory(&self) -> Memory {
        self.context.model.memory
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
        Box::new(Stretching { loading: self, finished: Finished::default(), encoder: None })
    }

    fn deliver(&mut self, Delivery { file, stretches, marks }: Delivery) -> Result<RequestId> {
        let mut segments = Vec::new();
        for Stretch(index) in stretches {
            let finished = std::mem::take(&mut self.stretches.get_mut()[index]);
            segments.extend(finished.segment);
            self.batches.extend(finished.batches);
            self.rows += finished.rows;
        }
        let overwrite = |(key, value): (String, String)| Some((key.clone(), self.marks.insert(key, value)?));
        let overwritten = marks.clone().into_iter().filter_map(overwrite).collect();
        let Sink::Files(draft) = self.sink else { return Ok(RequestId::default()) };
        if let Some(request) = self.requests.last_mut().filter(|_| self.together) {
            let part = &mut request.parts[0];
            segments.splice(..0, draft.segments(part.rows)?.iter().cloned());
            (part.count, part.rows) = (count(&segments), draft.set(segments));
            if let Origin::Load { marks: earlier, .. } = &mut request.origin {
                earlier.extend(marks);
            }
            return Ok(request.id);
        }
        let mut request = draft.new_request(Origin::Load { file, marks });
        request.selection = self.selection.clone();
        request.rewind = self.draft.map(|_| Rewind::Marks(overwritten));
        request.restarts = std::mem::take(&mut self.restarts);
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
    encoder: Option<Encoder>,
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
        loading.progress(Progress::Done { units: 0, rows: rows.num_rows() as u64 });
        match (loading.sink, &mut self.encoder) {
            (Sink::Nowhere, _) => {}
            (Sink::Memory, _) => self.finished.batches.push(rows),
            (Sink::Files(_), Some(encoder)) => encoder.push(&rows)?,
            (Sink::Files(_), None) => {
                let columns = loading.table.fields_and(&[Hidden::Mode, Hidden::Fault]);
                self.encoder.insert(Encoder::new(&columns, Heat::Hot)?).push(&rows)?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Stretch> {
        let Self { loading, mut finished, encoder } = *self;
        if let (Sink::Files(draft), Some(encoder)) = (loading.sink, encoder) {
            finished.segment = draft.writer.finish(encoder, &[])?;
        }
        let mut stretches = loading.stretches.lock();
        stretches.push(finished);
        Ok(Stretch(stretches.len() - 1))
    }
}
