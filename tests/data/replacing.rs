use super::{layered, many, source};
use crate::harness::{Project, assert_has};

/// The classic chain for a flat file that holds the whole state.
fn snapshot_chain(store_type: &str) -> Project {
    Project::new(&format!(
        "{}
stores:
  s: {{type: {store_type}, like: src, key: [k], key_figures: [v]}}
dtps:
  in: {{from: src, to: s, once: true}}
chains:
  nightly:
    steps: [{{delete_previous: in}}, {{load: src}}, {{dtp: in}}, {{activate: s}}]
",
        source("delta: full")
    ))
}

#[test]
fn a_datamart_holds_the_latest_snapshot_also_after_a_night_with_nothing_new() {
    let project = snapshot_chain("datamart");
    assert_eq!(project.night("a,1 b,2").night("a,5").rows("s"), "a,5");
    assert_eq!(project.run("nightly").rows("s"), "a,5");
    assert_eq!(project.statuses("s"), "replaced green");
}

#[test]
fn a_standard_store_logs_only_the_differences_between_snapshots() {
    let project = snapshot_chain("standard");
    assert_eq!(project.night("a,1 b,2").night("a,5").rows("s"), "a,5");
    assert_eq!(project.log(), "N:a=1 N:b=2 | X:a=-1 :a=5 R:b=-2");
}

#[test]
fn a_bad_snapshot_leaves_the_old_one() {
    for store_type in ["standard", "datamart"] {
        let project = snapshot_chain(store_type);
        assert_has(&project.night("a,1 b,2").send("a,5 b,oops").refuses("run nightly"), &["2.csv", "oops"]);
        assert_eq!(project.rows("s"), "a,1 b,2");
    }
}

#[test]
fn of_two_snapshots_in_one_run_the_newer_counts() {
    for store_type in ["standard", "datamart"] {
        let project = snapshot_chain(store_type);
        assert_eq!(project.send("a,1 b,2").night("a,5").rows("s"), "a,5");
        assert_eq!(project.statuses("s"), "green");
    }
}

#[test]
fn with_each_the_snapshots_are_taken_in_turn() {
    let project = layered("delta: full", "snapshot: true", "requests: each");
    assert_eq!(project.send("a,1 b,2").night("a,5").rows("s"), "a,5");
    assert_eq!(project.statuses("s"), "replaced green");
}

#[test]
fn a_file_that_gets_its_old_content_back_loads_again() {
    let project = snapshot_chain("standard");
    for content in ["k,v\na,1\n", "k,v\nb,2\n", "k,v\na,1\n"] {
        project.deliver("stock.csv", content).run("nightly");
    }
    assert_eq!(project.rows("s"), "a,1");
}

#[test]
fn a_key_that_returns_is_new_again() {
    let project = layered("delta: full", "snapshot: true", "");
    project.night("a,1 b,1").night("a,1").night("a,1").night("a,1 b,1");
    assert_eq!(project.log(), "N:a=1 N:b=1 | R:b=-1 | N:b=1");
}

#[test]
fn a_moving_filter_loads_each_day_once() {
    let project = Project::example("moving-filter");
    for date in ["02", "03", "04", "03"] {
        project.does(&format!("run nightly --date 2027-03-{date}"));
    }
    let days = project.query("SELECT day, sum(tickets) FROM takings GROUP BY day ORDER BY day");
    assert_eq!(days, ["2027-03-01,3", "2027-03-02,1", "2027-03-03,1"]);
    assert_eq!(project.statuses("takings"), "green replaced green green");
}

#[test]
fn reloading_a_month_drops_its_vanished_rows_and_spares_the_month_before() {
    let project = Project::example("load-delete-load");
    project.does("run nightly --date 2026-12-31");
    project.does("run nightly --date 2027-01-05");
    project.deliver("postings.csv", "posting,day,account,amount\n3,2027-01-04,Rent,950\n");
    project.does("run nightly --date 2027-01-06");
    assert_eq!(project.query("SELECT posting FROM postings ORDER BY 1"), ["1", "2", "3"]);
}

#[test]
fn an_empty_snapshot_is_refused_and_the_next_good_one_replaces_it() {
    let project = layered("delta: full", "snapshot: true", "");
    assert_has(
        &project.night(&many(0, 200)).send("").refuses("run nightly"),
        &["is red", "0 rows", "release"],
    );
    assert_eq!((project.rows("total"), project.statuses("s")), ("200,200".into(), "green red".into()));
    project.night(&many(0, 200));
    assert_eq!(project.query("SELECT count(*), count(DISTINCT _request) FROM changelog.s"), ["200,1"]);
    assert_eq!(project.statuses("s"), "replaced replaced green");
}

#[test]
fn the_guard_counts_rows_not_keys_and_can_be_overruled() {
    let project = layered("delta: full", "snapshot: true", "");
    project.night(&many(0, 200)).night(&many(1000, 200)).night(&many(0, 100));
    project.send(&many(0, 49)).refuses("run nightly");
    project.does(&format!("release {}", project.request_ids("s")[3]));
    assert_eq!(project.run("nightly").rows("total"), "49,49");

    let lenient = layered("delta: full", "snapshot: true, allow_shrink: true", "");
    assert_eq!(lenient.night(&many(0, 200)).night("").rows("total"), "");
}

fn by_selection(steps: &str) -> Project {
    let project = Project::new(&format!(
        "{}
stores:
  s: {{type: datamart, like: src, key: [k]}}
dtps:
  in:
    from: src
    to: s
    mode: full
    filter:
      k: {{from: '${{params.from}}', to: '${{params.to}}'}}
chains:
  nightly:
    params: {{from: a, to: c}}
    steps: [{{load: src}}, {steps}]
",
        source("delta: full")
    ));
    project.night("a,1 b,1 c,1 d,1");
    project
}

#[test]
fn which_decides_what_is_replaced_before_the_dtp_or_after_it() {
    for (which, from, expected) in
        [("overlapping", "c", "c,1 d,1"), ("overlapping", "d", "a,1 b,1 c,1 d,1"), ("all", "d", "d,1")]
    {
        let delete = format!("{{delete_previous: in, which: {which}}}");
        for steps in [format!("{delete}, {{dtp: in}}"), format!("{{dtp: in}}, {delete}")] {
            let project = by_selection(&steps);
            project.does(&format!("run nightly --param from={from} --param to=d"));
            assert_eq!(project.rows("s"), expected, "{steps}");
        }
    }
}

#[test]
fn a_load_that_overlaps_one_it_does_not_replace_is_refused() {
    let project = by_selection("{delete_previous: in}, {dtp: in}");
    assert_has(&project.refuses("run nightly --param from=c --param to=d"), &["twice", "which: overlapping"]);
    assert_eq!(project.rows("s"), "a,1 b,1 c,1");
}

#[test]
fn a_delete_step_makes_room_for_just_the_rows_that_it_removed() {
    let project = by_selection("{delete: s, filter: {k: {to: c}}}, {dtp: in}");
    assert_eq!(project.run("nightly").rows("s"), "a,1 b,1 c,1");
    let deletion = &project.request_ids("s")[2];
    assert_has(&project.refuses(&format!("delete-request {deletion}")), &["count twice"]);
}

#[test]
fn accumulate_adds_full_loads_up() {
    let project = by_selection("{delete_previous: in}, {dtp: in}");
    project
        .redefine("{delete_previous: in}, ", "")
        .redefine("mode: full", "mode: full\n    accumulate: true");
    assert_eq!(project.run("nightly").rows("s"), "a,2 b,2 c,2");
}

#[test]
fn after_a_delete_step_only_the_newest_full_delivery_is_loaded() {
    for store_type in ["datamart", "direct"] {
        let project = by_selection("{delete: s, filter: {k: {to: c}}}, {dtp: in}");
        if store_type == "direct" {
            project.redefine("datamart", store_type).does("rebuild s");
        }
        assert_eq!(project.night("a,2 c,2").rows("s"), "a,2 c,2", "{store_type}");
    }
}
