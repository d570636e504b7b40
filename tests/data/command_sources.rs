//! Sources that run a program.

use super::layered;
use crate::harness::{Project, assert_has, eventually};

/// `src` runs this script.
fn running(script: &str, settings: &str) -> Project {
    let project = layered(settings, "", "");
    project
        .redefine("file: inbox/*.csv", "command: [./fetch]")
        .write_program("fetch", &format!("#!/bin/sh\n{script}"));
    project
}

/// Prints the lines of `feed` from its position on, which is their count.
const TAIL: &str = r#"tail -n +$((${DELTACHAIN_POSITION:-0} + 1)) feed; wc -l <feed >"$DELTACHAIN_POSITION_FILE"; test ! -e broken"#;

fn feed(project: &Project, rows: &[(&str, i32)]) {
    project.write(
        "feed",
        rows.iter().map(|(k, v)| format!("{{\"k\": \"{k}\", \"v\": {v}}}\n")).collect::<String>(),
    );
}

#[test]
fn the_position_moves_with_the_rows_and_back() {
    let project = running(TAIL, "delta: new");
    feed(&project, &[("a", 1)]);
    project.run("nightly").run("nightly");
    feed(&project, &[("a", 1), ("b", 2)]);
    assert_has(&project.write("broken", "").refuses("run nightly"), &["exit status 1", "has not moved"]);
    std::fs::remove_file(project.path("broken")).unwrap();
    project.run("nightly").does("undo last");
    assert_eq!(project.run("nightly").query("SELECT k FROM psa.src ORDER BY _request"), ["a", "b"]);

    feed(&project, &[("a", 1), ("b", 2), ("c", 3)]);
    assert_eq!(project.rows("source.src"), "a,1 b,2 c,3");
    assert_eq!(project.run("nightly").query("SELECT count(*) FROM psa.src"), ["3"]);
}

#[test]
fn a_full_source_prints_csv_and_must_print_something() {
    let project = running("cat feed", "");
    assert_eq!(project.write("feed", "V;K\n1;a\n").run("nightly").rows("s"), "a,1");
    assert_has(&project.write("feed", "").refuses("run nightly"), &["the output of `src` is empty"]);
    assert_has(&project.write("feed", "k,w\na,1\n").refuses("run nightly"), &["lacks the column `v`"]);
}

#[test]
fn rows_that_would_add_up_twice_are_refused() {
    let project =
        running(r#"echo '{"k": "a", "v": 1}'; echo same >"$DELTACHAIN_POSITION_FILE""#, "delta: new");
    assert_has(&project.run("nightly").refuses("run nightly"), &["left its position as it was"]);
}

#[test]
fn rows_of_a_program_with_no_position_stay_through_an_undo() {
    let project = running("cat feed; : >feed", "delta: new");
    feed(&project, &[("a", 1)]);
    assert_has(&project.run("nightly").does("undo last"), &["stays, unfetched"]);
    assert_eq!(project.run("nightly").rows("s"), "a,1");
}

#[test]
fn variables_stay_values_and_secrets_stay_out() {
    let project = running("", "").with_env("TOKEN", "$(touch pwned)");
    project.redefine(
        "[./fetch]",
        r#"'echo using ${env.TOKEN} >&2; echo k,v; echo ${date},1; test ! -e broken'"#,
    );
    let said =
        project.does("run nightly --date 2027-01-31") + &project.write("broken", "").refuses("run nightly");
    assert_has(&said, &["using ***"]);
    assert!(!said.contains("pwned") && !project.path("pwned").exists());
    assert_eq!(project.rows("s"), "2027-01-31,1");
}

#[test]
fn a_timeout_ends_the_program() {
    let project = running("echo $$ >pid; exec sleep 600", "");
    assert_has(
        &project.redefine("[{load: src}]", "[{load: src, timeout: 1s}]").refuses("run load"),
        &["timed out"],
    );
    let process = format!("/proc/{}", project.await_file("pid"));
    eventually("the program ends", || !std::path::Path::new(&process).exists());
}

const SCHEMA: &str = r#"{"type": "SCHEMA", "stream": "t", "key_properties": ["k"], "schema": {"properties": {"k": {}, "v": {}}}}"#;

fn record(stream: &str, record: &str) -> String {
    format!(r#"{{"type": "RECORD", "stream": "{stream}", "record": {record}}}"#)
}

#[test]
fn a_singer_tap_gets_its_last_state_back() {
    let project = running(
        r#"[ "$1" != --state ] || cp "$2" state; cat feed"#,
        "delta: after_delete, singer: true, stream: t",
    );
    let state = |number| format!(r#"{{"type": "STATE", "value": {{"at": {number}}}}}"#);
    let first =
        [SCHEMA.into(), record("t", r#"{"k": "a", "v": 1}"#), state(1), record("u", r#"{"x": 1}"#), state(2)];
    project.write("feed", first.join("\n")).run("nightly");
    assert_eq!((project.rows("s").as_str(), project.read("state").as_str()), ("a,1", ""));

    let gone = record("t", r#"{"k": "a", "_sdc_deleted_at": "2027-01-01T00:00:00Z"}"#);
    project.write(
        "feed",
        [SCHEMA.into(), gone, record("t", r#"{"k": "b", "_sdc_deleted_at": null}"#)].join("\n"),
    );
    assert_eq!(
        (project.run("nightly").rows("s").as_str(), project.read("state").as_str()),
        ("b,", r#"{"at": 2}"#)
    );
    assert_eq!(project.write("feed", SCHEMA).run("nightly").request_ids("src").len(), 2);
}

#[test]
fn a_taps_faults_are_named() {
    let project = running("cat feed", "delta: after");
    for (lines, cause) in [
        (vec![SCHEMA.into(), record("u", "{}")], "the streams `t`, `u`"),
        (vec![SCHEMA.replace("\"v\"", "\"w\"")], "lacks the column `v`"),
        (vec![SCHEMA.into(), "INFO starting".into()], "line 2: this is no Singer message"),
        (vec![SCHEMA.into(), record("t", r#"{"k": "a", "v": 1.5}"#)], "line 2, column `v`"),
        (
            vec![SCHEMA.into(), record("t", r#"{"k": "a", "_sdc_deleted_at": "x"}"#)],
            "`delta: after_delete` does",
        ),
    ] {
        assert_has(&project.write("feed", lines.join("\n")).refuses("run load"), &[cause]);
    }
    assert_has(
        &project.redefine("delta: after", "delta: after, stream: z").refuses("run load"),
        &["no stream `z`"],
    );
}
