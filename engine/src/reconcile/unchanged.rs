//! Drops, ahead of the fold, the rows that only repeat the active row of their key. Nearly all of a
//! snapshot's rows do. Where both come in key order, only a batch of each is in memory at a time.

use datafusion::arrow::{
    array::{AsArray, RecordBatch},
    buffer::BooleanBuffer,
    datatypes::Int64Type,
};
use itertools::Itertools;

use super::{
    Input, Role,
    gather::filter,
    keys::modes,
    unit::{Piece, Unit},
};
use crate::{
    error::Result,
    fold::ColumnOrder,
    storage::{Slot, positions_where, shed},
};

const NONE: u32 = u32::MAX;

/// Goes through a piece's batches, and keeps the rows that are not struck out.
struct Cursor<'a> {
    piece: Piece,
    input: &'a Input,
    /// The batch at hand, and the number of its first row.
    batch: Option<RecordBatch>,
    start: usize,
    stays: Vec<bool>,
    kept: Vec<RecordBatch>,
}

impl<'a> Cursor<'a> {
    fn new(mut piece: Piece, input: &'a Input) -> Result<Self> {
        let (batch, stays) = (piece.batches.next().transpose()?, vec![true; piece.groups.len()]);
        Ok(Self { piece, input, batch, start: 0, stays, kept: Vec::new() })
    }

    fn advance(&mut self) -> Result<()> {
        if let Some(batch) = self.batch.take() {
            let (rows, stays) = (batch.num_rows(), &self.stays[self.start..]);
            let stays = BooleanBuffer::collect_bool(rows, |row| stays[row]);
            self.kept.push(if stays.count_set_bits() == rows {
                batch
            } else {
                shed(&filter(&batch, &stays)?)?
            });
            self.start += rows;
        }
        self.batch = self.piece.batches.next().transpose()?;
        Ok(())
    }

    fn finish(mut self) -> Result<Piece> {
        while self.batch.is_some() {
            self.advance()?;
        }
        let (mut piece, stays) =
            (self.piece, BooleanBuffer::collect_bool(self.stays.len(), |row| self.stays[row]));
        (piece.positions, piece.groups) =
            (positions_where(&piece.positions, &stays), positions_where(&piece.groups, &stays));
        piece.batches = Box::new(self.kept.into_iter().map(Ok));
        Ok(piece)
    }
}

impl Unit<'_> {
    /// The rows with open keys, less those that change nothing.
    pub(super) fn fetch_changed(&self) -> Result<Vec<Piece>> {
        let job = self.job;
        let inputs = || self.slices.iter().map(|slice| &job.inputs[slice.input]);
        let may_repeat = inputs().any(|input| input.role == Role::Active)
            && inputs().any(|input| job.may_repeat_active(input));
        let pieces = self.fetch(&job.form, may_repeat)?;
        if !may_repeat {
            return Ok(pieces);
        }
        let cursor = |piece: Piece| {
            let input = &job.inputs[piece.input];
            Cursor::new(piece, input)
        };
        let mut cursors: Vec<Cursor<'_>> = pieces.into_iter().map(cursor).try_collect()?;
        let actives = cursors.iter().take_while(|cursor| cursor.input.role == Role::Active).count();
        let (old, new) = cursors.split_at_mut(actives);
        let partners = self.partners(old, new);
        for new in new.iter_mut().filter(|new| job.may_repeat_active(new.input)) {
            while let Some(batch) = new.batch.clone() {
                let (counts, mode) =
                    (batch.column(job.form.count()).as_primitive::<Int64Type>().values(), modes(&batch));
                let mut pairs = vec![Vec::new(); actives];
                for (row, &group) in new.piece.groups[new.start..][..batch.num_rows()].iter().enumerate() {
                    let (partner, old_row) = partners[group as usize];
                    if partner != NONE && job.is_own_result(new.input, mode(row), counts[row]) {
                        pairs[partner as usize].push((old_row, row as u32));
                    }
                }
                old.iter_mut().zip(pairs).try_for_each(|(old, pairs)| self.strike_equal(old, new, pairs))?;
                new.advance()?;
            }
        }
        cursors.into_iter().map(Cursor::finish).collect()
    }

    /// For each key with one new row and no more: the piece and row of its active one.
    fn partners(&self, old: &[Cursor<'_>], new: &[Cursor<'_>]) -> Vec<(u32, u32)> {
        let mut partners = vec![(NONE, 0); self.open.len()];
        for (index, Cursor { piece, .. }) in (0..).zip(old) {
            (0..).zip(&piece.groups).for_each(|(row, &group)| partners[group as usize] = (index, row));
        }
        let mut met = vec![false; self.open.len()];
        for &group in new.iter().flat_map(|cursor| &cursor.piece.groups) {
            if std::mem::replace(&mut met[group as usize], true) {
                partners[group as usize].0 = NONE;
            }
        }
        partners
    }

    /// Each pair is a row of `old`'s piece and one of `new`'s batch. A row that `old` has gone past
    /// already is left to the fold.
    fn strike_equal(
        &self,
        old: &mut Cursor<'_>,
        new: &mut Cursor<'_>,
        mut pairs: Vec<(u32, u32)>,
    ) -> Result<()> {
        let form = &self.job.form;
        while let (Some(old_rows), Some(new_rows)) = (&old.batch, &new.batch) {
            let (start, rows) = (old.start as u32, old_rows.num_rows() as u32);
            let at_hand = pairs.iter().map(|&(old_row, row)| (old_row.wrapping_sub(start), row));
            let mut equal = at_hand.filter(|(old_row, _)| *old_row < rows).collect_vec();
            for column in form.likeliest_to_differ(form.keys..form.mode()) {
                let [own, other] =
                    [old.input, new.input].map(|input| input.segment.slot(&form.columns[column].id));
                if !(equal.is_empty() || matches!(own, Slot::Constant { .. }) && own == other) {
                    ColumnOrder::new(old_rows.column(column), new_rows.column(column))?
                        .retain_equal(&mut equal);
                }
            }
            for (old_row, row) in equal {
                (old.stays[old.start + old_row as usize], new.stays[new.start + row as usize]) =
                    (false, false);
            }
            pairs.retain(|(old_row, _)| *old_row >= start + rows);
            if pairs.is_empty() {
                break;
            }
            old.advance()?;
        }
        Ok(())
    }
}
