//! Stands in for the engine, so that a file is read as in a load while nothing is stored.

use std::{collections::BTreeMap, sync::atomic::AtomicBool};

use chrono::{DateTime, Utc};
use engine::{
    Piece, RequestId, Result, Variables,
    source::{Condition, Delivery, Intake, SourceRows, Stretch, StretchWriter, Wanted},
};
use parking_lot::Mutex;

use crate::{
    connection::NEVER,
    sources::{
        SourceDef,
        file::{formats::Reader, input::Input},
        shape::Shape,
    },
};

/// Folds the rows of each stretch into a `T`.
pub struct Sink<T, F> {
    fold: F,
    stretches: Mutex<Vec<T>>,
}

impl<T: Default + Send, F: Fn(&mut T, &SourceRows) -> Result<()> + Send + Sync> Sink<T, F> {
    pub fn new(fold: F) -> Self {
        Self { fold, stretches: Mutex::default() }
    }

    /// The file's stretches, and the number of its rows.
    pub fn read(self, input: &Input, def: &SourceDef) -> Result<(Vec<T>, u64)> {
        let (outcome, _) =
            Reader { def, shape: &Shape::new("", def), intake: &self }.read(input, None, None)?;
        let mut all = self.stretches.into_inner();
        let kept = outcome.tally.stretches.iter().map(|stretch| std::mem::take(&mut all[stretch.0]));
        Ok((kept.collect(), outcome.tally.rows))
    }
}

impl<T: Send, F: Fn(&mut T, &SourceRows) -> Result<()> + Sync> StretchWriter for Open<'_, T, F> {
    fn write(&mut self, rows: SourceRows) -> Result<()> {
        (self.0.fold)(&mut self.1, &rows)
    }

    fn finish(self: Box<Self>) -> Result<Stretch> {
        let mut stretches = self.0.stretches.lock();
        stretches.push(self.1);
        Ok(Stretch(stretches.len() - 1))
    }
}

struct Open<'a, T, F>(&'a Sink<T, F>, T);

/// Takes every setting as it stands.
struct NoVariables;

impl Variables for NoVariables {
    fn expand(&self, text: &str) -> Result<Vec<Piece>, String> {
        Ok(vec![Piece::Text(text.to_owned())])
    }

    fn save(&self) -> String {
        String::new()
    }

    fn restore(&self, _: &str) -> Result<Box<dyn Variables>, String> {
        Ok(Box::new(Self))
    }
}

/// It is a first load with no filter, which remembers nothing.
impl<T: Default + Send, F: Fn(&mut T, &SourceRows) -> Result<()> + Send + Sync> Intake for Sink<T, F> {
    fn stretch(&self) -> Box<dyn StretchWriter + '_> {
        Box::new(Open(self, T::default()))
    }

    fn variables(&self) -> &dyn Variables {
        &NoVariables
    }

    fn selection(&self) -> &str {
        ""
    }

    fn overlaps(&self, _: &str) -> bool {
        true
    }

    fn conditions(&self) -> Vec<Condition> {
        Vec::new()
    }

    fn cancel(&self) -> &AtomicBool {
        &NEVER
    }

    fn wanted(&self) -> Wanted {
        Wanted::Everything
    }

    fn position_of(&self, _: &str) -> Result<Option<String>> {
        Ok(None)
    }

    fn memo(&self) -> Result<Vec<u64>> {
        Ok(Vec::new())
    }

    fn advance(&mut self, _: String, _: Vec<u64>) -> Result<()> {
        Ok(())
    }

    fn restart(&mut self) {}

    fn takes_faults(&self) -> bool {
        false
    }

    fn marks(&self) -> &BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        &NONE
    }

    fn mark(&mut self, _: String, _: String) {}

    fn last_delivery(&self) -> Option<DateTime<Utc>> {
        None
    }

    fn note(&self, _: String) {}

    fn deliver(&mut self, _: Delivery) -> Result<RequestId> {
        Ok(RequestId::default())
    }
}
