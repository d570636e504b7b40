//! Looking out for files, for `wait` and for triggers.

use std::{collections::BTreeSet, os::unix::fs::MetadataExt, path::Path};

use chains::{Piece, Problem, Variables};
use glob::{MatchOptions, Pattern};

/// A file pattern with its variables written out. Their values match only themselves.
pub fn pattern(root: &Path, template: &str, variables: &Variables) -> Result<String, Problem> {
    let (mut pattern, mut absolute) = (String::new(), None);
    for piece in Piece::split(template)? {
        pattern += &match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Variable(variable) => Pattern::escape(&variables.resolve(variable)?.to_string()),
        };
        absolute.get_or_insert(pattern.starts_with('/'));
    }
    Pattern::new(&pattern)
        .map_err(|cause| Problem::new(format!("`{template}` is no file pattern: {}", cause.msg)))?;
    Ok(if absolute == Some(true) {
        pattern
    } else {
        format!("{}/{pattern}", Pattern::escape(&root.to_string_lossy()))
    })
}

/// A line for each matching file that changes whenever the file does. Hidden files, which is what most
/// programs upload to, match only a pattern that spells out their dot.
pub fn stamps(root: &Path, pattern: &str) -> BTreeSet<String> {
    let options = MatchOptions {
        require_literal_leading_dot: !pattern.rsplit('/').next().is_some_and(|name| name.starts_with('.')),
        ..MatchOptions::new()
    };
    let stamp = |path: std::path::PathBuf| {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        let name = path.strip_prefix(root).unwrap_or(&path).display();
        Some(format!("{name} {} {}.{}", file.len(), file.mtime(), file.mtime_nsec()))
    };
    glob::glob_with(pattern, options).into_iter().flatten().flatten().filter_map(stamp).collect()
}
