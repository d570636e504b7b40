//! Sources that read SQLite, and what holds for every source that is read by position.

use crate::harness::{Project, assert_has};

const TABLE: &str = "CREATE TABLE t (k TEXT PRIMARY KEY, v INTEGER, at TIMESTAMP)";

/// The table `t` feeds the store `s`. Each load mode has a chain of its name.
fn project(sql: &str, source: &str) -> Project {
    let chain = |mode: &str| {
        format!("  {mode}: {{steps: [{{load: src, mode: {mode}}}, {{dtp: in}}, {{activate: s}}]}}\n")
    };
    let modes = ["delta", "full", "init", "init_without_data", "repeat", "activate"];
    let modes = if source.contains("delta_field") { &modes[..] } else { &modes[..2] };
    let project = Project::new(&format!(
        "connections: {{db: {{url: 'sqlite://erp.db'}}}}
sources:
  src: {{connection: db, {source}}}
stores:
  s: {{like: src, key: [k]}}
dtps:
  in: {{from: src, to: s}}
chains:
  cleanup: {{steps: [{{cleanup: all, keep: 0s}}]}}
{}",
        modes.iter().map(|mode| chain(mode)).collect::<String>()
    ));
    project.sql(sql);
    project
}

fn stamped() -> Project {
    project(TABLE, "table: t, delta_field: at")
}

impl Project {
    #[track_caller]
    fn sql(&self, sql: &str) -> &Self {
        rusqlite::Connection::open(self.path("erp.db")).unwrap().execute_batch(sql).unwrap();
        self
    }

    /// Writes a row that is stamped at that time of a day long past.
    fn put(&self, key: &str, value: i64, time: &str) -> &Self {
        self.sql(&format!("REPLACE INTO t VALUES ('{key}', {value}, '2020-01-01 {time}')"))
    }

    /// The rows of the PSA, with a bar between its requests.
    fn loaded(&self) -> String {
        let rows = "string_agg(concat(k, '=', v), ' ' ORDER BY _record)";
        self.query(&format!("SELECT {rows} FROM psa.src GROUP BY _request ORDER BY _request")).join(" | ")
    }
}

#[test]
fn a_second_row_with_the_same_stamp_arrives_and_nothing_comes_twice() {
    let project = stamped();
    project.put("a", 1, "10:00").run("delta").put("b", 2, "10:00").run("delta").run("delta");
    assert_eq!((project.loaded(), project.log()), ("a=1 | b=2".into(), "N:a=1 | N:b=2".into()));
    assert_has(&project.refuses("undo last"), &["changed no data"]);

    project.put("a", 3, "10:00").run("delta").run("cleanup").put("a", 1, "10:00").run("delta");
    assert_eq!(project.query("SELECT k, v FROM s ORDER BY k"), ["a,1", "b,2"]);
    project.does("verify");
}

#[test]
fn no_row_is_lost_to_a_missing_stamp_a_future_one_or_another_spelling() {
    let project = stamped();
    project
        .sql("INSERT INTO t VALUES ('a', 1, NULL), ('b', 1, '9000-01-01'), ('c', 1, '2020-01-01T10:00:00')")
        .run("delta");
    project.sql("INSERT INTO t VALUES ('d', 1, NULL), ('e', 1, '2020-01-01 10:30'), ('f', 1, '2020-01-01 09:00-02:00')");
    project
        .sql("INSERT INTO t VALUES ('g', 1, '02.01.2020 08:00'); UPDATE t SET v = 2 WHERE k = 'a'")
        .run("delta")
        .run("delta");
    assert_eq!(project.query("SELECT count(*) FROM psa.src GROUP BY _request ORDER BY _request"), ["3", "5"]);
    assert_eq!(project.query("SELECT count(*), sum(v) FROM s"), ["7,8"]);
}

#[test]
fn the_lower_interval_finds_late_rows_and_the_upper_one_lets_rows_wait() {
    let project = project(TABLE, "table: t, delta_field: at, safety: {lower: 10m, upper: 1h}");
    project.put("a", 1, "10:00").sql("INSERT INTO t VALUES ('young', 1, datetime('now'))").run("delta");
    project.put("late", 1, "09:55").put("lost", 1, "09:45").run("delta");
    project.redefine("upper: 1h", "upper: 0").run("delta");
    assert_eq!(project.loaded(), "a=1 | late=1 | young=1");
}

#[test]
fn a_counter_brings_each_row_into_a_sum_once_and_in_order() {
    let project = project("CREATE TABLE t (k TEXT, v INT)", "table: t, delta_field: v, delta: new");
    project.redefine("to: s}", "to: s, update: {v: sum}}");
    project.sql("INSERT INTO t VALUES ('a', 2), ('a', 1)").run("delta");
    project.sql("INSERT INTO t VALUES ('a', 2), ('a', 3)").run("delta").run("delta");
    assert_eq!((project.loaded(), project.rows("s")), ("a=1 a=2 | a=2 a=3".into(), "a,8".into()));
    assert_has(&project.refuses("run full"), &["would count rows twice"]);
}

#[test]
fn a_date_needs_no_interval() {
    let project = project("CREATE TABLE t (k TEXT, v INT, day DATE)", "table: t, delta_field: day");
    project.sql("INSERT INTO t VALUES ('a', 1, date('now'))").run("delta");
    project.sql("INSERT INTO t VALUES ('b', 1, date('now'))").run("delta");
    assert_eq!(project.loaded(), "a=1 | b=1");
}

#[test]
fn a_full_load_between_two_deltas_leaves_the_position() {
    let project = stamped();
    project.put("a", 1, "10:00").run("delta").put("b", 1, "11:00").run("full").run("activate").run("delta");
    assert_eq!(project.loaded(), "a=1 | a=1 b=1 | b=1");
}

#[test]
fn there_is_one_init_and_deltas_keep_its_filter() {
    let project = stamped();
    project.redefine("mode: init}", "mode: init, filter: {k: [a, c]}}");
    project.put("a", 1, "10:00").put("b", 1, "10:00").run("init");
    project.put("c", 1, "11:00").put("d", 1, "11:00").run("delta");
    assert_has(&project.refuses("run init_without_data"), &["initialised already", "reset-delta src"]);

    project.does("reset-delta src");
    project.run("init_without_data").put("e", 1, "11:00").run("delta");
    assert_eq!(project.loaded(), "a=1 | c=1 | e=1");
    assert_has(
        &project.redefine("delta_field: at", "delta_field: v").refuses("run delta"),
        &["reset-delta src"],
    );
}

#[test]
fn a_repeat_fetches_the_last_delta_again_with_all_that_is_newer() {
    let project = stamped();
    project.put("a", 1, "10:00").run("delta").put("b", 1, "11:00").put("wrong", 1, "11:00").run("delta");
    project.sql("DELETE FROM t WHERE k = 'wrong'").put("c", 1, "12:00").run("repeat").run("delta");
    assert_eq!(project.loaded(), "a=1 | b=1 c=1");
    assert_eq!(project.query("SELECT k FROM s ORDER BY k"), ["a", "b", "c"]);
}

#[test]
fn only_the_newest_request_can_be_deleted_and_the_position_goes_back() {
    let project = stamped();
    project.put("a", 1, "10:00").run("delta").put("b", 1, "11:00").run("delta");
    let [first, second] = &project.request_ids("src")[..] else { panic!("there are two requests") };
    assert_has(&project.refuses(&format!("delete-request {first}")), &["only its newest", second]);
    project.does(&format!("delete-request {second}"));
    assert_eq!(project.query("SELECT k FROM s"), ["a"]);
    assert_eq!(project.run("delta").loaded(), "a=1 | b=1");

    project.does("undo last");
    assert_eq!(project.loaded(), "a=1");
    assert_eq!(project.run("delta").loaded(), "a=1 | b=1");
}

#[test]
fn values_are_exact_and_odd_names_stay_names() {
    let project = project(
        r#"CREATE TABLE t (k TEXT, "a""; drop table t" DECIMAL(15,2), ok BOOLEAN, raw BLOB, big INTEGER);
           INSERT INTO t VALUES ('', 0.1 + 0.2, 1, x'00ff', 9223372036854775807), (NULL, 5, 0, NULL, NULL)"#,
        "table: T",
    );
    assert_eq!(project.query("SELECT count(*) FROM source.src"), ["2"]);
    let rows = project.run("delta").query("SELECT k IS NULL, * EXCLUDE (k) FROM s ORDER BY 1");
    assert_eq!(rows, [r"false,0.30,true,\x00ff,9223372036854775807", "true,5.00,false,,"]);
}

#[test]
fn a_bad_value_names_its_row_or_goes_to_the_error_stack() {
    let project = stamped();
    project.put("a", 1, "10:00").sql("INSERT INTO t VALUES ('b', 'many', '2020-01-02')");
    assert_has(&project.refuses("run delta"), &["the row with k `b`", "column `v`", "`many`"]);
    project.redefine("to: s}", "to: s, errors: stack_green}").run("delta").run("delta");
    assert_eq!(
        (project.query("SELECT k FROM s"), project.query("SELECT k FROM errors.in")),
        (vec!["a".into()], vec!["b".into()])
    );
}

#[test]
fn a_query_takes_variables_as_values() {
    let project =
        project(TABLE, r#"query: "SELECT k, v + 1 AS v FROM t WHERE k IN (${params.k}, '${params.k}!');""#);
    project
        .redefine("delta: {steps", "delta: {params: {k: ''}, steps")
        .put("a", 1, "10:00")
        .put("a!", 2, "10:00")
        .put("b", 1, "10:00");
    project.ok(&["run", "delta", "--param", "k=') OR 1=1 --"]);
    project.ok(&["run", "delta", "--param", "k=a"]);
    assert_eq!(project.loaded(), "a=2 a!=3");
}

#[test]
fn fields_are_remembered_until_they_are_refreshed() {
    let project = stamped();
    project.put("a", 1, "10:00").run("delta");
    std::fs::rename(project.path("erp.db"), project.path("away.db")).unwrap();
    for copy in [&project, &project.backup()] {
        copy.does("validate");
        assert_eq!(copy.query("SELECT k FROM s"), ["a"]);
    }
    assert_has(&project.refuses("run delta"), &["connection `db`", "erp.db", "unable to open"]);
    assert_has(
        &project.ends_with(2, "validate --refresh"),
        &["cannot find the fields of `src`", "deltachain.yaml:3"],
    );
    std::fs::rename(project.path("away.db"), project.path("erp.db")).unwrap();

    assert_has(
        &project.sql("ALTER TABLE t ADD note TEXT").does("run delta"),
        &["`note`", "validate --refresh"],
    );
    project.sql("ALTER TABLE t DROP v");
    assert_has(&project.refuses("run delta"), &["lacks the column `v`", "validate --refresh"]);
    project.does("validate --refresh");
    project.sql("INSERT INTO t VALUES ('b', '2020-01-02', 'new')").run("delta");
    assert_eq!(project.query("SELECT k, note FROM s ORDER BY k"), ["a,", "b,new"]);
}

#[test]
fn validate_refuses_what_cannot_work() {
    for (source, cause) in [
        ("table: t, query: SELECT 1", "either `table` or `query`"),
        ("table: missing", "no such table"),
        ("table: t, delta: after", "needs a way to tell"),
        ("table: t, delta_field: att", "`at`"),
        ("table: t, delta_field: k", "cannot show what is new"),
        ("table: t, delta_field: v, safety: {lower: 1m}", "is a counter"),
        ("table: t, delta_field: at, safety: {lower: 5}", "needs a unit"),
        ("table: t, delta_field: at, delta: new, safety: {lower: 1m}", "add up"),
        ("table: t, fields: {k: text, at: date}, delta_field: at, safety: {upper: 1h}", "a day or more"),
        ("table: t, cdc: true", "needs PostgreSQL"),
        ("table: t, separator: ';'", "has no meaning"),
    ] {
        assert_has(&project(TABLE, source).ends_with(2, "validate"), &[cause, "deltachain.yaml:3"]);
    }
    let whole = project(TABLE, "table: t");
    assert_has(&whole.refuses("reset-delta src"), &["has no delta position"]);
    assert_has(
        &whole.redefine("mode: full", "mode: init").ends_with(2, "validate"),
        &["has no delta position"],
    );
    let errors = whole.redefine("sqlite://erp.db", "mysql://me:s3cret@host").ends_with(2, "validate");
    assert!(errors.contains("no URL of a PostgreSQL or SQLite") && !errors.contains("s3cret"), "{errors}");
}

/// Sums `v` by `k`, from rows that are told to be new by their day.
fn summing(table: &str, source: &str) -> Project {
    let project = project(table, &format!("{source}, delta_field: day, delta: new"));
    project.redefine("to: s}", "to: s, update: {v: sum}}");
    project
}

const DAYS: &str = "CREATE TABLE t (k TEXT, v INT, day DATE, note TEXT);
    INSERT INTO t VALUES ('a', 10, '2020-01-01', 'x'), ('b', 20, '2020-01-01', 'y'), ('c', 30, NULL, 'z')";
const SUM: &str = "SELECT sum(v) FROM s";

#[test]
fn a_stamp_that_is_filled_in_or_a_field_that_is_added_counts_no_row_again() {
    let project = summing(DAYS, "query: 'SELECT k, v, day FROM t'");
    project.run("delta").redefine("day FROM", "day, note FROM").run("delta");
    project.sql("UPDATE t SET day = '2020-01-02' WHERE k = 'c'").run("delta").run("delta");
    assert_eq!(project.query(SUM), ["60"]);
}

#[test]
fn an_edited_row_is_known_by_its_key_and_refused_without_one() {
    let project = summing(DAYS, "table: t");
    project.run("delta").sql("UPDATE t SET note = 'edited' WHERE k = 'a'");
    assert_has(&project.refuses("run delta"), &["could be counted twice", "`key`"]);
    project
        .sql("UPDATE t SET note = 'x' WHERE k = 'a'")
        .redefine("table: t", "table: t, key: [k]")
        .run("delta");
    project
        .sql("UPDATE t SET note = 'edited'; INSERT INTO t VALUES ('d', 1, '2020-01-01', NULL)")
        .run("delta");
    assert_eq!(project.query(SUM), ["61"]);
}

#[test]
fn a_full_load_on_top_of_deltas_is_refused_by_its_own_number() {
    let project = summing(DAYS, "table: t");
    project.write(
        "chains/both.yaml",
        "chains: {both: {steps: [load: src, {load: src, mode: full, id: all}, dtp: in]}}",
    );
    assert_has(&project.refuses("run both"), &["request 2 of `src` repeats", "delete-request 2"]);
    project.does("delete-request 2");
    assert_eq!(project.run("delta").query(SUM), ["60"]);
}
