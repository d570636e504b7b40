//! Record modes, and the delta processes that say which of them a delivery may hold.

use std::{fmt, str::FromStr};

use datafusion::arrow::{
    array::{ArrayRef, BooleanArray},
    buffer::BooleanBuffer,
    compute::{
        kernels::{numeric::neg, zip::zip},
        nullif,
    },
    error::ArrowError,
};
use serde::{Deserialize, Serialize};

/// What kind of image a row is. The numbers are stored in data files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum RecordMode {
    After = 0,
    New = 1,
    Before = 2,
    Additive = 3,
    Delete = 4,
    Reverse = 5,
}

impl RecordMode {
    pub const ALL: [Self; 6] =
        [Self::After, Self::New, Self::Before, Self::Additive, Self::Delete, Self::Reverse];

    /// The mode that a stored number stands for.
    pub fn from_code(code: impl Into<i64>) -> Self {
        Self::ALL.get(code.into() as usize).copied().unwrap_or(Self::After)
    }

    /// Reads SAP's letter, in either case. Blank is an after image.
    pub fn from_letter(letter: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.letter().eq_ignore_ascii_case(letter.trim()))
    }

    pub fn letter(self) -> &'static str {
        match self {
            Self::After => "",
            Self::New => "N",
            Self::Before => "X",
            Self::Additive => "A",
            Self::Delete => "D",
            Self::Reverse => "R",
        }
    }

    /// Whether the row takes back an earlier one.
    pub fn retracts(self) -> bool {
        matches!(self, Self::Before | Self::Reverse)
    }
}

/// Reverses the sign of a key figure in X and R rows. The engine keeps true values, while sources
/// send, and readers expect, reversed ones.
pub fn flip_signs(values: &ArrayRef, modes: &[i64]) -> Result<ArrayRef, ArrowError> {
    let rows = |retracts| {
        let mask = BooleanBuffer::collect_bool(modes.len(), |row| {
            RecordMode::from_code(modes[row]).retracts() == retracts
        });
        BooleanArray::new(mask, None)
    };
    let retracting = rows(true);
    if retracting.true_count() == 0 {
        return Ok(values.clone());
    }
    zip(&retracting, &neg(&nullif(values, &rows(false))?)?, values)
}

/// What a source's deliveries hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum DeltaProcess {
    #[default]
    Full,
    New,
    After,
    AfterDelete,
    Additive,
    BeforeAfter,
}

/// Each process with its word and SAP's codes for it.
const NAMES: [(DeltaProcess, &str, &[&str]); 6] = [
    (DeltaProcess::Full, "full", &[]),
    (DeltaProcess::New, "new", &["NEWD", "NEWE"]),
    (DeltaProcess::After, "after", &["AIE", "AIM", "FIL0"]),
    (DeltaProcess::AfterDelete, "after_delete", &["AIED", "AIMD"]),
    (DeltaProcess::Additive, "additive", &["ADD", "ADDD", "FIL1", "CUBE"]),
    (DeltaProcess::BeforeAfter, "before_after", &["ABR", "ABR1", "ODS"]),
];

impl DeltaProcess {
    /// Whether its rows overwrite earlier ones, so that one which comes twice does no harm.
    pub fn sends_after_images(self) -> bool {
        matches!(self, Self::After | Self::AfterDelete)
    }

    pub fn allows(self, mode: RecordMode) -> bool {
        match mode {
            RecordMode::After | RecordMode::New => true,
            RecordMode::Additive => self == Self::Additive,
            RecordMode::Delete => matches!(self, Self::AfterDelete | Self::BeforeAfter),
            RecordMode::Before | RecordMode::Reverse => self == Self::BeforeAfter,
        }
    }
}

impl FromStr for DeltaProcess {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let same = |name: &&str| name.eq_ignore_ascii_case(text.trim());
        let found = NAMES.iter().find(|(_, word, codes)| same(word) || codes.iter().any(same));
        found.map(|(process, ..)| *process).ok_or_else(|| {
            let words = NAMES.map(|(_, word, _)| word).join(", ");
            format!("`{text}` is not a delta process; use {words}, or an SAP code such as AIMD")
        })
    }
}

impl fmt::Display for DeltaProcess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

impl TryFrom<String> for DeltaProcess {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<DeltaProcess> for String {
    fn from(process: DeltaProcess) -> Self {
        process.to_string()
    }
}
