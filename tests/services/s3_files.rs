//! Sources, destinations, waits and triggers whose files are on S3.

mod destinations;
mod sources;
mod watching;

use super::s3::{Folder, Relay};
use crate::harness::Project;

/// `@` in the definitions stands for the folder.
fn project(yaml: &str) -> (Project, Folder, Relay) {
    let (folder, relay) = (Folder::new(), Relay::new());
    (relay.before(Project::new(&yaml.replace('@', &folder.url))), folder, relay)
}

/// A header `k,v`, and a line for each word.
fn csv(rows: &str) -> String {
    rows.split_whitespace().fold("k,v\n".to_owned(), |text, row| text + row + "\n")
}

/// About a kilobyte a row, which does not pack. `v` counts from 1.
fn big_csv(rows: u64) -> String {
    use rand::{Rng, SeedableRng, rngs::StdRng};
    let mut random = StdRng::seed_from_u64(7);
    let mut key = || (0..32).map(|_| format!("{:032x}", random.random::<u128>())).collect::<String>();
    csv(&(1..=rows).map(|row| format!("{},{row} ", key())).collect::<String>())
}
