//! The socket, and several processes on one project.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::Value;

use crate::{
    flow::chain,
    harness::{Project, assert_has},
};

const NIGHTLY: &str = "chains: {nightly: {schedule: '0 0 1 1 *', steps: [noop: true]}}";

#[test]
fn the_socket_reports_and_controls() {
    let project = Project::new(NIGHTLY);
    let daemon = project.daemon();
    assert_eq!(
        project.path(".deltachain/daemon.sock").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(project.http("POST /run", r#"{"chain": "nightly", "date": "2027-01-31"}"#).0, 200);
    daemon.logs("run ended");

    let status: Value = serde_json::from_str(&project.http("GET /status", "").1).unwrap();
    let chain = &status["chains"][0];
    assert_eq!((&chain["name"], &chain["last_run"]["status"]), (&"nightly".into(), &"success".into()));
    assert_has(chain["next_slot"].as_str().unwrap(), &["-01-01T00:00:00"]);
    assert_eq!(status, project.json(&["status"]));
    assert_has(&project.http("GET /health", "").1, &[r#""status":"ok""#]);
    assert_has(&project.http("GET /show?run=last", "").1, &["2027-01-31", "noop_1"]);
    assert_eq!(project.http("POST /pause?chain=nightly", "").0, 200);
    assert_has(&project.http("GET /metrics", "").1, &["deltachain_chain_paused{chain=\"nightly\"} 1\n"]);
}

#[test]
fn bad_requests_are_refused_and_the_daemon_goes_on() {
    let project = Project::new(NIGHTLY);
    let _daemon = project.daemon();
    assert_eq!(project.http("GET /run?chain=nightly", "").0, 405);
    assert_eq!(project.http("GET /nothing", "").0, 404);
    assert_eq!(project.http("POST /run", "{").0, 400);
    assert_eq!(project.http("POST /cancel", r#"{"run": 9}"#).0, 409);
    assert_has(&project.http("POST /run", r#"{"chain": "nihgtly"}"#).1, &["did you mean `nightly`?"]);
    assert_eq!(project.http("POST /run", &" ".repeat(17 << 20)).0, 413);
    assert_has(&project.raw_http(b"hello there\r\n\r\n"), &["400"]);
    std::thread::scope(|threads| {
        let stalled_head = threads.spawn(|| project.raw_http(b"GET /status HTTP/1.1\r\n"));
        let stalled_body =
            threads.spawn(|| project.raw_http(b"POST /run HTTP/1.1\r\ncontent-length: 9\r\n\r\n{"));
        project.run("nightly");
        assert!(!stalled_head.join().unwrap().contains("200"));
        assert_has(&stalled_body.join().unwrap(), &["408"]);
    });
}

#[test]
fn a_stale_socket_a_second_daemon_and_a_long_path() {
    let project = Project::named(&"p".repeat(200), NIGHTLY);
    project.daemon().stop(Signal::KILL);
    assert!(project.path(".deltachain/daemon.sock").exists());
    let first = project.daemon();
    assert_has(&project.fails(1, &["daemon"]), &[&format!("process {}", first.id())]);
    assert_eq!(project.run("nightly").json(&["status"])["daemon"], first.id());
}

#[test]
fn many_commands_at_once_load_each_row_once() {
    let project = chain("\n    - update: totals");
    std::thread::scope(|threads| {
        for number in 0..6 {
            project.deliver(&format!("{number}.csv"), format!("k,n\n{number},1\n"));
            threads.spawn(|| {
                project.run("c").ok(&["status"]);
            });
        }
    });
    assert_eq!(project.query("SELECT count(*), sum(n) FROM totals"), ["6,6"]);
    assert_eq!(project.query("SELECT count(*) FROM sys.runs WHERE status = 'success'"), ["6"]);
}

#[test]
fn a_daemon_waits_for_a_command_to_end() {
    let project = chain("\n    - command: echo > begun\n    - wait: {event: go}");
    let run = project.spawn(&["run", "c"]);
    project.await_file("begun");
    let daemon = project.spawn(&["daemon"]);
    daemon.logs(&format!("waiting for command {}", run.id()));
    project.ok(&["event", "go"]);
    daemon.logs("daemon ready");
    assert_eq!(run.wait(), Some(0));
}

#[test]
fn a_closed_pipe_is_no_fault_and_a_full_disk_is() {
    let project = chain("\n    - command: echo x >> trace\n    - command: echo x >> trace");
    for args in [
        &["run", "c"][..],
        &["query", "SELECT 1"],
        &["history", "--json"],
        &["schema"],
        &["completions", "bash"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = project.command(args).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0), "{args:?}");
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        assert_eq!(project.command(args).stdout(full).output().unwrap().status.code(), Some(1), "{args:?}");
    }
    assert_eq!(project.read("trace"), "x\n".repeat(4));
}
