//! Lists in `sys.audit` something that was done by hand and changed no data.

use crate::{catalog::NewCommit, context::Actor, engine::Engine, error::Result, report::Report};

impl Engine {
    /// Waits for no other operation.
    pub fn audit(&self, actor: &Actor, result: String) -> Result<()> {
        self.catalog.commit(&NewCommit::empty(actor, &Report { notes: vec![result], ..Report::default() }))
    }
}
