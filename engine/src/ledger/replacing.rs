//! Which requests replace which. It follows from the rules that requests carry, so taking one back
//! brings back what only it replaced.

use super::{
    Ledger,
    replaces::{Among, Replaces},
    request::{Cleaned, Origin, Request},
};
use crate::{
    definition::Which,
    error::{Error, Result},
    ids::{ObjectId, RequestId},
};

impl Replaces {
    pub fn new(which: Which, among: Among) -> Self {
        Self { which, among, spared: Vec::new() }
    }

    fn takes(&self, new: &Request, old: &Request) -> bool {
        let dtp = match &old.origin {
            Origin::Base { dtp } => dtp.as_ref(),
            _ => old.dtp(),
        };
        let listed = |dtps: &[ObjectId]| dtp.is_some_and(|dtp| dtps.contains(dtp));
        let among = match &self.among {
            Among::Dtps(dtps) => old.place < new.place && listed(dtps),
            Among::AllBut(dtps) => old.place < new.place && !listed(dtps),
            Among::SamePlace => old.place == new.place && old.id < new.id,
        };
        among
            && !self.spared.contains(&old.id)
            && match self.which {
                Which::Covered => new.selection.covers(&old.selection),
                Which::Overlapping => new.selection.overlaps(&old.selection),
                Which::All => true,
            }
    }
}

impl Request {
    /// Whether it replaces `old` once it is green.
    pub fn would_replace(&self, old: &Self) -> bool {
        old.holds_rows() && self.replaces.iter().any(|rule| rule.takes(self, old))
    }
}

impl Ledger {
    /// The live requests that `new` replaces once it is green.
    pub fn doomed_by(&self, new: &Request) -> Vec<&Request> {
        self.requests.values().filter(|old| old.is_live() && new.would_replace(old)).collect()
    }

    /// Works out again what replaces what, after `changed` was added, released, deleted or given a
    /// rule. Gives the requests that became replaced.
    pub fn settle(&mut self, changed: RequestId) -> Result<Vec<RequestId>> {
        // A replaced request goes on replacing: what it pushed out does not come back.
        let in_force = |request: &&Request| request.deleted.is_none() && request.red.is_none();
        let replacers: Vec<&Request> =
            self.requests.values().filter(in_force).filter(|request| !request.replaces.is_empty()).collect();
        let only_changed: Vec<&Request> = replacers.iter().copied().filter(|new| new.id == changed).collect();

        let mut updates = Vec::new();
        for old in self.requests.values().filter(|request| request.deleted.is_none()) {
            let candidates = match old.replaced_by {
                Some(by) if by == changed => &replacers,
                Some(_) => continue,
                None if old.id == changed => &replacers,
                None => &only_changed,
            };
            let by = candidates.iter().find(|new| new.would_replace(old)).map(|new| new.id);
            if by != old.replaced_by {
                updates.push((old.id, by));
            }
        }

        let mut replaced = Vec::new();
        for &(id, by) in &updates {
            let old = self.request_mut(id);
            replaced.extend(by.filter(|_| old.replaced_by.is_none()).map(|_| id));
            old.replaced_by = by;
        }
        let base_stays = self.base().is_some_and(Request::is_live);
        for (id, by) in updates {
            match (self.requests[&id].cleaned, by) {
                (Some(Cleaned::Dropped), None) => return Err(self.cleaned_away(id, "would come back")),
                (Some(Cleaned::Folded), Some(_)) if base_stays => {
                    return Err(self.cleaned_away(id, "would be replaced"));
                }
                _ => {}
            }
        }
        Ok(replaced)
    }

    pub fn cleaned_away(&self, id: RequestId, needed_because: &str) -> Error {
        Error::refused(
            format!("request {id} of `{}` {needed_because}, but `cleanup` has freed its rows", self.name),
            "take back the edit, if one led here; correct data with a new delivery, and get a new shape by \
             feeding a new store from the old; a longer `keep` leaves more history",
        )
    }
}
