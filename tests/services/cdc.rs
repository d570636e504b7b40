//! Sources that follow PostgreSQL's log.

use super::{
    postgres::Database,
    sources::{TYPED, TYPES, feeding, run_cut_short, typed_rows},
};
use crate::harness::{Project, assert_has};

const TABLE: &str = "CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)";
const SLOTS: &str = "pg_replication_slots WHERE database = current_database()";

fn following(sql: &str) -> (Database, Project) {
    let database = Database::new(sql);
    let project = feeding(&database, "table: t, cdc: true");
    (database, project)
}

/// Runs the statements and then a night, after which the store must equal the table.
#[track_caller]
fn night(database: &Database, project: &Project, sql: &str) {
    database.sql(sql);
    assert_eq!(
        project.run("nightly").query("SELECT * FROM s ORDER BY k"),
        database.sql("SELECT * FROM t ORDER BY k"),
        "{sql}"
    );
}

fn confirmed(database: &Database) -> u64 {
    database.sql(&format!("SELECT confirmed_flush_lsn - '0/0' FROM {SLOTS}"))[0].parse().unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_store_follows_updates_deletions_key_changes_and_truncates() {
    let partitioned = "CREATE TABLE t (k int PRIMARY KEY, v int) PARTITION BY RANGE (k);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (5); CREATE TABLE high PARTITION OF t DEFAULT";
    let keyless = "CREATE TABLE t (k int, v int); ALTER TABLE t REPLICA IDENTITY FULL";
    for table in [TABLE, partitioned, keyless] {
        let (database, project) = following(table);
        for sql in [
            "",
            "INSERT INTO t VALUES (3, 3), (4, NULL); UPDATE t SET v = v + 10 WHERE k < 4; DELETE FROM t WHERE k = 2",
            "UPDATE t SET k = k + 6 WHERE k > 1; INSERT INTO t VALUES (3, 0)",
            "BEGIN; DELETE FROM t; ROLLBACK",
            "INSERT INTO t VALUES (20, 1); TRUNCATE t; INSERT INTO t VALUES (3, 7), (21, 1)",
            "TRUNCATE t",
            "INSERT INTO t SELECT k, k FROM generate_series(1, 9000) k",
        ] {
            night(&database, &project, sql);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_truncate_reaches_what_is_built_on_the_store_also_after_a_cleanup() {
    let (database, project) = following(TABLE);
    project.write(
        "chains/more.yaml",
        "stores: {total: {type: datamart, key: [], fields: {v: int}}}
dtps: {up: {from: s, to: total}}
chains: {up: {steps: [{dtp: up}, {cleanup: all, keep: 0s}]}}",
    );
    for (sql, total) in
        [("", "3"), ("INSERT INTO t VALUES (3, 3)", "6"), ("TRUNCATE t; INSERT INTO t VALUES (2, 5)", "5")]
    {
        night(&database, &project, sql);
        assert_eq!(project.run("up").run("up").query("SELECT v FROM total"), [total]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_log_gives_the_same_values_as_the_first_read() {
    let (database, project) = following(&format!("{TYPES}; {}", typed_rows(1)));
    project.run("nightly");
    database.sql(&typed_rows(3));
    assert_eq!(
        project.run("nightly").query("SELECT * EXCLUDE (k) FROM (SELECT * FROM s ORDER BY k LIMIT 4)"),
        TYPED.repeat(2)
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn values_that_the_log_leaves_out_are_kept() {
    let (database, project) = following(
        "CREATE TABLE t (k int PRIMARY KEY, v int, long text, twice int GENERATED ALWAYS AS (v * 2) STORED);
         ALTER TABLE t ALTER long SET STORAGE EXTERNAL;
         INSERT INTO t SELECT k, k, repeat(k::text, 9000) FROM generate_series(1, 3) k",
    );
    for sql in [
        "",
        "UPDATE t SET v = 5",
        "UPDATE t SET k = k + 10; UPDATE t SET k = k + 10; DELETE FROM t WHERE k = 22",
    ] {
        night(&database, &project, sql);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn before_images_feed_a_sum() {
    let database = Database::new(TABLE);
    let project = database.project(
        "sources: {src: {connection: db, table: t, cdc: true, delta: before_after, key_figures: [v]}}
stores: {total: {type: datamart, key: [], fields: {v: int, n: int}}}
dtps: {in: {from: src, to: total, transform: {n: 1}}}
chains: {nightly: {steps: [{load: src}, {dtp: in}]}}",
    );
    assert_has(&project.fails(1, &["run", "nightly"]), &["REPLICA IDENTITY FULL"]);
    for sql in [
        "ALTER TABLE t REPLICA IDENTITY FULL",
        "UPDATE t SET v = -v * 3",
        "UPDATE t SET k = 9 WHERE k = 1; DELETE FROM t WHERE k = 2",
    ] {
        database.sql(sql);
        assert_eq!(
            project.run("nightly").query("SELECT v, n FROM total"),
            database.sql("SELECT sum(v), count(*) FROM t")
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_that_leaves_the_filter_leaves_the_store() {
    let (database, project) = following(TABLE);
    project.edit("deltachain.yaml", "{load: src}", "{load: src, filter: {v: 1}}").run("nightly");
    database.sql("UPDATE t SET v = 3 - v");
    assert_eq!(project.run("nightly").query("SELECT * FROM s"), ["2,1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sources_share_a_slot_that_follows_the_slowest_commit() {
    let (database, project) = following(&format!("{TABLE}; CREATE TABLE u (k int PRIMARY KEY)"));
    night(&database, &project, "");
    project.write(
        "chains/other.yaml",
        "sources: {other: {connection: db, table: u, cdc: true}}\nchains: {other: {steps: [{load: other}]}}",
    );
    database.sql("INSERT INTO u VALUES (1); INSERT INTO t VALUES (3, 3)");
    project.run("other");
    night(&database, &project, "INSERT INTO u VALUES (2)");
    let behind = confirmed(&database);
    night(&database, &project, "INSERT INTO t SELECT k, k FROM generate_series(10, 3000) k");
    assert_eq!(confirmed(&database), behind);

    let slot = &project.json(&["status"])["slots"][0];
    assert_eq!(database.sql(&format!("SELECT slot_name FROM {SLOTS}")), [slot["slot"].as_str().unwrap()]);
    assert!(
        slot["held_bytes"].as_u64() >= slot["unread_bytes"].as_u64()
            && slot["unread_bytes"].as_u64() > Some(100_000)
    );
    assert_has(&project.ok(&["status"]), &["of db holds back", "MiB of log"]);

    assert_eq!(project.run("other").query("SELECT k FROM psa.other ORDER BY k"), ["1", "2"]);
    assert!(confirmed(&database) > behind);
    project.ok(&["reset-delta", "src"]);
    project.run("other").ok(&["reset-delta", "other"]);
    assert_eq!(
        database.sql(&format!("SELECT count(*) FROM {SLOTS} UNION SELECT count(*) FROM pg_publication")),
        ["0"]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_load_that_fails_leaves_the_slot_where_it_was() {
    let (database, project) = following(TABLE);
    night(&database, &project, "");
    let before = confirmed(&database);
    database.sql("INSERT INTO t SELECT k, k FROM generate_series(10, 20000) k");
    assert_has(&run_cut_short(&project, 400_000), &["was lost"]);
    database.sql("ALTER TABLE t RENAME v TO w");
    assert_has(&project.fails(1, &["run", "nightly"]), &["lacks the column `v`"]);
    assert_eq!(confirmed(&database), before);
    night(&database, &project, "UPDATE t SET w = 7 WHERE k = 1; ALTER TABLE t RENAME w TO v");
    assert_eq!(project.query("SELECT count(*) FROM psa.src"), ["19994"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_gap_in_the_log_is_an_error_until_the_delta_is_reset() {
    let advance =
        format!("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_flush_lsn()) FROM {SLOTS}");
    for (sql, cause) in [
        (format!("SELECT pg_drop_replication_slot(slot_name) FROM {SLOTS}"), "is gone"),
        (advance, "has moved past"),
        ("DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY, v int)".into(), "is another"),
        ("DROP PUBLICATION SLOT".into(), "out of the publication"),
    ] {
        let (database, project) = following(TABLE);
        night(&database, &project, "");
        database.sql("DELETE FROM t WHERE k = 1");
        database.sql(&sql.replace("SLOT", &database.sql("SELECT pubname FROM pg_publication")[0]));
        assert_has(&project.fails(1, &["run", "nightly"]), &[cause, "reset-delta src"]);
        assert_eq!(project.query("SELECT count(*) FROM psa.src"), ["2"]);
        project.ok(&["reset-delta", "src"]);
        night(&database, &project, "");
        night(&database, &project, "INSERT INTO t VALUES (5, 5)");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn changes_that_cannot_be_read_again_are_not_given_up() {
    let (database, project) = following(TABLE);
    night(&database, &project, "");
    night(&database, &project, "DELETE FROM t WHERE k = 1");
    let request = &project.query("SELECT max(id) FROM sys.requests WHERE object = 'src'")[0];
    assert_has(&project.fails(1, &["delete-request", request]), &["a second time"]);
    assert_has(&project.ok(&["undo", "last"]), &["stays, unfetched"]);
    assert_eq!(project.query("SELECT count(*) FROM s"), ["2"]);
    night(&database, &project, "");
    project.run("nightly").ok(&["undo", "last"]);
    night(&database, &project, "UPDATE t SET v = 0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_init_that_fails_leaves_the_database_as_it_was() {
    for (table, cause) in [
        ("CREATE TABLE t (k int, v int)", "no primary key"),
        ("CREATE TABLE t (k int, v int PRIMARY KEY)", "the key of `s` needs"),
        ("CREATE VIEW t AS SELECT 1 AS k", "is a view"),
        ("CREATE TABLE t (k int PRIMARY KEY, v numeric); INSERT INTO t VALUES (1, 'NaN')", "`NaN`"),
    ] {
        let (database, project) = following(table);
        assert_has(&project.fails(1, &["run", "nightly"]), &[cause]);
        assert_eq!(
            database.sql(&format!("SELECT count(*) FROM {SLOTS} UNION SELECT count(*) FROM pg_publication")),
            ["0"]
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_init_without_data_starts_from_now_and_a_full_load_leaves_the_position() {
    let (database, project) = following(TABLE);
    let chains = "chains: {skip: {steps: [{load: src, mode: init_without_data}]}, full: {steps: [{load: src, mode: full}]}}";
    project.write("chains/modes.yaml", chains).run("skip");
    database.sql("INSERT INTO t VALUES (3, 3)");
    project.run("full").run("nightly");
    assert_eq!(project.query("SELECT rows FROM sys.requests WHERE object = 'src' ORDER BY id"), ["3", "1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_truncate_passes_through_a_staging_store_and_into_a_destination() {
    let (database, project) = following(TABLE);
    project.edit("deltachain.yaml", "in: {from: src", "in: {from: raw").write(
        "chains/more.yaml",
        "stores: {raw: {type: staging, like: src}}
destinations: {copy: {connection: db, table: copy, key: [k]}}
dtps: {raw_in: {from: src, to: raw}, out: {from: src, to: copy}}",
    );
    project.edit("deltachain.yaml", "{load: src}", "{load: src}, {dtp: raw_in}, {dtp: out}");
    for sql in [
        "",
        "DELETE FROM t WHERE k = 1; INSERT INTO t VALUES (3, 3)",
        "TRUNCATE t; INSERT INTO t VALUES (2, 5)",
        "TRUNCATE t",
    ] {
        night(&database, &project, sql);
        assert_eq!(
            database.sql("SELECT k, v FROM copy ORDER BY k"),
            database.sql("SELECT * FROM t ORDER BY k"),
            "{sql}"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_column_that_is_made_anew_or_a_row_filter_stops_the_delta() {
    for (sql, cause) in [
        ("ALTER TABLE t DROP v; ALTER TABLE t ADD v int DEFAULT 7", "`v` was made anew"),
        ("ALTER PUBLICATION SLOT SET TABLE t WHERE (k < 2)", "out of the publication"),
    ] {
        let (database, project) = following(TABLE);
        project.run("nightly");
        database.sql(&sql.replace("SLOT", &database.sql("SELECT pubname FROM pg_publication")[0]));
        assert_has(&project.fails(1, &["run", "nightly"]), &[cause, "reset-delta"]);
    }
}
