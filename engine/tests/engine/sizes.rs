//! Stores of many files, whose work goes by ranges, rounds and subtotals, against plain maps.

use std::collections::BTreeMap;

use deltachain_engine::{DeletePrevious, Grain, RecordMode, Report, Result};
use itertools::Itertools;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};

use crate::{
    nearby,
    warehouse::{Image, Site, Warehouse},
};

const KEYS: i64 = 1500;
const GROUPS: i64 = 400;

const PROJECT: &str = "
sources:
  sales: {delta: after_delete, fields: {k: int, g: int, v: int}}
  moves: {delta: additive, fields: {k: int, g: int, v: int}}
  places: {delta: after, fields: {g: int, region: int, note: int}}
stores:
  items: {like: sales, key: [k], key_figures: [v]}
  balances: {fields: {g: int, v: int}, key: [g]}
  regions: {like: places, key: [g]}
  totals: {type: datamart, fields: {region: int, v: int, n: int}, key: [region]}
dtps:
  to_items: {from: sales, to: items}
  to_balances: {from: moves, to: balances, update: {v: sum}}
  to_regions: {from: places, to: regions}
  to_totals:
    from: items
    to: totals
    lookup: {r: {store: regions, on: {g: g}}}
    transform: {region: r.region, n: 1}
";

fn lines<const N: usize>(rows: impl Iterator<Item = [i64; N]>) -> Vec<String> {
    rows.map(|row| row.iter().join(",")).sorted().collect()
}

fn nights(site: Site, grain: Grain, is_shuffled: bool) {
    let mut random = StdRng::seed_from_u64(grain.file_rows as u64);
    let mut warehouse = Warehouse::at(site, PROJECT, grain);
    let (mut items, mut balances, mut regions) =
        (BTreeMap::new(), BTreeMap::<i64, i64>::new(), BTreeMap::new());
    for night in 0..7 {
        let (mut sales, mut places): (Vec<Image>, Vec<Image>) = Default::default();
        let is_first = night == 0;
        let mut keys = (0..KEYS + 20 * night).filter(|_| is_first || random.random_bool(0.05)).collect_vec();
        if is_shuffled {
            keys.extend_from_within(..keys.len() / 50);
            keys.shuffle(&mut random);
        }
        for k in keys {
            let (g, v) = (k * GROUPS / KEYS % GROUPS, random.random_range(0..3));
            let mode = if random.random_bool(0.05) { RecordMode::Delete } else { RecordMode::After };
            let _ = if mode == RecordMode::Delete { items.remove(&k) } else { items.insert(k, (g, v)) };
            sales.push((mode, [k, g, v].map(Some)));
        }
        for g in 0..GROUPS {
            if is_first || random.random_bool(0.05) {
                regions.insert(g, random.random_range(0..60));
                places.push((RecordMode::After, [g, regions[&g], 0].map(Some)));
            }
        }
        let moves =
            (0..300).map(|k| [k, random.random_range(0..40), random.random_range(-2..3)]).collect_vec();
        moves.iter().for_each(|[_, g, v]| *balances.entry(*g).or_default() += v);
        let moves = moves.into_iter().map(|row| (RecordMode::Additive, row.map(Some))).collect();

        for (source, rows, store) in
            [("sales", sales, "items"), ("moves", moves, "balances"), ("places", places, "regions")]
        {
            warehouse.inbox(source).files.push(rows);
            succeeds(warehouse.load(night, source));
            run_dtp(&warehouse, night, &format!("to_{store}"));
            succeeds(warehouse.step(night, store, |engine, context| engine.activate(context, store)));
        }
        run_dtp(&warehouse, night, "to_totals");

        let totals = items
            .values()
            .into_grouping_map_by(|(g, _)| regions[g])
            .fold((0, 0), |(sum, n), _, (_, v)| (sum + v, n + 1));
        let story = format!("night {night}, {grain:?}, shuffled: {is_shuffled}");
        assert_eq!(
            warehouse.query("SELECT * FROM items"),
            lines(items.iter().map(|(k, (g, v))| [*k, *g, *v])),
            "{story}"
        );
        assert_eq!(
            warehouse.query("SELECT * FROM balances"),
            lines(balances.iter().map(|(g, v)| [*g, *v])),
            "{story}"
        );
        assert_eq!(
            warehouse.query("SELECT * FROM totals"),
            lines(totals.into_iter().map(|(region, (v, n))| [region, v, n])),
            "{story}"
        );
    }
}

fn succeeds(report: Result<Report>) {
    assert!(report.unwrap().failure.is_none());
}

fn run_dtp(warehouse: &Warehouse, run: i64, name: &str) {
    succeeds(
        warehouse.step(run, name, |engine, context| engine.run_dtp(context, name, DeletePrevious::Nowhere)),
    );
}

#[test]
fn keys_in_order_give_what_a_map_gives() {
    nights(Site::default(), Grain { file_rows: 32 }, false);
}

#[test]
fn keys_in_no_order_give_what_a_map_gives() {
    nights(Site::default(), Grain { file_rows: 8 }, true);
    nights(Site::default(), Grain { file_rows: 64 }, true);
}

#[test]
fn partitions_of_keys_give_what_a_map_gives() {
    nights(nearby::site(), Grain { file_rows: 32 }, false);
    nights(nearby::site(), Grain { file_rows: 8 }, true);
}
