//! Reads a definition from a tree and finds all its faults, where serde alone would stop at the first.

use std::borrow::Cow;

use chains::Problem;
use serde::de::DeserializeOwned;

use super::{
    node::{Kind, Node},
    reader::{Error, Reader},
};
use crate::suggest::closest;

const MAX_FAULTS: usize = 25;

pub fn read<T: DeserializeOwned>(node: &Node, problems: &mut Vec<Problem>) -> Option<T> {
    read_with(node, problems, |reader| T::deserialize(reader))
}

/// After each fault it tries again: a misspelt key as it was meant, anything else left out. A value comes
/// back if only keys were wrong, so that it can be checked further.
pub fn read_with<T>(
    node: &Node,
    problems: &mut Vec<Problem>,
    read: impl Fn(Reader) -> Result<T, Error>,
) -> Option<T> {
    let (mut node, mut dropped, mut whole) = (Cow::Borrowed(node), Vec::<Vec<String>>::new(), true);
    let mut renamed = Vec::<(Vec<String>, String)>::new();
    for _ in 0..MAX_FAULTS {
        let Error { mut problem, in_key } = match read(Reader::new(&node)) {
            Ok(value) => return whole.then_some(value),
            Err(error) => error,
        };
        let path = problem.path.clone();
        let meant = problem.unknown.as_deref().filter(|_| in_key).and_then(closest).map(str::to_owned);
        if !dropped.iter().any(|gone| gone.starts_with(&path)) {
            for (new, written) in renamed.iter().rev().filter(|(new, _)| path.starts_with(new)) {
                problem.path[new.len() - 1].clone_from(written);
            }
            problems.push(problem);
        }
        let (key, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(node.to_mut(), |node, key| node.child_mut(key))?;
        match (
            meant.filter(|meant| parent.entries().iter().all(|entry| entry.key != *meant)),
            &mut parent.kind,
        ) {
            (Some(meant), Kind::Map(entries)) => {
                renamed.push(([parents, std::slice::from_ref(&meant)].concat(), key.clone()));
                entries.iter_mut().find(|entry| entry.key == *key)?.key = meant;
            }
            _ => {
                parent.child_mut(key)?.kind = Kind::Dropped;
                whole &= in_key;
                dropped.push(path);
            }
        }
    }
    None
}
