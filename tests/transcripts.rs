//! Runs the `console` blocks of the README, of the tutorial and of each example, and compares what they show.

use std::{fs, path::Path, process::Command};

use crate::{
    harness::{Project, repository},
    services::postgres::Database,
};

/// Each command with the lines that are shown after it. It goes on in those that start with `>`.
fn transcript(markdown: &str) -> Vec<(String, Vec<&str>)> {
    let blocks = markdown.split("```console\n").skip(1).filter_map(|rest| rest.split("```").next());
    let mut commands: Vec<(String, Vec<&str>)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match (line.strip_prefix("$ "), line.strip_prefix("> ")) {
            (Some(command), _) => commands.push((command.to_owned(), Vec::new())),
            (_, Some(more)) => commands.last_mut().unwrap().0 += &format!("\n{more}"),
            _ => commands.last_mut().unwrap().1.push(line),
        }
    }
    commands
}

/// A run's lines without their times, dates and request numbers, in no order.
fn timeless<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let varies = |word: &&str| word.starts_with(char::is_numeric) && word.contains(['s', '-', ')', ':']);
    let mut lines: Vec<String> = lines
        .map(|line| line.split_whitespace().filter(|word| !varies(word)).collect::<Vec<_>>().join(" "))
        .collect();
    lines.sort();
    lines
}

/// A command with nothing shown after it need only succeed. One that shows an error must fail.
fn replay(markdown: &Path, project: &Project) {
    let binary = Path::new(env!("CARGO_BIN_EXE_deltachain"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let markdown = fs::read_to_string(markdown).unwrap();
    let commands = transcript(&markdown);
    assert!(commands.iter().any(|(_, shown)| !shown.is_empty()), "no transcript in\n{markdown}");
    for (command, shown) in commands {
        let output = Command::new("sh")
            .args(["-c", &command])
            .current_dir(project.path(""))
            .env("PATH", &path)
            .envs(project.env.iter().cloned())
            .output()
            .unwrap();
        let is_refused = shown.iter().any(|line| line.starts_with("error: "));
        assert_eq!(output.status.success(), !is_refused, "{command}: {output:?}");
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let [stdout, stderr] = [stdout, stderr].map(|text| {
            text.split_inclusive('\n').filter(|line| !line.contains("ran on the cluster")).collect::<String>()
        });
        let has_times =
            ["run", "repair", "status", "requests"].map(Some).contains(&command.split(' ').nth(1));
        if has_times && !shown.is_empty() {
            assert_eq!(
                timeless(stdout.lines().chain(stderr.lines())),
                timeless(shown.into_iter()),
                "{command}"
            );
        } else if !shown.is_empty() {
            assert_eq!(stdout.lines().collect::<Vec<_>>(), shown, "{command}");
        }
    }
}

#[test]
fn the_readme() {
    replay(&repository().join("README.md"), &Project::empty());
}

#[test]
fn the_tutorial() {
    replay(&repository().join("docs/tutorial.md"), &Project::empty());
}

#[test]
fn moving_the_data() {
    replay(&repository().join("docs/scaling.md"), &Project::empty());
}

/// Those that need no database.
fn examples() -> impl Iterator<Item = String> {
    let entries = fs::read_dir(repository().join("examples")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).filter(|name| name != "postgres")
}

fn replay_example(name: &str, settings: &str) -> Project {
    let project = Project::example(name);
    project.write("chains/settings.yaml", settings);
    replay(&repository().join("examples").join(name).join("README.md"), &project);
    project
}

#[test]
fn every_example() {
    examples().for_each(|name| drop(replay_example(&name, "")));
}

mod services {
    use super::*;
    use crate::services::s3::Folder;

    /// Every store, and every change log without the numbers of its entries.
    fn contents(project: &Project) -> Vec<Vec<String>> {
        let flow = project.json(&["flow"]);
        let tables = flow["objects"].as_array().unwrap().iter().flat_map(|object| {
            let (name, store) = (object["name"].as_str().unwrap(), object["kind"]["store"].as_str());
            let log = matches!(store, Some("standard" | "datamart")).then(|| {
                format!("* EXCEPT (_request), dense_rank() OVER (ORDER BY _request) FROM changelog.{name}")
            });
            store.map(|_| format!("* FROM {name}")).into_iter().chain(log)
        });
        let sorted = |table: String| {
            let mut rows = project.query(&format!("SELECT {table}"));
            rows.sort();
            rows
        };
        tables.map(sorted).collect()
    }

    fn every_example_is_the_same_on_s3(more: &str) {
        for name in examples() {
            let far = replay_example(&name, &format!("storage: {{url: {}}}\n{more}", Folder::new().url));
            assert_eq!(contents(&far), contents(&replay_example(&name, "")), "{name}");
        }
    }

    #[test]
    #[ignore = "needs an S3 server"]
    fn every_example_on_s3() {
        every_example_is_the_same_on_s3("");
    }

    #[test]
    #[cfg(feature = "cluster")]
    #[ignore = "needs an S3 server"]
    fn every_example_on_a_cluster() {
        every_example_is_the_same_on_s3(&crate::services::cluster::Cluster::new(2).setting());
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn the_postgres_example() {
        let project = Project::example("postgres").with_env("SHOP_URL", &Database::new("").url());
        replay(&repository().join("examples/postgres/README.md"), &project);
    }
}
