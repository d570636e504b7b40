//! A project in a temporary folder, driven through the real binary.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Only a test that is about to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Project {
    root: PathBuf,
    pub env: Vec<(String, String)>,
    _folder: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Output {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// A project with this `deltachain.yaml`.
    pub fn new(yaml: &str) -> Self {
        Self::named("project", yaml)
    }

    pub fn named(name: &str, yaml: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let project = Self { root: folder.path().join(name), env: Vec::new(), _folder: folder };
        project.write("deltachain.yaml", yaml);
        project
    }

    /// A folder that is no project yet.
    pub fn empty() -> Self {
        let project = Self::new("");
        fs::remove_file(project.path("deltachain.yaml")).unwrap();
        project
    }

    /// A copy of a project under `examples/`.
    pub fn example(name: &str) -> Self {
        let project = Self::new("");
        copy(&repository().join("examples").join(name), &project.root);
        project
    }

    /// Sets an environment variable for every command.
    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root.join(file)
    }

    /// Replaces the file in one step, so that a daemon never sees half of it.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        let (path, draft) = (self.path(file), self.path(".draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
        self
    }

    pub fn write_program(&self, file: &str, content: &str) -> &Self {
        self.write(file, content);
        fs::set_permissions(self.path(file), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Empty if the file does not exist.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    /// Replaces some text in a file, which must have it.
    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) -> &Self {
        let text = self.read(file);
        assert!(text.contains(old), "{file} has no {old:?}");
        self.write(file, text.replace(old, new))
    }

    /// Puts a file into `inbox/`.
    pub fn deliver(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        self.write(&format!("inbox/{file}"), content)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_deltachain"));
        command
            .arg("-C")
            .arg(&self.root)
            .args(args)
            .env_remove("DELTACHAIN_LOG")
            .envs(self.env.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn call(&self, args: &[&str]) -> Output {
        let output = self.command(args).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Output { status: output.status.code(), stdout, stderr }
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.call(args);
        assert_eq!(output.status, Some(0), "{args:?}\n{}{}", output.stdout, output.stderr);
        output.stdout
    }

    /// The standard error of a command that must end with this exit status.
    #[track_caller]
    pub fn fails(&self, status: i32, args: &[&str]) -> String {
        let output = self.call(args);
        assert_eq!(output.status, Some(status), "{args:?}\n{}{}", output.stdout, output.stderr);
        output.stderr
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    /// Runs a chain, which must succeed.
    #[track_caller]
    pub fn run(&self, chain: &str) -> &Self {
        self.ok(&["run", chain]);
        self
    }

    /// The rows of a query as lines of CSV.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<String> {
        self.ok(&["query", sql, "--format", "csv"]).lines().skip(1).map(str::to_owned).collect()
    }

    /// `STEP STATUS` for each step of a run, joined by commas.
    #[track_caller]
    pub fn steps(&self, run: &str) -> String {
        let text =
            |step: &Value| format!("{} {}", step["step"].as_str().unwrap(), step["status"].as_str().unwrap());
        self.json(&["show", run])["steps"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(", ")
    }

    /// Starts a command and leaves it running.
    pub fn spawn(&self, args: &[&str]) -> Process {
        let mut child = self.command(args).stdout(Stdio::null()).spawn().unwrap();
        let (sender, log) = channel();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Process { child, log }
    }

    /// Starts a daemon and waits until it serves.
    #[track_caller]
    pub fn daemon(&self) -> Process {
        let daemon = self.spawn(&["daemon", "--grace", "100ms"]);
        daemon.logs("daemon ready");
        daemon
    }

    /// Sends bytes to the project's socket, and returns all that comes back.
    pub fn raw_http(&self, request: &[u8]) -> String {
        let mut socket = UnixStream::connect(self.path(".deltachain/daemon.sock")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut response = Vec::new();
        // A server that refuses a request need not read it to its end.
        let _ = socket.write_all(request);
        let _ = socket.read_to_end(&mut response);
        String::from_utf8(response).unwrap()
    }

    /// The status and the body of the answer to a request such as `GET /status`.
    pub fn http(&self, request: &str, body: &str) -> (u16, String) {
        let head =
            format!("{request} HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: {}", body.len());
        let response = self.raw_http(format!("{head}\r\n\r\n{body}").as_bytes());
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// Waits until a step has written a line to the file, and returns that.
    #[track_caller]
    pub fn await_file(&self, file: &str) -> String {
        eventually(file, || self.read(file).ends_with('\n'));
        self.read(file).trim().to_owned()
    }
}

/// A command in the background. Dropping it ends it.
pub struct Process {
    child: Child,
    log: Receiver<String>,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the next line on its standard error that holds `text`.
    #[track_caller]
    pub fn logs(&self, text: &str) -> String {
        let (until, mut passed) = (Instant::now() + PATIENCE, Vec::new());
        while let Ok(line) = self.log.recv_timeout(until.saturating_duration_since(Instant::now())) {
            if line.contains(text) {
                return line;
            }
            passed.push(line);
        }
        panic!("no {text:?} in\n{}", passed.join("\n"));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its exit status, or `None` if a signal ended it.
    #[track_caller]
    pub fn wait(mut self) -> Option<i32> {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    #[track_caller]
    pub fn stop(self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(Signal::TERM);
            let _ = self.child.wait();
        }
    }
}

/// Waits for something that announces itself in no other way.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let until = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < until, "waited in vain: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in\n{text}"));
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in
        fs::read_dir(from).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != ".deltachain")
    {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}
