//! A warehouse of three layers, whose first is drawn at random, and deliveries for it.
//!
//! ```text
//! sales ────────────► items ──► by_region ──► totals     `by_region` and `weights` look up `regions`
//!                       ├─────► weights
//!                       └═════► split                    two sibling DTPs
//! sales ──► staged ──► again                               through a staging store
//! items ──► journal ──► mirror
//! places ──► regions
//! ```

use std::collections::BTreeMap;

use deltachain_engine::{DeltaProcess, RecordMode};
use rand::{Rng, rngs::StdRng, seq::IndexedRandom};

use crate::warehouse::Image;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replacing {
    No,
    Snapshot,
    DeletePrevious,
}

#[derive(Debug, Clone, Copy)]
pub struct Scenario {
    pub process: DeltaProcess,
    pub sums: bool,
    pub replacing: Replacing,
    pub once: bool,
    pub partitioned: bool,
    /// The lowest value that reaches `by_region`; it is edited along the way.
    pub threshold: i64,
}

impl Scenario {
    pub fn draw(random: &mut StdRng) -> Self {
        use DeltaProcess::*;
        let process = *[Full, New, After, AfterDelete, Additive, BeforeAfter].choose(random).unwrap();
        let replacing = match process {
            Full => *[Replacing::No, Replacing::Snapshot, Replacing::DeletePrevious].choose(random).unwrap(),
            _ => Replacing::No,
        };
        let sums = match process {
            After | AfterDelete => false,
            Full => replacing != Replacing::No && random.random(),
            Additive => true,
            New | BeforeAfter => random.random(),
        };
        Self { process, sums, replacing, once: random.random(), partitioned: random.random(), threshold: 0 }
    }

    pub fn yaml(&self) -> String {
        let Self { process, once, threshold, .. } = self;
        let snapshot = self.replacing == Replacing::Snapshot;
        let replaces = self.replacing != Replacing::No;
        let update = if self.sums { "sum" } else { "overwrite" };
        let partition = if self.partitioned { "g" } else { "null" };
        format!(
            "
sources:
  sales: {{delta: {process}, fields: {{k: int, g: int, v: int}}, key_figures: [v]}}
  places: {{delta: after_delete, fields: {{g: int, region: int, note: int}}}}
stores:
  items: {{like: sales, key: [k], snapshot: {snapshot}, allow_shrink: true, partition: {partition}}}
  staged: {{type: staging, like: sales, snapshot: {replaces}, allow_shrink: true}}
  again: {{like: sales, key: [k], snapshot: {replaces}, allow_shrink: true}}
  journal: {{type: staging, like: items, partition: {partition}}}
  mirror: {{like: items, key: [k]}}
  regions: {{like: places, key: [g]}}
  by_region: {{fields: {{region: int, k: int, v: int}}, key: [region, k]}}
  split: {{fields: {{k: int, v: int}}, key: [k]}}
  totals: {{type: datamart, fields: {{region: int, v: int, n: int}}, key: [region]}}
  weights: {{type: datamart, fields: {{region: int, w: int, n: int}}, key: [region]}}
dtps:
  items_in: {{from: sales, to: items, once: {once}, update: {{v: {update}}}}}
  to_staged: {{from: sales, to: staged}}
  to_again: {{from: staged, to: again, update: {{v: {update}}}}}
  to_journal: {{from: items, to: journal}}
  to_mirror: {{from: journal, to: mirror}}
  regions_in: {{from: places, to: regions}}
  to_by_region:
    from: items
    to: by_region
    where: v >= {threshold}
    lookup: {{r: {{store: regions, on: {{g: g}}}}}}
    transform: {{region: r.region}}
  to_totals: {{from: by_region, to: totals, transform: {{n: 1}}}}
  to_weights:
    from: items
    to: weights
    requests: each
    package_size: 2
    lookup: {{r: {{store: regions, on: {{g: g}}}}}}
    transform: {{region: r.region, w: v * g, n: 1}}
  split_low: {{from: items, to: split, filter: {{g: '0'}}}}
  split_rest: {{from: items, to: split, filter: {{g: {{not: '0'}}}}}}
"
        )
    }
}

/// The system that `sales` is extracted from.
#[derive(Default)]
pub struct Origin(BTreeMap<Option<i64>, [Option<i64>; 3]>);

fn small(random: &mut StdRng, values: std::ops::Range<i64>) -> Option<i64> {
    random.random_bool(0.92).then(|| random.random_range(values))
}

impl Origin {
    /// Changes some rows, and gives what an extractor with that process would send.
    pub fn delivery(&mut self, process: DeltaProcess, random: &mut StdRng) -> Vec<Image> {
        use RecordMode::*;
        let negated = |[k, g, v]: [Option<i64>; 3]| [k, g, v.map(|v| -v)];
        let mut images = Vec::new();
        for _ in 0..random.random_range(0..9) {
            let key = small(random, 0..12);
            let row = [key, small(random, 0..3), small(random, -1..4)];
            let removes = random.random_bool(0.25);
            let old = if removes { self.0.remove(&key) } else { self.0.insert(key, row) };
            images.extend(match (process, old) {
                (DeltaProcess::AfterDelete, _) if removes => vec![(Delete, [key, None, None])],
                (DeltaProcess::BeforeAfter, Some(_)) if removes && random.random_bool(0.2) => {
                    vec![(Delete, [key, None, None])]
                }
                (DeltaProcess::BeforeAfter, Some(old)) if removes => vec![(Reverse, negated(old))],
                _ if removes => vec![],
                (DeltaProcess::BeforeAfter, Some(old)) => vec![(Before, negated(old)), (After, row)],
                (DeltaProcess::Additive, _) => vec![(Additive, row)],
                (_, None) => vec![(New, row)],
                (_, Some(_)) => vec![(After, row)],
            });
        }
        if process == DeltaProcess::Full {
            self.0.values().map(|row| (After, *row)).collect()
        } else {
            images
        }
    }
}

pub fn places(random: &mut StdRng) -> Vec<Image> {
    let mut image = || {
        let mode = if random.random_bool(0.2) { RecordMode::Delete } else { RecordMode::After };
        (mode, [small(random, 0..3), small(random, 0..2), small(random, 0..9)])
    };
    vec![image(), image()]
}
