//! The keys of a JSON file whose columns are not known yet.

use std::collections::HashMap;

use engine::{FieldType, Result};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::de::IgnoredAny;

use super::{Layout, Records, debezium, schema::declared_types};
use crate::sources::file::{blocks::Blocks, reading::Reading};

#[derive(Default)]
pub struct Keys {
    /// Every key that some object has, in the order in which they are met. Of change events, those of their images.
    pub names: Vec<String>,
    /// What the schemas of change events declare.
    pub types: HashMap<String, FieldType>,
    pub has_events: bool,
}

/// Faults are left to the reading proper.
pub fn keys(reading: &Reading<'_>) -> Result<Keys> {
    let blocks = Blocks::open(reading)?;
    blocks.check_head()?;
    let (layout, preamble) = Layout::of(blocks.head());
    let has_events = layout.has_events(&blocks.head()[preamble..], reading.pass.shape);
    let types = Mutex::new(HashMap::new());
    let (tally, _) = blocks.read(preamble, layout.cut(), |block, rows| {
        let mut last_schema = None;
        for row in Records::new(&block, layout).map_while(Result::ok) {
            let text = &block.text[row.range];
            let (schema, objects) = if has_events { debezium::parts(text) } else { (None, vec![text]) };
            if let Some(schema) = schema.filter(|schema| last_schema.replace(*schema) != Some(*schema)) {
                types.lock().extend(declared_types(schema));
            }
            for object in objects {
                let object: IndexMap<String, IgnoredAny> = serde_json::from_str(object).unwrap_or_default();
                rows.tally.names.extend(object.into_keys());
            }
        }
        Ok(())
    })?;
    Ok(Keys { names: tally.names.into_iter().collect(), types: types.into_inner(), has_events })
}
