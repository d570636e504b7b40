//! Files as they really arrive, through the whole program.

use std::fs;

use crate::harness::{Project, assert_has, repository};

/// A source `rows` with these settings and fields, loaded into the store `orders` by the chain `nightly`.
fn project(settings: &str, fields: &str, dtp: &str) -> Project {
    Project::new(&format!(
        "sources:
  rows: {{file: 'inbox/*', {settings}, fields: {{{fields}}}}}
stores:
  orders: {{like: rows, key: [id]}}
dtps:
  orders_in: {{from: rows, to: orders, {dtp}}}
chains:
  nightly:
    steps: [load: rows, dtp: orders_in, activate: orders]
  check:
    steps: [{{load: rows, mode: activate}}]
"
    ))
}

#[test]
fn the_example_in_the_docs_loads() {
    let page = fs::read_to_string(repository().join("docs/sources.md")).unwrap();
    let block = |kind: &str| page.split_once(kind).unwrap().1.split_once("```").unwrap().0;
    let project = Project::new(block("```yaml\n"));
    project.deliver("orders_1.csv", block("```csv\n"));
    let rows = project.query("SELECT doc, day, amount FROM source.order_files");
    assert_eq!(rows, ["0000004711,2027-01-31,-1234.50", "0000004712,,"]);
}

#[test]
fn a_source_can_be_read_and_checked_without_loading_it() {
    let project = project("delta: after", "id: int, v: date", "");
    project.deliver("1.csv", "id,v\n1,20270131\n").run("check");
    assert_eq!(project.query("SELECT * FROM source.rows"), ["1,2027-01-31"]);
    project.deliver("2.csv", "id,v\n2,soon\n");
    assert_has(&project.fails(1, &["run", "check"]), &["inbox/2.csv, line 2, column `v`: `soon`"]);
    assert_has(&project.fails(1, &["query", "SELECT * FROM source.rows"]), &["inbox/2.csv, line 2"]);
    assert_eq!(project.query("SELECT count(*) FROM sys.requests"), ["0"]);

    project.fails(1, &["run", "nightly"]);
    assert_eq!(project.query("SELECT id FROM psa.rows"), ["1"]);
}

#[test]
fn unreadable_rows_reach_the_error_stack() {
    let project = project("delta: after", "id: int, v: 'decimal(9,2)'", "errors: stack_green");
    project.deliver("1.csv", "id;v\n1;1.234,50-\n2;*23,00\n3;1;2\n").run("nightly");
    assert_eq!(project.query("SELECT * FROM orders"), ["1,-1234.50"]);
    let stack = project.query("SELECT * FROM errors.orders_in ORDER BY id");
    assert_eq!(stack.len(), 2);
    assert_has(&stack[0], &["2;*23,00", "inbox/1.csv,3", "lost its first digits"]);
    assert_has(&stack[1], &["3;1;2", "inbox/1.csv,4", "3 cells for 2 columns"]);
}

#[test]
fn a_row_that_was_cut_short_is_mended_by_replacing_its_request() {
    let project = project("delta: after", "id: int, v: int", "");
    project.deliver("1.csv", "id,v\n2,12").run("nightly").deliver("1.csv", "id,v\n2,1234");
    assert_has(&project.fails(1, &["run", "nightly"]), &["inbox/1.csv", "replace-request"]);
    project.ok(&["replace-request", "1", project.path("inbox/1.csv").to_str().unwrap()]);
    assert_eq!(project.run("nightly").query("SELECT * FROM orders"), ["2,1234"]);
    assert_eq!(project.query("SELECT * FROM source.rows"), ["2,1234"]);
}

#[test]
fn an_undone_load_of_added_rows_takes_them_again() {
    let project = project("delta: after", "id: int", "");
    project.deliver("1.csv", "id\n1\n").run("nightly").deliver("1.csv", "id\n1\n2\n").run("nightly");
    project.ok(&["undo", "last"]);
    assert_eq!(project.run("nightly").query("SELECT id FROM psa.rows ORDER BY id"), ["1", "2"]);
}

#[test]
fn a_stale_source_fails_its_load() {
    let project = project("delta: after, fresh: 26h", "id: int", "");
    assert_has(&project.fails(1, &["run", "nightly"]), &["`fresh`", "none has ever come"]);
    project.deliver("1.csv", "id\n1\n").run("nightly").run("nightly");
    project.edit("deltachain.yaml", "26h", "0s");
    assert_has(&project.fails(1, &["run", "nightly"]), &["`fresh`", "the newest came at"]);
}

const EVENTS: &str = r#"{"op":"c","before":null,"after":{"id":1,"v":1,"note":"one"}}
{"op":"d","before":{"id":1,"v":null,"note":null},"after":null}
null
{"op":"c","before":null,"after":{"id":2,"v":1,"note":"two"}}
"#;

fn update(v: u32) -> String {
    format!(r#"{{"op":"u","before":null,"after":{{"id":2,"v":{v},"note":"__debezium_unavailable_value"}}}}"#)
}

#[test]
fn debezium_keeps_the_value_that_an_update_leaves_out() {
    let project = project("delta: after_delete", "id: int, v: int, note: text", "");
    project.deliver("1.jsonl", EVENTS.to_owned() + &update(2)).run("nightly");
    assert_eq!(project.query("SELECT * FROM orders"), ["2,2,two"]);
    project.deliver("2.jsonl", update(3)).run("nightly");
    assert_eq!(project.query("SELECT * FROM orders"), ["2,3,two"]);
    project.ok(&["rebuild", "orders"]);
    assert_eq!(project.query("SELECT * FROM orders"), ["2,3,two"]);
}

#[test]
fn debezium_files_with_flattened_events_or_with_no_image_are_recognised() {
    let project = project("delta: after_delete", "id: int, day: date", "");
    let flat = r#"{"id": 1, "day": 20849, "__deleted": "false"}
        {"id": 2, "day": 20849, "__deleted": "false"}
        {"id": 1, "day": null, "__deleted": "true"}"#;
    project.deliver("1.jsonl", flat).deliver("2.jsonl", "null\n");
    project.deliver("3.jsonl", r#"{"op": "m", "source": {}, "message": {}}"#).run("nightly");
    assert_eq!(project.query("SELECT * FROM orders"), ["2,2027-01-31"]);
    project.deliver("4.jsonl", r#"{"before": null, "after": null, "source": {}, "op": "t"}"#);
    assert_has(&project.fails(1, &["run", "nightly"]), &["truncated"]);
}

#[test]
fn nothing_is_computed_from_a_value_that_was_left_out() {
    let project =
        project("delta: after_delete", "id: int, v: int, note: text", "transform: {note: upper(note)}");
    project.deliver("1.jsonl", EVENTS).run("nightly").deliver("2.jsonl", update(2));
    assert_has(&project.fails(1, &["run", "nightly"]), &["unchanged value"]);
    assert_eq!(project.query("SELECT * FROM orders"), ["2,1,TWO"]);
}

#[test]
fn a_filter_that_comes_back_loads_no_row_twice() {
    let project = Project::new(
        "sources:
  rows: {file: 'inbox/*', delta: additive, fields: {k: text, v: int}}
chains:
  a: {steps: [{load: rows, filter: {k: a}}]}
  b: {steps: [{load: rows, filter: {k: b}}]}
  all: {steps: [load: rows]}
",
    );
    project.deliver("1.csv", "k,v\na,1\nb,2\n").run("a").run("b").run("a");
    assert_has(&project.fails(1, &["run", "all"]), &["inbox/1.csv", "filter overlaps"]);
    assert_eq!(project.query("SELECT k, v FROM psa.rows ORDER BY k"), ["a,1", "b,2"]);
}
