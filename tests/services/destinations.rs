//! PostgreSQL tables that are kept equal to a store.

use rustix::process::Signal;

use super::postgres::{Database, PASSWORD};
use crate::harness::{Project, assert_has, eventually};

/// `src` feeds the store `s`, and that the destination `out`.
pub fn definitions(fields: &str, key: &str, destination: &str) -> String {
    format!(
        "sources:
  src: {{file: inbox/*.csv, delta: after_delete, record_mode: m, fields: {{{fields}}}}}
stores:
  s: {{like: src, key: [{key}]}}
destinations:
  out: {{{destination}}}
dtps:
  in: {{from: src, to: s}}
  export: {{from: s, to: out}}
chains:
  nightly: {{steps: [{{update: out}}]}}
  store: {{steps: [{{update: s}}]}}
  export: {{steps: [{{dtp: export}}]}}
"
    )
}

fn mirror(database: &Database, fields: &str) -> Project {
    database.project(&definitions(fields, "k, j", "connection: db, table: t"))
}

const PLAIN: &str = "k: text, j: int, v: int";

fn deliver<'a>(project: &'a Project, number: u32, rows: &str) -> &'a Project {
    project.deliver(&format!("{number}.csv"), format!("m,k,j,v\n{}\n", rows.replace(' ', "\n")))
}

fn table(database: &Database) -> String {
    database.sql("SELECT k, j, v FROM t ORDER BY 1, 2").join(" ")
}

/// Waits until the export stands before a lock.
fn await_blocked(database: &Database) {
    let sql =
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    eventually("the export waits", || !database.sql(sql).is_empty());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn changes_and_corrections_arrive_also_for_keys_with_null() {
    let database = Database::new("");
    let project = mirror(&database, PLAIN);
    deliver(&project, 1, ",a,1,1 ,a,,2 ,,1,3 ,,,4 ,b,1,5").run("nightly");
    deliver(&project, 2, ",a,1,6 ,a,,7 D,,1, ,,,8 D,b,1, ,c,,9").run("nightly");
    assert_eq!(table(&database), "a,1,6 a,,7 c,,9 ,,8");
    let request = project.query("SELECT max(id) FROM sys.requests WHERE object = 'out'");
    assert_eq!(database.sql("SELECT request FROM deltachain_requests"), request);
    project.ok(&["undo", "last"]);
    project.run("export").ok(&["verify"]);
    assert_eq!(table(&database), "a,1,1 a,,2 b,1,5 ,1,3 ,,4");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_type_is_exact_and_names_stay_names() {
    let database = Database::new("");
    let fields = "k: text, j: int, 'a\"; drop table t': 'decimal(38,5)', w: 'decimal(38,0)', x: 'decimal(9,8)', \
                  f: float, b: bool, d: date, c: time, at: timestamp";
    let project = mirror(&database, fields);
    let rows = [
        "'); --,1,-999999999999999999999999999999999.99999,99999999999999999999999999999999999999,0.00000001,0.1,t,\
         0001-01-01,23:59:59.999999,9999-12-31 23:59:59.999999",
        "ü,2,10000.00000,0,-1.00010000,NaN,f,1999-12-31,00:00:00,1969-12-31 23:59:59.5",
        "ü,3,0.00001,100000000,0.00000000,,,,,",
    ];
    let header = "m,k,j,\"a\"\"; drop table t\",w,x,f,b,d,c,at";
    project.deliver("1.csv", format!("{header}\n,{}\n", rows.join("\n,"))).run("nightly");
    assert_eq!(database.sql("SELECT * FROM t ORDER BY j"), rows);
    project.ok(&["verify"]);
    database.sql("UPDATE t SET x = 0 WHERE j = 1");
    assert_has(&project.call(&["verify"]).stdout, &["not those that were sent"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_of_the_users_keeps_its_types_and_loses_no_digit() {
    let database = Database::new(
        "CREATE TABLE t (k varchar(2), j int2, v numeric(5,0), extra text DEFAULT 'x', PRIMARY KEY (k, j))",
    );
    let project = mirror(&database, "k: text, j: int, v: 'decimal(9,2)'");
    deliver(&project, 1, ",a,1,1.25");
    assert_has(&project.fails(1, &["run", "nightly"]), &["`v`", "numeric(5,0)", "cannot hold decimal(9,2)"]);
    database.sql("ALTER TABLE t ALTER v TYPE numeric");
    project.run("export");
    deliver(&project, 2, ",a,1,2.5 ,long,1,1");
    assert_has(&project.fails(1, &["run", "nightly"]), &["too long"]);
    assert_eq!(database.sql("SELECT * FROM t"), ["a,1,1.25,x"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn new_and_wider_fields_alter_the_table() {
    let database = Database::new("");
    let project = mirror(&database, "k: text, j: int, v: 'decimal(3,1)'");
    project.edit("deltachain.yaml", "table: t", "table: Mart.t");
    deliver(&project, 1, ",a,1,1.5").run("nightly");
    project.edit("deltachain.yaml", "(3,1)", "(9,2)").edit(
        "deltachain.yaml",
        "to: out",
        "to: out, transform: {n: j + 1}",
    );
    deliver(&project, 2, ",b,1,1000.25").run("nightly");
    assert_eq!(database.sql("SELECT * FROM \"Mart\".t ORDER BY k"), ["a,1,1.50,2", "b,1,1000.25,2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dropped_connection_leaves_nothing_half_done() {
    let database = Database::new("");
    let project = mirror(&database, PLAIN);
    deliver(&project, 1, ",a,1,1 ,b,1,2").run("nightly");
    deliver(&project, 2, "D,a,1, ,b,1,3").run("store");
    let lock = database.begin("SELECT FROM t WHERE k = 'b' FOR UPDATE");
    let export = project.spawn(&["run", "export"]);
    await_blocked(&database);
    database.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND application_name = 'deltachain'",
    );
    export.logs("the connection was lost");
    assert_eq!(export.wait(), Some(1));
    drop(lock);
    assert_eq!(table(&database), "a,1,1 b,1,2");
    assert_eq!(project.query("SELECT count(*) FROM sys.requests WHERE object = 'out'"), ["1"]);
    project.ok(&["repair", "last"]);
    assert_eq!(table(&database), "b,1,3");
}

/// A cursor that is held past its transaction runs inside `COMMIT`, which so waits for the test.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_kill_between_their_commit_and_ours_repeats_nothing() {
    let database = Database::new("");
    let project = mirror(&database, PLAIN);
    deliver(&project, 1, ",a,1,1").run("nightly");
    database.sql(
        "CREATE TABLE seen (k text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN INSERT INTO seen VALUES (NEW.k); RETURN NULL; END';
         CREATE TRIGGER note AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note();
         CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN EXECUTE ''DECLARE late CURSOR WITH HOLD FOR SELECT pg_advisory_xact_lock(7)''; RETURN NULL; END';
         CREATE TRIGGER stall AFTER UPDATE ON deltachain_requests EXECUTE FUNCTION stall()",
    );
    deliver(&project, 2, ",a,1,2 ,b,1,3").run("store");
    let lock = database.begin("SELECT pg_advisory_xact_lock(7)");
    let export = project.spawn(&["run", "export"]);
    await_blocked(&database);
    export.stop(Signal::KILL);
    drop(lock);
    eventually("their commit ends", || table(&database) == "a,1,2 b,1,3");
    assert_has(&project.ok(&["requests", "out"]), &["not known to have arrived"]);

    project.run("export");
    assert_eq!(database.sql("SELECT k FROM seen ORDER BY k"), ["a", "b"]);
    assert!(!project.ok(&["requests", "out"]).contains("not known"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_password_is_named_and_never_shown() {
    let project = mirror(&Database::new(""), PLAIN);
    project.edit("deltachain.yaml", PASSWORD, "wrong-horse");
    let said = deliver(&project, 1, ",a,1,1").fails(1, &["run", "nightly"]) + &project.ok(&["logs", "last"]);
    assert_has(&said, &["password authentication failed", "check the user and the password"]);
    assert!(!said.contains("wrong-horse"));
    assert_eq!(project.query("SELECT count(*) FROM sys.requests WHERE object = 'out'"), ["0"]);
}
