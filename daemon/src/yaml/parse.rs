//! From text to a tree.
//!
//! serde_yaml tells no positions, but lends out slices of its input, whose addresses do. It also turns
//! `1.10` into a number unless asked for text, so a first pass finds the shape and a second asks for text.

use std::{cell::Cell, collections::HashMap, fmt};

use chains::Problem;
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, Visitor};

use super::{
    node::{Entry, Kind, Node},
    traps,
};

/// Aliases count with all that they stand for.
const MAX_NODES: usize = 1_000_000;
/// A scalar counts once more for each of this many bytes.
const BYTES_A_NODE: usize = 64;
/// So many missing quotes are reported before the rest of the file is given up.
const MAX_TRAPS: usize = 20;

/// Something wrong in the text of a file.
#[derive(Debug, Clone)]
pub struct Fault {
    pub line: usize,
    pub column: usize,
    /// Its path is empty, unless the fault spoils only that part of the tree.
    pub problem: Problem,
}

#[derive(Debug, Clone, Default)]
pub struct Document {
    /// `None` if the text cannot be read.
    pub root: Option<Node>,
    pub faults: Vec<Fault>,
    pub text: String,
}

impl Document {
    pub fn parse(text: &str) -> Self {
        let mut document =
            Self { text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), ..Self::default() };
        for _ in 0..MAX_TRAPS {
            let trap = match tree(&document.text) {
                Ok(mut root) => match traps::secret_split_at_comma(&root, &document.text)
                    .or_else(|| traps::split_at_comma(&root, &document.text))
                {
                    Some(trap) => trap,
                    None => {
                        document.tidy(&mut root, &mut Vec::new());
                        document.root = Some(root);
                        break;
                    }
                },
                Err((at, message)) => match traps::variable_in_braces(&document.text, at) {
                    Some(trap) => trap,
                    None => {
                        document.fault(at, traps::explain(&document.text, at, &message));
                        break;
                    }
                },
            };
            // Going on with the quotes put in finds the faults behind this one.
            let (quoted, problem) = traps::quote(&document.text, trap.clone());
            document.fault(trap.start, problem);
            document.text.replace_range(trap, &quoted);
        }
        document
    }

    /// Line and column, from 1.
    pub fn position(&self, at: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(at)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        (before.matches('\n').count() + 1, line.chars().count() + 1)
    }

    fn fault(&mut self, at: usize, problem: Problem) {
        let (line, column) = self.position(at);
        self.faults.push(Fault { line, column, problem });
    }

    /// Reports repeated keys, and puts the entries of a `<<` in its place.
    fn tidy(&mut self, node: &mut Node, path: &mut Vec<String>) {
        match &mut node.kind {
            Kind::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    path.push(index.to_string());
                    self.tidy(item, path);
                    path.pop();
                }
            }
            Kind::Map(entries) => {
                let (mut seen, mut merged) = (HashMap::<_, Option<usize>>::new(), Vec::new());
                for mut entry in std::mem::take(entries) {
                    path.push(entry.key.clone());
                    self.tidy(&mut entry.value, path);
                    if entry.key == "<<" && entry.value.text().is_none() {
                        merged.extend(
                            entry.value.items().iter().chain([&entry.value]).flat_map(Node::entries).cloned(),
                        );
                    } else if let Some(first) = seen.get(&entry.key) {
                        if self.faults.len() < 100 {
                            let line = self.position(first.unwrap_or_default()).0;
                            let problem = Problem::new(format!("the key `{}` is repeated", entry.key)).help(
                                format!("it is first given on line {line}; join the two, or remove one"),
                            );
                            self.fault(
                                entry.at.unwrap_or_default(),
                                Problem { path: path.clone(), ..problem },
                            );
                        }
                    } else {
                        seen.insert(entry.key.clone(), entry.at);
                        entries.push(entry);
                    }
                    path.pop();
                }
                entries.extend(
                    merged.into_iter().filter(|entry| seen.insert(entry.key.clone(), None).is_none()),
                );
            }
            _ => {}
        }
    }
}

/// An error is its offset and its message.
fn tree(text: &str) -> Result<Node, (usize, String)> {
    if let Some(at) = traps::too_deep(text) {
        return Err((at, "recursion limit exceeded".to_owned()));
    }
    let lacks_text = Cell::new(false);
    let pass = |shape| {
        let seed = Seed { text, shape, budget: &Cell::new(MAX_NODES), lacks_text: &lacks_text };
        seed.deserialize(serde_yaml::Deserializer::from_str(text))
            .map_err(|error| (error.location().map_or(0, |location| location.index()), error.to_string()))
    };
    let shape = pass(None)?;
    if lacks_text.get() { pass(Some(&shape)) } else { Ok(shape) }
}

#[derive(Clone, Copy)]
struct Seed<'a> {
    text: &'a str,
    /// What the first pass found here.
    shape: Option<&'a Node>,
    budget: &'a Cell<usize>,
    lacks_text: &'a Cell<bool>,
}

impl Seed<'_> {
    fn node<E: Error>(self, at: Option<usize>, kind: Kind) -> Result<Node, E> {
        let node = Node { at, kind };
        let left = self.budget.get().checked_sub(1 + node.text().map_or(0, str::len) / BYTES_A_NODE);
        self.budget.set(left.ok_or_else(|| E::custom("repetition limit exceeded"))?);
        Ok(node)
    }

    fn scalar<E: Error>(self, at: Option<usize>, text: &str) -> Result<Node, E> {
        let bare = matches!(self.shape, Some(Node { kind: Kind::Bare(_), .. }));
        self.node(at, if bare { Kind::Bare } else { Kind::Scalar }(text.to_owned()))
    }

    fn bare<E: Error>(self) -> Result<Node, E> {
        self.lacks_text.set(true);
        self.node(None, Kind::Bare(String::new()))
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Node, D::Error> {
        if self.shape.is_some_and(|shape| shape.text().is_some()) {
            yaml.deserialize_str(self)
        } else {
            yaml.deserialize_any(self)
        }
    }
}

macro_rules! bare {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E: Error>(self, _: $type) -> Result<Node, E> {
            self.bare()
        })*
    };
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    bare!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E: Error>(self) -> Result<Node, E> {
        self.node(None, Kind::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Node, E> {
        self.scalar(None, text)
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Node, E> {
        self.scalar(text.as_ptr().addr().checked_sub(self.text.as_ptr().addr()), text)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Node, A::Error> {
        Err(Error::custom("a value that begins with `!` needs quotes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let (mut items, mut shapes) = (Vec::new(), self.shape.into_iter().flat_map(Node::items));
        while let Some(item) = list.next_element_seed(Seed { shape: shapes.next(), ..self })? {
            items.push(item);
        }
        self.node(items.first().and_then(|item| item.at), Kind::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let (mut entries, mut shapes) = (Vec::new(), self.shape.into_iter().flat_map(Node::entries));
        let as_text = Node { at: None, kind: Kind::Scalar(String::new()) };
        while let Some(key) = map.next_key_seed(Seed { shape: Some(&as_text), ..self })? {
            let value =
                map.next_value_seed(Seed { shape: shapes.next().map(|entry| &entry.value), ..self })?;
            entries.push(Entry { key: key.text().unwrap_or_default().to_owned(), at: key.at, value });
        }
        self.node(entries.first().and_then(|entry| entry.at), Kind::Map(entries))
    }
}
