//! Finds the files that a source names.

use std::path::{Component, Path, PathBuf};

use engine::{Error, Piece, Result, Template, Variables};
use glob::{MatchOptions, Pattern};

use super::input::Input;

/// `file` as a glob. A variable's value is never a wildcard.
pub fn pattern(file: &Template, variables: &dyn Variables) -> Result<String, String> {
    let part = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Value(value) => Pattern::escape(&value.to_string()),
    };
    let pattern: String = variables.expand(&file.0)?.into_iter().map(part).collect();
    match Pattern::new(&pattern) {
        Ok(_) if pattern.trim().is_empty() => {
            Err("`file` is empty; give a path such as inbox/orders.csv".into())
        }
        Ok(_) => Ok(pattern),
        Err(cause) => Err(format!("`{}` is not a file pattern: {}", file.0, cause.msg)),
    }
}

pub fn has_wildcard(file: &Template, variables: &dyn Variables) -> bool {
    let is_wild = |piece: &Piece| matches!(piece, Piece::Text(text) if text.contains(['*', '?', '[']));
    variables.expand(&file.0).is_ok_and(|pieces| pieces.iter().any(is_wild))
}

/// The matching files, in natural order of their names.
pub fn list(project: &Path, file: &Template, variables: &dyn Variables) -> Result<Vec<Input>> {
    let invalid = |cause: String| Error::refused(cause, "correct the source's `file`");
    let root = PathBuf::from(Pattern::escape(&project.to_string_lossy()));
    let pattern = root.join(pattern(file, variables).map_err(invalid)?);
    // ORDERS.CSV is as much a delivery as orders.csv, and to pass it over would lose its rows unseen.
    // Hidden files are unfinished uploads, and `~$` marks the lock of an open workbook.
    let options = MatchOptions {
        case_sensitive: false,
        require_literal_separator: true,
        require_literal_leading_dot: true,
    };
    let mut files = Vec::new();
    for path in glob::glob_with(&pattern.to_string_lossy(), options).map_err(|e| invalid(e.to_string()))? {
        let path = path.map_err(|cause| Error::io("list", cause.path().to_owned())(cause.into()))?;
        let is_lock = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"));
        if !is_lock && !path.is_dir() {
            files.push(Input::new(name_of(project, &path), path)?);
        }
    }
    files.sort_by(|a, b| natord::compare_ignore_case(&a.name, &b.name).then_with(|| a.name.cmp(&b.name)));
    files.dedup_by(|a, b| a.name == b.name);
    Ok(files)
}

/// A file's name in marks and messages. It stays the same when the project is moved.
pub fn name_of(project: &Path, path: &Path) -> String {
    let plain =
        |path: &Path| path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>();
    let path = plain(path);
    path.strip_prefix(plain(project)).unwrap_or(&path).to_string_lossy().into_owned()
}

/// Whether two names are the same but for their numbers, as the nights of one series are.
pub fn differ_in_digits_only(one: &str, other: &str) -> bool {
    let words = |name: &str| name.to_lowercase().replace(|letter: char| letter.is_ascii_digit(), "");
    words(one) == words(other)
}
