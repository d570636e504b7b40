//! Alerts, against servers that the tests start on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use chrono::{TimeDelta, Utc};
use serde_json::Value;

use crate::harness::{Project, assert_has, eventually};

/// Its port, and what `talk` makes of each connection, which it gets with its number.
fn server(
    talk: impl Fn(usize, &mut BufReader<TcpStream>) -> String + Send + 'static,
) -> (u16, Receiver<String>) {
    let (listener, (sender, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        listener
            .incoming()
            .enumerate()
            .try_for_each(|(number, stream)| sender.send(talk(number, &mut BufReader::new(stream.unwrap()))))
    });
    (port, received)
}

fn line(stream: &mut BufReader<TcpStream>) -> String {
    let mut line = String::new();
    assert_ne!(stream.read_line(&mut line).unwrap(), 0);
    line
}

fn say(stream: &mut BufReader<TcpStream>, text: &str) {
    write!(stream.get_mut(), "{text}\r\n").unwrap();
}

/// Answers its first `failures` requests with an error.
fn http_server(failures: usize) -> (u16, Receiver<String>) {
    server(move |number, stream| {
        let head: Vec<_> = std::iter::repeat_with(|| line(stream).to_lowercase())
            .take_while(|line| line != "\r\n")
            .collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length:")).unwrap();
        let mut body = vec![0; length.trim().parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        say(
            stream,
            &format!("HTTP/1.1 {} X\r\ncontent-length: 0\r\n", if number < failures { 503 } else { 200 }),
        );
        String::from_utf8(body).unwrap()
    })
}

fn smtp_server() -> (u16, Receiver<String>) {
    server(|_, stream| {
        let mut heard = String::new();
        say(stream, "220 test");
        while !heard.ends_with("DATA\r\n") {
            heard += &line(stream);
            let answer = match heard.lines().last().unwrap() {
                "DATA" => "354 go on",
                "RCPT TO:<gone@example.com>" => "550 no such user",
                _ => "250 ok",
            };
            say(stream, answer);
        }
        while !heard.ends_with("\r\n.\r\n") {
            heard += &line(stream);
        }
        say(stream, "250 taken");
        heard
    })
}

fn next(received: &Receiver<String>) -> String {
    received.recv_timeout(Duration::from_secs(60)).unwrap()
}

const GATED: &str = "chains:\n  c: {steps: [command: test -e open]}\n  other: {steps: [command: exit 1]}\n";

#[test]
fn a_failure_and_the_recovery_are_mailed() {
    let (port, mails) = smtp_server();
    let project = Project::new(&format!(
        "{GATED}notify:\n  ops:\n    on: [failed, recovered]\n    chains: [c]
    mail: {{smtp: '127.0.0.1:{port}', from: Loads <loads@example.com>, to: [a@example.com, b@example.com]}}"
    ));
    project.fails(1, &["run", "other"]);
    project.fails(1, &["run", "c"]);
    assert_has(&next(&mails), &["RCPT TO:<b@example.com>", "Subject: deltachain: c failed", "exit status 1"]);
    project.write("open", "").ok(&["repair", "2"]);
    assert_has(&next(&mails), &["Subject: deltachain: c has recovered"]);
    project.run("c").ok(&["notify", "--test"]);
    assert_has(&next(&mails), &["Subject: deltachain: test alert"]);
}

#[test]
fn a_mailbox_that_is_gone_keeps_the_alert_from_nobody_else() {
    let (port, mails) = smtp_server();
    let project = Project::new(&format!(
        "{GATED}notify:\n  ops:
    mail: {{smtp: '127.0.0.1:{port}', from: a@example.com, to: [gone@example.com, b@example.com]}}"
    ));
    assert_has(&project.fails(1, &["run", "c"]), &["refuses gone@example.com: 550"]);
    assert_has(&next(&mails), &["RCPT TO:<b@example.com>", "c failed"]);
    assert_eq!(project.json(&["status"])["alerts"], Value::Array(Vec::new()));
    assert_has(&project.fails(1, &["notify", "--test"]), &["refuses gone@example.com"]);
}

#[test]
fn a_mail_server_on_this_machine_gets_tls_if_it_insists() {
    let (port, heard) = server(|_, stream| {
        say(stream, "220 test");
        line(stream);
        say(stream, "250-test\r\n250 STARTTLS");
        let command = line(stream);
        say(stream, "530 must issue STARTTLS first");
        command
    });
    let project = Project::new(&format!(
        "notify: {{ops: {{mail: {{smtp: '127.0.0.1:{port}', from: a@example.com, to: b@example.com}}}}}}"
    ));
    // A machine without certificates cannot even begin.
    if !project.fails(1, &["notify", "--test"]).contains("TLS error") {
        assert_has(&(next(&heard) + &next(&heard)), &["MAIL FROM", "STARTTLS"]);
    }
}

#[test]
fn an_alert_that_fails_shows_in_status_and_is_tried_again() {
    let (port, posts) = http_server(1);
    let project = Project::new(&format!(
        "{GATED}notify: {{chat: {{on: [failed], webhook: 'http://127.0.0.1:{port}/hook'}}}}"
    ));
    project.fails(1, &["run", "c"]);
    next(&posts);
    assert_has(&project.ok(&["status"]), &["notifier chat could not deliver", "503"]);
    let _daemon = project.daemon();
    let alert: Value = serde_json::from_str(&next(&posts)).unwrap();
    assert_eq!((&alert["event"], &alert["chain"], &alert["run"]), (&"failed".into(), &"c".into(), &1.into()));
    eventually("status is clear", || !project.ok(&["status"]).contains("notifier"));
}

#[test]
fn a_deadline_alerts_once_even_if_no_run_began() {
    let project = Project::new(
        "chains: {c: {on: {event: never}, deadline: DEADLINE, steps: [noop: true]}}
notify: {log: {on: [late], command: echo $DELTACHAIN_EVENT $DELTACHAIN_CHAIN >> alerts}}",
    );
    project.edit(
        "deltachain.yaml",
        "DEADLINE",
        &format!("'{}'", (Utc::now() - TimeDelta::hours(1)).format("%H:%M")),
    );
    drop(project.daemon());
    let history = rusqlite::Connection::open(project.path(".deltachain/history.db")).unwrap();
    history.execute("UPDATE positions SET last_deadline = ?1", [Utc::now() - TimeDelta::hours(2)]).unwrap();

    project.daemon().logs("alert delivered");
    assert_has(&project.ok(&["status"]), &["c is late"]);
    let _daemon = project.daemon();
    assert!(!project.run("c").ok(&["status"]).contains("late"));
    assert_eq!(project.read("alerts"), "late c\n");
}

#[test]
fn a_trial_that_fails_says_so() {
    let project = Project::new("notify: {pager: {command: echo no signal; exit 4}}");
    assert_has(&project.fails(1, &["notify", "--test"]), &["pager", "exit status 4: no signal"]);
}

#[test]
fn a_notifier_that_hangs_holds_up_no_run() {
    let project = Project::new(&format!(
        "{GATED}notify: {{slow: {{on: failed, command: echo > sending; until test -e go; do sleep 0.05; done}}}}"
    ));
    let first = project.spawn(&["run", "c"]);
    project.await_file("sending");
    project.write("open", "").run("c");
    assert_eq!(project.query("SELECT status FROM sys.runs ORDER BY id"), ["failed", "success"]);
    assert!(!project.ok(&["status"]).contains("timed out"));
    project.write("go", "");
    assert_eq!(first.wait(), Some(1));
}
