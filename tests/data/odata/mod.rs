//! Sources that read SAP's ODP through OData.

mod gateway;

use gateway::{Gateway, Mishap, PASSWORD};
use serde_json::{Value, json};

use super::layered;
use crate::harness::{Project, assert_has};

fn row(mode: &str, key: &str, value: &str) -> Value {
    let counter = if mode == "D" { "-1" } else { "1" };
    json!({"__metadata": {"type": "Z_SRV.Row"}, "K": key, "V": value, "DAY": "/Date(1801353600000)/",
           "AT": "PT08H05M00S", "ODQ_CHANGEMODE": mode, "ODQ_ENTITYCNTR": counter})
}

/// A service with the rows a, b and c, in pages of two.
fn connected(settings: &str) -> (Gateway, Project) {
    let (gateway, project) = (Gateway::start(), layered(settings, "", ""));
    gateway.state().rows = ["a", "b", "c"].map(|key| row("", key, "1.000")).into();
    let service = format!(
        "url: '{}', user: reader, password: {PASSWORD}, page_size: 2, retry: {{times: 2, wait: 1ms}}",
        gateway.url
    );
    project.redefine("file: inbox/*.csv", &format!("odata: {{{service}}}"));
    (gateway, project)
}

#[test]
fn an_init_in_pages_is_followed_by_deltas() {
    let (gateway, project) = connected("delta: after_delete");
    project
        .redefine("k: text, v: int}, delta", "k: text, v: int, day: date, at: time}, delta")
        .run("nightly");
    gateway.state().changes = vec![row("U", "a", "5"), row("D", "b", ""), row("C", "d", "2")];
    project.run("nightly").run("nightly");
    assert_eq!(
        project.rows("s"),
        ["a,5", "c,1", "d,2"].map(|row| format!("{row},2027-01-31,08:05:00")).join(" ")
    );
    assert_eq!(project.request_ids("src").len(), 2);
    assert_eq!(gateway.state().asked.last().unwrap(), "+FactsOfX?!deltatoken='3'&sap-client=100");

    project.redefine("[{load: src}]", "[{load: src, mode: repeat}]").run("load");
    assert_eq!(
        project.query("SELECT rows FROM sys.requests WHERE object = 'src' AND status = 'green'"),
        ["3", "3"]
    );
}

#[test]
fn a_full_read_subscribes_to_nothing() {
    let (gateway, project) = connected("");
    assert_eq!(project.run("nightly").rows("s"), "a,1 b,1 c,1");
    project.redefine("fields: {k: text, v: int}, ", "fields: {k: text, v: int}, delta: after");
    project.redefine("[{load: src}]", "[{load: src, mode: full}]").run("load");
    assert_eq!(project.rows("source.src"), "a,1 b,1 c,1");
    assert!(!gateway.state().subscribed);
}

#[test]
fn passing_faults_are_retried_and_repeat_no_row() {
    let (gateway, project) = connected("delta: after");
    gateway.state().mishaps = [Mishap::Status(503), Mishap::CutOff, Mishap::None, Mishap::CutOff].into();
    assert_eq!(project.run("load").query("SELECT k FROM psa.src"), ["a", "b", "c"]);
}

#[test]
fn a_fault_moves_no_position_and_starts_no_full_load() {
    let (gateway, project) = connected("delta: after");
    project.run("nightly");
    gateway.state().changes = ["a", "b", "c"].map(|key| row("U", key, "2")).into();
    for (mishaps, cause) in [
        (vec![Mishap::None, Mishap::CutOff, Mishap::CutOff, Mishap::CutOff], "the connection failed"),
        (vec![Mishap::Status(403)], "403 Forbidden"),
        (vec![Mishap::Body("<html>Log on</html>")], "no entity set"),
        (vec![Mishap::Body(r#"{"d": {"results": []}}"#)], "no delta link"),
        (
            vec![Mishap::Body(r#"{"d": {"results": [{"K": "a", "W": "1"}], "__delta": "x"}}"#)],
            "lacks the column `v`",
        ),
        (vec![Mishap::Body(r#"{"d": {"results": [], "__deleted": [{}], "__delta": "x"}}"#)], "deletions"),
        (
            (0..2).map(|_| Mishap::Body(r#"{"d": {"results": [], "__next": "FactsOfX"}}"#)).collect(),
            "a circle",
        ),
    ] {
        gateway.state().mishaps = mishaps.into();
        assert_has(&project.refuses("run nightly"), &[cause]);
    }
    assert_eq!(project.run("nightly").rows("s"), "a,2 b,2 c,2");
    assert_eq!(project.request_ids("src").len(), 2);
}

#[test]
fn an_expired_link_needs_a_reset() {
    let (gateway, project) = connected("delta: after");
    project.run("nightly");
    gateway.state().expired_before = 1;
    assert_has(&project.refuses("run nightly"), &["Delta token is not valid", "reset-delta src"]);
    gateway.state().rows = vec![row("", "a", "9")];
    project.does("reset-delta src");
    assert_has(&project.does("run nightly"), &["ended the user's earlier subscription"]);
    assert_eq!(project.query("SELECT v FROM s WHERE k = 'a'"), ["9"]);
}

#[test]
fn a_wrong_password_is_tried_once_and_never_shown() {
    let (gateway, project) = connected("delta: after");
    let said = project.redefine(PASSWORD, "wrong-horse").refuses("run nightly") + &project.does("logs last");
    assert_has(&said, &["401", "check `user` and `password`"]);
    assert!(!said.contains("wrong-horse"));
    assert_eq!(gateway.state().asked.len(), 1);
    assert_has(&project.redefine("127.0.0.1", "sap.example").ends_with(2, "validate"), &["plain_http"]);
}

#[test]
fn the_filter_goes_along_as_far_as_the_service_can_apply_it() {
    let (gateway, project) = connected("");
    let filter = r#"filter: {k: [a, "x' or 1 eq 1"], day: {from: 2027-01-01}, v: 1}"#;
    project.redefine("k: text, v: int}, ", "k: text, v: int, day: date}, ");
    project.redefine("[{load: src}]", &format!("[{{load: src, {filter}}}]")).run("load");
    let asked = gateway.state().asked[1].replace("%20", " ").replace("%28", "(").replace("%29", ")");
    assert_has(
        &asked,
        &["(K eq 'a' or K eq 'x'' or 1 eq 1')", "(DAY ge datetime'2027%2D01%2D01T00%3A00%3A00')"],
    );
    assert!(!asked.contains("V eq"));
    assert_eq!(project.query("SELECT k FROM psa.src"), ["a"]);
}
