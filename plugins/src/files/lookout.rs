//! Looking out for files, for `wait` and for triggers.

use std::{
    collections::BTreeSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use chains::{Problem, Variables};
use engine::{
    Error, Result, Template,
    s3::{Address, Bucket, Object, Service},
};
use futures::FutureExt;
use glob::{MatchOptions, Pattern};
use itertools::Itertools;
use tokio::task::{JoinHandle, block_in_place, spawn_blocking};

use super::{objects, place};
use crate::{RunVariables, Warehouse, chain_problem};

/// S3 bills each request. A long listing is many, so the pause grows with the time that a look takes.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const PAUSE_TO_LOOK: u32 = 20;

/// A line for each file, which changes whenever the file does.
type Stamps = BTreeSet<String>;

/// A file pattern with its variables written out.
#[derive(Clone)]
pub enum Wanted {
    Files { root: PathBuf, pattern: String },
    Objects(Address, Service),
}

impl Wanted {
    pub fn check(template: &str, samples: &Variables) -> Result<(), Problem> {
        let (file, samples) = (Template(template.to_owned()), RunVariables(samples.clone()));
        // Asked first, as it suggests the name that a misspelt variable was meant to have.
        samples.0.text(template)?;
        place::pattern(&file, &samples)
            .and_then(|_| place::check_address(&file, &samples))
            .map_err(chain_problem)
    }

    pub fn new(template: &str, variables: &Variables, warehouse: &Warehouse) -> Result<Self, Problem> {
        let pattern = place::pattern(&Template(template.to_owned()), &RunVariables(variables.clone()));
        let pattern = pattern.map_err(chain_problem)?;
        Ok(match place::address(&pattern).map_err(chain_problem)? {
            Some(address) => Self::Objects(address, warehouse.model.s3.clone()),
            None => Self::Files { root: warehouse.root().into(), pattern },
        })
    }

    fn stamps(&self) -> Result<Stamps> {
        match self {
            Self::Files { root, pattern } => Ok(file_stamps(root, pattern)),
            Self::Objects(pattern, service) => {
                let stamp = |object: &Object| {
                    let (version, time) = (object.version().unwrap_or_default(), object.modified.timestamp());
                    format!("s3://{}/{} {} {version} {time}", pattern.bucket, object.key, object.size)
                };
                let found = Bucket::open(&pattern.bucket, service)
                    .and_then(|bucket| objects::glob(&bucket, pattern, options(&pattern.key)));
                Ok(found.map_err(Error::io("list", pattern.to_string()))?.iter().map(stamp).collect())
            }
        }
    }
}

/// Hidden files, which is what most programs upload to, match only a pattern that spells out their dot.
fn options(pattern: &str) -> MatchOptions {
    MatchOptions {
        require_literal_leading_dot: !pattern.rsplit('/').next().is_some_and(|name| name.starts_with('.')),
        ..MatchOptions::new()
    }
}

fn file_stamps(root: &Path, pattern: &str) -> Stamps {
    let stamp = |path: PathBuf| {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        let name = path.strip_prefix(root).unwrap_or(&path).display();
        Some(format!("{name} {} {}.{}", file.len(), file.mtime(), file.mtime_nsec()))
    };
    let whole = Path::new(&Pattern::escape(&root.to_string_lossy())).join(pattern);
    let paths = glob::glob_with(&whole.to_string_lossy(), options(pattern));
    paths.into_iter().flatten().flatten().filter_map(stamp).collect()
}

/// Is asked again and again. It looks at a disk each time, and at a bucket in the background and less often.
#[derive(Default)]
pub struct Lookout {
    /// At the last look that succeeded.
    found: Option<Stamps>,
    under_way: Option<JoinHandle<(Result<Stamps>, Duration)>>,
    rests_until: Option<Instant>,
    is_failing: bool,
}

impl Lookout {
    /// The matching files, once two looks in a row have found them the same. A look that fails says nothing of
    /// them, and of several failures in a row only the first is given.
    pub fn settled(&mut self, wanted: &[Wanted]) -> Result<Option<&Stamps>> {
        let Some(look) = self.look(wanted) else { return Ok(None) };
        let was_failing = std::mem::replace(&mut self.is_failing, look.is_err());
        match look {
            Err(_) if was_failing => Ok(None),
            Err(error) => Err(error),
            Ok(found) if self.found.as_ref() == Some(&found) => Ok(self.found.as_ref()),
            Ok(found) => {
                (self.found, self.rests_until) = (Some(found), None);
                Ok(None)
            }
        }
    }

    /// Whether any look has succeeded.
    pub fn has_seen(&self) -> bool {
        self.found.is_some()
    }

    fn look(&mut self, wanted: &[Wanted]) -> Option<Result<Stamps>> {
        let all = |wanted: &[Wanted]| wanted.iter().map(Wanted::stamps).flatten_ok().collect();
        if wanted.iter().all(|wanted| matches!(wanted, Wanted::Files { .. })) {
            return Some(block_in_place(|| all(wanted)));
        }
        if self.under_way.is_none() && self.rests_until.is_none_or(|end| end <= Instant::now()) {
            let (wanted, start) = (wanted.to_vec(), Instant::now());
            self.under_way = Some(spawn_blocking(move || (all(&wanted), start.elapsed())));
        }
        let (look, took) = self.under_way.take_if(|look| look.is_finished())?.now_or_never()?.ok()?;
        let pause = if look.is_ok() { took * PAUSE_TO_LOOK } else { SHORTEST_PAUSE };
        self.rests_until = Some(Instant::now() + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        Some(look)
    }
}
