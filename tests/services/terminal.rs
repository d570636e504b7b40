//! What people see on a terminal, which `script` from util-linux provides.

use std::process::{Command, Stdio};

use crate::{
    flow::chain,
    harness::{Project, assert_has, eventually},
};

/// Starts a command whose screen goes to the file `screen`.
fn on_a_terminal(project: &Project, setting: &str, arguments: &str) -> std::process::Child {
    let line = format!("stty cols 120 rows 40; {setting} '{}' {arguments}", env!("CARGO_BIN_EXE_deltachain"));
    let mut script = Command::new("script");
    script.args(["--quiet", "--flush", "--command", &line, "screen"]).current_dir(project.path(""));
    script
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

#[test]
#[ignore = "needs script"]
fn a_long_step_gets_a_line_and_states_get_colour_only_on_a_terminal() {
    let project = chain("\n    - {id: slow, command: 'until test -e go; do sleep 0.05; done'}");
    let mut run = on_a_terminal(&project, "", "run c");
    eventually("the step is shown", || project.read("screen").contains("running   slow"));
    project.write("go", "");
    run.wait().unwrap();
    assert_has(&project.read("screen"), &["\x1b[32msuccess\x1b[0m   slow"]);

    on_a_terminal(&project, "NO_COLOR=1", "history").wait().unwrap();
    let piped = project.call(&["run", "c"]);
    for text in [project.read("screen"), piped.stdout + &piped.stderr] {
        assert!(text.contains("success") && !text.contains('\x1b'), "{text}");
    }
}
