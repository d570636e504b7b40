//! Where DataFusion's defaults would give wrong results.

use super::layered;
use crate::harness::{Project, assert_has};

const LARGEST: i64 = i64::MAX;

#[track_caller]
fn query_error(project: &Project, sql: &str) -> String {
    project.fails(1, &["query", sql])
}

#[test]
fn a_sum_that_overflows_is_an_error_in_a_mart_and_in_a_query() {
    let project = layered("delta: after", "", "");
    assert_has(
        &project.send(&format!("a,{LARGEST} b,{LARGEST}")).refuses("run nightly"),
        &["overflow", "`v`"],
    );
    for sql in [
        "sum(v) FROM s",
        "sum(v) FROM s GROUP BY v",
        "sum(v) OVER () FROM s",
        "sum(DISTINCT v - ascii(k)) FROM s",
    ] {
        assert_has(&query_error(&project, &format!("SELECT {sql}")), &["overflow"]);
    }

    let over_two_nights = layered("delta: after", "", "");
    assert_has(
        &over_two_nights.night(&format!("a,{LARGEST}")).send("b,1").refuses("run nightly"),
        &["overflow"],
    );
    assert_eq!(over_two_nights.rows("total"), format!("{LARGEST},1"));
}

#[test]
fn arithmetic_never_wraps_around() {
    let project = layered("delta: after", "", "");
    project.night(&format!("a,{LARGEST}"));
    let nines = format!("CAST('{}' AS DECIMAL(38,0))", "9".repeat(38));
    for sql in [
        "v + 1 FROM s".to_owned(),
        "v * 2 FROM s".to_owned(),
        "-v - 2 FROM s".to_owned(),
        "-(-v - 1) FROM s".to_owned(),
        "k FROM s WHERE v + v > 0".to_owned(),
        format!("{LARGEST} + 1"),
        format!("{nines} + 1"),
        format!("sum(x) FROM (VALUES ({nines}), ({nines})) AS t(x)"),
        format!("avg(x) FROM (VALUES ({nines}), ({nines}), ({nines}), ({nines})) AS t(x)"),
    ] {
        assert_has(&query_error(&project, &format!("SELECT {sql}")).to_lowercase(), &["overflow"]);
    }
}

#[test]
fn values_keep_their_digits_and_their_range() {
    let project = layered("delta: after", "", "");
    let open_end = "(VALUES (DATE '9999-12-31', TIMESTAMP '9999-12-31 23:59:59')) AS t(d, ts)";
    for (sql, expected) in [
        ("0.1 + 0.2 = 0.3".to_owned(), "true"),
        ("1.1 * 3".to_owned(), "3.3"),
        (format!("CAST(ts AS DATE) FROM {open_end} ORDER BY ts"), "9999-12-31"),
        ("CAST(1e30 AS DOUBLE) * 1.5 > 0".to_owned(), "true"),
        (format!("date_trunc('month', d) FROM {open_end}"), "9999-12-01"),
        (format!("CAST(date_trunc('year', ts) AS DATE) FROM {open_end}"), "9999-01-01"),
        (format!("d < ts AND ts > '9999-01-01' AND coalesce(d, ts) IS NOT NULL FROM {open_end}"), "true"),
        (
            "date_trunc('week', DATE '2027-01-02'), date_trunc('quarter', DATE '1969-11-30')".to_owned(),
            "2026-12-28,1969-10-01",
        ),
    ] {
        assert_eq!(project.query(&format!("SELECT {sql}")), [expected], "{sql}");
    }
}

#[test]
fn a_result_is_rounded_half_away_from_zero_and_must_fit() {
    let project = layered("delta: after", "", "transform: {v: v * 0.5}");
    assert_eq!(project.night("a,1 b,-1 c,4 d,5").rows("s"), "a,1 b,-1 c,2 d,3");
    assert_has(
        &project.redefine("0.5", "2.0").send(&format!("e,{LARGEST}")).refuses("run nightly"),
        &["does not fit int"],
    );
}

#[test]
fn counts_and_extremes_leave_out_dead_rows() {
    let project = layered("delta: AIMD, record_mode: m", "", "");
    project
        .send_with("m,k,v", ",a,1 ,b,5 ,c,9")
        .run("nightly")
        .send_with("m,k,v", "D,a, D,c,")
        .run("nightly");
    assert_eq!(project.query("SELECT count(*), min(v), max(v) FROM s"), ["1,5,5"]);
}

#[test]
fn sql_is_read_only() {
    let project = layered("delta: after", "", "");
    let copy = format!("COPY s TO '{}'", project.path("leak.csv").display());
    let explained = format!("EXPLAIN ANALYZE {copy}");
    for sql in [
        "DROP TABLE s",
        "CREATE TABLE t (a int)",
        "DELETE FROM s",
        "SET a = 1",
        "SELECT 1; SELECT 2",
        "SELECT 1 INTO t",
        &copy,
        &explained,
    ] {
        assert_has(&query_error(&project, sql), &["read-only"]);
    }
    assert!(!project.path("leak.csv").exists());
}

#[test]
fn names_match_in_any_case_and_show_as_declared() {
    let project = Project::new(
        "
sources:
  Src: {file: inbox/*.csv, delta: after, fields: {MATNR: text, Größe: int}}
stores:
  Items: {like: SRC, key: [matnr]}
dtps:
  In: {from: src, to: ITEMS, transform: {GRÖßE: größe + 1}}
chains:
  nightly:
    steps: [{load: src}, {dtp: in}, {activate: items}]
",
    );
    project.send_with("matnr,Größe", "a,1").run("nightly");
    let sql = "SELECT \"MATNR\", GRÖßE, 1 AS One FROM \"ITEMS\" WHERE Matnr = 'a'";
    assert_eq!(project.ok(&["query", sql, "--format", "csv"]), "MATNR,Größe,One\na,2,1\n");
}

#[test]
fn a_variable_is_a_value_inside_quotes_and_outside() {
    let project = layered("delta: after", "", "where: \"k = ${params.k} OR k = 'x${params.k}'\"");
    project
        .redefine("  nightly:\n", "  nightly:\n    params: {k: a}\n")
        .send("a,1 'OR(1=1)--,2 x'OR(1=1)--,3");
    project.does("run nightly --param k='OR(1=1)--");
    assert_eq!(project.query("SELECT v FROM s ORDER BY v"), ["2", "3"]);
}

#[test]
fn deep_sql_is_refused_and_does_not_crash() {
    let project = layered("delta: after", "", "");
    assert_eq!(project.query(&format!("SELECT 0{}", "+1".repeat(200))), ["200"]);
    assert_has(&query_error(&project, &format!("SELECT 0{}", "+1".repeat(50_000))), &["operators"]);
    assert_has(
        &query_error(&project, &format!("SELECT {}1{}", "(".repeat(9_000), ")".repeat(9_000))),
        &["not valid SQL"],
    );
}

#[test]
fn nan_never_gets_into_a_sum() {
    let project = layered("delta: after", "", "");
    assert_has(
        &project.redefine("v: int", "v: float").night("a,1").send("b,NaN").refuses("run nightly"),
        &["NaN"],
    );
    assert_eq!(project.rows("total"), "1.0,1");
}

#[test]
fn a_float_has_one_zero() {
    let project = layered("delta: after", "", "");
    assert_eq!(project.redefine("k: text", "k: float").night("0.0,1 -0.0,2").rows("s"), "0.0,2");
}

#[test]
fn a_query_that_trips_the_sql_engine_fails_like_any_other() {
    let project = super::layered("delta: after", "", "");
    let sql = "SELECT v, first_value(k ORDER BY k, k) FROM s GROUP BY v";
    assert_has(&project.night("a,1 b,1").fails(1, &["query", sql]), &["error: the SQL engine has failed"]);
}
