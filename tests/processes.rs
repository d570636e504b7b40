//! `command` and `plugin` steps, cancelling, and what is left after a crash.

use std::path::Path;

use rustix::process::Signal;

use crate::{
    flow::chain,
    harness::{Project, assert_has, eventually},
};

/// Not even as a zombie.
fn is_gone(process: &str) -> bool {
    !Path::new("/proc").join(process).exists()
}

/// An orphan of a crash is for the system to reap.
fn is_dead(process: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |stat| stat.contains(") Z"))
}

#[test]
fn a_timeout_ends_the_whole_group_even_if_it_ignores_term() {
    let project =
        chain("\n    - command: trap '' TERM; sleep 600 & echo $! > child; wait\n      timeout: 1s");
    assert_has(&project.fails(1, &["run", "c"]), &["timed out after 1s"]);
    assert!(is_gone(&project.await_file("child")));
}

#[test]
fn a_background_child_does_not_keep_the_step_open() {
    let project = chain("\n    - command: sleep 600 & echo $! > child; echo done");
    assert!(is_gone(&project.run("c").await_file("child")));
    assert_eq!(project.ok(&["logs", "1", "command_1"]), "done\n");
}

#[test]
fn a_log_keeps_its_beginning_and_its_end() {
    let project = chain("\n    - command: echo first; yes | head -c 100000000; echo last >&2");
    let log = project.run("c").read(".deltachain/logs/1/command_1.log");
    assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.contains("bytes left out"));
    assert!(log.len() < 5 << 20);
}

#[test]
fn environment_values_stay_out_of_logs_and_history() {
    let project = chain("\n    - command: printf %s ${env.TOKEN} > got; echo is ${env.TOKEN}; exit 1")
        .with_env("TOKEN", "s3cr3t value");
    let mut seen = project.fails(1, &["run", "c"]);
    assert_eq!(project.read("got"), "s3cr3t value");
    for args in [&["logs", "1"][..], &["show", "1", "--json"], &["status"], &["run", "c", "--dry-run"]] {
        seen += &project.ok(args);
    }
    seen += &String::from_utf8_lossy(&std::fs::read(project.path(".deltachain/history.db")).unwrap());
    assert!(seen.contains("is ***") && !seen.contains("s3cr3t"));
}

#[test]
fn a_plugin_gets_and_gives_json() {
    let project =
        chain("\n    - plugin: probe\n      with: {limit: 5, code: 0010, days: [\"${date}\"], strict: true}");
    project.write_program("plugins/probe.sh", "#!/bin/sh\ncat > request; echo working >&2; cat answer");
    project.write("answer", r#"{"rows": 7, "message": "fine"}"#).ok(&["run", "c", "--date", "2027-01-05"]);
    let request: serde_json::Value = serde_json::from_str(&project.read("request")).unwrap();
    assert_eq!(
        request["with"],
        serde_json::json!({"limit": 5, "code": "0010", "days": ["2027-01-05"], "strict": true})
    );
    assert_eq!(project.query("SELECT step, rows, message FROM sys.steps"), ["plugin_probe,7,fine"]);
    assert_eq!(project.ok(&["logs", "1"]), "plugin_probe: working\n");
    assert_has(&project.write("answer", r#"{"error": "no luck"}"#).fails(1, &["run", "c"]), &["no luck"]);
    assert_has(&project.write("answer", "hello").fails(1, &["run", "c"]), &["cannot be read as JSON"]);
}

#[test]
fn the_plugin_example_runs() {
    let project = Project::example("plugin");
    assert_has(&project.ok(&["run", "nightly"]), &["inbox/prices.csv has 3 lines"]);
    assert_has(
        &project.deliver("prices.csv", "sku,price\n").fails(1, &["run", "nightly"]),
        &["fewer than 2"],
    );
}

const SLEEPER: &str =
    "\n    - {id: s, command: echo $$ > pid; test -e quick || exec sleep 600}\n    - {id: next, noop: true}";

#[test]
fn cancel_reaches_a_run_in_another_command() {
    let project = chain(SLEEPER);
    let run = project.spawn(&["run", "c"]);
    let sleeper = project.await_file("pid");
    assert_has(&project.ok(&["status"]), &["c is running", "s running for"]);
    assert_has(&project.ok(&["cancel", "last"]), &["cancelled"]);
    assert!(is_gone(&sleeper));
    assert_eq!(run.wait(), Some(1));
    assert_eq!(project.steps("1"), "s cancelled, next cancelled");
    project.write("quick", "").ok(&["repair", "1"]);
}

#[test]
fn an_interrupt_cancels_the_run() {
    let project = chain(SLEEPER);
    let run = project.spawn(&["run", "c"]);
    let sleeper = project.await_file("pid");
    assert_eq!(run.stop(Signal::INT), Some(1));
    assert!(is_gone(&sleeper));
    assert_eq!(project.query("SELECT status FROM sys.runs"), ["cancelled"]);
}

#[test]
fn after_a_crash_the_next_command_marks_the_run_failed() {
    let project = chain(SLEEPER);
    let run = project.spawn(&["run", "c"]);
    let sleeper = project.await_file("pid");
    run.stop(Signal::KILL);
    assert_eq!(project.query("SELECT status FROM sys.runs"), ["failed"]);
    assert!(is_dead(&sleeper));
    assert_eq!(project.steps("1"), "s failed, next blocked");
    project.write("quick", "").ok(&["repair", "1"]);
}

#[test]
fn a_restarted_daemon_ends_the_old_process_before_any_retry() {
    let project = Project::new(
        r#"
chains:
  retried:
    steps:
      - command: if test -e pid; then ! grep -qs 'State:.[RS]' /proc/$(cat pid)/status; else echo $$ > pid; exec sleep 600; fi
        retry: {times: 1}
  plain:
    steps: [command: echo $$ > other; exec sleep 600]
"#,
    );
    let daemon = project.daemon();
    for (chain, file) in [("retried", "pid"), ("plain", "other")] {
        assert_eq!(project.http("POST /run", &format!(r#"{{"chain": "{chain}"}}"#)).0, 200);
        project.await_file(file);
    }
    daemon.stop(Signal::KILL);
    let _daemon = project.daemon();
    assert!(is_dead(&project.await_file("other")));
    eventually("both end", || {
        project.query("SELECT status FROM sys.runs ORDER BY id") == ["success", "failed"]
    });
    assert_eq!(project.query("SELECT attempt FROM sys.steps ORDER BY run"), ["2", "1"]);
}

#[test]
fn a_data_step_that_had_committed_is_not_repeated() {
    let project = Project::new(
        "
sources: {file: {file: inbox/a.csv, fields: {k: text, n: int}}}
stores: {mart: {type: datamart, like: file, key: [k]}}
dtps: {add: {from: file, to: mart, mode: full, accumulate: true}}
chains: {c: {steps: [load: file, dtp: add]}}",
    );
    project.deliver("a.csv", "k,n\na,1\n").run("c");
    // The history as a crash right after the engine's commit leaves it.
    let crash = "UPDATE runs SET status = 'running', ended = NULL;
                 UPDATE steps SET status = 'running', ended = NULL, generation = 0 WHERE step = 'dtp_add'";
    let rewind = || {
        rusqlite::Connection::open(project.path(".deltachain/history.db"))
            .unwrap()
            .execute_batch(crash)
            .unwrap()
    };
    rewind();
    project.ok(&["repair", "1"]);
    rewind();
    let _daemon = project.daemon();
    eventually("the run is resumed", || project.query("SELECT status FROM sys.runs") == ["success"]);
    assert_eq!(project.query("SELECT k, n FROM mart"), ["a,1"]);
}

#[test]
fn logs_can_be_followed() {
    let project =
        chain("\n    - command: echo one; echo > begun\n    - wait: {event: go}\n    - command: echo two");
    let _run = project.spawn(&["run", "c"]);
    project.await_file("begun");
    let follower = project.command(&["logs", "last", "-f"]).spawn().unwrap();
    project.ok(&["event", "go"]);
    let printed = String::from_utf8(follower.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(printed, "command_1: one\nwait_2: waiting for event `go`\ncommand_3: two\n");
}
