//! The `memory` setting, and how work is cut to stay within it.

use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

const MIB: usize = 1 << 20;
/// What one core needs to work at full speed, with the allocator's slack.
const LANE: usize = 512 * MIB;
/// The least with which one core can work.
const NARROW_LANE: usize = 256 * MIB;
/// Queries get this much unless the limit is set, since a join that passes it fails.
const FOR_QUERIES: usize = 4096 * MIB;

/// What one step or query may hold in memory. By default it follows the number of cores.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Memory(Option<usize>);

impl Memory {
    pub fn bytes(self) -> usize {
        self.0.unwrap_or_else(|| LANE * rayon::current_num_threads().max(2))
    }

    /// For a unit of work on a cluster, whose executors run one on each core.
    pub(crate) fn of_one_core(self) -> Self {
        Self(self.0.or(Some(LANE)))
    }

    pub(crate) fn for_queries(self) -> usize {
        self.0.unwrap_or(FOR_QUERIES)
    }

    /// How many large units of work may run side by side.
    pub fn lanes(self) -> usize {
        (self.bytes() / NARROW_LANE).clamp(1, rayon::current_num_threads())
    }

    /// The bytes of rows that one such unit may hold. It makes copies of them as it works.
    pub fn unit(self) -> usize {
        self.bytes() / self.lanes() / 4
    }
}

impl FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = match unit.trim().to_lowercase().as_str() {
            "m" | "mb" | "mib" => Some(MIB),
            "g" | "gb" | "gib" => Some(1024 * MIB),
            _ => None,
        };
        match number
            .trim()
            .parse::<f64>()
            .ok()
            .zip(unit)
            .map(|(number, unit)| (number * unit as f64) as usize)
        {
            Some(bytes @ NARROW_LANE..) => Ok(Self(Some(bytes))),
            Some(_) => Err(format!("`{text}` is too little memory; the least is {}MiB", NARROW_LANE / MIB)),
            None => Err(format!("`{text}` is not an amount of memory, such as 512MiB or 4GiB")),
        }
    }
}

impl Serialize for Memory {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}MiB", self.bytes() / MIB))
    }
}

impl TryFrom<String> for Memory {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
