//! A YAML value with its place in the file.

use chains::Unknown;
use serde::{Serialize, Serializer};

use crate::suggest::closest;

#[derive(Debug, Clone, Default)]
pub struct Node {
    /// The offset in the file's text, where it is known.
    pub at: Option<usize>,
    pub kind: Kind,
}

#[derive(Debug, Clone, Default)]
pub enum Kind {
    #[default]
    Null,
    /// As it was typed: `0010` and `1.10` are no numbers yet.
    Scalar(String),
    /// An unquoted number or truth value, for the few readers that have no type to go by.
    Bare(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
    /// Reported as wrong, and passed over from then on.
    Dropped,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub at: Option<usize>,
    pub value: Node,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text) | Kind::Bare(text) => Some(text),
            _ => None,
        }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Kind::List(items) = &self.kind { items } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.child(key).map(|(_, node)| node)
    }

    /// The child with this key or index, and the place of its key.
    fn child(&self, key: &str) -> Option<(Option<usize>, &Self)> {
        match &self.kind {
            Kind::List(items) => items.get(key.parse::<usize>().ok()?).map(|item| (item.at, item)),
            Kind::Map(entries) => {
                let entry = entries.iter().find(|entry| entry.key == key);
                let entry =
                    entry.or_else(|| entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key)))?;
                Some((entry.at, &entry.value))
            }
            _ => None,
        }
    }

    pub(super) fn child_mut(&mut self, key: &str) -> Option<&mut Self> {
        match &mut self.kind {
            Kind::List(items) => items.get_mut(key.parse::<usize>().ok()?),
            Kind::Map(entries) => {
                entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.value)
            }
            _ => None,
        }
    }

    /// Follows `path` as far as it leads: the last known place on the way, and the node that it ends at.
    pub fn follow(&self, path: &[String]) -> (Option<usize>, &Self) {
        let (mut at, mut node) = (None, self);
        for key in path {
            // A misspelt key is read as it was meant, and its value's problems come under that name.
            let misspelt = || {
                let known = node.entries().iter().map(|entry| entry.key.clone()).collect();
                node.child(closest(&Unknown { name: key.clone(), known })?)
            };
            let Some((place, child)) = node.child(key).or_else(misspelt) else { break };
            (at, node) = (place.or(at), child);
        }
        (at, node)
    }

    /// The text of every scalar in it.
    pub fn scalars(&self) -> Vec<&str> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(node) = pending.pop() {
            found.extend(node.text());
            pending.extend(node.items().iter().chain(node.entries().iter().map(|entry| &entry.value)));
        }
        found
    }
}

/// Tagged, so that it reads back the same: a bare scalar is a map with one empty key.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.kind {
            Kind::Null | Kind::Dropped => serializer.serialize_unit(),
            Kind::Scalar(text) => serializer.serialize_str(text),
            Kind::Bare(text) => serializer.collect_map([("", text)]),
            Kind::List(items) => serializer.collect_seq(items),
            Kind::Map(entries) => {
                serializer.collect_map(entries.iter().map(|entry| (&entry.key, &entry.value)))
            }
        }
    }
}

impl Node {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Reads what [`Self::to_json`] wrote.
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        use serde_json::value::RawValue;
        let kind = match json.as_bytes().first() {
            Some(b'"') => Kind::Scalar(serde_json::from_str(json)?),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(json)?;
                Kind::List(items.iter().map(|item| Self::from_json(item.get())).collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let entries: indexmap::IndexMap<String, &RawValue> = serde_json::from_str(json)?;
                let entry = |(key, value): (&String, &&RawValue)| {
                    Ok(Entry { key: key.clone(), at: None, value: Self::from_json(value.get())? })
                };
                match entries.get("") {
                    Some(bare) => Kind::Bare(serde_json::from_str(bare.get())?),
                    None => Kind::Map(entries.iter().map(entry).collect::<serde_json::Result<_>>()?),
                }
            }
            _ => Kind::Null,
        };
        Ok(Self { at: None, kind })
    }
}

impl Node {
    /// For settings that are passed on as JSON. A bare scalar is a number only if that loses no character.
    pub(super) fn json(&self) -> serde_json::Value {
        use serde_json::Value;
        match &self.kind {
            Kind::Null | Kind::Dropped => Value::Null,
            Kind::Scalar(text) => text.as_str().into(),
            Kind::Bare(text) => {
                let typed =
                    serde_json::from_str::<Value>(text).ok().filter(|value| format!("{value}") == *text);
                typed.unwrap_or_else(|| text.as_str().into())
            }
            Kind::List(items) => items.iter().map(Self::json).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.json())).collect()
            }
        }
    }
}
