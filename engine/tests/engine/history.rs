//! A random history, with the engine held against the naive model after every action.

use std::{collections::BTreeMap, ops::Range, path::Path};

use chrono::{DateTime, Utc};
use deltachain_engine::{DeletePrevious, Grain, Report, RequestId, Result, RunId, Status, definition::Which};
use itertools::Itertools;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{
    naive::{self, Cell, Deletion, Delivered, Items, Keyed, Row},
    scenario::{self, Origin, Replacing, Scenario},
    warehouse::{Site, Warehouse},
};

const ACTIONS: usize = 16;

/// The first layer.
#[derive(Clone, Default)]
struct Upstream {
    items: Items,
    files_loaded: usize,
}

/// The other layers. `None`: the store is between two states that the model knows.
#[derive(Clone)]
struct Downstream {
    by_region: Option<Vec<Row>>,
    by_region_fetched: Option<Vec<Row>>,
    totals: Option<Vec<Row>>,
    weights: Option<Vec<Row>>,
    split: Option<Keyed>,
    /// What each sibling read last.
    split_read: [Option<Keyed>; 2],
}

struct History {
    random: StdRng,
    scenario: Scenario,
    warehouse: Warehouse,
    origin: Origin,
    regions: BTreeMap<Cell, (Row, i64)>,
    up: Upstream,
    down: Downstream,
    /// The runs that can be undone, each with the state before it.
    up_runs: Vec<(i64, Upstream)>,
    down_runs: Vec<(i64, Downstream)>,
    run: i64,
    times: Vec<DateTime<Utc>>,
    cleaned: bool,
    /// The newest entry in the change log of `items` that was checked.
    entry: i64,
    story: Vec<String>,
}

fn text<'a>(rows: impl IntoIterator<Item = &'a [Cell]>) -> Vec<String> {
    let line =
        |row: &[Cell]| row.iter().map(|cell| cell.map_or(String::new(), |cell| cell.to_string())).join(",");
    rows.into_iter().map(line).sorted().collect()
}

impl History {
    fn new(seed: u64, site: Site) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let scenario = Scenario::draw(&mut random);
        let grain =
            *[Grain { file_rows: 1 }, Grain { file_rows: 6 }, Grain::default()].choose(&mut random).unwrap();
        let empty = || Some(Vec::new());
        let down = Downstream {
            by_region: empty(),
            by_region_fetched: empty(),
            totals: empty(),
            weights: empty(),
            split: Some(Keyed::new()),
            split_read: [Some(Keyed::new()), Some(Keyed::new())],
        };
        let (origin, regions, up, up_runs, down_runs, times) = Default::default();
        let warehouse = Warehouse::at(site, &scenario.yaml(), grain);
        let story = vec![format!("seed {seed}: {scenario:?}, {grain:?}")];
        let (run, cleaned, entry) = Default::default();
        Self {
            random,
            scenario,
            warehouse,
            origin,
            regions,
            up,
            down,
            up_runs,
            down_runs,
            run,
            times,
            cleaned,
            entry,
            story,
        }
    }

    fn items(&self) -> Keyed {
        self.up.items.active(&self.scenario)
    }

    fn regions(&self) -> Keyed {
        self.regions.iter().map(|(key, (row, _))| (*key, *row)).collect()
    }

    /// Only cleaned history may stand in an action's way. The model then stays as it is.
    fn done(&mut self, what: impl Into<String>, result: Result<Report>) -> Option<Report> {
        self.story.push(format!("{}: {result:?}", what.into()));
        match result {
            Ok(report) if report.failure.is_none() => Some(report),
            Err(refusal) if self.cleaned && refusal.to_string().contains("`cleanup` has freed") => None,
            _ => panic!("{}", self.story.join("\n")),
        }
    }

    fn dtp(&mut self, name: &str, delete_previous: DeletePrevious) -> Option<Report> {
        let result = self
            .warehouse
            .step(self.run, name, |engine, context| engine.run_dtp(context, name, delete_previous));
        self.done(name, result)
    }

    fn activate(&mut self, store: &str) -> Option<Report> {
        let result = self.warehouse.step(self.run, store, |engine, context| engine.activate(context, store));
        self.done(format!("activate {store}"), result)
    }

    fn night(&mut self) {
        self.up_runs.push((self.run, self.up.clone()));
        for _ in 0..*[0, 1, 1, 1, 2].choose(&mut self.random).unwrap() {
            let delivery = self.origin.delivery(self.scenario.process, &mut self.random);
            self.story.push(format!("deliver {delivery:?}"));
            self.warehouse.inbox("sales").files.push(delivery);
        }
        let result = self.warehouse.load(self.run, "sales");
        for id in self.done("load", result).unwrap().requests {
            let rows = self.warehouse.inbox("sales").files[self.up.files_loaded].clone();
            self.up.items.psa.push(Delivered { id, place: id, rows, deleted: false });
            self.up.files_loaded += 1;
        }
        assert_eq!(self.up.files_loaded, self.warehouse.inbox("sales").files.len());
        if self.random.random_bool(0.85) {
            self.fetch_items();
        }
        if self.random.random_bool(0.85) && self.activate("items").is_some() {
            self.up.items.activate();
        }
    }

    fn fetch_items(&mut self) -> bool {
        let delete_previous = match self.scenario.replacing {
            Replacing::DeletePrevious => DeletePrevious::Before(Which::Covered),
            _ => DeletePrevious::Nowhere,
        };
        let Some(report) = self.dtp("items_in", delete_previous) else { return false };
        let expected = usize::from(!self.up.items.waiting(&self.scenario).is_empty());
        assert_eq!(report.requests.len(), expected, "{}", self.story.join("\n"));
        report.requests.iter().for_each(|id| self.up.items.fetch(&self.scenario, *id));
        true
    }

    fn change_regions(&mut self) {
        let delivery = scenario::places(&mut self.random);
        self.story.push(format!("places {delivery:?}"));
        naive::overwrite(&mut self.regions, &delivery);
        self.warehouse.inbox("places").files.push(delivery);
        let result = self.warehouse.load(self.run, "places");
        self.done("load places", result);
        assert!(self.dtp("regions_in", DeletePrevious::Nowhere).is_some());
        self.activate("regions");
    }

    fn pass_on(&mut self, chance: f64) {
        self.down_runs.push((self.run, self.down.clone()));
        let (items, regions) = (self.items(), self.regions());
        let ran = |history: &mut Self, name| {
            history.random.random_bool(chance) && history.dtp(name, DeletePrevious::Nowhere).is_some()
        };
        if ran(self, "to_by_region") {
            self.down.by_region_fetched = Some(naive::by_region(&items, &regions, self.scenario.threshold));
        }
        if self.random.random_bool(chance) && self.activate("by_region").is_some() {
            self.down.by_region = self.down.by_region_fetched.clone();
        }
        if ran(self, "to_totals") {
            let rows = self.down.by_region.as_ref();
            self.down.totals =
                rows.map(|rows| naive::totals(rows.iter().map(|[region, _, v]| (*region, *v))));
        }
        if ran(self, "to_weights") {
            self.down.weights = Some(naive::weights(&items, &regions));
        }
        let first = self.random.random_range(0..2);
        for sibling in [first, 1 - first] {
            if ran(self, ["split_low", "split_rest"][sibling]) {
                self.down.split_read[sibling] = Some(items.clone());
            }
            if self.random.random_bool(chance) {
                let result = self.warehouse.step(self.run, &format!("split {sibling}"), |engine, context| {
                    engine.activate(context, "split")
                });
                self.done("activate split", result);
                let [low, rest] = &self.down.split_read;
                self.down.split = low.clone().filter(|_| {
                    low == rest && low.as_ref() == Some(&items) && chance == 1.0 && sibling != first
                });
            }
        }
    }

    /// These stores are left out of undo, so they are checked right after they have caught up.
    fn pass_through_staging(&mut self) {
        let routes = [
            ("to_staged", "to_again", "again", self.up.items.all_fetched(&self.scenario)),
            ("to_journal", "to_mirror", "mirror", self.items()),
        ];
        for (first, second, store, expected) in routes {
            if [first, second].iter().all(|dtp| self.dtp(dtp, DeletePrevious::Nowhere).is_some()) {
                self.activate(store);
                let (found, story) =
                    (self.warehouse.query(&format!("SELECT * FROM {store}")), self.story.join("\n"));
                assert_eq!(found, text(expected.values().map(|row| &row[..])), "{store}\n{story}");
            }
        }
        self.up_runs.clear();
    }

    fn rebuild_items(&mut self) {
        if self.fetch_items() {
            let result = self.warehouse.by_hand(|engine, context| engine.rebuild(context, "items"));
            if self.done("rebuild items", result).is_some() {
                self.up.items.activate();
            }
        }
        self.up_runs.clear();
    }

    fn delete_request(&mut self, id: RequestId) -> bool {
        let result = self.warehouse.by_hand(|engine, context| engine.delete_request(context, id));
        self.done(format!("delete-request {id}"), result).is_some()
    }

    fn correct_upstream(&mut self) {
        let items = &self.up.items;
        let delivery = items.live().choose(&mut self.random).map(|delivered| (delivered.id, delivered.place));
        let fetched =
            items.requests.iter().filter(|request| !request.deleted).map(|request| request.id).collect_vec();
        let selective = items
            .deletions
            .iter()
            .filter(|deletion| deletion.value.is_some())
            .map(|deletion| deletion.id)
            .collect_vec();
        match (self.random.random_range(0..7), delivery, fetched.choose(&mut self.random), selective.last()) {
            (0 | 1, Some((id, _)), ..) if self.delete_request(id) => self.up.items.delete_delivery(id),
            (2 | 3, _, Some(&id), _) if self.delete_request(id) => {
                self.up
                    .items
                    .requests
                    .iter_mut()
                    .filter(|request| request.id == id)
                    .for_each(|request| request.deleted = true);
            }
            (4, .., Some(&id)) if self.delete_request(id) => {
                self.up.items.deletions.retain(|deletion| deletion.id != id)
            }
            (4..=6, Some((id, place)), ..) => {
                let rows = Origin::default().delivery(self.scenario.process, &mut self.random);
                self.warehouse.inbox("sales").correction = rows.clone();
                let result = self
                    .warehouse
                    .by_hand(|engine, context| engine.replace_request(context, id, Path::new("fixed")));
                if let Some(report) = self.done(format!("replace-request {id} by {rows:?}"), result) {
                    self.up.items.psa.push(Delivered { id: report.requests[0], place, rows, deleted: false });
                }
            }
            _ => {}
        }
        self.up_runs.clear();
    }

    fn delete_rows(&mut self) {
        self.up_runs.push((self.run, self.up.clone()));
        let value = self.random.random_bool(0.8).then(|| self.random.random_range(0..4));
        let filter =
            serde_yaml::from_str(&value.map_or("{}".to_owned(), |value| format!("v: '{value}'"))).unwrap();
        let result = self
            .warehouse
            .step(self.run, "delete", |engine, context| engine.delete(context, "items", &filter));
        if let Some(report) = self.done(format!("delete {value:?}"), result) {
            self.up.items.deletions.push(Deletion { id: report.requests[0], value });
        }
    }

    fn correct_downstream(&mut self) {
        let store = *["by_region", "totals", "weights", "split"].choose(&mut self.random).unwrap();
        let requests = self.warehouse.by_hand(|engine, context| engine.requests(context, store)).unwrap();
        let green = requests.iter().filter(|request| request.status == Status::Green).collect_vec();
        let Some(request) = green.choose(&mut self.random) else { return };
        if self.random.random_bool(0.3) {
            let result = self.warehouse.by_hand(|engine, context| engine.rebuild(context, store));
            self.done(format!("rebuild {store}"), result);
        } else {
            self.delete_request(request.id);
        }
        match store {
            "by_region" => (self.down.by_region, self.down.by_region_fetched) = (None, None),
            "totals" => self.down.totals = None,
            "weights" => self.down.weights = None,
            _ => (self.down.split, self.down.split_read) = (None, [None, None]),
        }
        self.down_runs.clear();
    }

    fn undo(&mut self, run: i64) -> bool {
        let result = self.warehouse.by_hand(|engine, context| engine.undo(context, &[RunId(run)], false));
        let changed_nothing =
            result.as_ref().is_err_and(|refusal| refusal.to_string().contains("changed no data"));
        changed_nothing || self.done(format!("undo {run}"), result).is_some()
    }

    fn cleanup(&mut self) {
        let before = *self.times.choose(&mut self.random).unwrap();
        let result =
            self.warehouse.step(self.run, "cleanup", |engine, context| engine.cleanup(context, None, before));
        self.done("cleanup", result);
        self.cleaned = true;
    }

    fn act(&mut self) {
        self.run += 1;
        self.times.push(Utc::now());
        let before = self.items();
        let mut logs_difference = true;
        match self.random.random_range(0..25) {
            0..=6 => self.night(),
            7..=9 => self.pass_on(0.6),
            10 => self.pass_on(1.0),
            11 | 12 => self.change_regions(),
            13..=15 => self.correct_upstream(),
            16 => self.delete_rows(),
            17 => self.correct_downstream(),
            18 => {
                logs_difference = false;
                match self.up_runs.pop() {
                    Some((run, earlier)) if self.undo(run) => self.up = earlier,
                    _ => self.up_runs.clear(),
                }
            }
            19 => match self.down_runs.pop() {
                Some((run, earlier)) if self.undo(run) => self.down = earlier,
                _ => self.down_runs.clear(),
            },
            20 => self.cleanup(),
            21 | 22 => self.pass_through_staging(),
            23 => self.rebuild_items(),
            _ => {
                self.scenario.threshold = self.random.random_range(0..3);
                self.story.push(format!("threshold {}", self.scenario.threshold));
                self.warehouse.define(&self.scenario.yaml());
            }
        }
        self.compare(logs_difference.then_some(&before));
    }

    /// With `before`, what `items` has logged since must be the difference from that.
    fn compare(&mut self, before: Option<&Keyed>) {
        let items = self.items();
        let down = &self.down;
        let whole = |rows: &[Row]| text(rows.iter().map(|row| &row[..]));
        let split =
            down.split.as_ref().map(|rows| rows.values().map(|[k, _, v]| [*k, *v, None]).collect_vec());
        let expected = [
            ("k, g, v FROM items", Some(items.values().copied().collect_vec())),
            ("region, k, v FROM by_region", down.by_region.clone()),
            ("region, v, n FROM totals", down.totals.clone()),
            ("region, w, n FROM weights", down.weights.clone()),
            ("k, v, NULL FROM split", split),
        ];
        let story = self.story.join("\n");
        for (columns, rows) in expected {
            if let Some(rows) = rows {
                assert_eq!(
                    self.warehouse.query(&format!("SELECT {columns}")),
                    whole(&rows),
                    "{columns}\n{story}"
                );
            }
        }

        let sql =
            format!("SELECT _request, k, g, v, _mode FROM changelog.items WHERE _request > {}", self.entry);
        let logged = self.warehouse.query(&sql);
        let (entries, images): (Vec<&str>, Vec<&str>) =
            logged.iter().map(|line| line.split_once(',').unwrap()).unzip();
        self.entry = entries.iter().map(|entry| entry.parse().unwrap()).max().unwrap_or(self.entry);
        if let Some(before) = before {
            let image = |(row, mode): (Row, &str)| format!("{},{mode}", text([&row[..]])[0]);
            let expected = naive::entry(before, &items).into_iter().map(image).sorted().collect_vec();
            assert_eq!(images, expected, "the change log\n{story}");
        }
    }
}

pub fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("HISTORIES").map_or(usual, |seeds| {
        let (first, end) = seeds.split("..").map(|seed| seed.parse().unwrap()).collect_tuple().unwrap();
        first..end
    })
}

/// Gives every store and change log as the history leaves them.
pub fn play(seed: u64, site: Site) -> BTreeMap<String, Vec<String>> {
    let mut history = History::new(seed, site);
    (0..ACTIONS).for_each(|_| history.act());
    history.run += 1;
    history.pass_on(1.0);
    history.pass_through_staging();
    history.compare(None);
    let warehouse = &history.warehouse;
    let verified = warehouse.by_hand(|engine, context| engine.verify(context)).unwrap();
    assert_eq!((verified.faults, verified.orphans), (Vec::new(), 0), "{}", history.story.join("\n"));

    let stores = warehouse.model.tables().filter(|table| table.logs());
    let names = stores.flat_map(|table| [table.name.clone(), format!("changelog.{}", table.name)]);
    names.map(|name| (name.clone(), warehouse.query(&format!("SELECT * FROM {name}")))).collect()
}
