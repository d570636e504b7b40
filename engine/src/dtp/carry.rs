//! In a replacement, a key whose new row waits on the error stack keeps its old one.

use datafusion::arrow::{array::ArrayRef, buffer::BooleanBuffer, compute::concat};
use itertools::Itertools;

use super::route::{Job, Route};
use crate::{
    draft::Draft,
    error::Result,
    fold::{Groups, Style},
    ids::SetId,
    ledger::{Part, Receipt, Request},
    storage::{Heat, Segment, count},
    table::{Column, Hidden, Table},
};

fn key(table: &Table) -> Vec<Column> {
    table.key.iter().map(|&index| table.fields[index].clone()).collect()
}

/// `pieces` each hold the key columns of some rows.
fn distinct(pieces: &[Vec<ArrayRef>]) -> Result<Option<Groups>> {
    let Some(first) = pieces.first().filter(|columns| !columns.is_empty()) else { return Ok(None) };
    let column = |index: usize| concat(&pieces.iter().map(|keys| keys[index].as_ref()).collect_vec());
    let keys: Vec<ArrayRef> = (0..first.len()).map(column).try_collect()?;
    Groups::of(&keys, keys[0].len()).map(Some)
}

/// The rows of a segment that have one of `keys`.
fn having(table: &Table, segment: &Segment, keys: &Groups) -> Result<Segment> {
    let own = segment.read_all(&key(table))?;
    let found: BooleanBuffer =
        keys.find(own.columns(), own.num_rows())?.iter().map(Option::is_some).collect();
    Ok(segment.filter(&found))
}

impl Route<'_> {
    /// Puts the rows that `doomed` have for the stacked keys at the start of `request`.
    pub(super) fn carry(&self, draft: &Draft<'_>, request: &mut Request, doomed: &[&Request]) -> Result<()> {
        let table = &self.program.target;
        if request.stacked() == 0 || doomed.is_empty() {
            return Ok(());
        }
        let stacks: Vec<Job> =
            request.parts.iter().map(|part| self.stack_job(request, part)).try_collect()?;
        let mut pieces = Vec::new();
        self.visit_keys(&stacks, |_, keys, _| {
            pieces.push(keys.to_vec());
            Ok(())
        })?;
        let Some(held) = distinct(&pieces)? else { return Ok(()) };

        let copy = |segment: &Segment| {
            let mut columns = table.fields_and(&[Hidden::Mode, Hidden::Count, Hidden::Opening]);
            columns.retain(|column| segment.layout.contains_key(&column.id));
            draft.writer.write(&columns, &[having(table, segment, &held)?.read_all(&columns)?], Heat::Hot)
        };
        let old_parts = doomed.iter().filter(|old| old.is_green()).flat_map(|old| &old.parts);
        let start = request.parts.iter().map(|part| &part.place).min().unwrap_or(&request.place).head();
        for (number, old) in (1..).zip(old_parts.sorted_by_key(|part| &part.place)) {
            let segments: Vec<Segment> =
                draft.segments(old.rows)?.iter().map(copy).flatten_ok().try_collect()?;
            if !segments.is_empty() {
                let (place, rules, count) = (start.annex(number), old.rules.clone(), count(&segments));
                let rows = draft.set(segments);
                request.parts.push(Part {
                    place,
                    receipt: Receipt::Carried,
                    rules,
                    rows,
                    count,
                    ..Part::default()
                });
            }
        }
        drop_outdated(draft, table, request)
    }
}

/// A new row overwrites a carried one, but would be added to a carried sum. So that goes as soon as
/// its key has a row of the request's own.
pub(super) fn drop_outdated(draft: &Draft<'_>, table: &Table, request: &mut Request) -> Result<()> {
    let (carried, own): (Vec<_>, Vec<_>) =
        request.parts.iter_mut().partition(|part| part.receipt == Receipt::Carried);
    if carried.iter().all(|part| part.rules.style != Style::Summing || part.rows == SetId::EMPTY) {
        return Ok(());
    }
    let mut pieces = Vec::new();
    for part in own {
        for segment in draft.segments(part.rows)?.iter() {
            pieces.push(segment.read_all(&key(table))?.columns().to_vec());
        }
    }
    let Some(arrived) = distinct(&pieces)? else { return Ok(()) };
    for part in carried {
        let rest = |segment: &Segment| {
            having(table, segment, &arrived).map(|outdated| segment.with_rows(&segment.rows - outdated.rows))
        };
        let segments: Vec<Segment> = draft.segments(part.rows)?.iter().map(rest).try_collect()?;
        if count(&segments) < part.count {
            (part.count, part.rows) = (count(&segments), draft.set(segments));
        }
    }
    Ok(())
}
