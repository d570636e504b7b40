//! Reads one file in its format, and settles the spelling of its columns.

use std::collections::BTreeMap;

use engine::{
    Error, Result,
    convert::{self, Evidence, Spelling, Spellings, quoted},
    source::Intake,
};

use super::{
    blocks::BLOCK_BYTES,
    csv,
    input::Input,
    json, parquet,
    reading::{Outcome, Reading},
    xlsx,
};
use crate::sources::{SourceDef, rows::Pass, sample::Sample, settings::Format, shape::Shape};

/// So much of a big file is read ahead, so that its spelling is seldom assumed wrongly.
const TRIAL_BYTES: usize = 64 * 1024;

/// The spellings that a file's columns were found to have, by field.
pub type Settled = BTreeMap<String, Vec<Spelling>>;

pub struct Reader<'a> {
    pub def: &'a SourceDef,
    pub shape: &'a Shape,
    pub intake: &'a dyn Intake,
}

/// The part of a file that was loaded before, and is to be passed over.
#[derive(Clone, Copy)]
pub struct Loaded<'a> {
    pub text_bytes: u64,
    pub spellings: &'a Settled,
}

impl Reader<'_> {
    /// Writes the file's rows to stretches. They are compared with the `earlier` sample, if any.
    pub fn read(
        &self,
        input: &Input,
        loaded: Option<Loaded<'_>>,
        earlier: Option<&Sample>,
    ) -> Result<(Outcome, Settled)> {
        let format = self.def.format.unwrap_or_else(|| Format::of(&input.name));
        let read = |input: &Input| self.read_as(format, input, loaded, earlier);
        match format {
            Format::Parquet | Format::Xlsx => input.on_disk(self.intake.cancel(), read),
            Format::Csv | Format::Jsonl | Format::Debezium => read(input),
        }
    }

    fn read_as(
        &self,
        format: Format,
        input: &Input,
        loaded: Option<Loaded<'_>>,
        earlier: Option<&Sample>,
    ) -> Result<(Outcome, Settled)> {
        let (read, unit): (fn(&Reading<'_>) -> Result<Outcome>, _) = match format {
            Format::Csv => (csv::read, "line"),
            Format::Jsonl | Format::Debezium => (json::read, "line"),
            Format::Parquet => (parquet::read, "row"),
            Format::Xlsx => (xlsx::read, "row"),
        };
        let sheet = self.def.sheet.as_ref().map(|sheet| sheet.text(self.intake.variables())).transpose();
        let sheet = sheet.map_err(|cause| Error::refused(cause, "correct the source's `sheet`"))?;
        let pass = |spellings: &[Spellings], intake: Option<&dyn Intake>| {
            let pass = Pass { shape: self.shape, file: &input.name, unit, spellings, intake, earlier };
            let block_bytes = if intake.is_some() { BLOCK_BYTES } else { TRIAL_BYTES };
            let (sheet, resume) = (sheet.as_deref(), loaded.map(|loaded| loaded.text_bytes));
            input.steady(read(&Reading { def: self.def, input, pass, sheet, resume, block_bytes }))
        };

        let mut spellings = self.given_spellings(loaded);
        if unit == "line"
            && loaded.is_none()
            && input.likely_bytes() > 4 * TRIAL_BYTES as u64
            && let Ok(trial) = pass(&spellings, None)
            && !trial.tally.evidence.is_empty()
        {
            spellings = trial.tally.evidence.iter().map(Evidence::leaning).collect();
        }
        let mut outcome = pass(&spellings, Some(self.intake))?;
        let verdict = convert::settle(&outcome.tally.evidence, outcome.presumed()).map_err(|doubt| {
            let column = quoted(&self.shape.wanted[doubt.column].name);
            let reason = format!("{}, {unit} {}, column {column}: {}", input.name, doubt.line, doubt.reason);
            Error::refused(
                format!("{reason}; {}", doubt.help),
                "a spelling that the file does not show is never guessed",
            )
        })?;
        if verdict.read_again {
            outcome = pass(&verdict.spellings, Some(self.intake))?;
        }
        let settled = self.shape.fields.keys().zip(verdict.spellings).filter_map(|(name, spellings)| {
            // An `X` that comes later still makes flags of the blanks that come with it.
            let fixed: Vec<_> = spellings.fixed().filter(|spelling| *spelling != Spelling::Words).collect();
            (!fixed.is_empty()).then(|| (name.to_lowercase(), fixed))
        });
        Ok((outcome, settled.collect()))
    }

    /// What the file's earlier rows have settled, and what the source says.
    fn given_spellings(&self, loaded: Option<Loaded<'_>>) -> Vec<Spellings> {
        let of_field = |(name, field): (&String, &engine::definition::FieldDef)| {
            let mut spellings = Spellings::default();
            let settled = loaded.and_then(|loaded| loaded.spellings.get(&name.to_lowercase()));
            let said = self.def.decimal.filter(|_| field.field_type.is_number()).map(|mark| mark.0);
            settled.into_iter().flatten().copied().chain(said).for_each(|spelling| spellings.fix(spelling));
            spellings
        };
        self.shape.fields.iter().map(of_field).collect()
    }
}
