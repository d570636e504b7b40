//! What long operations say of how far they are.

use deltachain_engine::{Context, DeletePrevious, Grain, Progress, RecordMode};
use parking_lot::Mutex;

use crate::warehouse::{Site, Warehouse};

const PROJECT: &str = "
sources:
  s: {delta: additive, fields: {k: int, g: int, n: int}}
stores:
  m: {type: datamart, key: [g], fields: {g: int, n: int}}
dtps:
  d: {from: s, to: m}
";

#[test]
fn each_stage_of_a_dtp_does_the_work_that_it_has_announced() {
    let mut warehouse = Warehouse::at(Site::default(), PROJECT, Grain::default());
    let rows = (0..10).map(|row| (RecordMode::Additive, [Some(row), Some(row % 3), Some(1)]));
    warehouse.inbox("s").files.push(rows.collect());
    assert_eq!(warehouse.load(1, "s").unwrap().rows, 10);

    // For each stage: the units that are left, and the rows so far.
    let stages = Mutex::new(Vec::new());
    let progress = &|progress| match (progress, &mut *stages.lock()) {
        (Progress::Stage(units), stages) => stages.push((units, 0)),
        (Progress::Done { units, rows }, stages) => {
            let (left, so_far) = stages.last_mut().unwrap();
            (*left, *so_far) = (*left - units, *so_far + rows);
        }
    };
    let report = warehouse.step(1, "d", |engine, context| {
        engine.run_dtp(Context { progress, ..context }, "d", DeletePrevious::Nowhere)
    });
    assert_eq!(report.unwrap().rows, 10);
    let stages = stages.into_inner();
    assert!(stages[0] == (0, 10) && stages.iter().all(|(left, _)| *left == 0), "{stages:?}");
}
