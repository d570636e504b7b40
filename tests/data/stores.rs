use super::{layered, many, source};
use crate::harness::{Project, assert_has};

/// `src` feeds `s`, which feeds the mart `m`.
fn through(source_settings: &str, store: &str, onward: &str, steps: &str) -> Project {
    Project::new(&format!(
        "{}
stores:
  s: {{like: src, {store}}}
  m: {{type: datamart, like: src, key: [k]}}
views:
  doubled: SELECT k, sum(v) * 2 AS v FROM s GROUP BY k
dtps:
  in: {{from: src, to: s}}
  on: {{to: m, {onward}}}
chains:
  nightly:
    steps: [{{load: src}}, {{dtp: in}}, {steps} {{dtp: on}}]
  activate:
    steps: [{{activate: s}}, {{activate: m}}]
  purge:
    steps: [{{delete: s, filter: {{k: b}}}}]
",
        source(source_settings)
    ))
}

#[test]
fn a_staging_store_keeps_rows_as_they_came_and_passes_on_their_modes() {
    let project = through("delta: ABR, record_mode: m, key_figures: [v]", "type: staging", "from: s", "");
    project
        .send_with("m,k,v", "N,a,10 N,b,1")
        .run("nightly")
        .send_with("m,k,v", "X,a,-10 ,a,12")
        .run("nightly");
    assert_eq!((project.rows("s"), project.rows("m")), ("a,-10 a,10 a,12 b,1".into(), "a,12 b,1".into()));
    assert_eq!(project.run("purge").run("nightly").rows("m"), "a,12");
    project.does(&format!("delete-request {}", project.request_ids("s")[2]));
    assert_eq!(project.run("nightly").rows("m"), "a,12 b,1");
}

#[test]
fn a_keyed_staging_store_is_activated_for_reports_only() {
    let project = through("delta: new", "type: staging, key: [k]", "from: s", "");
    project.night("a,1 a,2");
    assert_eq!((project.rows("s"), project.rows("m")), (String::new(), "a,3".into()));
    assert_eq!(project.run("activate").rows("s"), "a,2");
}

#[test]
fn a_direct_store_shows_at_once_and_feeds_full_dtps() {
    let project =
        through("delta: after", "type: direct, key: [k]", "from: s, mode: full", "{delete_previous: on},");
    project.night("a,1 b,1").night("a,2");
    assert_eq!((project.rows("s"), project.rows("m")), ("a,2 b,1".into(), "a,2 b,1".into()));
}

#[test]
fn a_view_is_queried_and_feeds_full_dtps() {
    let project =
        through("delta: new", "type: staging", "from: doubled, mode: full", "{delete_previous: on},");
    project.night("a,1").night("a,2 b,1");
    assert_eq!((project.rows("doubled"), project.rows("m")), ("a,6 b,2".into(), "a,6 b,2".into()));
}

#[test]
fn compressing_a_datamart_changes_no_figure() {
    let project = through("delta: new", "type: staging", "from: s", "");
    project.night("a,1").night("a,2 b,1");
    assert_eq!(project.query("SELECT count(DISTINCT _request) FROM inbound.m"), ["2"]);
    assert_eq!(
        (project.run("activate").rows("m"), project.rows("inbound.m")),
        ("a,3 b,1".into(), String::new())
    );
    project.does(&format!("delete-request {}", project.request_ids("m")[0]));
    assert_eq!(project.rows("m"), "a,2 b,1");
}

#[test]
fn a_datamarts_least_and_greatest_values_follow_a_deleted_request() {
    let project = through("delta: new", "type: staging", "from: s, once: true, update: {v: max}", "");
    assert_eq!(project.night("a,1 a,3").night("a,9").night("a,2").rows("m"), "a,9");
    project.does(&format!("delete-request {}", project.request_ids("m")[1]));
    assert_eq!(project.rows("m"), "a,3");
}

#[test]
fn a_deletion_into_a_datamart_is_a_bad_row() {
    let project = through("delta: ABR, record_mode: m, key_figures: [v]", "type: staging", "from: s", "");
    assert_has(&project.send_with("m,k,v", "N,a,1 D,a,").refuses("run nightly"), &["a D row"]);
}

#[test]
fn a_unique_store_refuses_a_key_that_it_has() {
    let project = layered("delta: new", "unique: true", "");
    assert_has(&project.night("a,1").send("b,1 a,2").refuses("run nightly"), &["unique", "k = 'a'"]);
    assert_eq!(project.rows("s"), "a,1");
}

#[test]
fn a_whole_partition_is_deleted_without_being_read() {
    let project = layered("delta: after", "partition: v", "");
    project.redefine("  load:\n", "  purge:\n    steps: [{delete: s, filter: {v: 1}}]\n  load:\n");
    project.night(&(0..5000).map(|row| format!("k{row},{} ", row % 2)).collect::<String>());
    // With every file gone, only a deletion that reads none can succeed.
    std::fs::rename(project.path(".deltachain/data"), project.path("aside")).unwrap();
    assert_has(&project.does("run purge"), &["2500 removed"]);
    std::fs::remove_dir(project.path(".deltachain/data")).unwrap();
    std::fs::rename(project.path("aside"), project.path(".deltachain/data")).unwrap();
    assert_eq!(project.run("nightly").rows("total"), "0,2500");
}

#[test]
fn archived_rows_still_show_and_are_locked() {
    let project = through(
        "delta: after",
        "key: [k]",
        "from: s, mode: full, read: archive",
        "{activate: s}, {delete_previous: on},",
    );
    project.redefine("  purge:\n", "  freeze:\n    steps: [{archive: s, filter: {k: {to: b}}}]\n  purge:\n");
    assert_eq!(project.night("a,1 b,1 c,1").run("freeze").night("a,1 c,2").rows("s"), "a,1 b,1 c,2");
    assert_eq!(project.rows("m"), "a,1 b,1");
    assert_eq!(project.redefine("read: archive", "read: active_only").run("nightly").rows("m"), "c,2");

    let unlock = format!("delete-request {}", project.request_ids("s")[1]);
    assert_has(&project.refuses("run purge"), &["archived", &unlock]);
    assert_has(&project.send("aa,1").refuses("run nightly"), &["archived", &unlock]);
    project.does(&unlock);
    assert_eq!(project.run("nightly").rows("m"), "a,1 aa,1 b,1 c,2");
}

#[test]
fn a_delta_can_start_with_the_whole_change_log() {
    let project = layered("delta: after", "", "");
    project.night("a,1").night("a,2");
    project.redefine("stores:\n", "stores:\n  journal: {type: staging, like: s}\n");
    project
        .redefine("dtps:\n", "dtps:\n  on: {from: s, to: journal, read: changelog}\n")
        .redefine("[{load: src}]", "[{dtp: on}]");
    assert_eq!(project.run("load").rows("journal"), "a,-1 a,1 a,2");
}

#[test]
fn many_small_nights_are_compacted() {
    let project = layered("delta: after", "", "");
    for night in 0..26 {
        project.night(&many(night * 3, 4));
    }
    assert_eq!(project.rows("total"), "79,79");
    assert_has(&project.query("EXPLAIN SELECT * FROM s").join("\n"), &["segments=11"]);
}

#[test]
fn a_datamart_sums_past_64_bits() {
    let project = Project::new(
        "
sources:
  src: {file: inbox/*.csv, delta: new, fields: {k: text, v: 'decimal(25,0)'}}
stores:
  m: {type: datamart, like: src, key: [k]}
dtps:
  in: {from: src, to: m}
chains:
  nightly: {steps: [load: src, dtp: in]}
",
    );
    project.night("a,9000000000000000000 a,9000000000000000000 a,-1 b,100000000000000000000 b,2");
    assert_eq!(project.rows("m"), "a,17999999999999999999 b,100000000000000000002");
}
