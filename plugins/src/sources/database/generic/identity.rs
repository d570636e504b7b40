//! The fields by which a delta knows a row again.

use engine::Error;
use serde::{Deserialize, Serialize};

use crate::sources::{SourceDef, database::layout::Layout};

/// What a position says of the hashes that are kept with it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Remembered {
    /// The names of the fields that were hashed.
    pub fields: Vec<String>,
    /// Whether an edited row would have another hash, and be counted again.
    pub is_fragile: bool,
    /// The highest tick that an edit of one of those rows may have. A row with no stamp may get any.
    pub newest: Option<i64>,
}

pub struct Identity {
    /// Today's.
    pub fields: Vec<usize>,
    /// Other ways in which a row may have been hashed before.
    pub former: Vec<Vec<usize>>,
    is_fragile: bool,
}

impl Identity {
    /// An edit must come through where rows overwrite, and must not count again where they add up.
    pub fn new(def: &SourceDef, layout: &Layout<'_>, stamp: usize, before: &Remembered) -> Self {
        let all = (0..layout.shape.fields.len()).collect();
        if layout.shape.process.sends_after_images() {
            return Self { fields: all, former: Vec::new(), is_fragile: false };
        }
        let places = |names: &mut dyn Iterator<Item = &String>| -> Vec<usize> {
            names.filter_map(|name| layout.field(name)).collect()
        };
        let key = def.key.as_ref().map_or_else(|| layout.key.clone(), |key| places(&mut key.iter()));
        let but_stamp = |fields: &[usize]| -> Vec<usize> {
            fields.iter().copied().filter(|field| *field != stamp).collect()
        };
        let fields = if key.is_empty() { all } else { [but_stamp(&key), vec![stamp]].concat() };
        // NULL adds nothing to a hash, so a row that had no stamp has the hash of its other fields.
        let old = places(&mut before.fields.iter());
        let mut former = vec![but_stamp(&old), old];
        former.retain(|other| !other.is_empty() && *other != fields);
        Self { fields, former, is_fragile: key.is_empty() }
    }

    pub fn remembered(&self, layout: &Layout<'_>, newest: Option<i64>) -> Remembered {
        let name = |&field: &usize| Some(layout.shape.fields.get_index(field)?.0.clone());
        Remembered {
            fields: self.fields.iter().filter_map(name).collect(),
            is_fragile: self.is_fragile,
            newest,
        }
    }
}

pub fn edited_or_new(layout: &Layout<'_>) -> Error {
    let (name, origin) = (&layout.shape.name, &layout.origin);
    Error::refused(
        format!(
            "a row of {origin} that was loaded has changed or gone, and with no key `{name}` cannot tell \
             it from a new one, so it could be counted twice"
        ),
        format!(
            "give the source a `key` and take the edit back for one load; or run `deltachain reset-delta \
             {name}` and empty its stores with a `delete` step"
        ),
    )
}
