//! The databases that sources read and destinations write. No message from here holds a password.

mod names;
pub mod postgres;
mod schema;
pub mod sqlite;

use std::{path::Path, sync::atomic::AtomicBool};

use engine::{Problem, Result, Unknown};
use indexmap::IndexMap;
pub use names::{TableName, literal, quote};
pub use schema::{Column, Relation, Schema};
use serde::Deserialize;
use twox_hash::XxHash3_128;

/// A connection as users write it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConnectionDef {
    url: String,
    /// Spares a password the escapes that it would need in the URL.
    password: Option<String>,
    /// The name of its replication slot and publication.
    slot: Option<SlotName>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct SlotName(String);

impl SlotName {
    const LONGEST: usize = 63;

    fn allows(letter: char) -> bool {
        matches!(letter, 'a'..='z' | '0'..='9' | '_')
    }

    /// Projects on one server must not share a slot.
    fn of(connection: &str, root: &Path) -> Self {
        let owner = XxHash3_128::oneshot(root.join(connection).as_os_str().as_encoded_bytes()) as u32;
        let name: String = connection.chars().filter(|letter| Self::allows(*letter)).take(40).collect();
        Self(format!("deltachain_{name}_{owner:08x}"))
    }
}

impl TryFrom<String> for SlotName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match (1..=Self::LONGEST).contains(&name.len()) && name.chars().all(Self::allows) {
            true => Ok(Self(name)),
            false => Err("a slot's name has up to 63 small letters, digits and underscores"),
        }
    }
}

/// Where a database is. Nothing is opened until it is used.
#[derive(Clone)]
pub enum Connection {
    Postgres(Box<postgres::Server>),
    Sqlite(sqlite::File),
}

impl Connection {
    /// For a URL that no project has named. A relative path starts at `root`.
    pub fn from_url(url: &str, root: &Path) -> Result<Self, Problem> {
        Self::new("the database", &ConnectionDef { url: url.to_owned(), password: None, slot: None }, root)
    }

    /// Messages call it `label`.
    fn new(label: &str, def: &ConnectionDef, root: &Path) -> Result<Self, Problem> {
        let (scheme, rest) = def.url.trim().split_once(':').unwrap_or_default();
        match (scheme.to_lowercase().as_str(), rest.strip_prefix("//")) {
            ("postgres" | "postgresql", Some(rest)) => {
                let server = postgres::Server::parse(label, rest, def.password.as_deref(), root)?;
                Ok(Self::Postgres(Box::new(server)))
            }
            ("sqlite", _) if def.password.is_some() => {
                Err(Problem::new("SQLite has no passwords").help("leave `password` out"))
            }
            ("sqlite", path) => sqlite::File::new(label, path.unwrap_or(rest), root).map(Self::Sqlite),
            _ => Err(Problem::new("this is no URL of a PostgreSQL or SQLite database")
                .help("write postgres://USER:PASSWORD@HOST:5432/DATABASE or sqlite://PATH")),
        }
    }

    /// The tables that may be read, without those of the system, by name.
    pub fn tables(&self) -> Result<Vec<(TableName, Schema)>> {
        match self {
            Self::Postgres(server) => server.connect(postgres::Purpose::Reading, &NEVER)?.tables(),
            Self::Sqlite(file) => file.open(sqlite::Access::Read)?.tables(),
        }
    }

    pub fn describe(&self, relation: &Relation) -> Result<Schema> {
        match self {
            Self::Postgres(server) => server.connect(postgres::Purpose::Reading, &NEVER)?.describe(relation),
            Self::Sqlite(file) => file.open(sqlite::Access::Read)?.describe(relation),
        }
    }
}

/// For work that nobody cancels.
pub static NEVER: AtomicBool = AtomicBool::new(false);

/// A project's connections. One whose definition has a fault is known, and cannot be used.
#[derive(Clone, Default)]
pub struct Connections(IndexMap<String, (Option<Connection>, SlotName)>);

impl Connections {
    pub fn build(definitions: &IndexMap<String, ConnectionDef>, root: &Path) -> (Self, Vec<Problem>) {
        let (mut connections, mut problems) = (IndexMap::new(), Vec::new());
        for (name, def) in definitions {
            let connection = Connection::new(&format!("connection `{name}`"), def, root)
                .map_err(|problem| problems.push(problem.under(&["connections", name, "url"])));
            let slot = def.slot.clone().unwrap_or_else(|| SlotName::of(&name.to_lowercase(), root));
            connections.insert(name.to_lowercase(), (connection.ok(), slot));
        }
        (Self(connections), problems)
    }

    pub fn get(&self, name: &str) -> Result<&Connection, Problem> {
        match self.0.get(&name.to_lowercase()) {
            Some((Some(connection), _)) => Ok(connection),
            Some((None, _)) => Err(Problem::new(format!("the connection `{name}` has errors"))),
            None => Err(Problem::new(format!("there is no connection `{name}`"))
                .help("define it under `connections`, with its `url`")),
        }
        .map_err(|problem| problem.unknown(Unknown::new(name, self.0.keys())))
    }

    /// The name for a new replication slot of a connection.
    pub fn slot(&self, name: &str) -> String {
        self.0.get(&name.to_lowercase()).map(|(_, slot)| slot.0.clone()).unwrap_or_default()
    }

    pub fn is_usable(&self, name: &str) -> bool {
        self.get(name).is_ok()
    }

    /// What must be masked wherever a step's output is kept.
    pub fn passwords(&self) -> impl Iterator<Item = String> {
        self.0.values().filter_map(|(connection, _)| match connection {
            Some(Connection::Postgres(server)) => server.password(),
            _ => None,
        })
    }
}
