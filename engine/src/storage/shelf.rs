//! Where data files lie: in a folder or in a bucket.

use std::{
    fmt,
    fs::{self, DirBuilder, File},
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    error::Error,
    problem::Problem,
    s3::{Address, Bucket, Service},
};

/// Starts the name of a file that is being written.
pub(super) const DRAFT: &str = ".deltachain-draft-";

/// It holds no keys, so it can be stored, and sent to other machines.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shelf {
    Folder(PathBuf),
    Bucket(Address, Service),
}

impl Default for Shelf {
    fn default() -> Self {
        Self::Folder(PathBuf::new())
    }
}

impl fmt::Display for Shelf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Bucket(address, _) => address.fmt(f),
        }
    }
}

impl Shelf {
    /// Reads `s3://bucket/path`, a `file:` URL or a folder's path.
    pub fn parse(url: &str, service: &Service) -> Result<Self, Problem> {
        if let Some(address) = Address::parse(url) {
            return Ok(Self::Bucket(address?, service.clone()));
        }
        if url.starts_with('~') {
            return Err(Problem::new("only a shell knows `~`").help("write the whole path, or ${env.HOME}"));
        }
        let folder = match url::Url::parse(url) {
            Ok(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file"),
            Err(_) => Some(url.into()).filter(|_| !url.contains("://")),
        };
        folder.map(|folder: PathBuf| Self::Folder(folder.components().collect())).ok_or_else(|| {
            Problem::new("data files can lie in an S3 bucket or in a folder")
                .help("write s3://BUCKET/PATH or the folder's path; a server's address goes in `endpoint`")
        })
    }

    /// Whether both have one name. The server may have got another.
    pub fn is_named_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bucket(own, _), Self::Bucket(other, _)) => own == other,
            _ => self == other,
        }
    }

    /// For an executor, which has the shelf's name from another machine.
    pub fn check_shared(&self) -> Result<(), Error> {
        match self {
            Self::Folder(folder) if !folder.is_dir() => Err(Error::refused(
                format!("an executor cannot see the folder {self}"),
                "mount it at that path on every executor, or keep the data in S3 with `storage`",
            )),
            _ => Ok(()),
        }
    }

    /// How messages name one of its files.
    pub fn path(&self, name: &str) -> PathBuf {
        match self {
            Self::Folder(folder) => folder.join(name),
            Self::Bucket(address, _) => address.join(name).to_string().into(),
        }
    }

    /// Some parts of a file that has `length` bytes. It fails with `UnexpectedEof` if the file has not.
    pub fn read(&self, name: &str, length: u64, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
        let mut file = match self {
            Self::Folder(folder) => File::open(folder.join(name))?,
            Self::Bucket(address, service) => {
                return Bucket::open(&address.bucket, service)?.read_ranges(&address.join(name).key, ranges);
            }
        };
        check_length(file.metadata()?.len(), length)?;
        let read = |range: Range<u64>| {
            // Reading to the end of a vector spares filling it with zeros first.
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            file.seek(SeekFrom::Start(range.start))?;
            (&file).take(range.end - range.start).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        };
        ranges.into_iter().map(read).collect()
    }

    pub fn read_whole(&self, name: &str) -> io::Result<Bytes> {
        match self {
            Self::Folder(folder) => fs::read(folder.join(name)).map(Bytes::from),
            Self::Bucket(address, service) => {
                Bucket::open(&address.bucket, service)?.read(&address.join(name).key)
            }
        }
    }

    /// The length of each of these files that is there.
    pub fn lengths(&self, names: &[&str]) -> io::Result<Vec<Option<u64>>> {
        match self {
            Self::Folder(folder) => {
                names.iter().map(|name| found(folder.join(name).metadata().map(|file| file.len()))).collect()
            }
            Self::Bucket(address, service) => {
                let keys = names.iter().map(|name| address.join(name).key);
                let objects = Bucket::open(&address.bucket, service)?.find(keys)?;
                Ok(objects.into_iter().map(|object| Some(object?.size)).collect())
            }
        }
    }

    /// The names of all its files.
    pub fn list(&self) -> io::Result<Vec<String>> {
        match self {
            Self::Folder(folder) => found(fs::read_dir(folder))?
                .into_iter()
                .flatten()
                .map_ok(|entry| entry.file_name().to_string_lossy().into_owned())
                .collect(),
            Self::Bucket(address, service) => {
                let objects =
                    Bucket::open(&address.bucket, service)?.list_level(&address.join("").key)?.objects;
                Ok(objects
                    .iter()
                    .filter_map(|object| Some(object.key.rsplit('/').next()?.to_owned()))
                    .collect())
            }
        }
    }

    /// The content is durable once this returns, and the name after [`Self::sync`]. Unless it `replaces`,
    /// it fails with `AlreadyExists` if there is such a file.
    pub fn write(&self, name: &str, bytes: Bytes, replaces: bool) -> io::Result<()> {
        match self {
            Self::Folder(folder) => {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                let mut file =
                    tempfile::Builder::new().prefix(DRAFT).make_in(folder, |path| File::create_new(path))?;
                file.write_all(&bytes).and_then(|()| file.as_file().sync_data())?;
                let path = folder.join(name);
                Ok(if replaces { file.persist(path) } else { file.persist_noclobber(path) }.map(drop)?)
            }
            Self::Bucket(address, service) => {
                let (bucket, key) = (Bucket::open(&address.bucket, service)?, address.join(name).key);
                if replaces { bucket.write(&key, bytes) } else { bucket.create(&key, bytes) }
            }
        }
    }

    /// Makes the names of its files durable.
    pub fn sync(&self) -> io::Result<()> {
        match self {
            Self::Folder(folder) => sync_path(folder),
            Self::Bucket(..) => Ok(()),
        }
    }

    /// Files that are not there are passed over.
    pub fn remove(&self, names: &[String]) -> io::Result<()> {
        match self {
            Self::Folder(folder) => {
                names.iter().try_for_each(|name| found(fs::remove_file(folder.join(name))).map(drop))
            }
            Self::Bucket(..) if names.is_empty() => Ok(()),
            Self::Bucket(address, service) => Bucket::open(&address.bucket, service)?
                .remove(names.iter().map(|name| address.join(name).key)),
        }
    }
}

pub(super) fn check_length(length: u64, expected: u64) -> io::Result<()> {
    match length == expected {
        true => Ok(()),
        false => Err(io::Error::new(
            io::ErrorKind::UnexpectedEof,
            format!("it has {length} bytes, not {expected}"),
        )),
    }
}

/// `None` in place of the error that something is not there.
pub(super) fn found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Makes a file durable, or the names in a folder.
pub fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
