//! Applies the planner's decisions: queues runs, records lost slots and raises alerts. The caller wakes it.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::{
    alert::{Alert, AlertKind},
    chain::{Chain, Library},
    error::Result,
    history::{Position, Tables},
    planner::{passed_deadline, plan},
    record::{Cause, LostSlot, SlotFate},
    runner::{Job, Launch, Runner},
    schedule::next_time_of_day,
};

pub struct Scheduler {
    runner: Arc<Runner>,
    awake: DateTime<Utc>,
    library: Arc<dyn Library>,
    entries: Vec<Entry>,
}

#[derive(Clone)]
struct Entry {
    chain: Arc<Chain>,
    position: Position,
    paused: bool,
    /// When there is next something to decide.
    next: Option<DateTime<Utc>>,
}

impl Scheduler {
    pub fn new(runner: Arc<Runner>, now: DateTime<Utc>) -> Result<Self> {
        let mut scheduler = Self { library: runner.library(), runner, awake: now, entries: Vec::new() };
        scheduler.refresh(now)?;
        Ok(scheduler)
    }

    /// Takes up the runner's library and the pauses. A new or edited schedule starts from `now`.
    pub fn refresh(&mut self, now: DateTime<Utc>) -> Result<()> {
        let library = self.runner.library();
        self.entries = self.runner.history().write(|tables| {
            let (mut positions, paused) = (tables.positions()?, tables.paused()?);
            let mut entries = Vec::new();
            for chain in library.chains() {
                let (name, fingerprint) = (chain.name.to_lowercase(), chain.schedule.fingerprint());
                let saved = positions.remove(&name);
                let mut position = match saved.clone() {
                    Some(position) if position.fingerprint == fingerprint => position,
                    // Never back, so that no slot repeats if the clock was.
                    Some(old) => {
                        Position { fingerprint, known: now, last_slot: old.last_slot.max(now), ..old }
                    }
                    None => Position {
                        fingerprint,
                        known: now,
                        last_slot: now,
                        deadline: None,
                        last_deadline: now,
                    },
                };
                // So that a deadline which is added or moved does not fire for the past.
                let deadline = chain.def.deadline.map(|time| time.0);
                if position.deadline != deadline {
                    (position.deadline, position.last_deadline) = (deadline, now);
                }
                if saved.as_ref() != Some(&position) {
                    tables.save_position(&chain.name, &position)?;
                }
                let entry =
                    Entry { chain: Arc::clone(chain), position, paused: paused.contains(&name), next: None };
                entries.push(entry.looking_ahead());
            }
            // A chain that is only broken keeps its place, and catches up when it is mended.
            for gone in positions.keys().filter(|name| !library.may_have(name)) {
                tables.delete_position(gone)?;
            }
            Ok(entries)
        })?;
        self.library = library;
        Ok(())
    }

    /// Decides on all that is due, in one transaction that also moves the last slots.
    pub fn wake(&mut self, now: DateTime<Utc>) -> Result<()> {
        let is_due = |entry: &Entry| entry.next.is_some_and(|next| next <= now);
        let mut due: Vec<_> =
            self.entries.iter().enumerate().filter(|(_, e)| is_due(e)).map(|(i, e)| (i, e.clone())).collect();
        if due.is_empty() {
            return Ok(());
        }
        self.runner.admit(|tables| {
            let mut jobs = Vec::new();
            for (_, entry) in &mut due {
                if !entry.paused {
                    jobs.extend(self.take_slots(tables, entry, now)?);
                }
                self.check_deadline(tables, entry, now)?;
                tables.save_position(&entry.chain.name, &entry.position)?;
            }
            Ok(jobs)
        })?;
        for (index, entry) in due {
            self.entries[index] = entry.looking_ahead();
        }
        Ok(())
    }

    fn take_slots(&self, tables: &Tables, entry: &mut Entry, now: DateTime<Utc>) -> Result<Vec<Job>> {
        let chain = &entry.chain;
        let plan = plan(&chain.schedule, chain.def.catchup, entry.position.last_slot, self.awake, now);
        entry.position.last_slot = plan.last.unwrap_or(entry.position.last_slot);
        let lose = |slot, status, message: &str| {
            tables.lose_slot(&LostSlot {
                chain: chain.name.clone(),
                slot,
                status,
                message: message.to_owned(),
            })
        };
        plan.off_days
            .iter()
            .try_for_each(|&slot| lose(slot, SlotFate::Skipped, "not a workday in its calendar"))?;
        plan.missed.iter().try_for_each(|&slot| lose(slot, SlotFate::Missed, "no daemon was running"))?;
        if let Some(&last) = plan.missed.last() {
            let message =
                format!("{} slot(s) got no run, the last at {}", plan.missed.len(), local(chain, last));
            self.alert(tables, AlertKind::Missed, chain, Some(last), message, now)?;
        }
        let mut jobs = Vec::new();
        for slot in plan.run {
            // Slots that are made up for together wait for each other, whatever `overlap` says.
            let launch = Launch { slot: Some(slot), ..Launch::by(Cause::Schedule) };
            match self.runner.no_room(chain, jobs.len() + 1) {
                Some(reason) => lose(slot, SlotFate::Skipped, &reason)?,
                None => jobs.extend(Job::insert(tables, &self.library, chain, &launch, None)?),
            }
        }
        Ok(jobs)
    }

    fn check_deadline(&self, tables: &Tables, entry: &mut Entry, now: DateTime<Utc>) -> Result<()> {
        let Entry { chain, position, paused, .. } = entry;
        let Some(time) = position.deadline else { return Ok(()) };
        let passed =
            passed_deadline(&chain.schedule, (time, chain.zone), position.known, position.last_deadline, now);
        let Some(deadline) = passed else { return Ok(()) };
        position.last_deadline = deadline.at;
        if let Some(expected) = deadline.expected
            && !tables.succeeded_between(&chain.name, expected, deadline.at)?
        {
            tables.set_late(&chain.name, deadline.at)?;
            let why = if *paused { "; the chain is paused" } else { "" };
            let message = format!("no run had succeeded by {}{why}", local(chain, deadline.at));
            let slot = (!chain.schedule.is_empty()).then_some(expected);
            self.alert(tables, AlertKind::Late, chain, slot, message, now)?;
        }
        Ok(())
    }

    fn alert(
        &self,
        tables: &Tables,
        event: AlertKind,
        chain: &Chain,
        slot: Option<DateTime<Utc>>,
        message: String,
        time: DateTime<Utc>,
    ) -> Result<()> {
        tracing::warn!(chain = chain.name, "{event}: {message}");
        let date = slot.map(|slot| chain.date_at(slot));
        let alert = Alert { event, chain: chain.name.clone(), run: None, date, slot, time, message };
        tables.raise_alert(&alert, &self.library.notifiers(&chain.name, event, false))
    }
}

impl Entry {
    fn looking_ahead(self) -> Self {
        let Self { chain, position, .. } = &self;
        let slot = chain.schedule.times_after(position.last_slot).next().filter(|_| !self.paused);
        let deadline =
            position.deadline.map(|time| next_time_of_day(position.last_deadline, time, chain.zone));
        Self { next: slot.into_iter().chain(deadline).min(), ..self }
    }
}

fn local(chain: &Chain, time: DateTime<Utc>) -> String {
    time.with_timezone(&chain.zone).format("%Y-%m-%d %H:%M:%S %Z").to_string()
}
