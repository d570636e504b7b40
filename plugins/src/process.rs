//! Runs a program in a process group of its own, and leaves nothing of that group behind.

use std::{
    fs, io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpgid};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    time::{Instant, sleep, timeout},
};

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long output is still read once the group is gone, should something outside it hold the pipe.
const LINGER: Duration = Duration::from_millis(200);

/// How many programs run now. Strays are reaped only when none does, so no status is taken from its owner.
static RUNNING: Mutex<usize> = Mutex::new(0);

pub type Sink<'a> = &'a (dyn Fn(&[u8]) + Sync);

pub struct Program {
    child: tokio::process::Child,
    group: Pid,
    output: pipe::Receiver,
    _counted: Counted,
}

struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        let mut running = RUNNING.lock();
        *running -= 1;
        while *running == 0 && matches!(rustix::process::wait(WaitOptions::NOHANG), Ok(Some(_))) {}
    }
}

impl Program {
    /// Its standard error and, unless it `answers` there, its standard output go into one stream.
    /// It is held back until [`Self::finish`], so that the caller can first note its identity.
    pub fn start(command: &Command, answers: bool) -> io::Result<Self> {
        Self::spawn(command, answers.then(Stdio::piped))
    }

    /// As [`Self::start`], for a program whose standard output the caller reads.
    pub fn start_into(command: &Command, stdout: Stdio) -> io::Result<Self> {
        Self::spawn(command, Some(stdout))
    }

    fn spawn(command: &Command, stdout: Option<Stdio>) -> io::Result<Self> {
        let mut command = gated(command);
        // Orphans then come to us, and are reaped even where nothing else would, as in a container.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        command.stdout(stdout.map_or_else(|| writer.try_clone().map(Stdio::from), Ok)?);
        command.stdin(Stdio::piped()).stderr(writer).process_group(0);
        *RUNNING.lock() += 1;
        let counted = Counted;
        let child = tokio::process::Command::from(command).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { child, group, output, _counted: counted })
    }

    /// What [`end_leftover`] needs to find this very process again, and no later one with its number.
    pub fn identity(&self) -> String {
        format!("{} {} {}", self.group.as_raw_nonzero(), start_time(self.group).unwrap_or_default(), boot())
    }

    /// Waits for the program, or ends it once `stop` comes and returns `None`.
    pub async fn finish(
        mut self,
        input: &[u8],
        (output, answer): (Sink<'_>, Sink<'_>),
        stop: impl Future<Output = ()>,
    ) -> io::Result<Option<ExitStatus>> {
        let (stdin, stdout) = (self.child.stdin.take(), self.child.stdout.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program need not read its input.
                let _ = stdin.write_all(&[b"\n", input].concat()).await;
            }
        };
        let mut streams = std::pin::pin!(async {
            tokio::join!(feed, drain(Some(self.output), output), drain(stdout, answer))
        });
        let mut life = std::pin::pin!(async {
            let status = tokio::select! {
                status = self.child.wait() => Some(status),
                () = stop => None,
            };
            end_group(self.group, Some(&mut self.child)).await;
            status.transpose()
        });
        tokio::select! {
            _ = &mut streams => life.await,
            status = &mut life => {
                let _ = timeout(LINGER, streams).await;
                status
            }
        }
    }
}

/// Waits for one line and then becomes `command`. If we crash before we send it, the command never runs.
fn gated(command: &Command) -> Command {
    let mut gate = Command::new("/bin/sh");
    gate.args(["-c", r#"read -r _ && exec "$@""#, "deltachain"])
        .arg(command.get_program())
        .args(command.get_args());
    gate.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(folder) = command.get_current_dir() {
        gate.current_dir(folder);
    }
    gate
}

async fn drain(stream: Option<impl AsyncRead + Unpin>, sink: Sink<'_>) {
    let Some(mut stream) = stream else { return };
    let mut buffer = Vec::with_capacity(64 << 10);
    while let Ok(1..) = stream.read_buf(&mut buffer).await {
        sink(&buffer);
        buffer.clear();
    }
}

async fn end_group(group: Pid, mut leader: Option<&mut tokio::process::Child>) {
    for signal in [Signal::TERM, Signal::KILL] {
        if kill_process_group(group, signal).is_err() {
            return;
        }
        let until = Instant::now() + GRACE;
        while Instant::now() < until {
            // The leader first, through its owner.
            if leader.as_mut().is_none_or(|leader| !matches!(leader.try_wait(), Ok(None))) {
                while let Ok(Some(_)) = waitpgid(group, WaitOptions::NOHANG) {}
            }
            if test_kill_process_group(group).is_err() {
                return;
            }
            sleep(Duration::from_millis(5)).await;
        }
    }
}

/// Ends the group that a process which has crashed left running.
pub async fn end_leftover(identity: &str) {
    let [group, started, booted] = identity.split(' ').collect::<Vec<_>>()[..] else { return };
    let Some(group) = group.parse().ok().filter(|&id| id > 1).and_then(Pid::from_raw) else { return };
    // A group outlives its leader, and its number is not given out again while it does.
    if !booted.is_empty() && booted == boot() && start_time(group).is_none_or(|time| time == started) {
        end_group(group, None).await;
    }
}

fn start_time(process: Pid) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.as_raw_nonzero())).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(19).map(str::to_owned)
}

fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// The end of a program's output, to say why it failed.
#[derive(Default)]
pub struct LastWords(Mutex<Vec<u8>>);

impl LastWords {
    const KEPT: usize = 1000;

    pub fn hear(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        kept.extend(&bytes[bytes.len().saturating_sub(Self::KEPT)..]);
        let excess = kept.len().saturating_sub(Self::KEPT);
        kept.drain(..excess);
    }

    pub fn lines(&self) -> Vec<String> {
        let kept = self.0.lock();
        let text = String::from_utf8_lossy(&kept);
        // A line that was cut could begin with the rest of a secret.
        let whole = text.lines().skip(usize::from(kept.len() == Self::KEPT));
        whole.map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()
    }

    /// `exit status 3: the last line`.
    pub fn explain(&self, status: ExitStatus) -> String {
        let ending = match (status.code(), status.signal()) {
            (Some(code), _) => format!("exit status {code}"),
            (None, signal) => format!("ended by signal {}", signal.unwrap_or_default()),
        };
        match self.lines().last() {
            Some(line) => format!("{ending}: {line}"),
            None => ending,
        }
    }
}
