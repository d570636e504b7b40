//! Links, joins, retries and the steps that steer a run.

use crate::harness::{Project, assert_has};

pub const ORDERS: &str = "
sources:
  files: {file: inbox/*.csv, delta: after, fields: {k: text, n: int}}
stores:
  orders: {like: files, key: [k], key_figures: [n]}
  totals: {type: datamart, key: [k], fields: {k: text, n: int}}
dtps:
  orders_in: {from: files, to: orders}
  totals_in: {from: orders, to: totals}
";

/// A project with these steps as chain `c`, and the data definitions above.
pub fn chain(steps: &str) -> Project {
    let project = Project::new(ORDERS);
    project.write("chains/c.yaml", format!("chains:\n  c:\n    steps:{steps}"));
    project
}

#[test]
fn a_run_prints_a_line_for_each_step() {
    let project =
        chain("\n    - load: files\n    - dtp: orders_in\n    - activate: orders\n    - dtp: totals_in");
    project.deliver("1.csv", "k,n\na,1\nb,2\n").run("c").deliver("2.csv", "k,n\na,5\nc,1\n");
    assert_has(
        &project.ok(&["run", "c"]),
        &["load_files", "2 rows: 1 new, 1 changed, 0 removed", "run 2 of c"],
    );
    assert_eq!(project.query("SELECT k, n FROM totals ORDER BY k"), ["a,5", "b,2", "c,1"]);
    assert_eq!(project.query("SELECT rows FROM sys.steps WHERE run = 2 AND step = 'load_files'"), ["2"]);
    assert_eq!(project.json(&["requests", "files"])[1]["file"], "inbox/2.csv");
    assert_has(
        &project.ok(&["query", "SELECT sum(n) AS s FROM orders", "--as-of", "1", "--json"]),
        &["\"s\":3"],
    );
}

#[test]
fn a_handler_does_not_save_a_failed_run() {
    let project = chain(
        "
    - {id: a, command: echo no luck; exit 3}
    - {id: b, noop: true}
    - {id: tidy, noop: true, after: [a.ended]}
    - {id: alarm, noop: true, after: [a.failed]}",
    );
    assert_has(
        &project.fails(1, &["run", "c"]),
        &["step `a`: exit status 3: no luck", "deltachain repair 1"],
    );
    assert_eq!(project.steps("1"), "a failed, b blocked, tidy success, alarm success");
    assert_eq!(project.query("SELECT status FROM sys.runs"), ["failed"]);
}

#[test]
fn may_fail_and_skip_let_the_run_go_on() {
    let project = chain(
        "\n    - {command: exit 1, may_fail: true}\n    - {command: touch x, skip: true}\n    - noop: true",
    );
    assert_eq!(project.run("c").steps("1"), "command_1 failed, command_2 skipped, noop_3 success");
    assert!(!project.path("x").exists());
}

#[test]
fn a_join_behind_a_decision_waits_only_for_the_branch_taken() {
    let project = chain(
        "
    - update: orders
    - {id: size, decide: {big: SELECT count(*) > 1 FROM orders, some: (SELECT count(*) FROM orders) > 0}}
    - {id: big, noop: true, after: [size.big]}
    - {id: some, noop: true, after: [size.some]}
    - {id: none, noop: true, after: [size.else]}
    - {id: end, noop: true, after: [big, some, none]}",
    );
    assert_has(&project.run("c").steps("1"), &["big skipped, some skipped, none success, end success"]);
    project.deliver("1.csv", "k,n\na,1\nb,2\n").run("c");
    assert_has(&project.steps("2"), &["big success, some skipped, none skipped, end success"]);
}

#[test]
fn first_fires_once_and_each_every_time() {
    let project = chain(
        "
    - {id: a, noop: true}
    - {id: b, noop: true, after: []}
    - {command: echo x >> first, after: [a, b], join: first}
    - {noop: true, after: [a, b], join: each}
    - command: echo x >> each",
    );
    project.run("c");
    assert_eq!([project.read("first"), project.read("each")], ["x\n", "x\nx\n"]);
}

#[test]
fn an_assertion_stops_the_run() {
    let project =
        chain("\n    - update: orders\n    - assert: SELECT sum(n) > 0 FROM orders\n    - dtp: totals_in");
    assert_has(&project.fails(1, &["run", "c"]), &["gives no value"]);
    assert_has(&project.deliver("1.csv", "k,n\na,-1\n").fails(1, &["run", "c"]), &["is false"]);
    project.deliver("2.csv", "k,n\na,1\n").run("c");
    assert_eq!(project.query("SELECT k, n FROM totals"), ["a,1"]);
}

#[test]
fn update_expands_to_all_that_is_upstream_and_fails_with_it() {
    let project = chain("\n    - update: tot*\n    - {id: alarm, noop: true, after: [update_1.failed]}");
    project.deliver("1.csv", "k,n\na,x\n").fails(1, &["run", "c"]);
    assert_has(&project.steps("1"), &["load_files failed", "update_1 failed, alarm success"]);
    let status = project.ok(&["status"]);
    assert!(status.contains("load_files failed") && !status.contains("update_1"), "{status}");
    project.deliver("1.csv", "k,n\na,1\n").ok(&["repair", "1"]);
    assert_eq!(
        project.steps("1"),
        "load_files success, dtp_orders_in success, activate_orders success, dtp_totals_in success, \
         update_1 success, alarm skipped"
    );
    assert_eq!(project.query("SELECT k, n FROM totals"), ["a,1"]);
}

#[test]
fn update_takes_a_list_and_runs_shared_steps_once() {
    let project = chain("\n    - update: [orders, tot*]");
    assert_eq!(
        project.deliver("1.csv", "k,n\na,1\n").run("c").steps("1"),
        "load_files success, dtp_orders_in success, activate_orders success, dtp_totals_in success, \
         update_1 success"
    );
    project.edit("chains/c.yaml", "tot*", "totls");
    assert_has(&project.fails(2, &["validate"]), &["unknown store `totls`", "c.yaml:4:24"]);
    assert_has(&project.edit("chains/c.yaml", "orders, totls", "").fails(2, &["validate"]), &["nothing"]);
}

#[test]
fn the_wait_for_a_repair_is_no_part_of_a_runs_time() {
    let project = chain("\n    - command: test -e mended");
    project.fails(1, &["run", "c"]);
    let history = rusqlite::Connection::open(project.path(".deltachain/history.db")).unwrap();
    // The run failed long ago, after an hour, under the first format of the history.
    let long_ago =
        "UPDATE runs SET started = '2020-01-01 01:00:00+00:00', ended = '2020-01-01 02:00:00+00:00';
                    ALTER TABLE runs DROP COLUMN idle_us; PRAGMA user_version = 1";
    history.execute_batch(long_ago).unwrap();
    assert_has(&project.write("mended", "").ok(&["repair", "1"]), &["success in 1h"]);
    for command in [&["status"][..], &["history"], &["show", "1"]] {
        assert_has(&project.ok(command), &["2020-01-01 01:00:00", " 1h"]);
    }
}

#[test]
fn a_failure_is_one_json_value_where_json_is_asked_for() {
    let project = chain("\n    - command: exit 3");
    for (command, status, key, text) in [
        ("show 7", 1, "help", "lists the runs"),
        ("run d", 2, "error", "unknown chain"),
        ("query nonsense", 1, "kind", "failed"),
        ("undo", 2, "error", "<RUN>"),
        ("init", 1, "error", "a project already"),
        ("run c", 1, "status", "failed"),
    ] {
        let output = project.call(&command.split(' ').chain(["--json"]).collect::<Vec<_>>());
        let value: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!(output.status, Some(status), "{command}");
        assert_has(value[key].as_str().unwrap(), &[text]);
        assert_has(&output.stderr, &["error: "]);
    }
    assert_eq!(project.call(&["show", "7"]).stdout, "");
}

#[test]
fn retries_are_counted() {
    let project = chain("\n    - {command: test $DELTACHAIN_ATTEMPT = 3, retry: {times: 2, wait: 1ms}}");
    assert_eq!(project.run("c").query("SELECT status, attempt FROM sys.steps"), ["success,3"]);
    project.edit("chains/c.yaml", "times: 2", "times: 1").fails(1, &["run", "c"]);
    assert_eq!(project.query("SELECT status, attempt FROM sys.steps WHERE run = 2"), ["failed,2"]);
}

#[test]
fn the_wait_before_a_retry_may_be_a_parameter() {
    let project = chain(
        "\n    - {command: test $DELTACHAIN_ATTEMPT = 2, retry: {times: 1, wait: '${params.rest}'}}\n    params: {rest: 1ms}",
    );
    assert_eq!(project.run("c").query("SELECT status, attempt FROM sys.steps"), ["success,2"]);
    assert_has(&project.fails(1, &["run", "c", "--param", "rest=soon"]), &["retry.wait", "soon"]);
    assert_has(&project.edit("chains/c.yaml", "params.rest", "params.rst").fails(2, &["validate"]), &["rst"]);
}

#[test]
fn steps_run_side_by_side_up_to_max_parallel() {
    let project = chain("\n    - command: echo hello > pipe\n    - {command: cat pipe, after: []}");
    assert!(std::process::Command::new("mkfifo").arg(project.path("pipe")).status().unwrap().success());
    project.run("c");

    let alone = "\n    - {command: mkdir busy && sleep 0.05 && rmdir busy, after: []}";
    chain(&format!("{}\n    max_parallel: 1", alone.repeat(3))).run("c");
}

#[test]
fn a_repair_of_the_parent_goes_on_inside_the_child() {
    let project = Project::new(
        r#"
chains:
  parent:
    params: {who: nobody}
    steps:
      - command: echo before >> trace
      - chain: child
      - command: echo after >> trace
  child:
    params: {who: unknown}
    steps:
      - command: echo one >> trace
      - {id: gate, command: test -e open}
      - command: echo ${date} ${params.who} >> trace
"#,
    );
    project.fails(1, &["run", "parent", "--date", "2027-05-06", "--param", "who=me"]);
    assert_has(&project.ok(&["status"]), &["gate failed: exit status 1", "deltachain repair 1"]);
    project.write("open", "").ok(&["repair", "last"]);
    assert_eq!(project.read("trace"), "before\none\n2027-05-06 me\nafter\n");
    assert_eq!(project.query("SELECT id, status FROM sys.runs ORDER BY id"), ["1,success", "2,success"]);
    assert_has(&project.fails(1, &["repair", "1"]), &["nothing to repair"]);
}

#[test]
fn a_repair_keeps_the_definition_unless_told_otherwise() {
    let project = chain(
        "\n    - {id: a, command: echo a >> trace}\n    - {id: b, command: exit 1}\n    - {id: c, command: echo c >> trace}",
    );
    project.fails(1, &["run", "c"]);
    project.edit("chains/c.yaml", "exit 1", "echo b >> trace").fails(1, &["repair", "1"]);
    assert_has(&project.fails(2, &["repair", "1", "--skip", "bb"]), &["did you mean `b`?"]);
    project.ok(&["repair", "1", "--skip", "b"]);
    assert_eq!(project.steps("1"), "a success, b skipped, c success");
    project.ok(&["repair", "1", "--from", "b", "--reload"]);
    assert_eq!(project.read("trace"), "a\nc\nb\nc\n");
}

#[test]
fn delete_previous_still_counts_after_a_repair() {
    let project = Project::new(
        "
sources: {file: {file: inbox/a.csv, fields: {k: text, n: int}}}
stores: {mart: {type: datamart, like: file, key: [k]}}
dtps: {snap: {from: file, to: mart, once: true}}
chains: {c: {steps: [delete_previous: snap, load: file, dtp: snap]}}",
    );
    project.deliver("a.csv", "k,n\na,1\nb,2\n").run("c");
    project.deliver("a.csv", "k,n\na,bad\n").fails(1, &["run", "c"]);
    assert_eq!(project.query("SELECT count(*) FROM mart"), ["2"]);
    project.deliver("a.csv", "k,n\na,5\n").ok(&["repair", "last"]);
    assert_eq!(project.query("SELECT k, n FROM mart"), ["a,5"]);
}

#[test]
fn parameters_stay_text() {
    let project = Project::new(
        r#"
sources: {files: {file: inbox/a.csv, fields: {k: text}}}
stores: {s: {like: files, key: [k]}}
dtps: {d: {from: files, to: s, mode: full, filter: {k: "${params.x}"}, where: "k = ${params.x}"}}
chains:
  c:
    params: {x: null}
    steps:
      - update: s
      - command: printf '%s\n' ${params.x} "${params.x}" '${params.x}' > shell
"#,
    );
    project.deliver("a.csv", "k\na\n' OR 1=1 --\n");
    assert_has(&project.fails(2, &["run", "c"]), &["needs the parameter `x`"]);
    project.ok(&["run", "c", "--param", "x=$(touch pwned)"]);
    assert_eq!(project.read("shell"), "$(touch pwned)\n".repeat(3));
    assert!(!project.path("pwned").exists());
    project.ok(&["run", "c", "--param", "x=' OR 1=1 --"]);
    assert_eq!(project.query("SELECT k FROM s"), ["' OR 1=1 --"]);
}

#[test]
fn a_dry_run_shows_filters_and_pending_requests_and_changes_nothing() {
    let project = Project::new(
        r#"
sources: {files: {file: inbox/a.csv, fields: {day: date}}}
stores: {s: {like: files, key: [day]}}
dtps: {d: {from: files, to: s, mode: full, filter: {day: "${date - 1d}"}}}
chains:
  fetch: {steps: [load: files]}
  c: {steps: [dtp: d, command: touch x]}
"#,
    );
    project.deliver("a.csv", "day\n2027-02-28\n").run("fetch");
    assert_has(
        &project.ok(&["run", "c", "--dry-run", "--date", "2027-03-01"]),
        &["2027-02-28", "requests: 1", "touch x"],
    );
    assert_eq!(project.query("SELECT count(*) FROM sys.runs"), ["1"]);
    assert!(!project.path("x").exists());
}

#[test]
fn waits_end_with_their_file_event_or_time() {
    let project = chain(
        r#"
    - command: echo > begun
    - wait: {event: go}
    - wait: {file: "ready_${date:%Y}*"}
    - wait: {for: 1ms}
    - wait: {until: "00:00"}"#,
    );
    project.ok(&["event", "go"]);
    let run = project.spawn(&["run", "c", "--date", "2031-01-01"]);
    project.await_file("begun");
    project.write("ready_2031.txt", "");
    assert_has(&project.steps("1"), &["wait_3 waiting"]);
    project.ok(&["event", "go"]);
    assert_eq!(run.wait(), Some(0));
}

#[test]
fn graphs_come_as_text_mermaid_and_dot() {
    let project =
        chain("\n    - {id: 'a\"<b>', noop: true}\n    - {id: z, noop: true, after: ['a\"<b>.failed']}");
    assert_has(&project.ok(&["graph", "c"]), &["(start)", "a\"<b>.failed"]);
    assert_has(
        &project.ok(&["graph", "c", "--format", "mermaid"]),
        &["s0[\"a#34;#60;b#62;\"]", "s0 -->|\"failed\"| s1"],
    );
    assert_has(
        &project.ok(&["graph", "c", "--format", "dot"]),
        &[r#"s0 [label="a\"<b>"]"#, "s0 -> s1 [label=\"failed\"]"],
    );
}

#[test]
fn a_timeout_may_be_a_parameter_and_a_repair_is_audited() {
    let project = Project::new(
        "chains:\n  slow:\n    params: {limit: 1h}\n    steps:\n      - {id: nap, command: sleep 60, timeout: '${params.limit}'}\n",
    );
    assert_has(&project.fails(1, &["run", "slow", "--param", "limit=50ms"]), &["timed out after 50ms"]);
    project.ok(&["repair", "last", "--skip", "nap"]);
    assert_eq!(project.query("SELECT command FROM sys.audit"), ["repair 1 --skip nap"]);
    assert_has(
        &project.edit("deltachain.yaml", "params.limit", "params.limt").fails(2, &["validate"]),
        &["limt"],
    );
}
