//! A serde `Deserializer` over a [`Node`]. The type that is asked for decides how a scalar is read.

use std::{borrow::Cow, fmt};

use chains::{Piece, Problem, RunId, Variables};
use serde::de::{
    self, DeserializeSeed, Deserializer, Error as _, Expected, IntoDeserializer, MapAccess, SeqAccess,
    Unexpected, Visitor, value::MapAccessDeserializer,
};

use super::node::{Entry, Kind, Node};

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    pub problem: Problem,
    /// The last key of the path is itself what is unknown.
    pub in_key: bool,
}

impl Error {
    fn at(self, key: impl ToString) -> Self {
        Self { problem: self.problem.at(key), ..self }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self { problem, in_key: false }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Problem::new(message.to_string()).into()
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "nothing".to_owned(),
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "a map".to_owned(),
            Unexpected::Str(text) => format!("`{text}`"),
            other => other.to_string(),
        };
        let expected = match expected.to_string() {
            name if name.starts_with("struct ") || name == "a map" => "a map of keys and values".to_owned(),
            name if name == "a string" => "text".to_owned(),
            name => name,
        };
        Self::custom(format!("expected {expected}, found {found}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        match expected.to_string() {
            name if name.contains("nonzero") => Self::custom("it must be 1 or more"),
            name if name.starts_with(['u', 'i']) => Self::custom(format!("{found} is out of range")),
            _ => Self::invalid_type(found, expected),
        }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Problem::unknown("key", key, known).into()
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Problem::unknown("value", value, known).into()
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing"))
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    node: &'a Node,
    /// Inside a `Template`, whose variables are bound later, as values.
    template: bool,
}

impl<'a> Reader<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self { node, template: false }
    }

    /// A scalar's text with `${env.NAME}` filled in.
    fn filled(self, text: &'a str) -> Result<Cow<'a, str>, Error> {
        if self.template || !text.contains("env.") {
            return Ok(text.into());
        }
        let variables = Variables::plain(RunId::default(), chrono::NaiveDate::MIN);
        let fill = |piece| match piece {
            Piece::Text(text) => Ok(text.to_owned()),
            Piece::Variable(name) if name.trim_start().starts_with("env.") => {
                variables.resolve(name).map(|value| value.to_string())
            }
            Piece::Variable(name) => Ok(format!("${{{name}}}")),
        };
        Ok(Piece::split(text)?.into_iter().map(fill).collect::<Result<String, _>>()?.into())
    }

    fn parsed<T: std::str::FromStr>(self, expected: &str) -> Result<T, Error> {
        let text = self.filled(self.node.text().ok_or_else(|| self.mismatch(&expected))?)?;
        text.trim().to_lowercase().replace('_', "").parse().map_err(|_| self.mismatch(&expected))
    }

    fn mismatch(self, expected: &dyn Expected) -> Error {
        let found = match &self.node.kind {
            Kind::Null | Kind::Dropped => Unexpected::Unit,
            Kind::Scalar(text) | Kind::Bare(text) => Unexpected::Str(text),
            Kind::List(_) => Unexpected::Seq,
            Kind::Map(_) => Unexpected::Map,
        };
        Error::invalid_type(found, expected)
    }

    fn entries(self) -> Entries<'a> {
        Entries { reader: self, rest: self.node.entries().iter(), current: None }
    }

    fn items(self, items: &'a [Node]) -> Items<'a> {
        Items { reader: self, rest: items.iter().enumerate() }
    }
}

macro_rules! numbers {
    ($visit:ident, $expected:literal: $($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.parsed($expected)?)
        })*
    };
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.kind {
            Kind::Null | Kind::Dropped => visitor.visit_unit(),
            Kind::Scalar(text) | Kind::Bare(text) => visitor.visit_str(&self.filled(text)?),
            Kind::List(items) => visitor.visit_seq(self.items(items)),
            Kind::Map(_) => visitor.visit_map(self.entries()),
        }
    }

    numbers!(visit_bool, "true or false": deserialize_bool);
    numbers!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    numbers!(visit_u64, "a whole number, 0 or more": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    numbers!(visit_f64, "a number": deserialize_f32 deserialize_f64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.node.kind, Kind::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        match name {
            "Json" => self.node.json().deserialize_newtype_struct("Json", visitor).map_err(Error::custom),
            _ => visitor.visit_newtype_struct(Self { template: self.template || name == "Template", ..self }),
        }
    }

    /// One value counts as a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.kind {
            Kind::Null | Kind::List(_) => visitor.visit_seq(self.items(self.node.items())),
            _ => visitor.visit_seq(self.items(std::slice::from_ref(self.node))).map_err(|mut error| {
                error.problem.path.drain(..error.problem.path.len().min(1));
                error
            }),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.kind {
            Kind::Null | Kind::Map(_) => visitor.visit_map(self.entries()),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.node.kind {
            Kind::Null | Kind::Map(_) => visitor.visit_map(self.entries()),
            _ => Err(self.mismatch(
                &format!("a map with keys such as `{}`", keys[..keys.len().min(3)].join("`, `")).as_str(),
            )),
        }
    }

    /// A word, or a map with one key.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        known: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let mismatch = || self.mismatch(&format!("one of `{}`", known.join("`, `")).as_str());
        match (self.node.text(), self.node.entries()) {
            (Some(word), _) => {
                let word = self.filled(word)?;
                let spelled = known.iter().find(|known| known.eq_ignore_ascii_case(&word));
                visitor.visit_enum(spelled.map_or(&*word, |word| word).into_deserializer()).map_err(
                    |error: Error| match spelled {
                        Some(word) => Error::custom(format!("`{word}` needs a value, as in {{{word}: …}}")),
                        None => error,
                    },
                )
            }
            (None, [_]) => visitor.visit_enum(MapAccessDeserializer::new(self.entries())),
            _ => Err(mismatch()),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier }
}

struct Items<'a> {
    reader: Reader<'a>,
    rest: std::iter::Enumerate<std::slice::Iter<'a, Node>>,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        let next = self.rest.find(|(_, node)| !matches!(node.kind, Kind::Dropped));
        next.map(|(index, node)| {
            seed.deserialize(Reader { node, ..self.reader }).map_err(|error| error.at(index))
        })
        .transpose()
    }
}

struct Entries<'a> {
    reader: Reader<'a>,
    rest: std::slice::Iter<'a, Entry>,
    current: Option<&'a Entry>,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.current = self.rest.find(|entry| !matches!(entry.value.kind, Kind::Dropped));
        let read = |entry: &Entry| {
            let key = seed.deserialize(entry.key.as_str().into_deserializer());
            key.map_err(|error: Error| Error { in_key: true, ..error.at(&entry.key) })
        };
        self.current.map(read).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let entry = self.current.ok_or_else(|| Error::custom("a value without a key"))?;
        seed.deserialize(Reader { node: &entry.value, ..self.reader }).map_err(|error| error.at(&entry.key))
    }
}
