//! Spellings that one cell cannot always show.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One answer to a question of spelling. Neighbours are rivals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spelling {
    DecimalPoint,
    DecimalComma,
    DayFirst,
    MonthFirst,
    /// Booleans are words or digits, and a blank is NULL.
    Words,
    /// `X` is true, and a blank is false.
    Flags,
    Millis,
    Micros,
}

pub(super) const PAIRS: [[Spelling; 2]; 4] = {
    use Spelling::*;
    [[DecimalPoint, DecimalComma], [DayFirst, MonthFirst], [Words, Flags], [Millis, Micros]]
};

impl Spelling {
    #[inline]
    pub(super) fn question(self) -> usize {
        self as usize / 2
    }

    pub(super) fn rival(self) -> Self {
        PAIRS[self.question()][1 - self as usize % 2]
    }

    /// The setting that answers this spelling's question.
    pub(super) fn option(self) -> &'static str {
        match self {
            Self::DecimalPoint | Self::DecimalComma => "give the source `decimal: \",\"` or `decimal: \".\"`",
            Self::DayFirst | Self::MonthFirst => {
                "give the field a `format` such as \"%d/%m/%Y\" or \"%m/%d/%Y\""
            }
            Self::Words | Self::Flags => "give the field `format: X`",
            Self::Millis | Self::Micros => "give the field `format: epoch_ms` or `format: epoch_us`",
        }
    }
}

impl fmt::Display for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DecimalPoint => "a decimal point",
            Self::DecimalComma => "a decimal comma",
            Self::DayFirst => "the day first",
            Self::MonthFirst => "the month first",
            Self::Words => "a blank for NULL",
            Self::Flags => "a blank for false",
            Self::Millis => "a count of milliseconds",
            Self::Micros => "a count of microseconds",
        })
    }
}
