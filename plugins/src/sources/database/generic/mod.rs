//! The generic delta: reads the rows whose delta field has reached the position.
//!
//! The position is the highest value that was in the table before all transactions began that are still
//! open. A transaction stamps its rows no lower than what was committed before it began, so no later
//! commit can bring a row below the position. That needs no clock and no right to watch other sessions.

mod identity;
mod scale;
mod sieve;

use engine::{
    Error, Result,
    source::{Intake, SourceRows, Wanted},
};
use identity::Remembered;
pub use scale::Scale;
use serde::{Deserialize, Serialize};
use sieve::{Sieve, Window};

use super::{
    collect::Sink,
    layout::Layout,
    reader::{Reader, Select, Writers},
    stretches::{Read, Stretches},
};
use crate::sources::SourceDef;

#[derive(Serialize, Deserialize)]
struct Position {
    /// `None` for a query, which may be edited.
    table: Option<String>,
    column: String,
    scale: Scale,
    /// `None` until a row has been seen that no open transaction can come before.
    reached: Option<i64>,
    /// Where it can move to once these transactions have ended.
    pending: Option<(i64, Writers)>,
    remembered: Remembered,
}

pub fn delta(
    def: &SourceDef,
    reader: &dyn Reader,
    layout: &Layout<'_>,
    field: usize,
    mut select: Select,
    intake: &dyn Intake,
) -> Result<Read> {
    let mut position = Position::of(def, layout, field, intake)?;
    let (scale, safety) = (position.scale, def.safety.unwrap_or_default());
    let (lower, upper) = (scale.ticks(safety.lower), scale.ticks(safety.upper));
    let start = |position: &Position| position.reached.map(|reached| reached.saturating_sub(lower));
    let from = start(&position);

    let highest = |cap: Option<i64>| {
        let mut select = Select { order: None, ..select.clone() };
        select.conditions.push(scale.between(field, position.reached, cap, false));
        let mut highest = Highest { field, cap, found: None };
        reader.read_highest(layout, &select, field, &mut highest).map(|()| highest.found)
    };
    let (high, to) = if scale == Scale::Counter {
        let high = highest(None)?.map(|high| high.saturating_sub(upper));
        if let (None, Some(reached)) = (high, position.reached) {
            let name = &layout.shape.name;
            intake.note(format!("no row has a counter of {reached} or more any longer; if it has started anew, run `deltachain reset-delta {name}`"));
        }
        (high, (upper > 0).then(|| high.max(position.reached).unwrap_or(i64::MIN)))
    } else {
        // A stamp in the future must not carry the position past the rows that are still to come.
        let clock = reader.clock(layout, field)?;
        let to = (upper > 0).then(|| scale.at(clock.now) - upper);
        (highest(Some(scale.at(clock.floor).min(to.unwrap_or(i64::MAX))))?, to)
    };
    position.advance(high, reader, intake)?;

    let window = Window { from, to, next: start(&position) };
    // Without data, only the rows that the next delta will meet need be seen.
    let first = if intake.wanted() == (Wanted::Init { with_data: false }) { window.next } else { from };
    select.conditions.extend(first.map(|_| scale.between(field, first, None, true)));
    let (known, mut memo) = ((intake.memo()?, position.remembered.clone()), Vec::new());
    let read = Stretches::write(intake, |stretches| {
        let mut sieve = Sieve::new(def, layout, field, window, known, stretches);
        reader.read(layout, &select, &mut sieve)?;
        (memo, position.remembered) = sieve.finish()?;
        Ok(())
    })?;
    Ok(Read { position: Some((serde_json::to_string(&position)?, memo)), ..read })
}

impl Position {
    fn of(def: &SourceDef, layout: &Layout<'_>, field: usize, intake: &dyn Intake) -> Result<Self> {
        let (name, column) = (&layout.shape.name, layout.shape.wanted[field].name.to_lowercase());
        let scale = Scale::of(layout.shape.fields[field].field_type).unwrap_or(Scale::Counter);
        let table = def.table.as_ref().map(|table| table.name.to_lowercase());
        let Wanted::Since(saved) = intake.wanted() else {
            return Ok(Self {
                table,
                column,
                scale,
                reached: None,
                pending: None,
                remembered: Remembered::default(),
            });
        };
        let saved = serde_json::from_str::<Self>(&saved).ok();
        let is_moved =
            |saved: &Self| saved.table.as_ref().zip(table.as_ref()).is_some_and(|(old, new)| old != new);
        saved.filter(|saved| saved.column == column && saved.scale == scale && !is_moved(saved)).ok_or_else(
            || {
                Error::refused(
                    format!("the position of `{name}` is not one of today's table and `delta_field`"),
                    format!("take the edit back, or start over with `deltachain reset-delta {name}`"),
                )
            },
        )
    }

    /// `high` must have been read before, and the rows must be read after.
    fn advance(&mut self, high: Option<i64>, reader: &dyn Reader, intake: &dyn Intake) -> Result<()> {
        if let Some((pending, writers)) = &self.pending
            && reader.have_ended(writers)?
        {
            (self.reached, self.pending) = (self.reached.max(Some(*pending)), None);
        }
        if let Some(high) = high.filter(|high| self.pending.is_none() && Some(*high) > self.reached) {
            match reader.writers()? {
                None => self.reached = Some(high),
                Some(writers) => self.pending = Some((high, writers)),
            }
        }
        if let Some((_, writers)) = &self.pending {
            let processes = writers.sessions.iter().filter_map(|session| session.split(':').next());
            let whose = processes.map(|process| format!(", process {process}")).take(5).collect::<String>();
            intake.note(format!("the position waits behind a transaction that is still open{whose}"));
        }
        Ok(())
    }
}

/// Finds the highest tick of a field that is not above a cap.
struct Highest {
    field: usize,
    cap: Option<i64>,
    found: Option<i64>,
}

impl Sink for Highest {
    fn take(&mut self, rows: SourceRows, _: usize) -> Result<()> {
        let (ticks, cap) = (Scale::column(&rows.columns[self.field])?, self.cap.unwrap_or(i64::MAX));
        self.found = self.found.max(ticks.iter().flatten().filter(|tick| *tick <= cap).max());
        Ok(())
    }
}
