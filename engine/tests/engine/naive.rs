//! What the stores must hold, computed from scratch each time and row by row.

use std::collections::BTreeMap;

use deltachain_engine::{RecordMode, RequestId};

use crate::{
    scenario::{Replacing, Scenario},
    warehouse::Image,
};

pub type Cell = Option<i64>;
pub type Row = [Cell; 3];
/// Rows by their first cell.
pub type Keyed = BTreeMap<Cell, Row>;

/// A PSA request. Its place is that of the first delivery that stood there.
#[derive(Debug, Clone)]
pub struct Delivered {
    pub id: RequestId,
    pub place: RequestId,
    pub rows: Vec<Image>,
    pub deleted: bool,
}

/// When it first came into the store, then its place in the PSA.
type Order = (RequestId, RequestId);

#[derive(Debug, Clone)]
pub struct Fetched {
    pub id: RequestId,
    /// Each with whether it was read, or skipped as covered.
    parts: Vec<(Order, bool)>,
    activated: bool,
    pub deleted: bool,
    /// Deleted because all that it read is gone.
    orphaned: bool,
}

#[derive(Debug, Clone)]
pub struct Deletion {
    pub id: RequestId,
    /// The value of `v` whose rows it removes; `None` for all rows.
    pub value: Option<i64>,
}

/// The PSA of `sales` and the store `items`.
#[derive(Debug, Clone, Default)]
pub struct Items {
    pub psa: Vec<Delivered>,
    pub requests: Vec<Fetched>,
    pub deletions: Vec<Deletion>,
}

impl Items {
    fn at(&self, place: RequestId) -> Option<&Delivered> {
        self.psa.iter().rfind(|delivered| delivered.place == place && !delivered.deleted)
    }

    pub fn live(&self) -> Vec<&Delivered> {
        let firsts = self.psa.iter().filter(|delivered| delivered.id == delivered.place);
        firsts.filter_map(|first| self.at(first.place)).collect()
    }

    fn emptied(&self) -> Option<RequestId> {
        self.deletions.iter().rfind(|deletion| deletion.value.is_none()).map(|deletion| deletion.id)
    }

    fn since_emptied(&self, scenario: &Scenario) -> impl Iterator<Item = &Fetched> {
        let start = self.emptied().filter(|_| !scenario.once);
        self.requests.iter().filter(move |request| Some(request.id) > start)
    }

    pub fn waiting(&self, scenario: &Scenario) -> Vec<RequestId> {
        let counts = |request: &&Fetched| !request.orphaned && (!request.deleted || scenario.once);
        let fetched: Vec<_> =
            self.since_emptied(scenario).filter(counts).flat_map(|request| &request.parts).collect();
        let places = self.live().into_iter().map(|delivered| delivered.place);
        places.filter(|place| fetched.iter().all(|(order, _)| order.1 != *place)).collect()
    }

    pub fn fetch(&mut self, scenario: &Scenario, id: RequestId) {
        let waiting = self.waiting(scenario);
        let part = |&place: &RequestId| {
            let is_read = scenario.replacing == Replacing::No || Some(&place) == waiting.last();
            let earlier = self.since_emptied(scenario).flat_map(|request| &request.parts);
            let came = earlier.filter(|(order, _)| order.1 >= place).map(|(order, _)| order.0).min();
            ((came.unwrap_or(id), place), is_read)
        };
        let parts = waiting.iter().map(part).collect();
        self.requests.push(Fetched { id, parts, activated: false, deleted: false, orphaned: false });
    }

    pub fn activate(&mut self) {
        self.requests.iter_mut().for_each(|request| request.activated = true);
    }

    pub fn delete_delivery(&mut self, id: RequestId) {
        self.psa
            .iter_mut()
            .filter(|delivered| delivered.id == id)
            .for_each(|delivered| delivered.deleted = true);
        for index in 0..self.requests.len() {
            let request = &self.requests[index];
            let is_there = |(order, _): &(Order, bool)| self.at(order.1).is_some();
            if !request.deleted && !request.parts.iter().any(|part| part.1 && is_there(part)) {
                let skipped = request.parts.iter().rposition(is_there);
                let request = &mut self.requests[index];
                match skipped {
                    Some(skipped) => request
                        .parts
                        .iter_mut()
                        .enumerate()
                        .for_each(|(index, part)| part.1 = index == skipped),
                    None => (request.deleted, request.orphaned) = (true, true),
                }
            }
        }
    }

    /// What a store holds that has fetched every delivery, and has had nothing deleted.
    pub fn all_fetched(&self, scenario: &Scenario) -> Keyed {
        let mut fresh = Self { psa: self.psa.clone(), ..Self::default() };
        fresh.fetch(scenario, RequestId(0));
        fresh.activate();
        fresh.active(scenario)
    }

    pub fn active(&self, scenario: &Scenario) -> Keyed {
        let shown = self.requests.iter().filter(|request| request.activated && !request.deleted);
        let mut parts: Vec<Order> = shown
            .flat_map(|request| &request.parts)
            .filter(|(_, read)| *read)
            .map(|(order, _)| *order)
            .collect();
        parts.sort();
        if scenario.replacing != Replacing::No {
            parts = parts.last().copied().into_iter().collect();
        }
        let deletions = self.deletions.iter().map(|deletion| ((deletion.id, deletion.id), Some(deletion)));
        let mut steps: Vec<_> = parts.into_iter().map(|order| (order, None)).chain(deletions).collect();
        steps.sort_by_key(|(order, _)| *order);

        let mut rows = BTreeMap::<Cell, (Row, i64)>::new();
        for (order, deletion) in steps {
            match deletion {
                Some(Deletion { value, .. }) => {
                    rows.retain(|_, (row, _)| value.is_some() && row[2] != *value)
                }
                None => {
                    let images = self.at(order.1).map_or(&[][..], |delivered| &delivered.rows);
                    if scenario.sums { sum(&mut rows, images) } else { overwrite(&mut rows, images) }
                }
            }
        }
        rows.into_iter().map(|(key, (row, _))| (key, row)).collect()
    }
}

pub fn overwrite(rows: &mut BTreeMap<Cell, (Row, i64)>, images: &[Image]) {
    for (mode, row) in images {
        match mode {
            RecordMode::Before => None,
            RecordMode::Delete | RecordMode::Reverse => rows.remove(&row[0]),
            _ => rows.insert(row[0], (*row, 1)),
        };
    }
}

/// X and R images are as the source sent them: already negated.
fn sum(rows: &mut BTreeMap<Cell, (Row, i64)>, images: &[Image]) {
    for (mode, [k, g, v]) in images.iter().copied() {
        let (row, count) = rows.entry(k).or_insert(([k, g, Some(0)], 0));
        row[2] = Some(row[2].unwrap() + v.unwrap_or(0));
        *count += if mode.retracts() { -1 } else { 1 };
        if !mode.retracts() {
            row[1] = g;
        }
        let spent =
            *count == 0 && (mode == RecordMode::Reverse || mode != RecordMode::Before && row[2] == Some(0));
        if spent || mode == RecordMode::Delete {
            rows.remove(&k);
        }
    }
}

pub fn by_region(items: &Keyed, regions: &Keyed, threshold: i64) -> Vec<Row> {
    let passing = items.values().filter(|[_, _, v]| v.is_some_and(|v| v >= threshold));
    passing.map(|[k, g, v]| [regions.get(g).and_then(|region| region[1]), *k, *v]).collect()
}

pub fn weights(items: &Keyed, regions: &Keyed) -> Vec<Row> {
    let weight =
        |[_, g, v]: &Row| (regions.get(g).and_then(|region| region[1]), v.zip(*g).map(|(v, g)| v * g));
    totals(items.values().map(weight))
}

/// Each group's sum and count.
pub fn totals(rows: impl Iterator<Item = (Cell, Cell)>) -> Vec<Row> {
    let mut groups = BTreeMap::<Cell, (i64, i64)>::new();
    for (group, value) in rows {
        let (sum, count) = groups.entry(group).or_default();
        (*sum, *count) = (*sum + value.unwrap_or(0), *count + 1);
    }
    groups.into_iter().map(|(group, (sum, count))| [group, Some(sum), Some(count)]).collect()
}

/// The change log entry between two states of `items`.
pub fn entry(before: &Keyed, after: &Keyed) -> Vec<(Row, &'static str)> {
    let negated = |[k, g, v]: Row| [k, g, v.map(|v| -v)];
    let mut images = Vec::new();
    for (key, old) in before {
        match after.get(key) {
            None => images.push((negated(*old), "R")),
            Some(new) if new != old => images.extend([(negated(*old), "X"), (*new, "")]),
            Some(_) => {}
        }
    }
    images.extend(after.iter().filter(|(key, _)| !before.contains_key(key)).map(|(_, new)| (*new, "N")));
    images
}
