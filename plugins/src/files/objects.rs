//! Finds the objects that a glob matches, by the rules that hold on a disk.

use std::io;

use engine::s3::{Address, Bucket, Object};
use glob::{MatchOptions, Pattern, PatternError};
use itertools::Itertools;

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// Past so many matching folders, to list all that lies below their parent takes fewer requests.
const MOST_FOLDERS: usize = 16;

/// What stands between two slashes of a pattern.
enum Part<'a> {
    Name(&'a str),
    Wild(Pattern),
    /// `**`
    Folders,
}

impl<'a> Part<'a> {
    fn all(pattern: &'a str) -> Result<Vec<Self>, PatternError> {
        let part = |(before, text): (&str, &'a str)| match text {
            "**" => Ok(Self::Folders),
            // On a disk, the name after `**` is searched for as well, and so may differ in letter case.
            _ if text.contains(WILDCARDS) || before == "**" => Pattern::new(text).map(Self::Wild),
            _ => Ok(Self::Name(text)),
        };
        [""].into_iter().chain(pattern.split('/')).tuple_windows().map(part).collect()
    }

    fn takes(&self, name: &str, options: MatchOptions) -> bool {
        match self {
            Self::Name(own) => *own == name,
            _ if options.require_literal_leading_dot && name.starts_with('.') => false,
            Self::Wild(pattern) => pattern.matches_with(name, options),
            Self::Folders => true,
        }
    }
}

fn matches(parts: &[Part<'_>], path: &str, options: MatchOptions) -> bool {
    let [part, rest @ ..] = parts else { return false };
    let (name, below) = path.split_once('/').map_or((path, None), |(name, below)| (name, Some(below)));
    match (part, below) {
        (Part::Folders, _) if matches(rest, path, options) => true,
        (Part::Folders, below) => {
            part.takes(name, options) && below.is_some_and(|below| matches(parts, below, options))
        }
        (_, Some(below)) => part.takes(name, options) && matches(rest, below, options),
        (_, None) => part.takes(name, options) && rest.is_empty(),
    }
}

/// In no order. A bucket that is missing or out of reach is an error, never an empty list.
pub fn glob(bucket: &Bucket, pattern: &Address, options: MatchOptions) -> io::Result<Vec<Object>> {
    Search { bucket, options }.below("", &Part::all(&pattern.key).map_err(io::Error::other)?)
}

/// The object of exactly this key.
pub fn find(bucket: &Bucket, key: &str) -> io::Result<Option<Object>> {
    let found = bucket.find([key])?.pop().flatten();
    if found.is_none() {
        // Only a listing says that it is the bucket which is missing.
        bucket.list_level(key)?;
    }
    Ok(found)
}

struct Search<'a> {
    bucket: &'a Bucket,
    options: MatchOptions,
}

impl Search<'_> {
    /// `folder` is empty, or ends with a slash.
    fn below(&self, folder: &str, parts: &[Part<'_>]) -> io::Result<Vec<Object>> {
        match parts {
            [] => Ok(Vec::new()),
            [Part::Name(name)] => find(self.bucket, &format!("{folder}{name}")).map(Vec::from_iter),
            [Part::Name(name), rest @ ..] => self.below(&format!("{folder}{name}/"), rest),
            [Part::Folders, ..] => self.at_any_depth(folder, parts),
            [part @ Part::Wild(pattern), rest @ ..] => {
                let varies = |letter: char| {
                    WILDCARDS.contains(&letter) || letter.is_alphabetic() && !self.options.case_sensitive
                };
                let start = pattern.as_str().split(varies).next().unwrap_or_default();
                let mut level = self.bucket.list_level(&format!("{folder}{start}"))?;
                let is_taken =
                    |key: &str| key.strip_prefix(folder).is_some_and(|name| part.takes(name, self.options));
                if rest.is_empty() {
                    level.objects.retain(|object| is_taken(&object.key));
                    return Ok(level.objects);
                }
                level.folders.retain(|key| is_taken(key));
                if level.folders.len() > MOST_FOLDERS {
                    return self.at_any_depth(folder, parts);
                }
                level.folders.iter().map(|key| self.below(&format!("{key}/"), rest)).flatten_ok().collect()
            }
        }
    }

    fn at_any_depth(&self, folder: &str, parts: &[Part<'_>]) -> io::Result<Vec<Object>> {
        let is_taken = |object: &Object| matches(parts, &object.key[folder.len()..], self.options);
        let (empty, mut objects): (Vec<_>, Vec<_>) =
            self.bucket.list_all(folder)?.into_iter().filter(is_taken).partition(|object| object.size == 0);
        // Some of the empty ones only stand for folders.
        objects.extend(self.bucket.find(empty.iter().map(|object| &object.key))?.into_iter().flatten());
        Ok(objects)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_pattern_takes_the_same_names_as_on_a_disk() {
        let names = [
            ".h/a.csv",
            "A.CSV",
            "a.csv",
            "in/.a.csv",
            "in/a.csv",
            "in/x/b1.csv",
            "in/x/y/a.csv",
            "on/[a].csv",
        ];
        let folder = tempfile::tempdir().unwrap();
        for path in names.map(|name| folder.path().join(name)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let options = MatchOptions {
            case_sensitive: false,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        for pattern in "a.csv a*.csv */* IN/* I?/*.csv **/a.csv in/**/*.csv in/** */*/b[0-9].csv .h/* in/.* on/[[]a[]].csv".split(' ') {
            let paths = glob::glob_with(&format!("{}/{pattern}", folder.path().display()), options).unwrap();
            let on_disk = paths.flatten().filter(|path| path.is_file()).sorted().collect_vec();
            let taken = names.iter().filter(|name| matches(&Part::all(pattern).unwrap(), name, options));
            assert_eq!(taken.map(|name| folder.path().join(name)).sorted().collect_vec(), on_disk, "{pattern}");
        }
    }
}
