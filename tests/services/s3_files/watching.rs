use super::project;
use crate::{
    harness::{assert_has, eventually},
    services::s3::Relay,
};

fn await_looks(relay: &Relay, looks: usize) {
    let mut seen = 0;
    relay.requests();
    eventually("the bucket is looked at", || {
        seen += relay.requests().len();
        seen >= looks
    });
}

#[test]
#[ignore = "needs S3"]
fn a_wait_outlasts_an_outage_but_not_a_wrong_bucket() {
    let (project, folder, relay) = project(
        "chains:\n  c:\n    params: {dir: }\n    steps: [{wait: {file: '@/${params.dir}/*.ok'}, id: w}]\n",
    );
    folder.put("in/.hidden.ok", "");
    let run = project.spawn(&["run", "c", "--param", "dir=in"]);
    await_looks(&relay, 2);
    relay.cut();
    eventually("the outage is logged", || project.ok(&["logs", "1"]).contains("still waiting"));
    folder.put("in/1.ok", "");
    relay.mend();
    assert_eq!(run.wait(), Some(0));

    project.edit("deltachain.yaml", &folder.url, "s3://no-bucket-of-this-name");
    assert_has(&project.fails(1, &["run", "c", "--param", "dir=in"]), &["has no such bucket"]);
}

#[test]
#[ignore = "needs S3"]
fn an_object_starts_a_run_and_an_outage_starts_none() {
    let (project, folder, relay) = project(
        "chains:
  remote: {on: {file: '@/in/*.csv'}, steps: [{noop: true}]}
  local: {on: {file: inbox/*.csv}, steps: [{noop: true}]}
",
    );
    let runs = || project.query("SELECT chain FROM sys.runs WHERE status = 'success' ORDER BY id");
    folder.put("in/1.csv", "1").put("in/2.csv", "2");
    let daemon = project.daemon();
    eventually("a run", || runs() == ["remote"]);

    relay.cut();
    project.deliver("1.csv", "1");
    assert_has(&daemon.logs("does not answer"), &["the trigger of `remote`"]);
    relay.mend();
    await_looks(&relay, 3);
    assert_eq!(runs(), ["remote", "local"]);
    folder.put("in/2.csv", "3");
    eventually("another run", || runs() == ["remote", "local", "remote"]);
}
