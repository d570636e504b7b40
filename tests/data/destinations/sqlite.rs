use rustix::process::Signal;

use super::hub;
use crate::harness::{assert_has, eventually};

const TABLE: &str = "connection: db, table: t, key: [k]";

#[test]
fn the_table_equals_the_store_with_null_as_a_key() {
    let project = hub(TABLE, "");
    assert_eq!(project.run("nightly").mirrored(), "");
    project.change(",a,1 ,b,2 ,,3").run("nightly").change(",a,5 D,b, ,,4 ,c,").run("nightly");
    assert_eq!(project.mirrored(), ",4 a,5 c,");
    let last = project.request_ids("out").pop().unwrap();
    assert_eq!(
        project.in_sqlite("SELECT table_name || request FROM deltachain_requests"),
        format!("t{last}")
    );
    project.does("undo last");
    assert_eq!(project.run("export").mirrored(), ",3 a,1 b,2");
    assert_has(&project.does("verify"), &["compared 1 table"]);
}

#[test]
fn a_full_dtp_removes_what_the_store_has_lost() {
    let project = hub("connection: db, table: t", "mode: full");
    project.change(",a,1 ,b,2 ,c,3").run("nightly").change("D,a,").run("nightly");
    assert_eq!(project.mirrored(), "b,2 c,3");
    assert_eq!(project.redefine("mode: full", "mode: full, filter: {k: b}").run("nightly").mirrored(), "b,2");
}

#[test]
fn edits_of_the_project_reach_the_table() {
    let project = hub(TABLE, "");
    project.change(",a,1 ,b,2").run("nightly");
    project.redefine("to: out, ", "to: out, where: v > 1, transform: {half: v * 0.5}").run("nightly");
    assert_eq!(project.in_sqlite("SELECT concat(k, ',', half) FROM t"), "b,1.0");
    project.redefine("half: v * 0.5", "v: k || '!'").run("nightly");
    assert_eq!(project.mirrored(), "b,b!");
    project.redefine("table: t, key: [k]", "table: t, key: [v]").change(",c,3").run("nightly");
    assert_eq!(project.mirrored(), "b,b! c,c!");
}

#[test]
fn long_decimals_keep_their_digits_and_names_stay_names() {
    let transform = "transform: {'a\"; drop table t': 'CAST(v AS decimal(30,2)) + 0.01'}";
    let project = hub(TABLE, transform);
    project.change(",a,1 ,b,123456789012345678").run("nightly");
    let values = "SELECT concat(\"a\"\"; drop table t\") FROM t";
    assert_eq!(project.in_sqlite(values), "1.01 123456789012345678.01");
    project.does("verify");
}

#[test]
fn somebody_elses_rows_stay_until_a_rebuild() {
    let project = hub(TABLE, "");
    project.sqlite().execute_batch("CREATE TABLE t (K TEXT, V INT); INSERT INTO t VALUES ('z', 9)").unwrap();
    assert_has(&project.change(",a,1").refuses("run nightly"), &["has not written", "rebuild out"]);
    assert_eq!(project.mirrored(), "z,9");
    project.does("rebuild out");
    assert_eq!(project.run("export").mirrored(), "a,1");
}

#[test]
fn a_changed_column_stops_the_export_and_moves_nothing() {
    let project = hub(TABLE, "");
    project.change(",a,1").run("nightly").sqlite().execute_batch("ALTER TABLE t RENAME v TO w").unwrap();
    assert_has(
        &project.change(",a,2").refuses("run nightly"),
        &["has no column `v`", "put the column right"],
    );
    assert_eq!(project.statuses("out"), "green");
    project.sqlite().execute_batch("ALTER TABLE t RENAME w TO v").unwrap();
    project.does("repair last");
    assert_eq!(project.mirrored(), "a,2");
}

#[test]
fn a_table_that_is_not_as_it_was_left_is_written_anew() {
    let project = hub(TABLE, "");
    project.change(",a,1").run("nightly");
    std::fs::copy(project.path("out.db"), project.path("old.db")).unwrap();
    project.change(",b,2").run("nightly");
    std::fs::copy(project.path("old.db"), project.path("out.db")).unwrap();
    assert_has(&project.does("run export"), &["written anew"]);
    assert_eq!(project.mirrored(), "a,1 b,2");
    for damage in ["DROP TABLE t", "DELETE FROM t"] {
        project.sqlite().execute_batch(damage).unwrap();
        assert_eq!(project.run("export").mirrored(), "a,1 b,2");
    }
    project.sqlite().execute_batch("UPDATE t SET v = 0").unwrap();
    assert_has(&project.refuses("verify"), &["not those that were sent", "rebuild out"]);
}

#[test]
fn looking_and_rehearsing_write_nothing() {
    let project = hub(TABLE, "");
    project.change(",a,1").run("store");
    assert_has(&project.does("simulate export"), &["result"]);
    assert_has(&project.does("run export --dry-run"), &["1 row pending"]);
    project.does("mark-fetched export --dry-run");
    assert!(!project.path("out.db").exists());
}

/// A reader's lock holds their commit back.
#[test]
fn a_kill_between_our_commit_and_theirs_loses_nothing() {
    let project = hub(TABLE, "");
    project.change(",a,1").run("nightly").change(",a,2 ,b,3").run("store");
    let reader = project.sqlite();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM t", [], |_| Ok(())).unwrap();
    let export = project.spawn(&["run", "export"]);
    eventually("our commit", || project.does("requests out").contains("not known to have arrived"));
    export.stop(Signal::KILL);
    drop(reader);
    assert_eq!(project.mirrored(), "a,1");
    assert_eq!(project.change("D,b,").run("nightly").mirrored(), "a,2");
}

#[test]
fn cleanup_frees_what_old_exports_have_computed() {
    let project = hub(TABLE, "mode: full, transform: {v: v + 1}");
    let before = project.change(",a,1").run("nightly").run("cleanup").data_files().len();
    project.run("export").run("export").run("export").run("cleanup");
    assert!(project.data_files().len() <= before + 1);
    assert_eq!(project.change(",b,2").run("nightly").mirrored(), "a,2 b,3");
}

#[test]
fn a_table_of_the_user_does_not_drop_or_renumber_rows() {
    for (table, rows, cause) in [
        ("k TEXT, v INT UNIQUE ON CONFLICT REPLACE", ",a,1 ,b,1", "UNIQUE"),
        ("k TEXT, v INTEGER PRIMARY KEY", ",a,", "make up a number"),
    ] {
        let project = hub(TABLE, "");
        let database = rusqlite::Connection::open(project.path("out.db")).unwrap();
        database.execute_batch(&format!("CREATE TABLE t ({table})")).unwrap();
        assert_has(&project.change(rows).refuses("run nightly"), &[cause]);
    }
}
