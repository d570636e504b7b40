//! Runs the `console` blocks of the README and of each example, and compares what they show.

use std::{fs, path::Path, process::Command};

use crate::{
    harness::{Project, repository},
    services::postgres::Database,
};

/// Each command with the lines that are shown after it.
fn transcript(markdown: &str) -> Vec<(&str, Vec<&str>)> {
    let blocks = markdown.split("```console\n").skip(1).filter_map(|rest| rest.split("```").next());
    let mut commands: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, Vec::new())),
            None => commands.last_mut().unwrap().1.push(line),
        }
    }
    commands
}

/// A run's lines without their times, dates and request numbers, in no order.
fn timeless<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let varies = |word: &&str| word.starts_with(char::is_numeric) && word.contains(['s', '-', ')']);
    let mut lines: Vec<String> = lines
        .map(|line| line.split_whitespace().filter(|word| !varies(word)).collect::<Vec<_>>().join(" "))
        .collect();
    lines.sort();
    lines
}

/// A command with nothing shown after it need only succeed.
fn replay(markdown: &Path, project: &Project) {
    let binary = Path::new(env!("CARGO_BIN_EXE_deltachain"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let markdown = fs::read_to_string(markdown).unwrap();
    let commands = transcript(&markdown);
    assert!(commands.iter().any(|(_, shown)| !shown.is_empty()), "no transcript in\n{markdown}");
    for (command, shown) in commands {
        let command = command.replace("cargo run -- -C examples/sales", "deltachain");
        let output = Command::new("sh")
            .args(["-c", &command])
            .current_dir(project.path(""))
            .env("PATH", &path)
            .envs(project.env.iter().cloned())
            .output()
            .unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if command.starts_with("deltachain run") && !shown.is_empty() {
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
    replay(&repository().join("README.md"), &Project::example("sales"));
}

#[test]
fn every_example() {
    for entry in fs::read_dir(repository().join("examples")).unwrap().map(Result::unwrap) {
        if entry.file_name() != "postgres" {
            replay(&entry.path().join("README.md"), &Project::example(entry.file_name().to_str().unwrap()));
        }
    }
}

mod services {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn the_postgres_example() {
        let project = Project::example("postgres").with_env("SHOP_URL", &Database::new("").url());
        replay(&repository().join("examples/postgres/README.md"), &project);
    }
}
