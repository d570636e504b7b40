//! Sources that read PostgreSQL whole or by a delta field.

use std::{
    io::{Read, copy},
    net::{Shutdown, TcpListener, TcpStream},
};

use super::postgres::{Database, PASSWORD};
use crate::harness::{Project, assert_has, eventually};

const TABLE: &str = "CREATE TABLE t (k int PRIMARY KEY, v text, at timestamptz DEFAULT now())";

/// The chain `nightly` brings the source `src` into the store `s`, whose key is `k`.
pub fn feeding(database: &Database, source: &str) -> Project {
    database.project(&format!(
        "sources:
  src: {{connection: db, {source}}}
stores:
  s: {{like: src, key: [k]}}
dtps:
  in: {{from: src, to: s}}
chains:
  nightly: {{steps: [{{load: src}}, {{dtp: in}}, {{activate: s}}]}}
"
    ))
}

fn loaded_keys(project: &Project) -> String {
    let keys = "string_agg(concat(k), ' ' ORDER BY k)";
    project.query(&format!("SELECT {keys} FROM psa.src GROUP BY _request ORDER BY _request")).join(" | ")
}

/// Runs `nightly` through a line that breaks once the server has sent so many bytes, and gives its error.
pub fn run_cut_short(project: &Project, bytes: u64) -> String {
    let line = TcpListener::bind("127.0.0.1:0").unwrap();
    let [direct, through] = [Database::port(), line.local_addr().unwrap().port().to_string()]
        .map(|port| format!("127.0.0.1:{port}"));
    let server = direct.clone();
    std::thread::spawn(move || {
        for client in line.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(&server).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            std::thread::spawn(move || {
                (copy(&mut (&server).take(bytes), &mut &client), client.shutdown(Shutdown::Both))
            });
        }
    });
    let error = project.edit("deltachain.yaml", &direct, &through).fails(1, &["run", "nightly"]);
    project.edit("deltachain.yaml", &through, &direct);
    error
}

/// A table with every kind of column, and the SQL that fills it with the keys from `first` on.
pub const TYPES: &str = r#"
    CREATE TYPE mood AS ENUM ('calm');
    CREATE TABLE t (k int8 PRIMARY KEY, small int2, price numeric(15,2), wide numeric(38,10), free numeric,
        single real, double float8, ok bool, day date, clock time, at timestamp, zoned timestamptz, padded char(5),
        "a""; drop table t" text, id uuid, doc jsonb, list int[], raw bytea, mood mood, host inet)"#;

pub fn typed_rows(first: i64) -> String {
    format!(
        r#"INSERT INTO t VALUES
           ({first}, -32768, -0.05, 1234567890123456789012345678.0123456789, 10000, 0.1, 1e-300, true, '0001-01-01',
            '23:59:59.999999', '1969-12-31 23:59:59.000001', '2027-03-28 02:30+05:45', 'ab', ' ä=cmd() ',
            '00000000-0000-0000-0000-000000000001', '[1]', '{{1}}', '\x00ff', 'calm', '192.0.2.1'),
           ({first} + 1, NULL, 0, -0.0000000001, 0.000000001, 'NaN', '-Infinity', false, 'infinity', '00:00',
            '-infinity', 'infinity', NULL, '', NULL, NULL, NULL, NULL, NULL, NULL)"#
    )
}

pub const TYPED: [&str; 2] = [
    "-32768,-0.05,1234567890123456789012345678.0123456789,10000.000000000,0.1,1e-300,true,0001-01-01,23:59:59.999999,\
     1969-12-31T23:59:59.000001,2027-03-27T20:45:00,ab, ä=cmd() ,00000000-0000-0000-0000-000000000001,[1],{1},\\x00ff,calm,192.0.2.1",
    ",0.00,-0.0000000001,0.000000001,NaN,-inf,false,9999-12-31,00:00:00,0001-01-01T00:00:00,9999-12-31T23:59:59.999999,,,,,,,,",
];

#[test]
#[ignore = "needs PostgreSQL"]
fn every_value_arrives_exactly() {
    let database = Database::new(&format!("{TYPES}; {}", typed_rows(1)));
    database.sql(&format!(
        "ALTER DATABASE {0} SET datestyle = German; ALTER DATABASE {0} SET timezone = 'Asia/Tokyo'",
        database.name
    ));
    for source in ["table: public.T", "query: SELECT * FROM t"] {
        let project = feeding(&database, source);
        assert_eq!(project.query("SELECT * EXCLUDE (k) FROM source.src ORDER BY 1"), TYPED);
        assert_eq!(project.run("nightly").query("SELECT * EXCLUDE (k) FROM s ORDER BY 1"), TYPED);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn declared_fields_convert_and_lose_no_digit() {
    let database = Database::new("CREATE TABLE t AS SELECT 7 AS id, 2186.625 AS amount, '31.01.2027' AS day");
    let fields = "k: {type: text, column: ID, alpha: 4}, amount: {type: 'decimal(15,2)'}, day: date, more: {type: int, optional: true}";
    let project = feeding(&database, &format!("table: t, fields: {{{fields}}}"));
    assert_has(
        &project.fails(1, &["run", "nightly"]),
        &["the table `t`, row 1", "`2186.625`", "round: true"],
    );
    project.edit("deltachain.yaml", "2)'}", "2)', round: true}").run("nightly");
    assert_eq!(project.query("SELECT * FROM s"), ["0007,2186.63,2027-01-31,"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_database_applies_the_filter() {
    // A row that is sent although the filter leaves it out fails the load.
    let database = Database::new(
        "CREATE TABLE t (k int, plant text, at timestamptz, price numeric(5,2), poison numeric);
         INSERT INTO t VALUES (1, 'it''s', '2027-01-01 10:00Z', 1.5, 0), (2, NULL, '2027-01-01 11:00Z', NULL, 0),
                              (3, 'Z', '2027-01-01 12:00Z', 3, 'NaN')",
    );
    database.sql(&format!("ALTER DATABASE {} SET timezone = 'America/New_York'", database.name));
    for (filter, keys) in [
        ("k: {to: 2}", "1 2"),
        ("k: {not: [3, 1]}", "2"),
        ("plant: \"it's\"", "1"),
        ("plant: {from: a}", "1"),
        ("plant: {not: Z}", "1 2"),
        ("plant: \"' OR 1=1 --\"", ""),
        ("at: {from: '2027-01-01 11:00', to: '2027-01-01 11:59'}", "2"),
        ("price: [1.5, null], k: {from: 1}", "1 2"),
    ] {
        let project = feeding(&database, "table: t");
        project.edit("deltachain.yaml", "{load: src}", &format!("{{load: src, filter: {{{filter}}}}}"));
        assert_eq!(loaded_keys(project.run("nightly")), keys, "{filter}");
    }
    let project = feeding(&database, "table: t");
    for (rest, keys) in [
        ("LIMIT 2", "1 2"),
        ("WHERE k IN (1, 2)", "1 2"),
        ("WHERE k < 2", "1"),
        ("WHERE plant = 'it''s'", "1"),
    ] {
        assert_eq!(project.query(&format!("SELECT k FROM source.src {rest}")).join(" "), keys, "{rest}");
    }
    assert_has(&project.fails(1, &["query", "SELECT k FROM source.src WHERE k % 2 = 1 LIMIT 1"]), &["`NaN`"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_that_commits_late_is_not_lost() {
    for (field, stamp) in [("at", "DEFAULT"), ("at", "'2020-01-01 10:0#'"), ("k", "DEFAULT")] {
        let database = Database::new(TABLE);
        // A user who may not see what other sessions do.
        let reader = format!("reader_{}", database.name);
        database
            .sql(&format!("CREATE ROLE {reader} LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON t TO {reader}"));
        let project = feeding(&database, &format!("table: t, delta: after, delta_field: {field}"));
        project.edit("deltachain.yaml", "tester", &reader);
        let insert =
            |k: u8| format!("INSERT INTO t VALUES ({k}, 'x', {})", stamp.replace('#', &k.to_string()));

        let before_the_init = database.begin(&insert(1));
        database.sql(&insert(2));
        project.run("nightly");
        before_the_init.commit();
        project.run("nightly");
        // It has its time, and has written nothing yet.
        let mut idle = database.begin("SELECT 1");
        database.sql(&insert(4));
        project.run("nightly").run("nightly");
        idle.sql(&insert(3));
        idle.commit();
        assert_eq!(loaded_keys(project.run("nightly").run("nightly")), "2 | 1 | 4 | 3", "{field} {stamp}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_row_is_lost_between_time_zones_or_for_lack_of_a_stamp() {
    for (kind, zone) in
        [("timestamp", "Pacific/Honolulu"), ("timestamp", "Asia/Tokyo"), ("timestamptz", "Asia/Tokyo")]
    {
        let database = Database::new(&TABLE.replace("timestamptz", kind));
        database.sql(&format!("ALTER DATABASE {} SET timezone = '{zone}'", database.name));
        let project = feeding(&database, "table: t, delta_field: at").with_env("TZ", "Europe/Berlin");
        database.sql("INSERT INTO t VALUES (1, 'x', DEFAULT), (2, 'x', NULL), (3, 'x', 'infinity')");
        project.run("nightly");
        database.sql("INSERT INTO t VALUES (4, 'x', DEFAULT), (5, 'x', NULL); INSERT INTO t SELECT 6, 'x', at FROM t WHERE k = 1");
        project.run("nightly").run("nightly");

        database.sql("INSERT INTO t VALUES (7, 'x', DEFAULT)");
        project
            .edit("deltachain.yaml", "delta_field: at", "delta_field: at, safety: {upper: 1h}")
            .run("nightly");
        assert_eq!(loaded_keys(&project), "1 2 3 | 4 5 6", "{kind} {zone}");
        project.edit("deltachain.yaml", "upper: 1h", "upper: 1ms").run("nightly");
        assert_eq!(loaded_keys(&project), "1 2 3 | 4 5 6 | 7", "{kind} {zone}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn versions_of_a_row_arrive_in_the_order_of_their_stamps() {
    let database = Database::new("CREATE TABLE t (event int PRIMARY KEY, k int, at date)");
    database.sql("INSERT INTO t VALUES (1, 1, '2020-01-02'), (2, 1, '2020-01-01')");
    assert_eq!(
        feeding(&database, "table: t, delta_field: at").run("nightly").query("SELECT event FROM s"),
        ["1"]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dropped_connection_leaves_nothing_and_the_retry_is_exact() {
    let database = Database::new(&format!("{TABLE}; INSERT INTO t VALUES (0, 'x')"));
    let project = feeding(&database, "table: t, delta_field: k");
    project.run("nightly");
    database.sql("INSERT INTO t SELECT k, 'x' FROM generate_series(1, 40000) k");
    assert_has(&run_cut_short(&project, 1_000_000), &["connection `db`", "was lost", "run again"]);
    assert_eq!(project.query("SELECT count(*) FROM psa.src"), ["1"]);
    assert_eq!(
        project.run("nightly").query("SELECT count(*), count(DISTINCT k) FROM psa.src"),
        ["40001,40001"]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_changed_column_stops_the_load_and_moves_no_position() {
    let database = Database::new(&format!("{TABLE}; INSERT INTO t VALUES (1, '1')"));
    let project = feeding(&database, "table: t, delta_field: at");
    project.run("nightly");
    database.sql("INSERT INTO t VALUES (2, '2'); ALTER TABLE t ALTER v TYPE int USING v::int");
    assert_has(&project.fails(1, &["run", "nightly"]), &["`v`", "from text to int", "validate --refresh"]);
    project.ok(&["validate", "--refresh"]);
    project.ok(&["rebuild", "s"]);
    assert_eq!(project.run("nightly").query("SELECT sum(v) FROM s"), ["3"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_password_is_named_and_shown_nowhere() {
    const WRONG: &str = "wr@ng/pa55word";
    let project = feeding(&Database::new(TABLE), "table: t, cdc: true");
    project.run("nightly").edit("deltachain.yaml", PASSWORD, WRONG);
    let mut shown = project.fails(1, &["run", "nightly"]);
    assert_has(
        &shown,
        &["connection `db`", "password authentication failed", "help: check the user and the password"],
    );
    for command in
        ["status", "status --json", "show last --json", "logs last", "history --json", "validate --refresh"]
    {
        let output = project.call(&command.split(' ').collect::<Vec<_>>());
        shown += &(output.stdout + &output.stderr);
    }
    assert!(!shown.contains("pa55word"), "{shown}");
    let mut search = std::process::Command::new("grep");
    search.args(["-r", "-e", "pa55word", "-e", PASSWORD]).arg(project.path(".deltachain"));
    assert_eq!(search.status().unwrap().code(), Some(1));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_timeout_also_ends_the_statement_on_the_server() {
    let database = Database::new("");
    let project = feeding(&database, "query: 'SELECT 1 AS k FROM pg_sleep(600)'");
    project.edit("deltachain.yaml", "{load: src}", "{load: src, timeout: 1s}").fails(1, &["run", "nightly"]);
    let sleeping =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    eventually("the statement ends", || database.sql(sleeping) == ["0"]);
}
