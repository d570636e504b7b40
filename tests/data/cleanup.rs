use super::layered;
use crate::harness::{Project, assert_has};

fn with_second_reader(settings: &str) -> Project {
    let project = layered("delta: after", "", "");
    project.redefine("stores:\n", "stores:\n  other: {like: src, key: [k], type: direct}\n");
    project.redefine("dtps:\n", &format!("dtps:\n  slow: {{from: src, to: other, {settings}}}\n"));
    project.redefine("  load:\n", "  slow:\n    steps: [{dtp: slow}]\n  load:\n");
    project
}

#[test]
fn what_a_dtp_has_not_fetched_stays_and_the_dtp_is_named() {
    let project = with_second_reader("");
    project.night("a,1").run("slow").night("b,2");
    assert_has(&project.does("run cleanup"), &["`slow` holds back 1 request"]);
    assert_eq!(project.query("SELECT k FROM psa.src"), ["b"]);
    assert_eq!(project.run("slow").rows("other"), "a,1 b,2");
}

#[test]
fn what_needs_cleaned_history_is_refused_and_not_done_on_a_part() {
    let project = with_second_reader("mode: full");
    project.night("a,1").run("cleanup").night("b,2");
    let (delivery, request) = (&project.request_ids("src")[0], &project.request_ids("s")[0]);
    for command in [
        "run slow",
        "rebuild s",
        "undo 1 --cascade",
        &format!("delete-request {delivery}"),
        &format!("delete-request {request}"),
    ] {
        assert_has(&project.refuses(command), &["`cleanup` has freed"]);
    }
    assert_eq!((project.rows("other"), project.rows("s")), (String::new(), "a,1 b,2".into()));
    project.does(&format!("delete-request {}", project.request_ids("src")[1]));
    assert_eq!(project.rows("s"), "a,1");
}

#[test]
fn it_frees_files_changes_no_figure_and_keeps_the_newest_full_delivery() {
    let project = layered("delta: full", "snapshot: true", "");
    let files = project.night("a,1 b,1").night("a,2").night("a,3 c,1").data_files().len();
    assert!(project.run("cleanup").data_files().len() < files);
    assert_eq!(project.query("SELECT k FROM psa.src"), ["a", "c"]);
    assert_eq!((project.run("nightly").rows("s"), project.rows("total")), ("a,3 c,1".into(), "4,2".into()));
    project.does("rebuild s");
    project.does("verify");
}

#[test]
fn it_keeps_what_is_younger_than_keep() {
    let project = layered("delta: after", "", "");
    project.redefine("keep: 0s", "keep: 30d").night("a,1").night("a,2").run("cleanup").does("undo 2");
    assert_eq!(project.rows("s"), "a,1");
}

#[test]
fn every_live_file_stays_however_the_project_is_reached() {
    let project = layered("delta: after", "", "");
    project.night("a,1 b,1").night("a,2");
    let elsewhere = tempfile::tempdir().unwrap();
    let (moved, link) = (elsewhere.path().join("moved"), elsewhere.path().join("link"));
    std::fs::rename(project.path(""), &moved).unwrap();
    std::os::unix::fs::symlink(&moved, &link).unwrap();
    for folder in
        [format!("{}", moved.display()), format!("{}", link.display()), format!("{}/", link.display())]
    {
        for command in [&["run", "cleanup"][..], &["run", "nightly"], &["verify"]] {
            let binary = env!("CARGO_BIN_EXE_deltachain");
            let output =
                std::process::Command::new(binary).args(["-C", &folder]).args(command).output().unwrap();
            assert!(output.status.success(), "{command:?} in {folder}: {output:?}");
        }
    }
    std::fs::rename(&moved, project.path("")).unwrap();
    assert_eq!((project.rows("s"), project.statuses("src")), ("a,2 b,1".into(), "green green".into()));
}
