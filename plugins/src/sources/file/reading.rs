//! What the reader of a format is given, and what it gives back.

use engine::convert::Spelling;
use serde::{Deserialize, Serialize};

use super::input::{Digest, Input};
use crate::sources::{
    SourceDef,
    rows::{Pass, Tally},
    shape::listed,
};

pub struct Reading<'a> {
    pub def: &'a SourceDef,
    pub input: &'a Input,
    pub pass: Pass<'a>,
    pub sheet: Option<&'a str>,
    /// In a file that has grown, how much of its text was loaded before.
    pub resume: Option<u64>,
    pub block_bytes: usize,
}

/// How far a file has been read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Extent {
    pub digest: Digest,
    /// Its length as UTF-8, if rows can be added to the end of such a file.
    pub text_bytes: Option<u64>,
}

#[derive(Default)]
pub struct Outcome {
    pub tally: Tally,
    pub extent: Extent,
    /// Whether `1.234` has a decimal point in this kind of file, where nothing shows otherwise.
    pub presumes_point: bool,
    /// For the log, each to follow the file's name.
    pub notes: Vec<String>,
}

impl Outcome {
    pub fn presumed(&self) -> &'static [Spelling] {
        &[Spelling::DecimalPoint, Spelling::Words, Spelling::Millis][usize::from(!self.presumes_point)..]
    }

    pub fn note_ignored(&mut self, extra: impl Iterator<Item = String>) {
        let names = listed(extra);
        self.notes.extend((!names.is_empty()).then(|| format!("has columns that no field reads: {names}")));
    }
}
