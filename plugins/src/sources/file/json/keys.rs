//! The keys of a JSON file whose columns are not known yet.

use engine::{Error, Result};
use indexmap::IndexMap;
use serde::de::IgnoredAny;

use super::{Layout, Records, debezium};
use crate::sources::file::{blocks::Blocks, reading::Reading};

/// Every key that some object has, in the order in which they are met. Faults are left to the reading proper.
pub fn keys(reading: &Reading<'_>) -> Result<Vec<String>> {
    let blocks = Blocks::open(reading)?;
    blocks.check_head()?;
    let (layout, preamble) = Layout::of(blocks.head());
    let (tally, _) = blocks.read(preamble, layout.cut(), |block, rows| {
        for row in Records::new(&block, layout).map_while(Result::ok) {
            let text = &block.text[row.range];
            if rows.tally.names.is_empty() && debezium::is_event(text, reading.pass.shape) {
                return Err(Error::refused(
                    format!("{} holds Debezium's change events, in which no key can be checked", reading.input.name),
                    "start from an export of the table, and then give its source this file and `delta: after_delete`",
                ));
            }
            let object: IndexMap<String, IgnoredAny> = serde_json::from_str(text).unwrap_or_default();
            rows.tally.names.extend(object.into_keys());
        }
        Ok(())
    })?;
    Ok(tally.names.into_iter().collect())
}
