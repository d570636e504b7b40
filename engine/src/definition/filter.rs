//! A filter: one condition for each field.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de::Error};

use super::forms::Forms;
use crate::variables::Template;

pub type FilterDef = IndexMap<String, ConditionDef>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ConditionDef {
    Null,
    Value(Template),
    AnyOf(Vec<ConditionDef>),
    /// Both ends are inclusive.
    Range {
        from: Option<Template>,
        to: Option<Template>,
    },
    Not(Box<ConditionDef>),
    /// The values that a query gives.
    Sql(Template),
}

impl ConditionDef {
    /// Whether the values it selects can differ from run to run.
    pub fn moves(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Value(value) => value.moves(),
            Self::AnyOf(conditions) => conditions.iter().any(Self::moves),
            Self::Range { from, to } => from.iter().chain(to).any(Template::moves),
            Self::Not(condition) => condition.moves(),
            Self::Sql(_) => true,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConditionMap {
    from: Option<Template>,
    to: Option<Template>,
    #[serde(default, deserialize_with = "present")]
    not: Option<Box<ConditionDef>>,
    sql: Option<Template>,
}

/// Keeps `not: null` apart from no `not` at all.
fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Box<ConditionDef>>, D::Error> {
    Box::deserialize(value).map(Some)
}

impl Forms for ConditionDef {
    const EXPECTED: &'static str = "a value, a list, {from: …, to: …}, {not: …} or {sql: …}";

    fn scalar<E: Error>(text: &str) -> Result<Self, E> {
        Ok(Self::Value(Template(text.to_owned())))
    }

    fn null<E: Error>() -> Result<Self, E> {
        Ok(Self::Null)
    }

    fn list<'de, D: Deserializer<'de>>(list: D) -> Result<Self, D::Error> {
        Vec::deserialize(list).map(Self::AnyOf)
    }

    fn map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        let ConditionMap { from, to, not, sql } = ConditionMap::deserialize(map)?;
        match (from.is_some() || to.is_some(), not, sql) {
            (true, None, None) => Ok(Self::Range { from, to }),
            (false, Some(condition), None) => Ok(Self::Not(condition)),
            (false, None, Some(query)) => Ok(Self::Sql(query)),
            _ => Err(Error::custom("a condition has either `from` and `to`, or `not`, or `sql`")),
        }
    }
}

impl<'de> Deserialize<'de> for ConditionDef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::any(deserializer)
    }
}
