//! A plan for files. They stay where they are, so that the next delivery is found there.

use std::path::{Path, PathBuf};

use plugins::sources::{Encoding, Proposal, propose};

use super::{
    names::{literal, scalar},
    plan::Plan,
};
use crate::failure::{Failure, Result};

/// What counts as data in a folder, before any `.gz` or `.zst`.
const EXTENSIONS: [&str; 8] = ["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx", "xlsm"];

pub fn plan(paths: &[String], root: &Path, encoding: Option<(Encoding, &str)>) -> Result<Plan> {
    let mut plan = Plan::default();
    for given in paths {
        for path in files_at(&locate(Path::new(given), root))? {
            let read = |encoding| propose(&path.display().to_string(), &path, encoding);
            // Another encoding would garble those of the files that are in UTF-8.
            let (proposals, label) = match (read(None), encoding) {
                (Err(error), Some((encoding, label))) if is_about(&error, "`encoding") => {
                    (read(Some(encoding)), Some(label))
                }
                (proposals, _) => (proposals, None),
            };
            let (proposals, file, (stem, _)) =
                (proposals.map_err(explain)?, pattern(&path, root)?, split(&path));
            for Proposal { sheet, has_header, has_events, unnamed, decimal, columns, key, rows } in proposals
            {
                if has_events && key.is_empty() {
                    let failure =
                        Failure::failed(format!("no key fits the change events in {}", path.display()));
                    return Err(failure.help(
                        "start from an export of the table, and then give its source this file and `delta: after_delete`",
                    ));
                }
                let warning = |number| {
                    format!("column {number} of {} has no heading, and is not loaded", path.display())
                };
                plan.warnings.extend(unnamed.iter().map(warning));
                let mut settings = vec![("file", literal(&file))];
                // A name with brackets or stars is a pattern, which must say what its files hold.
                let delta =
                    if has_events { Some("after_delete") } else { file.contains('[').then_some("full") };
                settings.extend(delta.map(|delta| ("delta", delta.to_owned())));
                settings.extend(sheet.as_deref().map(|sheet| ("sheet", literal(sheet))));
                settings.extend(label.map(|label| ("encoding", scalar(label))));
                settings.extend((!has_header).then(|| ("header", "false".to_owned())));
                settings.extend(decimal.map(|mark| ("decimal", format!("\"{mark}\""))));
                let columns =
                    columns.into_iter().map(|column| (column.name, column.field_type, column.remark));
                let table =
                    plan.add((sheet.as_ref().unwrap_or(&stem), "file"), settings, columns, &key, Some(rows));
                table.has_events = has_events;
                let warning = format!(
                    "change events do not name their key: check that `{}` is the primary key of `{}`",
                    table.key.join(", "),
                    table.store
                );
                plan.warnings.extend(has_events.then_some(warning));
            }
        }
    }
    Ok(plan)
}

fn is_about(error: &engine::Error, setting: &str) -> bool {
    error.help().is_some_and(|help| help.contains(setting))
}

/// A load's advice is about a source, and there is none yet.
fn explain(error: engine::Error) -> Failure {
    let advice = [
        ("`encoding", "add its encoding, as in --encoding windows-1252"),
        ("`errors:", "correct the file, and try again"),
    ];
    match advice.into_iter().find(|(setting, _)| is_about(&error, setting)) {
        Some((_, help)) => Failure::from(error).help(help),
        None => error.into(),
    }
}

/// A path starts at the current folder or, if nothing is there, at the project's.
pub fn locate(given: &Path, root: &Path) -> PathBuf {
    Some(root.join(given)).filter(|path| !given.exists() && path.exists()).unwrap_or_else(|| given.to_owned())
}

/// The stem and the extension in lower case, without that of any packing.
fn split(path: &Path) -> (String, String) {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let stem = Path::new(path.file_stem().unwrap_or_default());
    if ["gz", "zst"].contains(&extension.as_str()) {
        split(stem)
    } else {
        (stem.to_string_lossy().into_owned(), extension)
    }
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_data = |file: &PathBuf| {
        let (stem, extension) = split(file);
        EXTENSIONS.contains(&extension.as_str())
            && !stem.starts_with(['.', '~'])
            && !stem.ends_with(".schema")
            && file.is_file()
    };
    let entries = path.read_dir().map_err(Failure::io("list", path))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_data).collect();
    files.sort();
    if files.is_empty() {
        let failure = Failure::failed(format!(
            "{} has no file that ends in .{}",
            path.display(),
            EXTENSIONS.join(", .")
        ));
        return Err(failure.help("name the file itself"));
    }
    Ok(files)
}

/// The path as a project names it: from its folder if it lies within, and otherwise in full.
pub fn from_root(path: &Path, root: &Path) -> Result<String> {
    // The file itself may be a link to each night's delivery.
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let full =
        folder.canonicalize().map_err(Failure::io("find", path))?.join(path.file_name().unwrap_or_default());
    let within = root.canonicalize().ok().and_then(|root| full.strip_prefix(root).ok());
    let name = within.unwrap_or(&full).to_str().map(str::to_owned);
    name.ok_or_else(|| {
        Failure::failed(format!("the name of {} is not UTF-8", path.display())).help("rename it")
    })
}

fn pattern(path: &Path, root: &Path) -> Result<String> {
    from_root(path, root).map(|name| glob::Pattern::escape(&name))
}
