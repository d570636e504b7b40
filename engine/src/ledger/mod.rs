//! All that the catalog says of one PSA or store, in one version.

mod outbox;
mod position;
mod replaces;
mod replacing;
mod request;
mod rewinding;
mod shape;

use std::collections::BTreeMap;

use hashbrown::HashMap;
use itertools::Itertools;
pub use outbox::{Outbox, Shipped};
pub use position::{Position, Rewind};
pub use replaces::{Among, Replaces};
pub use request::{Cleaned, Deleted, Origin, Part, Place, Reading, Receipt, Request, Span, Status};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use shape::Shape;

use crate::{
    catalog::{Horizon, Record, RecordKey, RecordKind},
    error::{Error, Result},
    ids::{ObjectId, RequestId, SetId},
};

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    pub id: ObjectId,
    /// For messages.
    pub name: String,
    pub head: Head,
    pub requests: BTreeMap<RequestId, Request>,
    pub log: BTreeMap<RequestId, LogEntry>,
    /// What a source has noted, such as the files that it has loaded.
    pub marks: BTreeMap<String, String>,
    pub horizon: Horizon,
    /// The records as they were read, to tell what has changed.
    stored: HashMap<RecordKey, String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Head {
    pub shape: Option<Shape>,
    /// A number from the last rebuild that changed the shape, and so ended the old change log.
    pub generation: RequestId,
    /// The fold of the applied parts.
    pub active: SetId,
    /// Of a source whose delta is initialised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// Whether a source has forgotten its files, and has loaded none since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_reset: bool,
    /// How many keys have been read only because the active data is in no order.
    #[serde(default)]
    pub read_in_vain: u64,
    /// A destination's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outbox: Option<Outbox>,
}

/// The net change of one reconciliation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogEntry {
    /// Each segment has one mode, and X and R come first.
    pub images: SetId,
    pub before: SetId,
    pub after: SetId,
}

impl Ledger {
    pub fn from_records(id: ObjectId, horizon: Horizon, records: Vec<Record>) -> Result<Self> {
        let mut ledger = Self { name: id.to_string(), id, horizon, ..Self::default() };
        for Record { key, body } in records {
            match key.0 {
                RecordKind::Head => ledger.head = parse(&body)?,
                RecordKind::Request => drop(ledger.requests.insert(parse(&key.1)?, parse(&body)?)),
                RecordKind::LogEntry => drop(ledger.log.insert(parse(&key.1)?, parse(&body)?)),
                RecordKind::Mark => drop(ledger.marks.insert(key.1.clone(), body.clone())),
            }
            ledger.stored.insert(key, body);
        }
        Ok(ledger)
    }

    pub fn is_used(&self) -> bool {
        !self.requests.is_empty()
            || !self.marks.is_empty()
            || self.head.position.is_some()
            || self.head.outbox.is_some()
    }

    /// The records that differ from those that were read. `None` is a removal.
    pub fn changes(&self) -> Result<Vec<(RecordKey, Option<String>)>> {
        let mut now = HashMap::with_capacity(self.stored.len() + 4);
        if self.is_used() {
            now.insert((RecordKind::Head, String::new()), write(&self.head)?);
        }
        for (id, request) in &self.requests {
            now.insert((RecordKind::Request, id.to_string()), write(request)?);
        }
        for (id, entry) in &self.log {
            now.insert((RecordKind::LogEntry, id.to_string()), write(entry)?);
        }
        now.extend(self.marks.iter().map(|(key, value)| ((RecordKind::Mark, key.clone()), value.clone())));

        let removed = self.stored.keys().filter(|key| !now.contains_key(*key)).map(|key| (key.clone(), None));
        let mut changes = removed.collect_vec();
        changes.extend(
            now.into_iter()
                .filter(|(key, body)| self.stored.get(key) != Some(body))
                .map(|(key, body)| (key, Some(body))),
        );
        Ok(changes)
    }

    /// Every list of segments that it refers to.
    pub fn sets(&self) -> impl Iterator<Item = SetId> {
        let logged = self.log.values().flat_map(|entry| [entry.images, entry.before, entry.after]);
        let requested = self.requests.values().flat_map(|request| &request.parts).flat_map(Part::sets);
        logged
            .chain(requested)
            .chain(self.memos())
            .chain(self.head.outbox.iter().flat_map(Outbox::shipments).map(|shipped| shipped.rows))
            .chain([self.head.active])
            .filter(|set| *set != SetId::EMPTY)
    }

    /// `id` is one of its requests.
    pub fn request_mut(&mut self, id: RequestId) -> &mut Request {
        self.requests.get_mut(&id).unwrap_or_else(|| unreachable!("request {id} is in the ledger"))
    }

    /// The parts of the requests that `wanted` picks, in order.
    pub fn parts(&self, wanted: impl Fn(&Request) -> bool) -> Vec<(&Request, &Part)> {
        let requests = self.requests.values().filter(|request| wanted(request));
        let parts = requests.flat_map(|request| request.parts.iter().map(move |part| (request, part)));
        parts.sorted_by(|(_, a), (_, b)| a.place.cmp(&b.place)).collect()
    }

    /// The parts that a PSA or a staging store offers to DTPs, in order.
    pub fn deliveries(&self) -> Vec<(&Request, &Part)> {
        let mut parts = self.parts(|request| request.is_live() && request.holds_rows());
        let is_gone = |part: &Part| matches!(part.receipt, Receipt::Delivery { edition: None, .. });
        parts.retain(|(_, part)| !part.receipt.is_passed() && !is_gone(part));
        parts
    }

    pub fn base(&self) -> Option<&Request> {
        self.requests.values().rfind(|request| matches!(request.origin, Origin::Base { .. }))
    }

    /// The requests of a DTP since the store was last emptied; with `once`, all of them.
    pub fn requests_of<'a>(&'a self, dtp: &'a ObjectId, once: bool) -> impl Iterator<Item = &'a Request> {
        let empties = |request: &&Request| {
            request.is_deletion() && request.is_live() && request.selection.is_everything()
        };
        let emptied = self.requests.values().rfind(empties).filter(|_| !once).map(|request| request.id);
        self.requests.values().filter(move |request| request.dtp() == Some(dtp) && Some(request.id) > emptied)
    }

    /// The newest entry of the change log, also if it has been cleaned up.
    pub fn last_entry(&self) -> RequestId {
        self.log.keys().next_back().copied().unwrap_or(self.horizon.log)
    }
}

impl Request {
    /// Whether its receipts count, so that its DTP does not fetch the same again.
    pub fn has_fetched(&self, once: bool) -> bool {
        self.deleted.is_none() || once && self.deleted == Some(Deleted::ByHand)
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(Error::from)
}

fn write(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(Error::from)
}
