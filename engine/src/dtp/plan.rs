//! What a run of a DTP is to fetch.

use itertools::Itertools;

use super::{
    feed::Feed,
    route::{Job, Route},
};
use crate::{
    definition::{Init, Read, RequestChoice, Which},
    error::{Error, Result},
    ids::RequestId,
    ledger::{Reading, Receipt, Replaces, Request},
    model::Dtp,
    selection::Selection,
    snapshot::Object,
    storage::Segment,
};

/// Where the chain has a `delete_previous` step for the DTP.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DeletePrevious {
    #[default]
    Nowhere,
    /// The DTP's requests replace earlier ones in their own commit.
    Before(Which),
    /// That step will replace them.
    After(Which),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Fetch,
    /// To count what waits as fetched, without reading it.
    Mark,
    /// To fetch all that waits and, from a change log, to start over.
    Rebuild,
}

pub struct Order {
    pub intent: Intent,
    pub delete_previous: DeletePrevious,
    /// The DTP's filter, resolved.
    pub selection: Selection,
}

#[derive(Default)]
pub struct Plan {
    pub consignments: Vec<Consignment>,
    pub notes: Vec<String>,
}

/// What becomes one request of the target.
#[derive(Default)]
pub struct Consignment {
    pub selection: Selection,
    pub full: bool,
    pub jobs: Vec<Job>,
    /// Set where it takes over from earlier requests that held the same data.
    pub supersedes: Vec<Replaces>,
}

impl Route<'_> {
    /// For a DTP from a view, the one job's feeds are left to the caller.
    pub fn plan(&self, target: &Object, order: &Order) -> Result<Plan> {
        if self.source.table.delivers() {
            self.plan_deliveries(target, order)
        } else if self.dtp.follows_log() {
            self.plan_spans(target, order)
        } else {
            let selection = order.selection.clone();
            let siblings = self.snapshot.context.model.dtps_into(&target.name);
            let looks_up = siblings
                .filter(|dtp| dtp.source.name == self.source.name)
                .any(|dtp| !dtp.def.lookup.is_empty());
            let receipt = Receipt::Whole { at: self.reading(self.source.last_entry(), looks_up) };
            let job =
                Job { receipt, selection: selection.clone(), feeds: self.everything()?, ..Job::default() };
            let whole = Consignment { selection, full: true, jobs: vec![job], supersedes: Vec::new() };
            Ok(Plan { consignments: vec![whole], notes: Vec::new() })
        }
    }

    pub(super) fn choice(&self, order: &Order) -> RequestChoice {
        if order.intent == Intent::Fetch { self.dtp.def.requests } else { RequestChoice::All }
    }

    pub(super) fn reading(&self, entry: RequestId, looks_up: bool) -> Reading {
        let active = self.source.log.get(&entry).map_or(self.source.head.active, |entry| entry.after);
        Reading {
            entry,
            active: if looks_up { active } else { Default::default() },
            lookups: self.lookups_now(),
        }
    }

    /// All rows of a store, from the table that `read` names.
    pub(super) fn everything(&self) -> Result<Vec<Feed>> {
        let (source, read) = (self.source, self.dtp.def.read.unwrap_or_default());
        if read != Read::Changelog {
            let wanted =
                |segment: &Segment| read == Read::Active || segment.file.cold == (read == Read::Archive);
            let mut feeds = self.feeds(source.head.active, source.last_entry())?;
            feeds.retain(|feed| wanted(&feed.segment));
            return Ok(feeds);
        }
        if source.horizon.log > source.head.generation {
            return Err(Error::refused(
                format!(
                    "DTP `{}` reads the whole change log of `{}`, but `cleanup` has freed its start",
                    self.dtp.name, source.name
                ),
                "use `read: active`",
            ));
        }
        source.log.iter().map(|(id, entry)| self.feeds(entry.images, *id)).flatten_ok().collect()
    }

    /// The live full loads that other DTPs have made between the same source and target.
    pub(super) fn full_loads<'t>(&self, target: &'t Object) -> Vec<&'t Request> {
        let by_full_dtp = |request: &Request| {
            let dtp = request.dtp().filter(|dtp| **dtp != self.id);
            dtp.is_some_and(|dtp| self.snapshot.dtp_of(dtp).is_none_or(|dtp| !dtp.is_delta()))
        };
        let requests = target.requests.values().filter(|request| request.is_live() && request.full);
        requests.filter(|request| request.source() == Some(&self.source.id) && by_full_dtp(request)).collect()
    }

    /// Whether it carries on from full loads, and so leaves out the rows that those brought. Only
    /// an overwriting target can take a row twice.
    pub(super) fn follows_full_loads(&self) -> bool {
        self.dtp.def.init == Init::WithoutData && (self.dtp.sums() || self.dtp.appends())
    }

    /// The other DTPs that follow the same change log into the same target. Their filters do not
    /// overlap today, but may have when their requests were made.
    pub fn siblings(&self) -> impl Iterator<Item = &Dtp> {
        let others = self
            .snapshot
            .context
            .model
            .dtps_into(&self.dtp.target.name)
            .filter(|other| other.name != self.dtp.name);
        others.filter(|other| {
            self.dtp.follows_log() && other.is_delta() && other.source.name == self.source.name
        })
    }

    pub fn share_of<'t>(&self, dtp: &Dtp, target: &'t Object) -> Vec<&'t Request> {
        let id = self.snapshot.dtp_id(dtp);
        target.requests.values().filter(|request| request.is_live() && request.dtp() == Some(&id)).collect()
    }

    /// An edit of a DTP that reads requests is for new requests only, unless their X and R images
    /// must cancel the rows of earlier ones. Then all must be computed under one definition.
    pub fn binding_definition(&self, filter: &Selection) -> Option<String> {
        (self.source.table.delivers() && self.dtp.cancels() && self.dtp.sums())
            .then(|| self.definition(filter))
    }

    /// The conditions of a request's selection that are on the source's own fields.
    pub fn own(&self, selection: &Selection) -> Selection {
        let conditions = selection
            .conditions()
            .filter(|(id, _)| self.source.table.fields.iter().any(|field| field.id == **id));
        conditions.map(|(id, set)| (id.clone(), set.clone())).collect()
    }
}
