//! `kill -9` at random moments, and readers beside a load. `KILLS=1000` sets how many.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use rand::{Rng, SeedableRng, rngs::StdRng};

use super::layered;
use crate::harness::Project;

const ROWS: usize = 300;

/// A snapshot in which every row has the value `night`, and some keys come and go.
fn snapshot(night: usize) -> String {
    (night..night + ROWS).map(|key| format!("k{key},{night} ")).collect()
}

fn contents(project: &Project) -> Vec<String> {
    let entries = "SELECT dense_rank() OVER (ORDER BY _request) AS entry, k, v, _mode FROM changelog.s";
    ["s", "total", &format!("({entries})"), "(SELECT k, v FROM psa.src)"]
        .map(|table| project.rows(table))
        .into()
}

#[test]
fn after_a_kill_a_rerun_gives_the_data_and_log_of_an_undisturbed_run() {
    let wanted: usize = std::env::var("KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (mut random, mut kills) = (StdRng::seed_from_u64(7), 0);
    while kills < wanted {
        let [calm, shaken] =
            [(); 2].map(|()| layered("delta: full", "snapshot: true", "transform: {v: v + 0}"));
        for night in 0..6 {
            let start = Instant::now();
            calm.night(&snapshot(night));
            // The length of a run only spreads the kills over it; nothing is asserted about it.
            let length: Duration = start.elapsed();
            shaken.send(&snapshot(night));
            for _ in 0..2 {
                let mut run = shaken
                    .command(&["run", "nightly"])
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
                std::thread::sleep(length.mul_f64(random.random()));
                run.kill().unwrap();
                kills += usize::from(run.wait().unwrap().code().is_none());
            }
            shaken.run("nightly");
        }
        assert_eq!(contents(&shaken), contents(&calm));
        assert!(!shaken.does("verify").contains("orphan"));
    }
}

#[test]
fn queries_and_backups_see_all_of_a_step_or_none_of_it() {
    let project = layered("delta: full", "snapshot: true", "");
    project
        .redefine("{dtp: up}]\n  load:", "{dtp: up}, {cleanup: all, keep: 0s}]\n  load:")
        .night(&snapshot(0));
    std::thread::scope(|scope| {
        let loads = scope.spawn(|| (1..8).for_each(|night| _ = project.night(&snapshot(night))));
        let whole = "SELECT count(*), count(DISTINCT v), (SELECT n FROM total) FROM s";
        loop {
            assert_eq!(project.query(whole), [format!("{ROWS},1,{ROWS}")]);
            assert_eq!(project.backup().query(whole), [format!("{ROWS},1,{ROWS}")]);
            if loads.is_finished() {
                break;
            }
        }
    });
}
