use super::layered;
use crate::harness::{Project, assert_has};

#[test]
fn deleting_a_request_keeps_what_a_later_one_repeated() {
    let project = layered("delta: after", "", "once: true");
    project.night("k,1").night("k,2 j,5").night("k,2 i,1");
    project.does(&format!("delete-request {}", project.request_ids("s")[1]));
    assert_eq!(project.rows("s"), "i,1 k,2");
    assert_eq!((project.run("nightly").rows("s"), project.rows("total")), ("i,1 k,2".into(), "3,2".into()));
}

fn three_nights() -> Project {
    let project = layered("delta: after", "", "");
    project.night("k,1").night("k,2 j,1").night("k,3");
    project
}

#[test]
fn refetched_rows_take_their_old_place() {
    let project = three_nights();
    assert_has(
        &project.does(&format!("delete-request {}", project.request_ids("s")[1])),
        &["fetches that data again"],
    );
    assert_eq!(project.rows("s"), "k,3");
    assert_eq!(project.run("nightly").rows("s"), "j,1 k,3");
}

#[test]
fn a_corrected_file_never_beats_newer_data_and_can_be_taken_back() {
    let project = three_nights();
    project.write("fixed.csv", "k,v\nk,9\nj,7\n");
    project.does(&format!(
        "replace-request {} {}",
        project.request_ids("src")[1],
        project.path("fixed.csv").display()
    ));
    assert_eq!(project.rows("s"), "j,7 k,3");
    assert_eq!(
        (project.run("nightly").rows("total"), project.statuses("src")),
        ("10,2".into(), "green replaced green green".into())
    );
    project.does(&format!("delete-request {}", project.request_ids("src")[3]));
    assert_eq!(project.run("nightly").rows("s"), "j,1 k,3");
}

#[test]
fn deleting_a_delivery_corrects_the_stores_and_its_file_stays_known() {
    let project = three_nights();
    project.does(&format!("delete-request {}", project.request_ids("src")[2]));
    assert_eq!(project.rows("s"), "j,1 k,2");
    assert_eq!(
        (project.run("nightly").rows("total"), project.statuses("src")),
        ("3,2".into(), "green green deleted".into())
    );
}

#[test]
fn what_a_deleted_request_replaced_comes_back() {
    let project = layered("delta: full", "snapshot: true", "once: true");
    project.night("a,1 b,1").night("a,2").night("c,3");
    let requests = project.request_ids("s");
    project.does(&format!("delete-request {}", requests[1]));
    assert_eq!(project.rows("s"), "c,3");
    project.does(&format!("delete-request {}", requests[2]));
    assert_eq!(
        (project.rows("s"), project.statuses("s")),
        ("a,1 b,1".into(), "green deleted deleted".into())
    );
}

#[test]
fn a_dry_run_tells_and_changes_nothing_and_a_real_one_is_audited() {
    let project = three_nights();
    project.write("fixed.csv", "k,v\nk,9\n");
    let (delivery, files) = (project.request_ids("src").remove(1), project.data_files().len());
    let replace = format!("replace-request {delivery} {}", project.path("fixed.csv").display());
    let delete = format!("delete-request {delivery}");
    for (command, phrase) in
        [(&*delete, "1 removed"), (&replace, "1 removed"), ("undo last", "3.csv"), ("rebuild s", "rebuilt")]
    {
        assert_has(&project.does(&format!("{command} --dry-run")), &[phrase]);
    }
    assert_eq!(
        (project.rows("s"), project.rows("sys.audit"), project.data_files().len()),
        ("j,1 k,3".into(), String::new(), files)
    );
    project.does(&delete);
    assert_eq!(project.query("SELECT command FROM sys.audit"), [delete]);
}

#[test]
fn a_run_that_was_undone_can_be_run_again() {
    let project = three_nights();
    let (log, requests) = (project.log(), project.request_ids("s"));
    assert_has(&project.does("undo last"), &["3.csv will load again"]);
    assert_eq!((project.rows("s"), project.rows("total")), ("j,1 k,2".into(), "3,2".into()));
    assert_has(&project.refuses("undo 3"), &["undone already"]);
    project.run("nightly");
    assert_eq!(
        (project.rows("s"), project.rows("total"), project.log()),
        ("j,1 k,3".into(), "4,2".into(), log)
    );
    assert_eq!(
        (&project.request_ids("s")[..3], project.statuses("s")),
        (&requests[..], "green green deleted green".into())
    );
}

#[test]
fn undo_names_later_runs_and_takes_them_only_with_cascade() {
    let project = three_nights();
    assert_has(&project.refuses("undo 2"), &["run 3", "--cascade"]);
    project.does("undo 2 --cascade");
    assert_eq!((project.rows("s"), project.rows("total")), ("k,1".into(), "1,1".into()));
    assert_eq!(project.run("nightly").rows("s"), "j,1 k,3");
}

#[test]
fn a_consumer_of_an_undone_run_gets_the_correction_with_its_next_delta() {
    let project = layered("delta: after", "", "");
    project.redefine(
        "{activate: s}, {dtp: up}]\n  load:",
        "{activate: s}]\n  up:\n    steps: [{dtp: up}]\n  load:",
    );
    project.night("k,1").night("k,2 j,1").run("up").does("undo 2");
    assert_eq!(project.rows("total"), "3,2");
    assert_eq!(
        (project.run("up").rows("total"), project.log()),
        ("1,1".into(), "N:k=1 | N:j=1 X:k=-1 :k=2 | R:j=-1 X:k=-2 :k=1".into())
    );
}

#[test]
fn a_delivery_whose_file_was_overwritten_stays_unfetched() {
    let project = layered("delta: full", "snapshot: true", "");
    project.deliver("a.csv", "k,v\na,1\n").run("nightly").deliver("a.csv", "k,v\nb,22\n");
    assert_has(&project.does("undo last"), &["stays, unfetched"]);
    assert_eq!((project.rows("s"), project.statuses("src")), (String::new(), "green".into()));
    assert_eq!(project.run("nightly").rows("s"), "b,22");
}

#[test]
fn as_of_shows_the_data_that_a_run_left() {
    let project = three_nights();
    project.run("nightly").night("k,5");
    for (run, expected) in [("1", "k,1"), ("2", "k,2"), ("4", "k,3"), ("last", "k,5")] {
        let printed =
            project.ok(&["query", "SELECT * FROM s WHERE k = 'k'", "--format", "csv", "--as-of", run]);
        assert_eq!(printed, format!("k,v\n{expected}\n"));
    }
}

#[test]
fn rows_that_were_deleted_and_loaded_again_count_once() {
    let project = layered("delta: after", "", "");
    project.redefine(
        "  load:\n",
        "  purge:\n    steps: [{delete: s, filter: {v: {from: 2}}}, {dtp: up}]\n  load:\n",
    );
    assert_eq!(project.night("a,1 b,2 c,3").run("purge").rows("total"), "1,1");
    assert_eq!(
        project.query("SELECT who, command, result FROM sys.audit"),
        ["run 2,delete s v: from 2,2 rows"]
    );
    assert_eq!(project.night("b,2").rows("total"), "3,2");
    project.does(&format!("delete-request {}", project.request_ids("s")[1]));
    assert_eq!(project.run("nightly").rows("total"), "6,3");
}

#[test]
fn after_a_store_is_emptied_its_deltas_start_over_unless_they_are_once() {
    for (once, expected) in [(false, "a,1 b,1"), (true, "b,1")] {
        let project = layered("delta: after", "", &format!("once: {once}"));
        project.redefine("  load:\n", "  purge:\n    steps: [{delete: s}, {dtp: up}]\n  load:\n");
        assert_eq!(project.night("a,1").run("purge").rows("total"), "");
        assert_eq!(project.night("b,1").rows("s"), expected);
    }
}

#[test]
fn refusals_name_what_is_in_the_way() {
    let project = three_nights();
    let request = &project.request_ids("s")[0];
    assert_has(&project.refuses("delete-request 999"), &["no request 999", "deltachain requests"]);
    assert_has(&project.refuses(&format!("release {request}")), &["is green, not red"]);
    assert_has(&project.refuses(&format!("replace-request {request} x.csv")), &["deltachain requests src"]);
    project.does(&format!("delete-request {request}"));
    assert_has(&project.refuses(&format!("delete-request {request}")), &["deleted already"]);
}

#[test]
fn undo_takes_child_chains_along_and_rules_out_a_repair() {
    let project = layered("delta: after", "", "");
    project
        .redefine("  load:\n", "  outer:\n    steps: [{chain: nightly}, {assert: SELECT false}]\n  load:\n");
    project.send("a,1").refuses("run outer");
    project.does("undo last");
    assert_eq!(project.rows("s"), "");
    assert_has(&project.refuses("repair last"), &["has been undone", "deltachain run outer"]);
}

#[test]
fn a_skipped_snapshot_steps_in_when_the_one_that_covered_it_is_deleted() {
    let project = layered("delta: full", "snapshot: true", "");
    project
        .night("a,1")
        .send("a,2")
        .night("a,3")
        .does(&format!("delete-request {}", project.request_ids("src")[2]));
    assert_eq!(project.rows("s"), "a,2");
}

#[test]
fn an_old_snapshot_that_is_fetched_again_stays_replaced() {
    let project = layered("delta: full", "type: datamart, snapshot: true", "");
    project.night("a,1").night("a,2").does(&format!("delete-request {}", project.request_ids("s")[0]));
    assert_eq!(
        (project.run("nightly").rows("s"), project.statuses("s")),
        ("a,2".into(), "deleted green replaced".into())
    );
}
