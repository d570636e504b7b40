//! Finds and reads a project's YAML files.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use chains::Problem;

use crate::{
    home::{Home, MAIN_FILE},
    yaml::{Document, Fault},
};

const MAX_FILE_SIZE: u64 = 8 << 20;
/// Also ends a loop of symbolic links.
const MAX_FOLDER_DEPTH: usize = 8;

/// Differs whenever a file has been added, removed or changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listing {
    files: Vec<Stamped>,
    /// The remembered fields of database sources.
    fields: Stamped,
}

type Stamped = (PathBuf, Option<[i64; 4]>);

pub struct ProjectFile {
    /// Relative to the project.
    pub name: String,
    pub document: Arc<Document>,
}

impl Listing {
    pub fn of(root: &Path) -> Self {
        let mut paths = Vec::new();
        collect(&root.join("chains"), MAX_FOLDER_DEPTH, &mut paths);
        paths.sort();
        let stamped = |path: PathBuf| {
            let stamp = path
                .metadata()
                .ok()
                .map(|file| [file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()]);
            (path, stamp)
        };
        let files = [root.join(MAIN_FILE)].into_iter().chain(paths).map(stamped).collect();
        Self { files, fields: stamped(Home { root: root.to_owned() }.fields()) }
    }

    /// The main file first.
    pub fn paths(&self) -> impl DoubleEndedIterator<Item = &Path> {
        let fields = Some(&self.fields).filter(|(_, stamp)| stamp.is_some());
        self.files.iter().chain(fields).map(|(path, _)| path.as_path())
    }

    pub fn read(&self, root: &Path) -> Vec<ProjectFile> {
        let read = |(path, _): &(PathBuf, _)| {
            let document = text_of(path).map_or_else(
                |fault| Document { faults: vec![fault], ..Document::default() },
                |text| Document::parse(&text),
            );
            ProjectFile {
                name: path.strip_prefix(root).unwrap_or(path).display().to_string(),
                document: Arc::new(document),
            }
        };
        self.files.iter().map(read).collect()
    }
}

/// Hidden files, such as those of editors, are passed over.
fn collect(folder: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if path
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
        {
            paths.push(path);
        } else if depth > 0 {
            collect(&path, depth - 1, paths);
        }
    }
}

fn text_of(path: &Path) -> Result<String, Fault> {
    let fault = |line, problem| Fault { line, column: 1, problem };
    let mut bytes = Vec::new();
    let read = match path.metadata() {
        Ok(file) if !file.is_file() => Err(std::io::Error::other("it is no regular file")),
        _ => File::open(path).and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)),
    };
    read.map_err(|cause| fault(1, Problem::new(format!("cannot read the file: {cause}"))))?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        return Err(fault(
            1,
            Problem::new("the file is larger than 8 MiB").help("split it into files under `chains/`"),
        ));
    }
    String::from_utf8(bytes).map_err(|error| {
        let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + good.iter().filter(|&&byte| byte == b'\n').count();
        fault(line, Problem::new("the file is not in UTF-8").help("save it with that encoding"))
    })
}
