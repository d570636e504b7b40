//! A step's log file: capped in size, with secrets masked.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use crate::{record::RunId, secrets::Secrets};

/// Past this size, each attempt adds only its last [`TAIL`] bytes.
const HEAD: u64 = 4 << 20;
const TAIL: usize = 64 << 10;
const MAX_FILE_NAME: usize = 240;

/// The folder with the logs of one run, under the folder of all logs.
pub fn run_logs(logs: &Path, run: RunId) -> PathBuf {
    logs.join(run.to_string())
}

pub fn log_path(logs: &Path, run: RunId, step: &str) -> PathBuf {
    let escaped = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let mut name: String = step.to_lowercase().bytes().map(escaped).collect();
    name.truncate(MAX_FILE_NAME);
    run_logs(logs, run).join(name + ".log")
}

/// The file is made with its first line. A log that cannot be written never fails its step.
pub struct StepLog {
    path: PathBuf,
    secrets: Secrets,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<File>,
    size: u64,
    /// Not written yet: an unfinished line or, past the cap, the tail.
    held: VecDeque<u8>,
    dropped: u64,
    broken: bool,
}

impl StepLog {
    pub(crate) fn new(path: PathBuf, secrets: Secrets) -> Self {
        Self { path, secrets, state: Mutex::default() }
    }

    pub fn line(&self, text: &str) {
        self.write(format!("{text}\n").as_bytes());
    }

    /// Adds a program's output.
    pub fn write(&self, bytes: &[u8]) {
        let state = &mut *self.state.lock();
        state.held.extend(bytes);
        if state.size >= HEAD {
            let excess = state.held.len().saturating_sub(TAIL);
            state.held.drain(..excess);
            state.dropped += excess as u64;
            return;
        }
        // Whole lines, so that a secret is not cut in two.
        let whole = state.held.iter().rposition(|&byte| byte == b'\n').map(|end| end + 1);
        let ready = whole.unwrap_or(if state.held.len() > TAIL { state.held.len() } else { 0 });
        let ready: Vec<_> = state.held.drain(..ready).collect();
        self.append(state, &ready);
    }

    /// Writes what is held back.
    pub(crate) fn flush(&self) {
        let state = &mut *self.state.lock();
        let mut rest = Vec::from(std::mem::take(&mut state.held));
        if state.dropped > 0 {
            let note = format!("\n[{} bytes left out]\n", std::mem::take(&mut state.dropped));
            self.append(state, note.as_bytes());
        }
        if rest.last().is_some_and(|&byte| byte != b'\n') {
            rest.push(b'\n');
        }
        self.append(state, &rest);
    }

    fn append(&self, state: &mut State, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let text = self.secrets.mask(&String::from_utf8_lossy(bytes));
        state.size += text.len() as u64;
        if let Err(cause) = self.open(state).and_then(|file| file.write_all(text.as_bytes()))
            && !std::mem::replace(&mut state.broken, true)
        {
            tracing::warn!("cannot write {}: {cause}", self.path.display());
        }
    }

    fn open<'a>(&self, state: &'a mut State) -> io::Result<&'a mut File> {
        if let Some(file) = state.file.take() {
            return Ok(state.file.insert(file));
        }
        self.path.parent().map(fs::create_dir_all).transpose()?;
        let file = File::options().create(true).append(true).open(&self.path)?;
        state.size += file.metadata()?.len();
        Ok(state.file.insert(file))
    }
}
