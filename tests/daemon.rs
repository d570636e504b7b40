//! The daemon: schedules, triggers, reloading and stopping.

use chrono::{Days, Timelike, Utc};
use rusqlite::Connection;
use rustix::process::Signal;

use crate::{
    flow::chain,
    harness::{Project, assert_has, eventually},
};

/// A project whose daily slot lies twelve hours from now, and whose daemon last ran three days ago.
fn down_for_three_nights(settings: &str) -> Project {
    let hour = (Utc::now().hour() + 12) % 24;
    let project = Project::new(&format!(
        "chains:\n  c:\n    schedule: 0 {hour} * * *\n    {settings}\n    steps:\n      - command: echo ${{date}} >> dates
  probe:\n    schedule: '* * * * * *'\n    catchup: none\n    steps: [noop: true]"
    ));
    drop(project.daemon());
    let history = Connection::open(project.path(".deltachain/history.db")).unwrap();
    history
        .execute("UPDATE positions SET last_slot = ?1 WHERE chain = 'c'", [Utc::now() - Days::new(3)])
        .unwrap();
    project
}

/// Lets a daemon decide on all that is due, and returns the status of each run and lost slot of `c`.
fn after_a_start(project: &Project) -> Vec<String> {
    let daemon = project.daemon();
    daemon.logs("chain=\"probe\" status=success");
    let statuses = || {
        let history = project.json(&["history", "c"]);
        history
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["status"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    eventually("the runs end", || statuses().iter().all(|status| status != "queued" && status != "running"));
    statuses()
}

#[test]
fn by_default_only_the_last_night_is_made_up_for() {
    assert_eq!(after_a_start(&down_for_three_nights("")), ["success", "missed", "missed"]);
}

#[test]
fn catchup_all_runs_each_night_in_order_with_its_own_date() {
    let project = down_for_three_nights("catchup: all");
    assert_eq!(after_a_start(&project), ["success"; 3]);
    let slots =
        project.query("SELECT CAST(slot AS date) AS day FROM sys.runs WHERE chain = 'c' ORDER BY slot");
    assert_eq!(project.read("dates").lines().collect::<Vec<_>>(), slots);
    assert_eq!(after_a_start(&project), ["success"; 3]);
}

#[test]
fn missed_slots_show_in_status() {
    let project = down_for_three_nights("catchup: none");
    assert_eq!(after_a_start(&project), ["missed"; 3]);
    assert_has(&project.ok(&["status"]), &["c missed 3 slots", "no daemon is running"]);
}

#[test]
fn a_resumed_or_edited_schedule_starts_from_now() {
    let paused = down_for_three_nights("");
    paused.ok(&["pause", "c"]);
    assert!(after_a_start(&paused).is_empty());
    assert_eq!(paused.json(&["status"])["chains"][0]["paused"], true);
    paused.ok(&["resume", "c"]);
    assert!(after_a_start(&paused).is_empty());

    let edited = down_for_three_nights("");
    edited.edit("deltachain.yaml", "schedule: 0 ", "schedule: 15 ");
    assert!(after_a_start(&edited).is_empty());
}

#[test]
fn overlap_skip_records_the_slots_that_it_passes_over() {
    let project = chain("\n    - wait: {event: never}\n    schedule: '* * * * * *'\n    overlap: skip");
    let _daemon = project.daemon();
    eventually("a slot is skipped", || project.ok(&["history"]).contains("skipped"));
    assert_has(&project.fails(1, &["run", "c"]), &["`overlap` is `skip`"]);
    assert_eq!(project.query("SELECT count(*) FROM sys.runs"), ["1"]);
}

#[test]
fn schedule_lists_slots_across_clock_changes_and_days_off() {
    let project = Project::new(
        r#"
timezone: Europe/Berlin
calendars: {office: {workdays: [mon, tue, wed, thu, fri], holidays: [2027-03-29]}}
chains:
  daily: {schedule: "30 2 * * *", steps: [noop: true]}
  office: {schedule: ["@daily", "0 0 12 * * *"], calendar: office, date_offset: -1d, steps: [command: echo $DELTACHAIN_DATE >> dates]}
"#,
    );
    let slots = |chain, from| project.ok(&["schedule", chain, "--from", from, "--count", "2"]);
    assert_eq!(
        slots("daily", "2027-03-27T12:00:00+01:00"),
        "2027-03-28T03:00:00+02:00\n2027-03-29T02:30:00+02:00\n"
    );
    assert_eq!(slots("daily", "2027-10-31"), "2027-10-31T02:30:00+02:00\n2027-11-01T02:30:00+01:00\n");
    assert_eq!(slots("office", "2027-03-26 06:00"), "2027-03-26T12:00:00+01:00\n2027-03-30T00:00:00+02:00\n");
    project.ok(&["backfill", "office", "--from", "2027-03-25", "--to", "2027-03-30"]);
    assert_eq!(project.read("dates"), "2027-03-25\n2027-03-29\n2027-03-30\n");
}

const TRIGGERED: &str = "
chains:
  by_file: {on: {file: inbox/*.csv}, steps: [noop: true]}
  by_event: {on: {event: ready}, steps: [noop: true]}
  by_chain: {on: {chain: by_event}, steps: [noop: true]}
";

#[test]
fn a_file_starts_its_chain_once() {
    let project = Project::new(TRIGGERED);
    let daemon = project.daemon();
    project.deliver("a.csv", "x");
    daemon.logs("run ended");
    drop(daemon);
    let daemon = project.daemon();
    project.deliver("b.csv", "x");
    daemon.logs("run ended");
    assert_eq!(project.query("SELECT chain, cause FROM sys.runs"), ["by_file,file"; 2]);
}

#[test]
fn events_and_chains_trigger_without_a_daemon_too() {
    let project = Project::new(TRIGGERED);
    project.ok(&["event", "ready"]);
    assert_eq!(
        project.query("SELECT chain, status FROM sys.runs ORDER BY id"),
        ["by_event,success", "by_chain,success"]
    );
    project.ok(&["pause", "by_event"]);
    assert_has(&project.ok(&["event", "ready"]), &["did not start by_event: it is paused"]);
    project.ok(&["backfill", "by_file", "--from", "2027-01-01", "--to", "2027-01-02"]);
    assert_eq!(
        project.query("SELECT command FROM sys.audit ORDER BY id"),
        [
            "event ready",
            "pause by_event",
            "event ready",
            "backfill by_file --from 2027-01-01 --to 2027-01-02"
        ]
    );
}

#[test]
fn a_run_ends_as_it_began_and_a_bad_edit_leaves_the_last_good_one() {
    let project =
        chain("\n    - command: echo > begun\n    - wait: {event: go}\n    - command: echo old >> trace");
    let daemon = project.daemon();
    let run = project.spawn(&["run", "c"]);
    project.await_file("begun");
    project.edit("chains/c.yaml", "old", "new").edit("chains/c.yaml", "wait: {event: go}", "noop: true");
    eventually("the edit is in force", || project.http("GET /graph?chain=c", "").1.contains("noop_2"));
    for broken in ["chains:\n  c:\n    steps: [lod: files]", "chains: {c: ["] {
        project.write("chains/c.yaml", broken);
        daemon.logs("ERROR");
        assert_has(&project.ok(&["status"]), &["chains/c.yaml:", "last good"]);
    }
    project.ok(&["event", "go"]);
    assert_eq!(run.wait(), Some(0));
    assert_eq!(project.run("c").read("trace"), "old\nnew\n");
    daemon.signal(Signal::HUP);
    daemon.logs("project read again");
}

#[test]
fn a_broken_file_or_schedule_affects_only_its_own_chain() {
    let project = Project::new(
        "chains:\n  good: {schedule: '* * * * * *', steps: [noop: true]}\n  never: {schedule: 0 0 30 2 *, steps: [noop: true]}",
    );
    project.write("chains/broken.yaml", "chains: {broken: [");
    assert_has(&project.fails(2, &["run", "never"]), &["never due", "chains/broken.yaml"]);
    project.run("good").daemon().logs("run ended");
}

#[test]
fn after_sigterm_the_run_resumes_at_the_next_start() {
    let project = chain(
        "\n    - command: echo once >> trace\n    - chain: inner\n    - update: totals\n  inner:\n    steps: [wait: {event: go}]",
    );
    project.deliver("1.csv", "k,n\na,1\n");
    let daemon = project.daemon();
    let run = project.spawn(&["run", "c"]);
    daemon.logs("chain=\"inner\"");
    assert_eq!(daemon.stop(Signal::TERM), Some(0));
    assert_eq!(run.wait(), Some(1));
    assert!(!project.path(".deltachain/daemon.sock").exists());
    assert_eq!(project.query("SELECT status FROM sys.runs"), ["queued"; 2]);

    let daemon = project.daemon();
    project.ok(&["event", "go"]);
    daemon.logs("chain=\"c\" status=success");
    assert_eq!(project.read("trace"), "once\n");
    assert_eq!(project.query("SELECT k, n FROM totals"), ["a,1"]);
}

#[test]
fn old_runs_are_forgotten_with_their_logs() {
    let project = Project::new("retention: 1ms\nchains: {c: {steps: [command: echo hello]}}");
    project.run("c").run("c");
    let daemon = project.spawn(&["daemon", "--log-format", "json"]);
    let line: serde_json::Value = serde_json::from_str(&daemon.logs("daemon ready")).unwrap();
    assert_eq!(line["chains"], 1);
    eventually("the logs go", || !project.path(".deltachain/logs/1").exists());
    assert_eq!(project.query("SELECT id FROM sys.runs"), ["2"]);
    assert_eq!(project.ok(&["logs", "2"]), "command_1: hello\n");
}

#[test]
fn a_client_that_outlives_the_daemon_leaves_its_runs_to_be_resumed() {
    let project = chain("\n    - noop: true\n    - wait: {event: go}");
    let daemon = project.daemon();
    let run = project.spawn(&["run", "c"]);
    eventually("the run waits", || project.http("GET /logs?run=1", "").1.contains("waiting for event"));
    daemon.stop(Signal::KILL);
    run.logs("the daemon is gone; it resumes run 1");
    assert_eq!(run.wait(), Some(1));
    let daemon = project.daemon();
    project.ok(&["event", "go"]);
    daemon.logs("chain=\"c\" status=success");
}

#[test]
fn graph_and_schedule_answer_from_the_last_good_project() {
    let project = Project::new("chains: {c: {schedule: 0 0 1 1 *, steps: [noop: true]}}");
    let daemon = project.daemon();
    project.write("deltachain.yaml", "chains: {c: [");
    daemon.logs("ERROR");
    assert_has(&project.ok(&["graph", "c", "--format", "dot"]), &["digraph", "noop_1"]);
    assert_has(&project.ok(&["schedule", "c", "--from", "2030-06-01"]), &["2031-01-01"]);
}

#[test]
fn the_last_good_definitions_serve_queries_and_outlast_a_restart() {
    let project = crate::flow::chain("\n    - update: totals");
    let daemon = project.daemon();
    project.deliver("1.csv", "k,n\na,1\n").run("c");
    project.edit("chains/c.yaml", "update", "updat");
    daemon.logs("unknown step type");
    project.edit("deltachain.yaml", "key_figures", "key_figurs");
    daemon.logs("unknown key");
    assert_eq!(project.query("SELECT n FROM totals"), ["1"]);
    assert_has(&project.call(&["query", "SELECT 1"]).stderr, &["warning: the project's files have errors"]);

    daemon.stop(Signal::TERM);
    project.fails(2, &["run", "c"]);
    let _daemon = project.daemon();
    project.deliver("2.csv", "k,n\na,5\n").run("c").fails(2, &["validate"]);
    assert_eq!(project.query("SELECT n FROM totals"), ["5"]);
    assert_has(&project.ok(&["status"]), &["key_figurs", "last good definitions"]);
    let copy = project.path(".deltachain/last-sound.json").metadata().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&copy) & 0o777, 0o600);
    Project::new("stores: {a: {typ: direct}}").fails(2, &["daemon"]);
}
