//! Drops, ahead of the fold, the rows that only repeat the active row of their key. Nearly all of a
//! snapshot's rows do.

use datafusion::arrow::{array::AsArray, buffer::BooleanBuffer, datatypes::Int64Type};
use itertools::Itertools;

use super::{Job, Role, keys::modes, unit::Piece};
use crate::{error::Result, fold::ColumnOrder, storage::Slot};

const NONE: u32 = u32::MAX;

impl Job<'_> {
    /// `groups` is the number of keys.
    pub(super) fn drop_unchanged(&self, pieces: &mut [Piece], groups: usize) -> Result<()> {
        let actives = pieces.iter().take_while(|piece| self.inputs[piece.input].role == Role::Active).count();
        let (old, new) = pieces.split_at(actives);
        if old.is_empty() || !new.iter().any(|piece| self.may_repeat_active(&self.inputs[piece.input])) {
            return Ok(());
        }
        // For each key with one new row and no more: the piece and row of its active one.
        let mut partners = vec![(NONE, 0); groups];
        for (index, piece) in (0..).zip(old) {
            (0..).zip(&piece.groups).for_each(|(row, &group)| partners[group as usize] = (index, row));
        }
        let mut met = vec![false; groups];
        for &group in new.iter().flat_map(|piece| &piece.groups) {
            if std::mem::replace(&mut met[group as usize], true) {
                partners[group as usize].0 = NONE;
            }
        }

        let mut stays = pieces.iter().map(|piece| vec![true; piece.groups.len()]).collect_vec();
        for (index, piece) in pieces.iter().enumerate().skip(actives) {
            let input = &self.inputs[piece.input];
            if !self.may_repeat_active(input) {
                continue;
            }
            let (counts, mode) = (piece.rows.column(self.form.count()), modes(&piece.rows));
            let counts = counts.as_primitive::<Int64Type>().values();
            let mut pairs = vec![Vec::new(); actives];
            for (row, &group) in piece.groups.iter().enumerate() {
                let (partner, old_row) = partners[group as usize];
                if partner != NONE && self.is_own_result(input, mode(row), counts[row]) {
                    pairs[partner as usize].push((old_row, row as u32));
                }
            }
            for (partner, pairs) in pairs.into_iter().enumerate() {
                for (old_row, row) in self.equal_pairs(&pieces[partner], piece, pairs)? {
                    (stays[partner][old_row as usize], stays[index][row as usize]) = (false, false);
                }
            }
        }
        for (piece, stays) in pieces.iter_mut().zip(stays).filter(|(_, stays)| stays.contains(&false)) {
            let stays = BooleanBuffer::collect_bool(stays.len(), |row| stays[row]);
            piece.retain(&stays)?;
        }
        Ok(())
    }

    fn equal_pairs(&self, old: &Piece, new: &Piece, mut pairs: Vec<(u32, u32)>) -> Result<Vec<(u32, u32)>> {
        for column in self.form.likeliest_to_differ(self.form.keys..self.form.mode()) {
            let slots =
                [old, new].map(|piece| self.inputs[piece.input].segment.slot(&self.form.columns[column].id));
            if !(pairs.is_empty() || matches!(slots[0], Slot::Constant { .. }) && slots[0] == slots[1]) {
                let order = ColumnOrder::new(old.rows.column(column), new.rows.column(column))?;
                order.retain_equal(&mut pairs);
            }
        }
        Ok(pairs)
    }
}
