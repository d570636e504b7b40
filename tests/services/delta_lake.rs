//! Delta Lake tables, read back by the Python package `deltalake`.

use std::process::Command;

use rand::{Rng, SeedableRng, rngs::StdRng};
use rustix::process::Signal;

use super::destinations::definitions;
use crate::harness::{Project, assert_has};

fn lake(fields: &str) -> Project {
    Project::new(&definitions(fields, "k", "delta_lake: my lake/s"))
}

fn deliver<'a>(project: &'a Project, number: u32, rows: &str) -> &'a Project {
    project.deliver(&format!("{number}.csv"), format!("m,k,v\n{}\n", rows.replace(' ', "\n")))
}

/// What the statements print. They have the table as `t`.
#[track_caller]
fn python(project: &Project, statements: &str) -> String {
    let script = format!(
        "import deltalake, os, sys\nt = deltalake.DeltaTable('my lake/s')\n{statements}\nsys.stdout.flush()\nos._exit(0)"
    );
    let output =
        Command::new("python3").args(["-c", &script]).current_dir(project.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[track_caller]
fn rows(project: &Project) -> String {
    let line = "','.join('' if v is None else str(v) for v in row.values())";
    python(project, &format!("print(*sorted({line} for row in t.to_pyarrow_table().to_pylist()))"))
}

#[test]
#[ignore = "needs the Python package deltalake"]
fn changes_and_corrections_arrive() {
    let project = lake("k: text, v: int");
    assert_eq!(rows(project.run("nightly")), "");
    deliver(&project, 1, ",a,1 ,b,2 ,,3").run("nightly");
    deliver(&project, 2, ",x,7 ,y,8").run("nightly");
    deliver(&project, 3, ",a,5 D,b, ,,4").run("nightly");
    assert_eq!(rows(&project), ",4 a,5 x,7 y,8");
    assert_eq!(python(&project, "print(len(t.file_uris()))"), "2", "the file with x and y has stayed");
    let request = project.query("SELECT max(id) FROM sys.requests WHERE object = 'out'");
    assert_eq!([python(&project, "print(t.transaction_version('deltachain'))")], *request);

    project.ok(&["undo", "last"]);
    assert_eq!(rows(project.run("export")), ",3 a,1 b,2 x,7 y,8");
    python(&project, "t.optimize.compact(); t.create_checkpoint()");
    project
        .ok(&["delete-request", &project.query("SELECT min(id) FROM sys.requests WHERE object = 'src'")[0]]);
    assert_eq!(rows(project.run("export")), "x,7 y,8");
    project.ok(&["verify"]);
    python(&project, "t.delete(\"k = 'x'\")");
    assert_has(&project.call(&["verify"]).stdout, &["not those that were sent"]);
}

#[test]
#[ignore = "needs the Python package deltalake"]
fn every_type_is_exact_and_a_new_field_is_a_new_column() {
    let project = lake("k: int, d: 'decimal(38,5)', f: float, b: bool, day: date, c: time, at: timestamp");
    let row =
        "1,-999999999999999999999999999999999.99999,0.1,True,9999-12-31,23:59:59,2027-01-31 01:02:03.000004";
    project.deliver("1.csv", format!("m,k,d,f,b,day,c,at\n,{row}\n")).run("nightly");
    assert_eq!(rows(&project), row);
    project
        .edit("deltachain.yaml", "to: out", "to: out, transform: {n: k + 1}")
        .run("export")
        .ok(&["verify"]);
    assert_eq!(rows(&project), format!("{row},2"));
    project.edit("deltachain.yaml", "k + 1", "k * 0.5");
    assert_has(&project.fails(1, &["run", "export"]), &["`n`", "move the table's folder away"]);
    std::fs::remove_dir_all(project.path("my lake")).unwrap();
    assert_eq!(rows(project.run("export")), format!("{row},0.5"));
}

#[test]
#[ignore = "needs the Python package deltalake"]
fn kills_at_any_moment_leave_it_equal_to_the_store() {
    let (project, mut random) = (lake("k: int, v: int"), StdRng::seed_from_u64(1));
    deliver(&project, 0, ",0,0").run("store");
    let start = std::time::Instant::now();
    project.run("export");
    let length = start.elapsed();
    for night in 1..=45 {
        deliver(&project, night, &format!(",{},{night} D,{},", night % 7, (night + 3) % 7)).run("store");
        let export = project.spawn(&["run", "export"]);
        std::thread::sleep(length.mul_f64(random.random()));
        export.stop(Signal::KILL);
        if night % 2 == 1 {
            project.run("export");
        }
    }
    assert_eq!(rows(&project), project.query("SELECT * FROM s ORDER BY k").join(" "));
    assert!(project.path("my lake/s/_delta_log/_last_checkpoint").exists());
}
