//! `safety`, as users write it.

use chains::Span;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Safety {
    /// How far before its position a delta starts to read.
    pub lower: Option<Interval>,
    /// How long a row waits before it is read.
    pub upper: Option<Interval>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum Interval {
    Time(Span),
    /// Of a counter.
    Steps(u32),
}

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.trim().parse().map(Self::Steps).or_else(|_| text.parse().map(Self::Time))
    }
}
