//! `init`

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use plugins::sources::Encoding;
use serde_json::json;

use crate::{
    failure::{Failure, Result},
    home::{MAIN_FILE, SCHEMA_FILE},
    output::{self, Json, cell},
    schema,
    session::Session,
    starter::{self, File, Plan, Table},
};

const IGNORE_FILE: &str = ".gitignore";

/// Start a project whose chain `nightly` runs at once
///
/// With --from it proposes fields and keys, for files or for every table of a database. Without, it
/// writes a small sample.
#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder of files, or a postgres:// or sqlite:// URL
    #[arg(long, value_name = "FILE|URL", num_args = 1..)]
    from: Vec<String>,
    /// The encoding of text files that are not in UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", requires = "from")]
    encoding: Option<String>,
    #[command(flatten)]
    json: Json,
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let root = session.folder();
        if root.join(MAIN_FILE).symlink_metadata().is_ok() {
            return Err(Failure::failed(format!("{} is a project already", root.display()))
                .help("start the new one in another folder: `deltachain -C DIR init`"));
        }
        let encoding = self.encoding.clone().map(Encoding::try_from).transpose().map_err(Failure::invalid)?;
        let encoding = encoding.zip(self.encoding.as_deref());
        let plan = tokio::task::block_in_place(|| starter::plan(&self.from, root, encoding))?;
        let mut files = if self.from.is_empty() { starter::sample() } else { starter::write(&plan) };
        files.insert(0, File::new(SCHEMA_FILE, format!("{:#}\n", schema::json())));
        save(root, &files)?;

        plan.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        let names: Vec<_> = files.iter().rev().map(|file| file.name).collect();
        self.json.print(&json!({"files": names, "tables": plan.tables}), |_| summary(root, &names, &plan))
    }
}

/// Writes the files in order, so that the main one is last. None is overwritten: `.gitignore` is added to, and a
/// schema is renewed.
fn save(root: &Path, files: &[File]) -> Result<()> {
    let is_in_the_way = |file: &&File| {
        ![IGNORE_FILE, SCHEMA_FILE].contains(&file.name) && root.join(file.name).symlink_metadata().is_ok()
    };
    if let Some(file) = files.iter().find(is_in_the_way) {
        return Err(Failure::failed(format!(
            "{} exists, and would be overwritten",
            root.join(file.name).display()
        ))
        .help("start from it with --from, or use another folder: `deltachain -C DIR init`"));
    }
    let save = |file: &File, path: &Path| -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        let kept = if file.name == IGNORE_FILE && path.exists() { fs::read(path)? } else { Vec::new() };
        let mut options = OpenOptions::new();
        options.create(true).write(true).append(!kept.is_empty()).truncate(kept.is_empty());
        let gap = if kept.last().is_some_and(|&byte| byte != b'\n') { "\n" } else { "" };
        write!(options.mode(if file.is_private { 0o600 } else { 0o666 }).open(path)?, "{gap}{}", file.content)
    };
    files.iter().try_for_each(|file| {
        let path = root.join(file.name);
        save(file, &path).map_err(Failure::io("write", &path))
    })
}

fn summary(root: &Path, files: &[&str], plan: &Plan) -> String {
    let row = |table: &Table| {
        let key = if table.key.is_empty() { "(none)".to_owned() } else { table.key.join(", ") };
        [table.store.clone(), table.fields.len().to_string(), cell(table.rows), key]
    };
    let mut parts = vec![format!("wrote {}", files.join(", "))];
    parts.extend(
        (!plan.tables.is_empty())
            .then(|| output::table(["STORE", "FIELDS", "ROWS", "KEY"], plan.tables.iter().map(row))),
    );
    let store = plan.tables.first().map_or("monthly", |table| &table.store);
    let elsewhere = (root != Path::new(".")).then(|| format!(", in {}", root.display()));
    parts.push(format!(
        "next{}:\n  deltachain run nightly\n  deltachain query \"SELECT * FROM {store} LIMIT 10\"\n  deltachain daemon --http 8080",
        cell(elsewhere)
    ));
    parts.join("\n\n")
}
