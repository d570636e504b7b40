use super::{big_csv, csv};
use crate::{
    harness::{Project, assert_has, repository},
    services::s3::{Fate, Folder, Relay},
};

fn source(settings: &str) -> (Project, Folder, Relay) {
    super::project(&format!(
        "sources:
  src: {{{settings}, fields: {{k: text, v: int}}}}
stores:
  s: {{like: src, key: [k]}}
dtps:
  in: {{from: src, to: s}}
chains:
  nightly:
    steps: [{{update: s}}]
  load:
    steps: [{{load: src}}]
  maybe:
    steps: [{{load: src, optional: true}}]
"
    ))
}

const DELTAS: &str = "file: '@/in/o_*.csv', delta: new";

fn loaded(project: &Project, folder: &Folder) -> Vec<String> {
    let requests = project
        .query("SELECT file, rows FROM sys.requests WHERE object = 'src' AND status = 'green' ORDER BY id");
    requests.iter().map(|line| line.replace(&format!("{}/", folder.url), "")).collect()
}

fn downloads(relay: &Relay) -> usize {
    relay.requests().iter().filter(|request| request.starts_with("GET") && !request.contains('?')).count()
}

#[test]
#[ignore = "needs S3"]
fn new_objects_load_in_natural_order_and_known_ones_are_not_downloaded() {
    let (project, folder, relay) = source(DELTAS);
    for (name, rows) in [
        ("o_10.csv", "a,10"),
        ("O_2.CSV", "a,2"),
        ("o_3 ä+%20#?.csv", "b,3"),
        ("o_4.txt", "x,0"),
        ("o_5.csv.d/o_5.csv", "x,0"),
    ] {
        folder.put(&format!("in/{name}"), csv(rows));
    }
    assert_eq!(project.query("SELECT sum(v) FROM source.src"), ["15"]);
    project.ok(&["run", "nightly", "--dry-run"]);
    project.run("nightly");
    assert_eq!(loaded(&project, &folder), ["in/O_2.CSV,1", "in/o_3 ä+%20#?.csv,1", "in/o_10.csv,1"]);
    assert_eq!(project.query("SELECT k, v FROM s ORDER BY k"), ["a,10", "b,3"]);

    relay.requests();
    folder.put("in/o_10.csv", csv("a,10"));
    project.run("nightly");
    assert_eq!(relay.requests().len(), 1, "one listing");
    folder.put("in/o_11.csv", csv("c,11"));
    project.run("load");
    assert_eq!(downloads(&relay), 1);
    assert_has(&project.ok(&["simulate", "in"]), &["11"]);
}

#[test]
#[ignore = "needs S3"]
fn patterns_reach_into_folders_and_pass_over_hidden_names() {
    let (project, folder, relay) = source("file: '@/*/${date:%Y}/*.csv', delta: after");
    for name in [
        "a/2027/1.csv",
        "B/2027/2.csv",
        "a/2026/3.csv",
        "a/2027/x/4.csv",
        ".t/2027/5.csv",
        "a/2027/.6.csv",
        "a/2027/~$7.csv",
    ] {
        folder.put(name, csv(&format!("{name},1")));
    }
    project.ok(&["run", "load", "--date", "2027-01-01"]);
    assert_eq!(loaded(&project, &folder), ["a/2027/1.csv,1", "B/2027/2.csv,1"]);

    for day in 0..30 {
        folder.put(&format!("d{day}/2027/1.csv"), csv(&format!("{day},1")));
    }
    project.ok(&["run", "load", "--date", "2027-01-01"]);
    relay.requests();
    project.ok(&["run", "load", "--date", "2027-01-01"]);
    assert_eq!((relay.requests().len(), loaded(&project, &folder).len()), (2, 32));

    project.edit("deltachain.yaml", "*/${date:%Y}/", "a/**/").run("load");
    assert_eq!(loaded(&project, &folder)[32..], ["a/2026/3.csv,1", "a/2027/x/4.csv,1"]);
}

#[test]
#[ignore = "needs S3"]
fn a_listing_goes_past_its_first_page() {
    let (project, folder, _) = source(DELTAS);
    (0..1001).for_each(|number| _ = folder.put(&format!("in/a_{number}"), ""));
    folder.put("in/o_1.csv", csv("a,1"));
    assert_eq!(loaded(project.run("load"), &folder), ["in/o_1.csv,1"]);
}

#[test]
#[ignore = "needs S3"]
fn added_rows_load_once_and_copies_are_refused() {
    let (project, folder, _) = source(DELTAS);
    folder.put("in/o_1.csv", csv("a,1"));
    project.run("load");
    folder.put("in/o_1.csv", csv("a,1 b,2 c,3"));
    assert_eq!(loaded(project.run("load"), &folder), ["in/o_1.csv,1", "in/o_1.csv,2"]);
    folder.put("in/o_2.csv", csv("a,1 b,2 c,3"));
    assert_has(
        &project.fails(1, &["run", "load"]),
        &["o_2.csv has the same content as s3://", "replace-request"],
    );
    project.edit("deltachain.yaml", "delta: new", "delta: new, duplicates: skip").run("load");
    assert_eq!(project.query("SELECT sum(v) FROM psa.src"), ["6"]);
}

#[test]
#[ignore = "needs S3"]
fn a_full_source_needs_its_object_and_downloads_new_content_once() {
    let (project, folder, relay) = source("file: '@/stock.csv'");
    assert_has(&project.fails(1, &["run", "load"]), &["no file matches s3://"]);
    project.run("maybe");
    for rows in ["a,1", "a,2", "a,2", "a,1"] {
        folder.put("stock.csv", csv(rows));
        project.run("load");
    }
    assert_eq!(project.query("SELECT v FROM psa.src ORDER BY _request"), ["1", "2", "1"]);
    relay.requests();
    folder.put("stock.csv", csv("a,1 b,2"));
    project.run("load");
    assert_eq!(downloads(&relay), 1);
    project.edit("deltachain.yaml", "fields:", "fresh: 1ms, fields:");
    assert_has(&project.fails(1, &["run", "load"]), &["fresh"]);
}

#[test]
#[ignore = "needs S3"]
fn parts_are_one_delivery() {
    let (project, folder, _) = source("file: '@/*.csv', delta: full, parts: true");
    folder.put("north.csv", csv("a,1")).put("south.csv", csv("b,2"));
    project.run("load").run("load");
    folder.remove("north.csv");
    assert_eq!(loaded(project.run("load"), &folder), ["*.csv,2", "*.csv,1"]);
}

#[test]
#[ignore = "needs S3"]
fn requests_are_taken_back_and_replaced() {
    let (project, folder, _) = source(DELTAS);
    folder.put("in/o_1.csv", csv("a,1"));
    assert_has(&project.run("nightly").ok(&["undo", "last"]), &["o_1.csv will load again"]);
    project.run("nightly");
    folder.remove("in/o_1.csv");
    assert_has(&project.ok(&["undo", "last"]), &["stays, unfetched"]);

    let id = &project.query("SELECT max(id) FROM sys.requests WHERE object = 'src'")[0];
    let correction = format!("{}/in/o_1b.csv", folder.url);
    assert_has(&project.fails(1, &["replace-request", id, &correction]), &["there is no object"]);
    folder.put("in/o_1b.csv", csv("a,5"));
    project.ok(&["replace-request", id, &correction]);
    assert_eq!(project.run("nightly").query("SELECT v FROM s"), ["5"]);
    assert_eq!(loaded(&project, &folder), ["in/o_1b.csv,1"]);
}

#[test]
#[ignore = "needs S3"]
fn an_object_that_changes_while_it_is_read_is_not_loaded() {
    let (project, folder, relay) = source(DELTAS);
    let (old, writer, mut reads) = (big_csv(3000), folder.clone(), 0);
    folder.put("in/o_1.csv", &old);
    relay.rule(move |request| {
        reads += usize::from(request.ends_with("o_1.csv"));
        if reads == 3 {
            writer.put("in/o_1.csv", old.replace(",1\n", ",2\n"));
        }
        Fate::Pass
    });
    assert_has(&project.fails(1, &["run", "load"]), &["o_1.csv changed while it was read"]);
    assert_eq!(loaded(&project, &folder), [""; 0]);
    relay.mend();
    project.ok(&["repair", "last"]);
    assert_eq!(project.query("SELECT count(*), min(v) FROM psa.src"), ["3000,2"]);
}

#[test]
#[ignore = "needs S3"]
fn a_line_that_is_cut_is_no_damaged_file_and_no_missing_one() {
    let (project, folder, relay) = source("file: '@/o.csv.gz'");
    folder.put("o.csv.gz", "not packed at all");
    assert_has(&project.fails(1, &["run", "maybe"]), &["cannot be unpacked"]);
    relay.rule(|request| if request.starts_with("GET") { Fate::Cut } else { Fate::Pass });
    assert_has(&project.fails(1, &["run", "maybe"]), &["cannot read s3://", "does not answer"]);

    relay.mend();
    project.edit("deltachain.yaml", &folder.url, "s3://no-bucket-of-this-name");
    assert_has(&project.fails(1, &["run", "maybe"]), &["has no such bucket"]);
}

#[test]
#[ignore = "needs S3"]
fn the_projects_endpoint_comes_before_the_environments() {
    let (project, folder, unused) = source(DELTAS);
    let own = Relay::new();
    project.edit(
        "deltachain.yaml",
        "stores:",
        &format!("storage: {{endpoint: '{}'}}\nstores:", own.endpoint),
    );
    folder.put("in/o_1.csv", csv("a,1"));
    project.run("load");
    assert_eq!((downloads(&own), unused.requests().len()), (1, 0));
}

#[test]
#[ignore = "needs S3"]
fn validate_asks_no_server_and_places_a_bad_address() {
    let (project, folder, relay) = source(DELTAS);
    project.ok(&["validate"]);
    project.edit("deltachain.yaml", &folder.url, "s3://");
    assert_has(&project.fails(2, &["validate"]), &["deltachain.yaml:2:", "the name of a bucket"]);
    assert_has(&Project::empty().fails(2, &["init", "--from", &folder.url]), &["reads no files on S3"]);
    assert_eq!(relay.requests(), [""; 0]);
}

#[test]
#[ignore = "needs S3"]
fn the_examples_of_the_docs_run() {
    let block = |page: &str| {
        let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
        text.split("```yaml\n")
            .find(|block| block.contains("file: s3://"))
            .unwrap()
            .split("```")
            .next()
            .unwrap()
            .to_owned()
    };
    let rest = "dtps:\n  out: {from: order_files, to: order_export}\nchains:\n  nightly:\n    steps: [{update: order_export}]\n";
    let (project, folder, _) =
        super::project(&(block("sources.md") + &block("destinations.md") + rest).replace("s3://acme", "@"));
    folder.put("inbox/orders_1.csv", "doc,amount\n1,2.50\n");
    project.ok(&["run", "nightly", "--date", "2027-01-31"]);
    assert_eq!(folder.read("out/orders_2027-01-31.csv"), "doc,amount,recordmode\n1,2.50,\n");
}
