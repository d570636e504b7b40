//! `backup`

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use engine::Actor;
use plugins::counted;
use serde::{Deserialize, Serialize};

use crate::{
    failure::{Failure, Result},
    home::Home,
    host::Host,
    operation::Operation,
    output::Json,
    session::Session,
};

/// Copy the definitions, data and history into a new project, while loads go on
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A new or empty folder
    dir: PathBuf,
    /// Where the copy's data files go, if not into that folder: s3://BUCKET/PATH or another folder
    #[arg(long, value_name = "URL")]
    #[serde(default)]
    data: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Backup {
    dir: PathBuf,
    files: u64,
    bytes: u64,
}

impl Operation for Args {
    const PATH: &str = "/backup";
    type Reply = Backup;

    async fn perform(self, host: &Host) -> Result<Backup> {
        let copy = Home { root: host.home.root.join(&self.dir) };
        if fs::read_dir(&copy.root).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Failure::failed(format!("{} is not empty", copy.root.display()))
                .help("name a new or empty folder"));
        }
        // Until it is whole, the copy is no project that someone could take for a backup.
        let partial = copy.root.join("unfinished");
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&partial)
            .map_err(Failure::io("create", &partial))?;
        let (files, bytes) = host.engine(&Actor::Onlooker, |engine, context| {
            engine.backup(context, &partial, self.data.as_deref())
        })?;
        // After the data, so that it knows every run that the data stems from.
        host.history.copy_to(&partial.join(host.home.history().file_name().unwrap_or_default()))?;
        fs::rename(&partial, copy.state()).map_err(Failure::io("create", copy.state()))?;

        for file in host.project().listing.paths().rev() {
            let target = copy.root.join(file.strip_prefix(&host.home.root).unwrap_or(file));
            copy_durably(file, &target).map_err(Failure::io("copy", file))?;
        }
        Ok(Backup { dir: copy.root, files, bytes })
    }
}

fn copy_durably(from: &Path, to: &Path) -> std::io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    fs::create_dir_all(folder)?;
    fs::copy(from, to)?;
    engine::sync_path(to).and(engine::sync_path(folder))
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        if self.dir.to_string_lossy().contains("://") {
            return Err(Failure::invalid("a backup's catalog and definitions go into a folder")
                .help("name one, and add `--data URL` for the data files"));
        }
        let dir = std::path::absolute(&self.dir).map_err(Failure::io("find", &self.dir))?;
        let (json, backup) = (self.json, Self { dir, ..self }.perform(&*session.reader().await?).await?);
        json.print(&backup, |Backup { dir, files, .. }| {
            format!("copied the project with {} to {}", counted(*files, "data file"), dir.display())
        })
    }
}
