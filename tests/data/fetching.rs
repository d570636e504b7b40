//! Which requests a DTP takes.

use super::{layered, source};
use crate::harness::{Project, assert_has};

#[test]
fn requests_picks_among_those_that_wait() {
    for (choice, first_run, second_run, requests) in [
        ("all", "a,1 b,1 c,1", "a,1 b,1 c,1", 1),
        ("each", "a,1 b,1 c,1", "a,1 b,1 c,1", 3),
        ("one", "a,1", "a,1 b,1", 2),
        ("last", "c,1", "c,1", 1),
    ] {
        let project = layered("delta: new", "", &format!("requests: {choice}"));
        assert_eq!(project.send("a,1").send("b,1").night("c,1").rows("s"), first_run, "{choice}");
        assert_eq!(project.run("nightly").rows("s"), second_run, "{choice}");
        assert_eq!(project.request_ids("s").len(), requests, "{choice}");
    }
}

#[test]
fn each_form_of_filter_selects_its_rows() {
    for (filter, expected) in [
        ("{k: 0010}", "0010,1"),
        ("{k: [10, b]}", "10,2 b,"),
        ("{v: {from: 2}}", "10,2 c,3"),
        ("{v: {to: 2}}", "0010,1 10,2"),
        ("{v: {not: [1, 3]}}", "10,2 b,"),
        ("{v: null}", "b,"),
        ("{v: {from: 1}, k: {not: c}}", "0010,1 10,2"),
        ("{v: {sql: SELECT max(v) FROM psa.src}}, once: true", "c,3"),
    ] {
        let project = layered("delta: after", "", &format!("filter: {filter}"));
        assert_eq!(project.night("0010,1 10,2 b, c,3").rows("s"), expected, "{filter}");
    }
}

#[test]
fn a_deletion_passes_conditions_on_the_fields_that_it_lacks() {
    let project = layered("delta: AIMD, record_mode: m", "", "filter: {v: {from: 1}}, where: v < 9");
    project.send_with("m,k,v", ",a,1 ,b,2 ,c,9").run("nightly").send_with("m,k,v", "D,a,").run("nightly");
    assert_eq!(project.rows("s"), "b,2");
}

#[test]
fn package_size_and_parallel_change_no_result() {
    let rows: String = (0..40).map(|row| format!("k{},{row} ", row % 7)).collect();
    let results = ["", "package_size: 1", "package_size: 3, parallel: false"].map(|settings| {
        let project = layered("delta: after", "", &format!("transform: {{v: v * 2}}, {settings}"));
        (project.night(&rows).rows("s"), project.log())
    });
    assert!(results[0].0.starts_with("k0,70 k1,72"));
    assert!(results.iter().all(|result| *result == results[0]));
}

fn full_then_delta(from: &str) -> Project {
    Project::new(&format!(
        "{}
stores:
  s: {{like: src, key: [k]}}
  m: {{type: datamart, like: src, key: [k]}}
dtps:
  in: {{from: src, to: s}}
  early: {{from: {from}, to: m, mode: full, filter: {{k: a}}}}
  late: {{from: {from}, to: m, mode: full, filter: {{k: {{not: a}}}}}}
  delta: {{from: {from}, to: m, init: without_data}}
chains:
  nightly:
    steps: [{{load: src}}, {{dtp: in}}, {{activate: s}}]
  early:
    steps: [{{delete_previous: early}}, {{dtp: early}}]
  late:
    steps: [{{delete_previous: late}}, {{dtp: late}}]
  delta:
    steps: [{{dtp: delta}}]
",
        source("delta: new")
    ))
}

#[test]
fn a_change_between_the_full_loads_and_the_first_delta_arrives_once() {
    for (from, expected) in [("s", "a,4 b,2 c,1"), ("src", "a,7 b,3 c,1")] {
        let project = full_then_delta(from);
        project.night("a,1 b,1").run("early").night("a,2 b,2").run("late").night("a,4 c,1");
        assert_eq!(project.run("delta").run("delta").rows("m"), expected, "from {from}");
        assert_eq!(project.run("delta").rows("m"), expected, "from {from}");
    }
}

#[test]
fn without_a_full_load_the_first_run_marks_everything() {
    for from in ["s", "src"] {
        let project = full_then_delta(from);
        assert_eq!(project.night("a,1").run("delta").night("b,1").run("delta").rows("m"), "b,1");
    }
}

#[test]
fn a_first_delta_with_data_is_refused_on_top_of_a_full_load() {
    for from in ["s", "src"] {
        let project = full_then_delta(from);
        project.redefine(", init: without_data", "").night("a,1").run("early");
        assert_has(&project.refuses("run delta"), &["twice", "init: without_data"]);
        assert_eq!(project.rows("m"), "a,1");
    }
}

#[test]
fn mark_fetched_skips_what_waits_and_can_be_taken_back() {
    let project = layered("delta: new", "", "");
    project.night("a,1").send("b,1").run("load");
    project.does("mark-fetched in --dry-run");
    assert_eq!(project.request_ids("s").len(), 1);
    project.does("mark-fetched in");
    assert_eq!(project.night("c,1").rows("s"), "a,1 c,1");
    project.does(&format!("delete-request {}", project.request_ids("s")[1]));
    assert_eq!(project.run("nightly").rows("s"), "a,1 b,1 c,1");
}

#[test]
fn a_red_request_stops_a_delta_unless_it_takes_all_green_ones() {
    for (all_green, while_red) in [(false, "a,1"), (true, "a,1 k,3")] {
        let project = Project::new(&format!(
            "{}
stores:
  stage: {{type: staging, like: src}}
  s: {{like: src, key: [k]}}
dtps:
  in: {{from: src, to: stage, check: [v > 0], errors: stack_red}}
  on: {{from: stage, to: s, all_green: {all_green}}}
chains:
  nightly:
    steps: [{{load: src}}, {{dtp: in, may_fail: true}}, {{dtp: on, after: [dtp_in.ended]}}, {{activate: s}}]
",
            source("delta: after")
        ));
        assert_eq!(project.night("a,1").night("k,2 j,2 bad,0").night("k,3").rows("s"), while_red);
        project.does(&format!("release {}", project.request_ids("stage")[1]));
        assert_eq!(project.run("nightly").rows("s"), "a,1 j,2 k,3");
    }
}

#[test]
fn simulate_shows_each_stage_and_writes_nothing() {
    let project =
        layered("delta: after", "", "filter: {k: {not: skip}}, check: [v > 0], transform: {v: v * 100}");
    project.send("skip,1 a,2 bad,0 late,3").run("load");
    let files = project.data_files().len();
    let printed = project.does("simulate in --limit 3");
    assert_has(&printed, &["skip", "200", "the check `v > 0` fails"]);
    assert!(!printed.contains("late"), "{printed}");
    assert_eq!((project.statuses("s"), project.data_files().len()), (String::new(), files));
}
