//! Data files outside the state folder. Each story is told of a folder, and again of a bucket.

use std::{collections::HashSet, fs, process::Command};

use tempfile::TempDir;

use super::layered;
use crate::{
    harness::{Project, assert_has},
    services::s3::{Fate, Folder, Relay},
};

enum Place {
    Folder(TempDir),
    Bucket(Folder),
}

impl Place {
    fn folder() -> Self {
        Self::Folder(TempDir::new().unwrap())
    }

    fn bucket() -> Self {
        Self::Bucket(Folder::new())
    }

    fn url(&self) -> String {
        match self {
            Self::Folder(folder) => folder.path().display().to_string(),
            Self::Bucket(folder) => folder.url.clone(),
        }
    }

    fn data_files(&self) -> Vec<String> {
        let mut names = match self {
            Self::Bucket(folder) => folder.list(),
            Self::Folder(folder) => fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                .collect(),
        };
        names.retain(|name| name.ends_with(".parquet"));
        names
    }

    fn put(&self, name: &str, content: &str) {
        match self {
            Self::Folder(folder) => fs::write(folder.path().join(name), content).unwrap(),
            Self::Bucket(folder) => drop(folder.put(name, content)),
        }
    }
}

impl Project {
    fn store_in(&self, url: &str) -> &Self {
        self.write("chains/storage.yaml", format!("storage: {{url: '{url}'}}"))
    }

    fn store_at_home(&self) -> &Self {
        self.write("chains/storage.yaml", "")
    }

    fn copied(&self) -> Self {
        let copy = Self::empty();
        assert!(
            Command::new("cp").arg("-a").arg(self.path(".")).arg(copy.path("")).status().unwrap().success()
        );
        copy
    }
}

fn project() -> Project {
    layered("delta: after", "", "")
}

fn a_new_project_keeps_its_files_there(place: &Place) {
    let project = project();
    place.put("2027-01-02.parquet", "someone else's");
    project.store_in(&place.url()).night("a,1 b,2").night("a,5");
    assert_eq!(
        (project.rows("s"), project.rows("total"), project.data_files()),
        ("a,5 b,2".into(), "7,2".into(), vec![])
    );
    project.does("undo last");
    assert_eq!(project.rows("s"), "a,1 b,2");

    let before = place.data_files().len();
    project.run("nightly").night("a,6 b,7").run("cleanup");
    assert!(
        place.data_files().len() <= before && place.data_files().contains(&"2027-01-02.parquet".to_owned())
    );
    let verified = project.json(&["verify"]);
    assert_eq!(
        (&verified["files"], &verified["orphans"]),
        (&(place.data_files().len() - 1).into(), &0.into())
    );

    let victim = place.data_files().into_iter().find(|name| !name.starts_with("2027")).unwrap();
    place.put(&victim, "PAR1");
    assert_has(&project.call(&["verify"]).stdout, &[&format!("{}/{victim} is damaged", place.url())]);
}

fn data_moves_there_and_back(place: &Place) {
    let project = project();
    let files = project.night("a,1 b,2").data_files().len();
    project.store_in(&place.url()).send("a,5");
    assert_has(
        &project.refuses("run nightly"),
        &[".deltachain/data", &place.url(), "`deltachain move-data`"],
    );
    assert_has(&project.does("move-data --dry-run"), &["dry run", &place.url()]);
    assert_eq!((project.rows("s"), place.data_files()), ("a,1 b,2".into(), vec![]));

    assert_has(&project.does("move-data"), &[&format!("moved {files} files")]);
    assert_eq!((project.data_files().len(), place.data_files().len()), (0, files));
    assert_has(&project.does("move-data"), &["the data is in"]);
    project.does("repair last");
    assert_eq!(project.rows("s"), "a,5 b,2");

    project.store_at_home().does("move-data");
    assert_eq!(place.data_files(), [""; 0]);
    project.night("c,3").does("verify");
    assert_eq!(project.rows("total"), "10,3");
    assert_eq!(project.query("SELECT count(*) FROM sys.audit WHERE command = 'move-data'"), ["2"]);
}

fn a_copy_of_the_project_cannot_harm_the_original(place: &Place) {
    let original = project();
    let copy = original.store_in(&place.url()).night("a,1").copied();
    original.night("b,2");
    assert_has(
        &copy.write(".deltachain/writing", "").refuses("run cleanup"),
        &["another copy", "--take-over"],
    );
    assert_has(&project().store_in(&place.url()).send("x,1").refuses("run nightly"), &["another project"]);

    copy.store_at_home().does("move-data");
    assert_eq!(copy.night("z,9").run("cleanup").rows("s"), "a,1 z,9");
    original.does("verify");

    let heir = original.copied();
    heir.refuses("move-data --take-over elsewhere");
    heir.does(&format!("move-data --take-over {}", place.url()));
    assert_eq!(heir.night("c,3").rows("s"), "a,1 b,2 c,3");
    assert_has(&original.send("d,4").refuses("run nightly"), &["another copy"]);
}

fn a_backup_has_files_of_its_own(place: &Place, other: &Place) {
    let project = project();
    let (near, far) = (project.store_in(&place.url()).night("a,1").backup(), Project::empty());
    project.ok(&["backup", far.path("").to_str().unwrap(), "--data", &other.url()]);
    let files = place.data_files();
    assert_eq!((near.data_files().len(), other.data_files().len()), (files.len(), files.len()));

    // One that was brought elsewhere is told to take over its own files, not the original's.
    let (far, command) = (far.copied(), format!("move-data --take-over {}", other.url()));
    assert_has(&far.refuses("run cleanup"), &[&format!("`deltachain {command}`")]);
    far.does(&command);

    for backup in [near, far] {
        backup.deliver("2.csv", "k,v\nb,2\n").run("nightly").run("cleanup").does("verify");
        assert_eq!(backup.rows("s"), "a,1 b,2");
    }
    assert_eq!(place.data_files(), files);
    project.night("c,3");
}

#[test]
fn in_a_folder() {
    a_new_project_keeps_its_files_there(&Place::folder());
    data_moves_there_and_back(&Place::folder());
    a_copy_of_the_project_cannot_harm_the_original(&Place::folder());
    a_backup_has_files_of_its_own(&Place::folder(), &Place::folder());
}

#[test]
fn a_move_to_the_same_folder_under_another_name_removes_nothing() {
    let project = project();
    std::os::unix::fs::symlink("shared", project.path("link")).unwrap();
    project.night("a,1");
    for url in [".deltachain/data", "shared", "link"] {
        project.store_in(url).does("move-data");
        project.does("verify");
    }
    assert_eq!(project.night("b,2").rows("s"), "a,1 b,2");
}

#[test]
fn a_place_that_a_move_could_not_fill_is_not_taken_for_the_data() {
    let project = project();
    std::os::unix::fs::symlink("one", project.path("link")).unwrap();
    ["one", "two"].iter().for_each(|name| fs::create_dir(project.path(name)).unwrap());
    project.store_in("link").night("a,1").send("b,2");
    fs::remove_file(project.path("link")).unwrap();
    std::os::unix::fs::symlink("two", project.path("link")).unwrap();
    for _ in 0..2 {
        assert_has(&project.refuses("move-data"), &["it is missing"]);
        assert_has(&project.refuses("run nightly"), &["the project's data is not in"]);
    }
}

#[test]
fn the_state_folder_of_another_project_is_no_place_for_data() {
    let original = project();
    let copy = original.night("a,1").copied();
    copy.store_in(original.path(".deltachain/data").to_str().unwrap());
    assert_has(&copy.refuses("move-data"), &["of another project"]);
}

#[test]
fn a_faulty_setting_is_named_with_its_line_and_no_key() {
    for (setting, part) in [
        ("url: gs://bucket/x", "an S3 bucket or in a folder"),
        ("url: 's3://me:hunter22@bucket/x'", "the name of a bucket"),
        ("url: s3://bucket/a/../b", "no path in a bucket"),
        ("url: 's3://bucket/${date}'", "the same for every run"),
        ("url: ~/data", "only a shell"),
        ("url: ''", "is empty"),
        ("endpoint: 'minio:9000'", "must be a URL"),
        ("endpoint: 'http://me:hunter22@127.0.0.1:1'", "holds a key"),
        ("region: eu central", "not a region"),
    ] {
        let errors = Project::new(&format!("storage:\n  {setting}")).fails(2, &["validate"]);
        assert_has(&errors, &[part, "deltachain.yaml:2:"]);
        assert!(!errors.contains("hunter22"), "{errors}");
    }
}

mod services {
    use super::*;

    #[test]
    #[ignore = "needs an S3 server"]
    fn in_a_bucket() {
        a_new_project_keeps_its_files_there(&Place::bucket());
        data_moves_there_and_back(&Place::bucket());
        a_copy_of_the_project_cannot_harm_the_original(&Place::bucket());
        a_backup_has_files_of_its_own(&Place::bucket(), &Place::bucket());
    }

    #[test]
    #[ignore = "needs an S3 server"]
    fn a_bucket_that_goes_out_of_reach_fails_the_step_and_a_repair_is_exact() {
        let (relay, place) = (Relay::new(), Place::bucket());
        let project = relay.before(layered("delta: additive", "", "update: {v: sum}"));
        project.store_in(&place.url()).night("a,1 b,2");
        // The load's upload passes. The activation's arrives, and its answer does not.
        let mut uploads = 0;
        relay.rule(move |request| {
            uploads += usize::from(request.starts_with("PUT"));
            if uploads == 2 { Fate::CutAnswer } else { Fate::Pass }
        });
        assert_has(&project.send("a,5").refuses("run nightly"), &["cannot write s3://", "does not answer"]);
        relay.mend();
        assert_eq!((project.rows("s"), &project.json(&["verify"])["orphans"]), ("a,1 b,2".into(), &1.into()));
        project.does("repair last");
        assert_eq!((project.rows("s"), &project.json(&["verify"])["orphans"]), ("a,6 b,2".into(), &0.into()));
    }

    #[test]
    #[ignore = "needs an S3 server"]
    fn a_wrong_bucket_or_key_is_named_and_no_key_is_shown() {
        let missing = project();
        assert_has(
            &missing.store_in("s3://nowhere/x").send("a,1").refuses("run nightly"),
            &["no such bucket"],
        );
        let stranger = project().with_env("AWS_SECRET_ACCESS_KEY", "hunter22");
        let errors = stranger.store_in(&Folder::new().url).send("a,1").refuses("run nightly");
        assert_has(&errors, &["refuses the keys"]);
        assert!(!errors.contains("hunter22") && !errors.contains("key-of-the-tests"), "{errors}");
    }

    #[test]
    #[ignore = "needs an S3 server"]
    fn a_night_asks_only_for_the_files_that_it_touches() {
        let (relay, place) = (Relay::new(), Place::bucket());
        let project = relay.before(project());
        let objects_after = |letters: &str| {
            letters.chars().for_each(|letter| _ = project.night(&format!("{letter}1,1 {letter}2,2")));
            relay.requests();
            project.night(&format!("{}1,7", &letters[..1]));
            relay
                .requests()
                .iter()
                .filter_map(|request| request.split(' ').nth(1))
                .collect::<HashSet<_>>()
                .len()
        };
        project.store_in(&place.url());
        assert_eq!(objects_after("ab"), objects_after("cdefghijkl"));
    }
}
