//! The modes of `load`, and `reset-delta`, on files.

use super::{layered, source};
use crate::harness::{Project, assert_has};

/// The chain `with` is the night's, but for the settings of its load.
fn with_load(project: Project, settings: &str) -> Project {
    let steps = format!("[{{load: src, {settings}}}, {{dtp: in}}, {{activate: s}}, {{dtp: up}}]");
    project.write("chains/with.yaml", format!("chains: {{with: {{steps: {steps}}}}}"));
    project
}

#[test]
fn deltas_keep_the_filter_of_their_init_until_it_is_reset() {
    let project = with_load(layered("delta: after", "", ""), "mode: init, filter: {k: a}");
    project.send("a,1 b,1").run("with").night("a,2 b,2");
    assert_eq!(project.rows("s"), "a,2");
    assert_has(&project.refuses("run with"), &["initialised already", "reset-delta src"]);

    project.does("reset-delta src --dry-run");
    assert_eq!(project.run("nightly").rows("s"), "a,2");
    project.does("reset-delta src");
    assert_eq!(project.run("nightly").rows("s"), "a,2 b,2");
    assert_eq!(project.run("nightly").request_ids("src").len(), 3);
}

#[test]
fn an_init_without_data_passes_over_the_files_that_are_there() {
    let project = with_load(layered("delta: after", "", ""), "mode: init_without_data");
    project.send("a,1").run("with").night("b,2");
    assert_eq!(project.rows("s"), "b,2");
}

#[test]
fn a_full_load_takes_all_files_as_one_request_and_leaves_the_delta() {
    let project = with_load(layered("delta: after", "", ""), "mode: full");
    project.night("a,1").send("b,2").run("with");
    assert_eq!(project.query("SELECT rows FROM sys.requests WHERE object = 'src' ORDER BY id"), ["1", "2"]);
    assert_eq!(project.run("nightly").query("SELECT count(*) FROM psa.src"), ["4"]);
}

#[test]
fn a_repeat_takes_the_place_of_the_last_delta() {
    let project = with_load(layered("delta: additive", "", "update: {v: sum}"), "mode: repeat");
    project.night("a,1").deliver("1.csv", "k,v\na,1\na,10\n").run("nightly");
    project.deliver("1.csv", "k,v\na,1\na,20\n").send("b,2").run("with");
    assert_eq!((project.rows("s"), project.rows("total")), ("a,21 b,2".into(), "23,2".into()));
    assert_eq!(project.statuses("src"), "green deleted green green");

    std::fs::remove_file(project.path("inbox/2.csv")).unwrap();
    assert_has(&project.refuses("run with"), &["is gone"]);
    assert_eq!(project.rows("s"), "a,21 b,2");
}

#[test]
fn a_reset_does_not_let_a_sum_count_rows_twice() {
    let project = Project::new(&format!(
        "{}stores: {{m: {{type: datamart, like: src, key: [k]}}}}
dtps: {{in: {{from: src, to: m}}}}
chains: {{nightly: {{steps: [{{load: src}}, {{dtp: in}}]}}}}",
        source("delta: new")
    ));
    project.night("a,1").does("reset-delta src");
    assert_has(&project.refuses("run nightly"), &["would count rows twice"]);
    assert_eq!(project.rows("m"), "a,1");
}
