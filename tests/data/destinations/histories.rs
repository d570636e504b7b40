//! Whatever happens, a table equals the store and the delta files add up to it.

use std::{collections::BTreeMap, time::Instant};

use rand::{Rng, SeedableRng, rngs::StdRng};
use rustix::process::Signal;

use super::hub;
use crate::harness::Project;

/// The DTPs `export` and `mirror` lead to files and to a table.
fn both() -> Project {
    let project = hub("file: out/s.csv", "");
    project
        .redefine(
            "dtps:",
            "  out_table: {connection: db, table: t}\ndtps:\n  mirror: {from: s, to: out_table}",
        )
        .redefine("update: out}", "update: 'out*'}")
        .redefine("{dtp: export}", "{dtp: export}, {dtp: mirror}");
    project
}

/// What a receiver has who insists that every image fits what came before.
#[derive(Default)]
struct Receiver(BTreeMap<String, i64>);

impl Receiver {
    fn take(&mut self, project: &Project) {
        for image in project.collect().iter().flat_map(|file| file.split(' ')) {
            let [key, value, mode] = image.split(',').collect::<Vec<_>>()[..] else { panic!("{image}") };
            let value: i64 = value.parse().unwrap();
            match mode {
                "X" | "R" => assert_eq!(self.0.remove(key), Some(-value), "{image}"),
                _ => assert_eq!(self.0.insert(key.to_owned(), value), None, "{image}"),
            }
        }
    }

    #[track_caller]
    fn check(&mut self, project: &Project) {
        self.take(project);
        let received: Vec<_> = self.0.iter().map(|(key, value)| format!("{key},{value}")).collect();
        assert_eq!([received.join(" "), project.mirrored()], [project.rows("s"), project.rows("s")]);
    }
}

fn changes(random: &mut StdRng, night: usize) -> String {
    let row = |_| {
        let mode = if random.random_bool(0.25) { "D" } else { "" };
        format!("{mode},k{},{} ", random.random_range(0..8), night * 10 + random.random_range(0..3))
    };
    (0..4).map(row).collect()
}

#[test]
fn through_random_corrections() {
    for seed in 0..3 {
        let (project, mut random, mut receiver) = (both(), StdRng::seed_from_u64(seed), Receiver::default());
        for night in 0..14 {
            project.change(&changes(&mut random, night)).run("nightly");
            let object = ["src", "s", "out", "out_table"][random.random_range(0..4)];
            let requests = project.request_ids(object);
            // Any of them may be refused, as after a cleanup.
            project.call(&match random.random_range(0..6) {
                0 => vec!["undo", "last"],
                1 => vec!["rebuild", object],
                2 => vec!["run", "cleanup"],
                _ => vec![
                    "delete-request",
                    &requests[random.random_range(requests.len().saturating_sub(2)..requests.len())],
                ],
            });
            if random.random_bool(0.6) {
                receiver.check(project.run("export"));
            }
        }
        project.does("verify");
    }
}

#[test]
fn through_kills_at_any_moment() {
    let (project, mut random, mut receiver) = (both(), StdRng::seed_from_u64(7), Receiver::default());
    project.change(&changes(&mut random, 0)).run("store");
    let start = Instant::now();
    project.run("export");
    let length = start.elapsed();
    for night in 1..25 {
        project.change(&changes(&mut random, night)).run("store");
        let export = project.spawn(&["run", "export"]);
        std::thread::sleep(length.mul_f64(random.random()));
        export.stop(Signal::KILL);
        receiver.take(&project);
        if night % 3 == 0 {
            receiver.check(project.run("export"));
        }
    }
    assert_eq!(project.exported(), [""; 0]);
}
