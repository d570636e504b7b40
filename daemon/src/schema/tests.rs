//! Holds the table of keys against what the definitions' readers take.

use std::collections::BTreeSet;

use chains::{
    Problem,
    definition::{Calendar, ChainDef, StepDef},
};
use engine::definition::{ClusterDef, DtpDef, StorageDef, StoreDef};
use plugins::{connection::ConnectionDef, destinations::DestinationDef, sources::SourceDef, steps};
use serde_json::{Value, json};

use super::maps;
use crate::{
    alerts::Notifier,
    project::top_level_keys,
    yaml::{self, Node},
};

/// A reader that refuses this says what it would have taken.
const PROBE: &str = "zzzzzz";

type Read = fn(&Node, &mut Vec<Problem>);

fn reader_of(map: &str) -> Option<Read> {
    fn read<T: serde::de::DeserializeOwned>(node: &Node, problems: &mut Vec<Problem>) {
        yaml::read::<T>(node, problems);
    }
    Some(match map {
        "storage" => read::<StorageDef>,
        "cluster" => read::<ClusterDef>,
        "connection" => read::<ConnectionDef>,
        "source" => read::<SourceDef>,
        "store" => read::<StoreDef>,
        "destination" => read::<DestinationDef>,
        "dtp" => read::<DtpDef>,
        "chain" => read::<ChainDef>,
        "calendar" => read::<Calendar>,
        "notifier" => read::<Notifier>,
        "step" => |node, problems| {
            read::<StepDef>(node, problems);
            for step_type in steps::TYPES {
                yaml::read_with(node, problems, |keys| steps::read(step_type, keys));
            }
        },
        _ => return None,
    })
}

/// A place in a definition: its reader, and the keys that lead there.
#[derive(Clone)]
struct Place(Read, Vec<&'static str>);

impl Place {
    fn takes(&self, probe: Value) -> BTreeSet<String> {
        let (value, mut problems) =
            (self.1.iter().rfold(probe, |value, key| json!({*key: value})), Vec::new());
        self.0(&Node::from_json(&value.to_string()).unwrap(), &mut problems);
        let unknown = problems.into_iter().filter_map(|problem| problem.unknown);
        unknown.filter(|unknown| unknown.name == PROBE).flat_map(|unknown| unknown.known).collect()
    }

    fn under(&self, key: &'static str) -> Self {
        Self(self.0, [&self.1[..], &[key]].concat())
    }

    /// Adds the maps that it has met to `seen`.
    fn check(&self, form: &'static str, seen: &mut BTreeSet<&'static str>) {
        for form in form.split(" or ") {
            match form.split_once(' ').unwrap_or((form, "")) {
                ("list" | "array", item) => self.check(item, seen),
                ("map", value) => self.under("name").check(value, seen),
                ("fields", _) => self.under("name").check("field", seen),
                ("condition", _) => self.check("range", seen),
                ("one", words) => {
                    let listed: BTreeSet<_> = words.split(' ').map(str::to_owned).collect();
                    assert_eq!(listed, self.takes(PROBE.into()), "the values of {:?} in keys.txt", self.1);
                }
                // Whatever has a choice of words or of keys must list them.
                ("text" | "bool" | "count" | "any" | "like", _) => {
                    assert_eq!(
                        self.takes(PROBE.into()),
                        BTreeSet::new(),
                        "the values of {:?} in keys.txt",
                        self.1
                    );
                }
                (name, _) if seen.insert(name) => {
                    let place = reader_of(name).map_or_else(|| self.clone(), |read| Self(read, Vec::new()));
                    let (_, keys) = maps().find(|(own, _)| *own == name).unwrap();
                    let listed: BTreeSet<_> = keys.iter().map(|key| key.name.replace('!', "")).collect();
                    let taken = match name {
                        "project" => top_level_keys().map(str::to_owned).collect(),
                        _ => place.takes(json!({PROBE: 1})),
                    };
                    assert_eq!(listed, taken, "the keys of [{name}] in keys.txt");
                    keys.iter()
                        .for_each(|key| place.under(key.name.trim_end_matches('!')).check(key.form, seen));
                }
                _ => {}
            }
        }
    }
}

#[test]
fn the_schema_has_every_key_and_every_choice_and_no_other() {
    let mut seen = BTreeSet::new();
    Place(|_, _| {}, Vec::new()).check("project", &mut seen);
    assert_eq!(seen, maps().map(|(name, _)| name).collect());
}
