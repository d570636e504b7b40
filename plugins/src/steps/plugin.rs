//! `plugin`: runs a program from the folder `plugins`, with JSON on its standard input and output.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    command::execute,
    site::{Bound, Site, StepType},
};

const MAX_ANSWER: usize = 1 << 20;

/// Under this name, the reader of YAML keeps numbers as numbers and leaves variables in the text.
#[derive(Clone, Default, Deserialize)]
#[serde(rename = "Json")]
struct Settings(serde_json::Map<String, Value>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    message: Option<String>,
    rows: Option<u64>,
    error: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plugin {
    plugin: String,
    #[serde(default)]
    with: Settings,
}

impl StepType for Plugin {
    fn argument(&self) -> Option<&str> {
        Some(&self.plugin)
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        self.program(site.warehouse.root()).map_err(|problem| problem.at("plugin"))?;
        self.settings(site.samples).map_err(|problem| problem.at("with"))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Plugin> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let (root, variables) = (self.warehouse.root(), &step.variables);
        let params = variables.param_names().map(|name| Ok((name, variables.param(name)?)));
        let request = json!({
            "run": step.run.id,
            "chain": step.run.chain,
            "step": step.step,
            "attempt": step.attempt,
            "date": step.run.date,
            "params": params.collect::<Result<std::collections::BTreeMap<_, _>, Problem>>()?,
            "with": self.settings.settings(variables)?,
        });
        let mut command = Command::new(self.settings.program(root)?);
        command.current_dir(root);
        let printed = Mutex::new(Vec::new());
        let keep = |bytes: &[u8]| {
            let mut printed = printed.lock();
            if printed.len() <= MAX_ANSWER {
                printed.extend_from_slice(bytes);
            }
        };
        let ending = execute(step, command, format!("{request}\n").as_bytes(), Some(&keep)).await;
        match (ending, Answer::read(&printed.lock())) {
            (_, Ok(Answer { error: Some(error), .. })) => Err(StepError::new(error)),
            (Err(error), _) | (_, Err(error)) => Err(error),
            (Ok(()), Ok(Answer { message, rows, .. })) => Ok(Outcome { message, rows, branch: None }),
        }
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        Ok(format!("with {}", self.settings.settings(variables)?))
    }

    fn repeatable(&self) -> bool {
        false
    }
}

impl Plugin {
    /// The file of that name, with or without an extension.
    fn program(&self, root: &Path) -> Result<PathBuf, Problem> {
        let entries = root.join("plugins").read_dir().into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
        let runs = |path: &Path| path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
        files.sort_by_key(|path| (!runs(path), path.clone()));
        let named =
            |name: Option<&std::ffi::OsStr>| name.is_some_and(|name| name.eq_ignore_ascii_case(&self.plugin));
        match files.iter().find(|path| named(path.file_name()) || named(path.file_stem())) {
            Some(path) if runs(path) => Ok(path.clone()),
            Some(path) => Err(Problem::new(format!("plugin `{}` is not executable", self.plugin))
                .help(format!("chmod +x {}", path.display()))),
            None => Err(Problem::unknown(
                "plugin",
                &self.plugin,
                files.iter().filter_map(|path| path.file_stem()?.to_str()),
            )
            .help("a plugin is a program in the project's folder `plugins`")),
        }
    }

    fn settings(&self, variables: &Variables) -> Result<Value, Problem> {
        let mut settings = Value::Object(self.with.0.clone());
        let mut pending = vec![&mut settings];
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => *text = variables.text(text)?,
                Value::Array(items) => pending.extend(items),
                Value::Object(entries) => pending.extend(entries.values_mut()),
                _ => {}
            }
        }
        Ok(settings)
    }
}

impl Answer {
    fn read(printed: &[u8]) -> Result<Self, StepError> {
        let wrong = |why: String| {
            StepError::new(format!("the plugin's answer {why}"))
                .help("print one JSON object or nothing; logs go to standard error")
        };
        match printed.trim_ascii() {
            _ if printed.len() > MAX_ANSWER => Err(wrong("is larger than 1 MiB".to_owned())),
            [] => Ok(Self::default()),
            text => serde_json::from_slice(text)
                .map_err(|cause| wrong(format!("cannot be read as JSON: {cause}"))),
        }
    }
}
