//! Keeps `docs/commands.md` equal to the help.

use std::path::Path;

use clap::{Arg, Command};

use super::{examples, grammar};

const HEAD: &str = "\
# Commands

<!-- Made from the help. To renew it: UPDATE_DOCS=1 cargo test --bin deltachain reference -->

`deltachain [-C DIR] COMMAND` works with or without a daemon. Results go to standard output; progress and logs
go to standard error. Exit status 0 means done, 1 failed or refused, 2 bad usage or an invalid project.
Colour and progress bars appear only on a terminal, and `NO_COLOR` turns the colour off.
";

fn arguments<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let row = |argument: &Arg| {
        let help = argument.get_help().unwrap_or_else(|| panic!("`{argument}` has no help"));
        let choices: Vec<_> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        let mut text = help.to_string();
        if argument.get_action().takes_values() {
            text.extend((!choices.is_empty()).then(|| format!(": {}", choices.join(", "))));
            text.extend(
                argument.get_default_values().first().map(|value| format!(" [default: {}]", value.display())),
            );
        }
        format!("| `{}` | {text} |\n", argument.to_string().replace('|', "\\|"))
    };
    let rows: String = arguments
        .filter(|argument| !["help", "version"].contains(&argument.get_id().as_str()))
        .map(row)
        .collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn section(command: &Command) -> String {
    let (name, about) =
        (command.get_name(), command.get_long_about().or(command.get_about()).unwrap().to_string());
    let paragraphs: String =
        about.split("\n\n").map(|text| format!("\n{}.\n", text.trim_end_matches('.'))).collect();
    let lines: String = examples(name).map(|(line, what)| format!("# {what}\n{line}\n")).collect();
    let own =
        |command: &Command| arguments(command.get_arguments().filter(|argument| !argument.is_global_set()));
    let part = |part: &Command| {
        format!("\n`{name} {}`: {}.\n{}", part.get_name(), part.get_about().unwrap(), own(part))
    };
    let arguments = own(command) + &command.get_subcommands().map(part).collect::<String>();
    format!("\n## {name}\n{paragraphs}{arguments}\n```sh\n{lines}```\n")
}

#[test]
fn the_reference_is_current() {
    let mut grammar = grammar().disable_help_subcommand(true);
    grammar.build();
    let link = |command: &Command| format!("[{0}](#{0})", command.get_name());
    let index = grammar.get_subcommands().map(link).collect::<Vec<_>>().join(" · ");
    let sections: String = grammar.get_subcommands().map(section).collect();
    let page = format!("{HEAD}{}\n{index}\n{sections}", arguments(grammar.get_arguments()));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run this test again with UPDATE_DOCS=1");
}

#[test]
fn every_command_has_examples_that_parse_and_takes_json() {
    for command in grammar().get_subcommands() {
        let name = command.get_name();
        assert!(examples(name).next().is_some(), "add an example of `{name}` to examples.txt");
        for (line, _) in examples(name) {
            let pieces = line.split(" > ").next().unwrap().split('"').enumerate();
            let words = pieces.flat_map(|(index, piece)| {
                if index % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() }
            });
            grammar().try_get_matches_from(words).unwrap();
        }
        let takes_json = command.get_arguments().any(|argument| argument.get_long() == Some("json"));
        assert!(takes_json || ["daemon", "cluster", "completions"].contains(&name), "`{name}` lacks --json");
    }
}
