//! A full disk at every point around every sync and commit.

use std::{
    collections::HashSet,
    io,
    sync::{Arc, Mutex},
};

use chrono::Utc;
use deltachain_engine::{DeletePrevious, DeltaProcess, Engine, FailPoint, FailPoints, Grain, Report, Result};
use rand::{SeedableRng, rngs::StdRng};

use crate::{
    scenario::{self, Origin, Replacing, Scenario},
    warehouse::{Site, Warehouse},
};

const SCENARIO: Scenario = Scenario {
    process: DeltaProcess::BeforeAfter,
    sums: true,
    replacing: Replacing::No,
    once: false,
    partitioned: false,
    threshold: 0,
};

const STEPS: [&str; 9] = [
    "load sales",
    "dtp items_in",
    "activate items",
    "load places",
    "dtp regions_in",
    "activate regions",
    "dtp to_weights",
    "cleanup all",
    "delete items",
];

fn step(warehouse: &Warehouse, run: i64, step: &str) -> Result<Report> {
    let (verb, name) = step.split_once(' ').unwrap();
    let operation = |engine: &Engine, context: deltachain_engine::Context<'_>| match verb {
        "dtp" => engine.run_dtp(context, name, DeletePrevious::Nowhere),
        "activate" => engine.activate(context, name),
        "cleanup" => engine.cleanup(context, Some("sales"), Utc::now()),
        _ => engine.delete(context, name, &serde_yaml::from_str("g: '1'").unwrap()),
    };
    if verb == "load" { warehouse.load(run, name) } else { warehouse.step(run, step, operation) }
}

fn contents(warehouse: &Warehouse) -> Vec<Vec<String>> {
    let log = "SELECT k, g, v, _mode, dense_rank() OVER (ORDER BY _request) FROM changelog.items";
    ["SELECT * FROM items", "SELECT * FROM weights", "SELECT k, g, v FROM psa.sales", log]
        .map(|sql| warehouse.query(sql))
        .into()
}

/// One night done, and the second delivered.
fn warehouse() -> Warehouse {
    let mut warehouse = Warehouse::at(Site::default(), &SCENARIO.yaml(), Grain::default());
    let (mut random, mut origin) = (StdRng::seed_from_u64(3), Origin::default());
    for night in 1..=2 {
        let sales = (0..2).flat_map(|_| origin.delivery(SCENARIO.process, &mut random)).collect();
        warehouse.inbox("sales").files.push(sales);
        warehouse.inbox("places").files.push(scenario::places(&mut random));
        if night == 1 {
            STEPS.iter().for_each(|name| drop(step(&warehouse, 1, name).unwrap()));
        }
    }
    warehouse
}

#[test]
fn a_failed_step_is_all_or_nothing_and_a_rerun_gives_the_undisturbed_result() {
    let undisturbed = warehouse();
    let mut states = vec![contents(&undisturbed)];
    for name in STEPS {
        drop(step(&undisturbed, 2, name).unwrap());
        states.push(contents(&undisturbed));
    }

    // Each step fails at its first point, then at its second, and so on until it gets through.
    let mut warehouse = warehouse();
    let mut seen = HashSet::new();
    for (index, name) in STEPS.into_iter().enumerate() {
        for failing in 0.. {
            let passed = Arc::new(Mutex::new(Vec::new()));
            let points = Arc::clone(&passed);
            warehouse.restart(FailPoints::new(move |point| {
                let mut points = points.lock().unwrap();
                points.push(point);
                if points.len() == failing + 1 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
            }));
            let Err(error) = step(&warehouse, 2, name) else { break };
            let point = passed.lock().unwrap()[failing];
            seen.insert(format!("{point:?}"));
            assert!(error.help().unwrap().contains("free some disk space"), "{name} at {point:?}: {error}");
            let state = index + usize::from(point == FailPoint::AfterCommit);
            assert_eq!(contents(&warehouse), states[state], "{name} at {point:?}");
        }
        assert_eq!(contents(&warehouse), states[index + 1], "{name}");
    }

    assert_eq!(seen.len(), 7, "{seen:?}");
    warehouse.restart(FailPoints::default());
    let verified = warehouse.by_hand(|engine, context| engine.verify(context)).unwrap();
    assert_eq!((verified.faults, verified.orphans), (Vec::new(), 0));
}
