//! The error stack: rows in their source's form, each with a note of what is wrong.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringViewArray},
    compute::{concat_batches, filter},
    datatypes::Int64Type,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    field::FieldType,
    ids::{ObjectId, RequestId},
    ledger::{Ledger, Part, Request},
    mode::{RecordMode, flip_signs},
    model::Dtp,
    snapshot::Snapshot,
    source::Fault,
    storage::{Heat, Segment, Writer},
    table::{Column, Hidden, Table, batch, schema},
};

/// What the fault column holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Note {
    #[serde(flatten)]
    pub fault: Fault,
    /// The row's number among those that its request read.
    pub record: Option<u64>,
    /// Its index among those that its part read.
    pub row: Option<u64>,
    /// Whether it was dropped by hand.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
}

pub struct Stacked {
    /// The source's fields, with true values.
    pub fields: Vec<ArrayRef>,
    pub modes: Vec<i64>,
    pub notes: Vec<Note>,
}

impl Stacked {
    pub fn read(segment: &Segment, source: &Table) -> Result<Self> {
        let rows = segment.read_all(&source.fields_and(&[Hidden::Mode, Hidden::Fault]))?;
        let (fields, hidden) = rows.columns().split_at(source.fields.len());
        let note = |json: Option<&str>| json.map_or_else(|| Ok(Note::default()), serde_json::from_str);
        Ok(Self {
            fields: fields.to_vec(),
            modes: hidden[0].as_primitive::<Int64Type>().values().to_vec(),
            notes: hidden[1].as_string_view().iter().map(note).try_collect()?,
        })
    }

    pub fn filter(&self, keep: &[bool]) -> Result<Self> {
        let mask = BooleanArray::from(keep.to_vec());
        let kept = || keep.iter().positions(|keep| *keep);
        Ok(Self {
            fields: self.fields.iter().map(|values| filter(values, &mask)).try_collect()?,
            modes: kept().map(|row| self.modes[row]).collect(),
            notes: kept().map(|row| self.notes[row].clone()).collect(),
        })
    }

    /// Turns true values into those that a source sends, or back.
    pub fn flip_signs(&mut self, source: &Table) -> Result<()> {
        for &figure in &source.key_figures {
            self.fields[figure] = flip_signs(&self.fields[figure], &self.modes)?;
        }
        Ok(())
    }
}

pub fn write(
    writer: &Writer<'_>,
    source: &Table,
    pieces: &[Stacked],
    earlier: bool,
) -> Result<Option<Segment>> {
    let columns = source.fields_and(&[Hidden::Mode, Hidden::Fault]);
    let rows = |piece: &Stacked| {
        let notes: Vec<String> = piece.notes.iter().map(serde_json::to_string).try_collect()?;
        let hidden: [ArrayRef; 2] =
            [Arc::new(Int64Array::from(piece.modes.clone())), Arc::new(StringViewArray::from(notes))];
        batch(&schema(&columns), [piece.fields.as_slice(), &hidden].concat(), piece.notes.len())
    };
    let batches: Vec<RecordBatch> = pieces.iter().map(rows).try_collect()?;
    Ok(writer
        .write(&columns, &batches, Heat::Hot)?
        .map(|segment| segment.with(Hidden::Earlier, earlier.into())))
}

impl Ledger {
    /// The parts that have rows of a DTP on the error stack, in order.
    pub fn stacks(&self, dtp: &ObjectId) -> Vec<(&Request, &Part)> {
        let mut parts = self.parts(|request| request.is_live() && request.dtp() == Some(dtp));
        parts.retain(|(_, part)| part.stacked > 0);
        parts
    }
}

/// A DTP's stack as users see it: with key figures as the source sent them.
pub struct Stack {
    pub source: Arc<Table>,
    pub pieces: Vec<(RequestId, Stacked)>,
}

impl Stack {
    pub fn empty(source: &Arc<Table>) -> Self {
        Self { source: Arc::clone(source), pieces: Vec::new() }
    }

    pub fn read(snapshot: &Snapshot<'_>, dtp: &Dtp) -> Result<Self> {
        let mut stack = Self::empty(&snapshot.object_as_stored(&dtp.source)?.table);
        for (request, part) in
            snapshot.ledger(&snapshot.object_id(&dtp.target))?.stacks(&snapshot.dtp_id(dtp))
        {
            for segment in snapshot.segments(part.stack)?.iter() {
                let mut stacked = Stacked::read(segment, &stack.source)?;
                stacked.flip_signs(&stack.source)?;
                stack.pieces.push((request.id, stacked));
            }
        }
        Ok(stack)
    }

    /// The table `errors.DTP`.
    pub fn table(&self) -> Result<RecordBatch> {
        use FieldType::{Int, Text};
        let notes = [
            ("_request", Int),
            ("_record", Int),
            ("_mode", Text),
            ("_reason", Text),
            ("_file", Text),
            ("_line", Int),
            ("_text", Text),
        ];
        let notes = notes.map(|(name, field_type)| Column::new(name, field_type.into()));
        let schema = schema(&[self.source.fields.as_slice(), &notes].concat());
        let rows = |(request, piece): &(RequestId, Stacked)| {
            let integers = |cell: fn(&Note) -> Option<u64>| -> ArrayRef {
                Arc::new(
                    piece.notes.iter().map(|note| cell(note).map(u64::cast_signed)).collect::<Int64Array>(),
                )
            };
            let texts = |cell: fn(&Fault) -> Option<&str>| -> ArrayRef {
                Arc::new(piece.notes.iter().map(|note| cell(&note.fault)).collect::<StringViewArray>())
            };
            let notes: [ArrayRef; 7] = [
                Arc::new(Int64Array::from_value(request.0, piece.notes.len())),
                integers(|note| note.record),
                Arc::new(StringViewArray::from_iter_values(
                    piece.modes.iter().map(|&code| RecordMode::from_code(code).letter()),
                )),
                texts(|fault| Some(&fault.reason)),
                texts(|fault| fault.file.as_deref()),
                integers(|note| note.fault.line),
                texts(|fault| fault.text.as_deref()),
            ];
            batch(&schema, [piece.fields.as_slice(), &notes].concat(), piece.notes.len())
        };
        Ok(concat_batches(&schema, &self.pieces.iter().map(rows).collect::<Result<Vec<_>>>()?)?)
    }
}
