use rustix::process::Signal;

use super::{big_csv, csv};
use crate::{
    harness::{Project, assert_has, eventually},
    services::s3::{Fate, Folder, Relay},
};

/// The store `s` takes `inbox/`, and is exported to `file`, from where `back` reads it.
fn hub(file: &str, mode: &str) -> (Project, Folder, Relay) {
    super::project(&format!(
        "sources:
  src: {{file: inbox/*.csv, delta: after, fields: {{k: text, v: int}}}}
  back: {{file: '@/{file}', fields: {{k: text, v: int}}}}
stores:
  s: {{like: src, key: [k], key_figures: [v]}}
destinations:
  out: {{file: '@/{file}'}}
dtps:
  in: {{from: src, to: s}}
  export: {{from: s, to: out, mode: {mode}}}
chains:
  nightly:
    steps: [{{update: out}}]
"
    ))
}

/// The rows of each visible object, which is then taken away as a receiver would.
fn collect(folder: &Folder) -> Vec<String> {
    let take = |name: String| {
        let rows = folder.read(&name).lines().skip(1).collect::<Vec<_>>().join(" ");
        folder.remove(&name);
        rows
    };
    folder.list().into_iter().filter(|name| !name.starts_with('.')).map(take).collect()
}

fn completes(request: &str) -> bool {
    request.starts_with("POST") && request.contains("uploadId=")
}

/// Kills a run once the line is cut at the request that `is_last` picks.
fn crash(
    project: &Project,
    relay: &Relay,
    fate: Fate,
    mut is_last: impl FnMut(&str) -> bool + Send + 'static,
) {
    relay.rule(move |request| if is_last(request) { fate } else { Fate::Pass });
    let run = project.spawn(&["run", "nightly"]);
    eventually("the line is cut", || relay.is_cut());
    run.stop(Signal::KILL);
    relay.mend();
}

#[test]
#[ignore = "needs S3"]
fn a_delta_never_overwrites_and_a_full_export_replaces() {
    let (project, folder, _) = hub("s_${date}.csv", "delta");
    folder.put("s_2027-01-02.csv", csv("theirs,0"));
    for (night, date) in ["2027-01-01", "2027-01-01", "2027-01-02"].into_iter().enumerate() {
        project
            .deliver(&format!("{night}.csv"), csv(&format!("a,{}", night + 1)))
            .ok(&["run", "nightly", "--date", date]);
    }
    assert_eq!(
        project.run("nightly").query("SELECT min(file) FROM sys.requests WHERE object = 'out'"),
        [format!("{}/s_2027-01-01.csv", folder.url)]
    );
    assert_eq!(collect(&folder), ["a,1,N", "a,-1,X a,2,", "theirs,0", "a,-2,X a,3,"]);
    assert_eq!(folder.list(), [""; 0]);

    let (project, folder, _) = hub("s.csv", "full");
    project.deliver("1.csv", csv("a,1")).run("nightly").deliver("2.csv", csv("a,2")).run("nightly");
    assert_eq!((folder.list(), folder.read("s.csv")), (vec!["s.csv".to_owned()], csv("a,2")));
}

#[test]
#[ignore = "needs S3"]
fn every_format_is_read_back() {
    for file in ["s.csv.gz", "s.jsonl", "s.jsonl.zst", "s.parquet", "s.parquet.gz"] {
        let (project, _, _) = hub(file, "full");
        project.deliver("1.csv", csv("a,1 ü,2")).run("nightly");
        assert_eq!(project.query("SELECT * FROM source.back ORDER BY v"), ["a,1", "ü,2"], "{file}");
    }
}

#[test]
#[ignore = "needs S3"]
fn a_big_file_goes_up_and_comes_down_in_parts() {
    for file in ["s.csv", "s.parquet"] {
        let (project, folder, relay) = hub(file, "full");
        project.deliver("1.csv", big_csv(18_000)).run("nightly");
        assert_eq!(relay.requests().iter().filter(|request| request.contains("partNumber=")).count(), 3);
        relay.downloaded();
        assert_eq!(project.query("SELECT count(*) FROM source.back JOIN s USING (k, v)"), ["18000"]);
        assert!(
            relay.downloaded() < folder.bytes(file).len() as u64 + (2 << 20),
            "{file} is downloaded once"
        );
    }
}

#[test]
#[ignore = "needs S3"]
fn a_delta_appears_once_wherever_its_export_is_killed() {
    let (project, folder, relay) = hub("s.csv", "delta");
    project.deliver("0.csv", csv("k0,0")).run("nightly");
    let (requests, mut night) = (relay.requests().len(), 0);
    collect(&folder);
    for (last, fate) in (1..=requests).flat_map(|last| [(last, Fate::Cut), (last, Fate::CutAnswer)]) {
        night += 1;
        project.deliver(&format!("{night}.csv"), csv(&format!("k{night},{night}")));
        let mut counted = 1..;
        crash(&project, &relay, fate, move |_| counted.next() == Some(last));
        let mut received = collect(&folder);
        project.ok(&["repair", "last"]);
        received.extend(collect(&folder));
        assert_eq!(received, [format!("k{night},{night},N")], "at request {last}");
        assert_eq!(folder.list(), [""; 0], "at request {last}");
    }
}

#[test]
#[ignore = "needs S3"]
fn a_name_that_is_taken_after_a_crash_is_not_overwritten() {
    let (project, folder, relay) = hub("s_${run}.csv", "delta");
    crash(project.deliver("1.csv", csv("a,1")), &relay, Fate::Cut, completes);
    folder.put("s_1.csv", csv("theirs,0"));
    assert_has(&project.fails(1, &["repair", "last"]), &["a delta never overwrites"]);
    assert_eq!(collect(&folder), ["theirs,0"]);
    crash(&project, &relay, Fate::CutAnswer, completes);
    project.run("nightly");
    assert_eq!(folder.read("s_1.csv"), "k,v,recordmode\na,1,N\n");
    assert_eq!(folder.list(), ["s_1.csv"]);
}

#[test]
#[ignore = "needs S3"]
fn an_upload_that_may_have_expired_is_left_to_the_user() {
    let (project, folder, relay) = hub("s.csv", "delta");
    project.deliver("1.csv", csv("a,1")).run("nightly").deliver("2.csv", csv("b,2"));
    collect(&folder);
    crash(&project, &relay, Fate::CutAnswer, completes);
    collect(&folder);
    let name = folder.list().remove(0);
    let mut ticket: serde_json::Value = serde_json::from_str(&folder.read(&name)).unwrap();
    ticket["begun"] = 0.into();
    folder.put(&name, ticket.to_string());
    assert_has(&project.fails(1, &["repair", "last"]), &["its upload is gone", &name, ".lost"]);

    folder.put(&format!("{name}.lost"), ticket.to_string()).remove(&name);
    project.ok(&["repair", "last"]);
    assert_eq!(collect(&folder), ["b,2,N"]);
    assert_eq!(folder.list(), [""; 0]);
}

#[test]
#[ignore = "needs S3"]
fn a_bucket_out_of_reach_commits_nothing_and_is_repaired() {
    let (project, folder, relay) = hub("s.csv", "delta");
    let mut said = project.deliver("1.csv", csv("a,1")).read("deltachain.yaml");
    let mut fails = |output: std::process::Output, cause: &str| {
        let text = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{text}");
        assert_has(&text, &["cannot write s3://", cause]);
        said += &text;
    };
    let command = |name: &str| project.command(&[name, if name == "run" { "nightly" } else { "last" }]);
    fails(
        command("run").env("AWS_SECRET_ACCESS_KEY", "a-wrong-secret").output().unwrap(),
        "refuses the keys",
    );
    fails(command("repair").env_remove("AWS_ACCESS_KEY_ID").output().unwrap(), "there are no keys");
    relay.rule(|request| if request.contains("partNumber=") { Fate::Cut } else { Fate::Pass });
    fails(command("repair").output().unwrap(), "does not answer");
    relay.mend();
    project.edit("deltachain.yaml", &folder.url, "s3://missing-bucket");
    fails(command("run").output().unwrap(), "has no such bucket");
    project.edit("deltachain.yaml", "s3://missing-bucket", &folder.url);
    assert_eq!(project.query("SELECT count(*) FROM sys.requests WHERE object = 'out'"), ["0"]);

    project.ok(&["repair", "1"]);
    assert_eq!(collect(&folder), ["a,1,N"]);
    assert_eq!(folder.list(), [""; 0]);
    said += &(project.ok(&["logs", "1"]) + &project.query("SELECT message FROM sys.steps").concat());
    for key in engine::s3::secrets().chain(["a-wrong-secret".to_owned()]) {
        assert!(!said.contains(&key), "{said}");
    }
}

#[test]
#[ignore = "needs S3"]
fn no_address_becomes_a_local_folder() {
    for place in [
        "delta_lake: '@/lake'",
        "delta_lake: 's3:/b/lake'",
        "file: 's3:/b/s.csv'",
        "file: 'gs://b/s.csv'",
        "file: 's3://b'",
    ] {
        let (project, folder, _) = hub("s.csv", "delta");
        project.edit(
            "deltachain.yaml",
            &format!("out: {{file: '{}/s.csv'", folder.url),
            &format!("out: {{{}", place.replace('@', &folder.url)),
        );
        assert_has(&project.fails(2, &["validate"]), &["deltachain.yaml:7:"]);
    }
}
