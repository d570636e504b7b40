//! `logs`

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use chains::{History, Problem, RunId, StepRecord, log_path};
use serde::{Deserialize, Serialize};

use crate::{
    failure::{Failure, Result},
    host::Host,
    operation::{Operation, RunRef},
    output::{self, Json},
    session::Session,
};

const LOOK_AGAIN: Duration = Duration::from_millis(200);
/// At every so many looks, see whether the process behind the run has crashed.
const LOOKS_A_CHECK: u32 = 25;

/// Print the logs of a run's steps, those of child chains included
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A run's number, or `last`
    pub run: RunRef,
    /// Only the log of this step
    pub step: Option<String>,
    /// Go on printing until the run has ended
    #[arg(short, long)]
    #[serde(skip)]
    pub follow: bool,
    /// Only so many of each step's last lines.
    #[arg(skip)]
    pub tail: Option<usize>,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

impl Operation for Args {
    const PATH: &str = "/logs";
    const CHANGES: bool = false;
    type Reply = Vec<Line>;

    async fn perform(self, host: &Host) -> Result<Vec<Line>> {
        let steps = self.chosen(&host.history, self.run.find(&host.history)?.id)?;
        let mut entries = Vec::new();
        for step in steps.iter().filter(|step| step.attempt > 0) {
            let text = new_lines(&log_path(&host.home.logs(), step.run, &step.step), &mut HashMap::new())?;
            let passed_over = self.tail.map_or(0, |tail| text.lines().count().saturating_sub(tail));
            entries.extend(text.lines().skip(passed_over).map(|line| entry(step, line)));
        }
        Ok(entries)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub run: RunId,
    pub step: String,
    pub line: String,
}

fn entry(step: &StepRecord, line: &str) -> Line {
    Line { run: step.run, step: step.step.clone(), line: line.to_owned() }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let host = session.reader().await?;
        if self.json.wanted() && !self.follow {
            return self.json.print(&self.perform(&host).await?, |_| String::new());
        }
        let (id, mut printed) = (self.run.find(&host.history)?.id, HashMap::new());
        for look in 1.. {
            // Asked before the logs are read, so that their last lines are not missed.
            let run = host.history.run(id)?;
            let steps = self.chosen(&host.history, id)?;
            for step in steps.iter().filter(|step| step.attempt > 0) {
                let text = new_lines(&log_path(&host.home.logs(), step.run, &step.step), &mut printed)?;
                for line in text.lines() {
                    match (self.json.wanted(), &self.step) {
                        (true, _) => writeln!(io::stdout(), "{}", serde_json::json!(entry(step, line)))
                            .map_err(Failure::output)?,
                        (false, Some(_)) => {
                            writeln!(io::stdout(), "{}", output::harmless(line)).map_err(Failure::output)?
                        }
                        (false, None) => output::print(format!("{}: {line}", step.step))?,
                    }
                }
            }
            let step_ended =
                self.step.is_some() && !steps.is_empty() && steps.iter().all(|step| step.ended.is_some());
            if !self.follow || run.status.has_ended() || step_ended {
                break;
            }
            tokio::time::sleep(LOOK_AGAIN).await;
            if look % LOOKS_A_CHECK == 0 {
                session.check_on(id).await?;
            }
        }
        Ok(())
    }

    fn chosen(&self, history: &History, run: RunId) -> Result<Vec<StepRecord>> {
        let steps = with_children(history, run)?;
        let Some(name) = self.step.as_ref().filter(|_| !steps.is_empty()) else { return Ok(steps) };
        let (chosen, others): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|step| step.step.to_lowercase() == name.to_lowercase());
        if chosen.is_empty() {
            return Err(Problem::unknown("step", name, others.iter().map(|step| &step.step)).into());
        }
        Ok(chosen)
    }
}

fn with_children(history: &History, run: RunId) -> Result<Vec<StepRecord>> {
    let mut steps = Vec::new();
    for step in history.steps(run)? {
        steps.extend(step.child.map(|child| with_children(history, child)).transpose()?.unwrap_or_default());
        steps.push(step);
    }
    Ok(steps)
}

/// What has been added to a log since the last call. A step that has said nothing has no file.
fn new_lines(path: &Path, printed: &mut HashMap<PathBuf, u64>) -> Result<String> {
    let (offset, mut bytes) = (printed.entry(path.to_owned()).or_default(), Vec::new());
    match File::open(path)
        .and_then(|mut file| file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut bytes)))
    {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            return Err(Failure::io("read", path)(cause));
        }
        _ => *offset += bytes.len() as u64,
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
