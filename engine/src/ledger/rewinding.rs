//! Takes a source's delta back.

use super::{
    Ledger,
    position::Rewind,
    request::{Origin, Request},
};
use crate::{
    error::Result,
    ids::{RequestId, SetId},
};

impl Ledger {
    /// The newest request since the init that has moved the delta on.
    pub fn last_delta(&self) -> Option<&Request> {
        self.requests.values().rfind(|request| request.rewind.is_some() && request.deleted.is_none())
    }

    /// Puts the delta back to where it stood before the request.
    pub fn rewind(&mut self, id: RequestId) -> Result<()> {
        let request = &self.requests[&id];
        match (&request.rewind, &request.origin) {
            (Some(Rewind::Position(position)), _) => self.head.position = position.clone(),
            (Some(Rewind::Marks(overwritten)), Origin::Load { marks, .. }) => {
                self.marks.retain(|key, _| !marks.contains_key(key));
                self.marks.extend(overwritten.clone());
            }
            _ => return Err(self.cleaned_away(id, "would have to be read to take it back")),
        }
        Ok(())
    }

    pub(super) fn memos(&self) -> impl Iterator<Item = SetId> {
        let earlier = self.requests.values().filter_map(|request| match &request.rewind {
            Some(Rewind::Position(position)) => position.as_ref(),
            _ => None,
        });
        earlier.chain(&self.head.position).map(|position| position.memo)
    }
}
