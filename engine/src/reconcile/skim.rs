//! Settles most keys of a night from a few columns. Where new rows overwrite whole rows, one column
//! that differs proves a change, and both images can stay in the files that they are in.

use itertools::Itertools;

use super::{
    Input, Job, Role, Scope,
    outcome::{Homes, Outcome},
    unit::{Fetched, Unit},
};
use crate::{
    error::Result,
    field::FieldType,
    fold::{Fold, Form, Style},
};

/// So many columns are looked at.
const TELLING_COLUMNS: usize = 3;

impl<'a> Job<'a> {
    fn overwrites_in_place(&self, input: &Input) -> bool {
        let (segment, values) = (&input.segment, &self.form.columns[self.form.values()]);
        let overwrites = self.rules_of(input).is_some_and(|rules| {
            matches!(rules.style, Style::Overwriting | Style::Following) && rules.update.is_empty()
        });
        overwrites
            && segment.file.is_complete
            && values.iter().all(|column| segment.layout.contains_key(&column.id))
            && input.is_dense(segment.len(), self.writer.grain())
            && !self.writer.would_cut(self.form.table, segment, segment.len() as usize)
    }

    /// The key, the hidden columns, and those in which a change is likeliest to show.
    fn telling_form(&self) -> Form<'a> {
        let values = self.form.values();
        let is_cheap = |&(rank, column): &(usize, usize)| {
            rank == 0 || rank + 1 < values.len() && self.form.columns[column].field_type() != FieldType::Text
        };
        let likeliest = self.form.likeliest_to_differ(values.clone()).enumerate().take(TELLING_COLUMNS);
        self.form.with_values(&likeliest.filter(is_cheap).map(|(_, column)| column).collect_vec())
    }
}

impl Unit<'_> {
    /// Takes the keys that it settles out of those that are open.
    pub(super) fn skim(&mut self) -> Result<Outcome> {
        let job = self.job;
        let may_refer = |input: &Input| {
            input.leads || job.form.table.has_light_readers || job.writer.grain().is_small(&input.segment)
        };
        let allows = |input: &Input| match input.role {
            _ if input.scattered.is_some() => false,
            Role::Withdrawn => true,
            Role::Active => may_refer(input),
            Role::Step(_) => may_refer(input) && job.overwrites_in_place(input),
        };
        let is_delta = matches!(job.scope, Scope::Append | Scope::Keys(_)) && job.last_delete.is_none();
        if !is_delta || !self.slices.iter().all(|slice| allows(&job.inputs[slice.input])) {
            return Ok(Outcome::default());
        }

        let form = job.telling_form();
        let fetched = self.join(&form, self.fetch(&form, false)?)?;
        let fold = self.fold(&form, &fetched)?;
        let mut verdicts = self.compare(&form, &fetched, &fold)?;
        let mut settled = (0..fetched.keys.len())
            .map(|group| !fold.has_row(group) || self.keeps_its_row(&fetched, &fold, group))
            .collect_vec();
        for arrival in &verdicts.arrivals {
            settled[arrival.group as usize] = arrival.image.is_some() && arrival.spot.is_some();
        }
        // The rest must be read whole, which then costs no less for having some left out.
        if settled.iter().filter(|settled| **settled).count() * 2 < settled.len() {
            return Ok(Outcome::default());
        }
        verdicts.retain(|group| settled[group as usize]);
        fetched.keys.iter().zip(settled).for_each(|(&key, settled)| self.open[key as usize] = !settled);
        job.carry_out(&self.slices, verdicts, Homes::WhereTheyAre)
    }

    /// Whether a key's result is the very row that is active.
    fn keeps_its_row(&self, fetched: &Fetched, fold: &Fold<'_>, group: usize) -> bool {
        let Some(result) = fold.verbatim(group) else { return false };
        let [old, new] = [fetched.first_row[group] as usize, result].map(|row| fetched.spots[row]);
        let [active, other] = [old, new].map(|spot| &self.job.inputs[self.slices[spot.slice as usize].input]);
        active.role == Role::Active && old.position == new.position && active.segment.is_akin(&other.segment)
    }
}
