//! Finds the files that a source names.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use engine::{
    Error, Piece, Problem, Result, Template, Variables,
    s3::{Address, Bucket, Object, Service},
};
use glob::{MatchOptions, Pattern};

use super::{input::Input, remote::Remote};
use crate::files::{self, objects};

/// ORDERS.CSV is as much a delivery as orders.csv, and to pass it over would lose its rows unseen.
/// Hidden files are unfinished uploads.
const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: false,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub fn pattern(file: &Template, variables: &dyn Variables) -> Result<String, Problem> {
    match files::pattern(file, variables)? {
        pattern if pattern.trim().is_empty() => {
            Err(Problem::new("`file` is empty; give a path such as inbox/orders.csv"))
        }
        pattern => Ok(pattern),
    }
}

pub fn has_wildcard(file: &Template, variables: &dyn Variables) -> bool {
    let is_wild = |piece: &Piece| matches!(piece, Piece::Text(text) if text.contains(['*', '?', '[']));
    variables.expand(&file.0).is_ok_and(|pieces| pieces.iter().any(is_wild))
}

/// Where the names of files lead.
pub struct Places {
    pub project: PathBuf,
    pub s3: Service,
}

impl Places {
    /// The matching files, in natural order of their names.
    pub fn list(&self, pattern: &str) -> Result<Vec<Input>> {
        let mut files = match files::address(pattern)? {
            Some(pattern) => self.in_bucket(&pattern, |bucket| objects::glob(bucket, &pattern, OPTIONS))?,
            None => self.on_disk(pattern)?,
        };
        files.sort_by(|a, b| natord::compare_ignore_case(&a.name, &b.name).then_with(|| a.name.cmp(&b.name)));
        files.dedup_by(|a, b| a.name == b.name);
        Ok(files)
    }

    /// The file that goes by `name` in marks and messages.
    pub fn find(&self, name: &str) -> Result<Input> {
        let Some(address) = files::address(name)? else {
            return Input::new(name.to_owned(), self.project.join(name));
        };
        let mut found =
            self.in_bucket(&address, |bucket| objects::find(bucket, &address.key).map(Vec::from_iter))?;
        found.pop().ok_or_else(|| Error::refused(format!("there is no object {address}"), "correct its name"))
    }

    fn on_disk(&self, pattern: &str) -> Result<Vec<Input>> {
        let pattern = PathBuf::from(Pattern::escape(&self.project.to_string_lossy())).join(pattern);
        let invalid =
            |cause: glob::PatternError| Error::refused(cause.to_string(), "correct the source's `file`");
        let mut files = Vec::new();
        for path in glob::glob_with(&pattern.to_string_lossy(), OPTIONS).map_err(invalid)? {
            let path = path.map_err(|cause| Error::io("list", cause.path().to_owned())(cause.into()))?;
            if !is_lock(&path) && !path.is_dir() {
                files.push(Input::new(name_of(&self.project, &path), path)?);
            }
        }
        Ok(files)
    }

    fn in_bucket(
        &self,
        address: &Address,
        find: impl FnOnce(&Bucket) -> io::Result<Vec<Object>>,
    ) -> Result<Vec<Input>> {
        let found = Bucket::open(&address.bucket, &self.s3).and_then(|bucket| Ok((find(&bucket)?, bucket)));
        let (objects, bucket) = found.map_err(Error::io("read", address.to_string()))?;
        let input = |object: Object| {
            let name = Address { bucket: address.bucket.clone(), key: object.key.clone() }.to_string();
            Input::remote(name, Remote { bucket: bucket.clone(), object, project: self.project.clone() })
        };
        Ok(objects.into_iter().filter(|object| !is_lock(Path::new(&object.key))).map(input).collect())
    }
}

/// That of an open workbook.
fn is_lock(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"))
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
