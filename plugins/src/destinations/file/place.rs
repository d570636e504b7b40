//! What an export needs of the place that its file goes to.

use std::{io::Write, path::Path};

use engine::{Result, destination::Cargo};

/// Starts the name of every draft.
pub const HIDDEN: &str = ".deltachain-";

/// Writes a file's content. Its errors call the file by the path.
pub type Fill<'a> = &'a dyn Fn(&mut (dyn Write + Send), &Path) -> Result<()>;

/// One file's name, on a disk or in a bucket.
pub trait Place {
    fn is_taken(&self) -> Result<bool>;

    /// Writes the file durably, where its receiver does not see it.
    fn prepare(&self, draft: Draft<'_>, cargo: Cargo, fill: Fill<'_>) -> Result<()>;

    /// Makes a prepared file appear, unless it has done so before. False if it never did, and is lost.
    fn publish(&self, draft: Draft<'_>) -> Result<bool>;
}

/// Names what lies beside a file's place from when it is prepared until it is published.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    /// Stands for the project's folder and the destination.
    pub owner: u32,
    pub token: &'a str,
}

impl Draft<'_> {
    fn start(self) -> String {
        format!("{HIDDEN}{:08x}-", self.owner)
    }

    pub fn name(self) -> String {
        format!("{}{}.part", self.start(), self.token)
    }

    /// Whatever its owner was, which changes when the project is moved.
    pub fn is_called(self, name: &str) -> bool {
        name.ends_with(&format!("-{}.part", self.token))
    }

    pub fn has_owner_of(self, name: &str) -> bool {
        name.starts_with(&self.start())
    }
}
