//! Rows that are posted to the socket.

use rustix::process::Signal;
use serde_json::Value;

use super::layered;
use crate::harness::{Project, assert_has};

fn pushed_to(dtp: &str) -> Project {
    let project = layered("delta: after_delete, record_mode: m", "", dtp);
    project.redefine("file: inbox/*.csv", "push: true");
    project
}

fn post(project: &Project, key: &str, body: &str) -> (u16, Value) {
    let key = if key.is_empty() { String::new() } else { format!("Idempotency-Key: {key}\r\n") };
    let head = format!("POST /sources/SRC/rows HTTP/1.1\r\nhost: x\r\nconnection: close\r\n{key}");
    let response = project.raw_http(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes());
    (
        response[9..12].parse().unwrap(),
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap(),
    )
}

#[test]
fn acknowledged_rows_and_their_keys_outlive_a_kill() {
    let project = pushed_to("");
    let daemon = project.daemon();
    let first = r#"[{"k": "a", "v": 1}, {"k": "b", "v": 2}]"#;
    let (status, receipt) = post(&project, "one", first);
    assert_eq!((status, &receipt["rows"]), (200, &2.into()));
    assert_eq!(post(&project, "", "{\"k\": \"c\", \"v\": 3}\n{\"m\": \"D\", \"k\": \"a\"}").0, 200);
    assert_eq!(post(&project, "", "v;k;m\n4;d;\n").0, 200);
    daemon.stop(Signal::KILL);

    let _daemon = project.daemon();
    assert_eq!(project.run("nightly").run("cleanup").rows("s"), "b,2 c,3 d,4");
    let (status, again) = post(&project, "one", first);
    assert_eq!((status, &again["repeated"], &again["request"]), (200, &true.into(), &receipt["request"]));
    assert_eq!(post(&project, "one", r#"{"k": "z", "v": 9}"#).0, 409);
    assert_eq!(project.request_ids("src").len(), 3);
}

#[test]
fn one_key_from_many_senders_at_once_is_one_request() {
    let project = pushed_to("");
    let _daemon = project.daemon();
    std::thread::scope(|scope| {
        for sender in 0..12 {
            let (project, key) = (&project, format!("key{}", sender % 3));
            scope.spawn(move || {
                assert_eq!(post(project, &key, &format!(r#"{{"k": "{key}", "v": 1}}"#)).0, 200)
            });
        }
    });
    assert_eq!(project.query("SELECT count(*) FROM psa.src"), ["3"]);
}

#[test]
fn a_bad_post_adds_nothing_and_leaves_its_key_free() {
    let project = pushed_to("");
    let _daemon = project.daemon();
    for (body, cause) in [
        ("{\"k\": \"a\", \"v\": 1}\n{\"k\": \"b\", \"v\": \"x\"}", "the post, line 2, column `v`"),
        (r#"[{"k": "a", "v": 1}, {"k": "#, "never ends"),
        (r#"{"k": "a", "w": 1}"#, "lacks the column `v`"),
        (r#"{"k": "a", "v": 1, "m": "X"}"#, "does not allow"),
    ] {
        let (status, refusal) = post(&project, "key", body);
        assert_eq!(status, 400);
        assert_has(refusal["error"].as_str().unwrap(), &[cause]);
    }
    assert_eq!(post(&project, &"k".repeat(256), "[]").0, 400);
    assert_eq!(project.http("POST /sources/s/rows", "[]").0, 404);
    let too_long = "POST /sources/src/rows HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: 999999999\r\n\r\n";
    assert_has(&project.raw_http(too_long.as_bytes()), &["413", "256 MiB"]);
    let cut_off =
        "POST /sources/src/rows HTTP/1.1\r\nhost: x\r\ncontent-length: 99\r\n\r\n{\"k\": \"a\", \"v\": 1}\n";
    let mut socket =
        std::os::unix::net::UnixStream::connect(project.path(".deltachain/daemon.sock")).unwrap();
    std::io::Write::write_all(&mut socket, cut_off.as_bytes()).unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    assert_has(&std::io::read_to_string(socket).unwrap(), &["400", "cut off"]);

    assert_eq!(project.request_ids("src").len(), 0);
    assert_eq!(post(&project, "key", r#"{"k": "a", "v": 1}"#).1["rows"], 1);
}

#[test]
fn pushed_rows_stay_through_an_undo_and_can_be_corrected() {
    let project = pushed_to("errors: stack_green");
    let _daemon = project.daemon();
    let (_, receipt) = post(&project, "", r#"[{"k": "a", "v": 1}, {"k": "b", "v": "x"}]"#);
    project.run("nightly").does("undo last");
    assert_eq!(project.run("nightly").rows("s"), "a,1");
    project
        .write("right.csv", "m,k,v\n,a,1\n,b,2\n")
        .does(&format!("replace-request {} right.csv", receipt["request"]));
    assert_eq!(project.rows("s"), "a,1 b,2");
}

#[test]
fn a_post_without_rows_uses_up_its_key() {
    let project = pushed_to("");
    let _daemon = project.daemon();
    assert_eq!(post(&project, "key", "[]").1["repeated"], false);
    assert_eq!(post(&project, "key", "[]").1["repeated"], true);
    assert_eq!(post(&project, "key", r#"{"k": "a", "v": 1}"#).0, 409);
    assert_eq!(project.request_ids("src").len(), 0);
}
