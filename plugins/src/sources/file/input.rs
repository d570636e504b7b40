//! An input file: its state on disk, and its content once unpacked.

use std::{
    fs::{self, File, Metadata},
    io::{self, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use chrono::Utc;
use engine::{Error, Result};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

const NANOS: i64 = 1_000_000_000;
/// Packed text is about so many times smaller.
const USUAL_PACKING: u64 = 5;

/// What the file system says of a file. No program can set `changed`, so a write always shows in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    modified: i64,
    changed: i64,
    inode: u64,
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let nanos = |seconds: i64, nanos| seconds.wrapping_mul(NANOS).wrapping_add(nanos);
        Self {
            size: file.len(),
            modified: nanos(file.mtime(), file.mtime_nsec()),
            changed: nanos(file.ctime(), file.ctime_nsec()),
            inode: file.ino(),
        }
    }
}

/// The identity of some content.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub hash: String,
    pub bytes: u64,
}

pub struct Input {
    pub name: String,
    pub path: PathBuf,
    pub stamp: Stamp,
    /// Whether the stamp was old enough that any later write must change it.
    is_settled: bool,
}

impl Input {
    pub fn new(name: String, path: PathBuf) -> Result<Self> {
        let now = Utc::now().timestamp_nanos_opt().unwrap_or_default();
        let metadata = fs::metadata(&path).map_err(Error::io("read", &name))?;
        if !metadata.is_file() {
            return Err(Error::refused(
                format!("{name} is not a plain file"),
                "write the rows to a file first",
            ));
        }
        let stamp = Stamp::from(&metadata);
        // File times move in ticks: of milliseconds, or of two seconds on the coarsest systems.
        let tick = if stamp.changed % NANOS == 0 { 2 * NANOS } else { NANOS / 50 };
        Ok(Self { name, path, stamp, is_settled: now.saturating_sub(stamp.changed) > tick })
    }

    /// A stamp that proves, while the file has it, that its content is what is read now.
    pub fn proof(&self) -> Option<Stamp> {
        self.is_settled.then_some(self.stamp)
    }

    fn ends_with(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    pub fn is_packed(&self) -> bool {
        self.ends_with("gz") || self.ends_with("zst")
    }

    /// About how long the content is.
    pub fn likely_bytes(&self) -> u64 {
        self.stamp.size.saturating_mul(if self.is_packed() { USUAL_PACKING } else { 1 })
    }

    pub fn open(&self) -> Result<Content> {
        let file = File::open(&self.path).map_err(|cause| self.unreadable(cause))?.take(self.stamp.size);
        let reader: Box<dyn Read + Send> = if self.ends_with("gz") {
            Box::new(MultiGzDecoder::new(file))
        } else if self.ends_with("zst") {
            Box::new(zstd::Decoder::new(file).map_err(|cause| self.unreadable(cause))?)
        } else {
            Box::new(file)
        };
        Ok(Content { reader, hasher: XxHash3_128::new(), bytes: 0 })
    }

    /// The digests of the content's first `prefix` bytes, and of all of it.
    pub fn digests(&self, prefix: u64) -> Result<[Digest; 2]> {
        let digests = self.digests_at([prefix, u64::MAX])?;
        Ok([digests[0].clone(), digests[1].clone()])
    }

    /// The digests of the content up to each of some rising `ends`.
    pub fn digests_at(&self, ends: impl IntoIterator<Item = u64>) -> Result<Vec<Digest>> {
        let mut content = self.open()?;
        let up_to = |end: u64| {
            let bytes = end - content.bytes;
            let mut part = BufReader::with_capacity(1 << 17, content.by_ref().take(bytes));
            io::copy(&mut part, &mut io::sink()).map_err(|cause| self.unreadable(cause))?;
            Ok(content.digest())
        };
        self.steady(ends.into_iter().map(up_to).collect())
    }

    /// The outcome of a read, unless the file has changed since it was listed.
    pub fn steady<T>(&self, outcome: Result<T>) -> Result<T> {
        if fs::metadata(&self.path).is_ok_and(|now| Stamp::from(&now) == self.stamp) {
            return outcome;
        }
        Err(Error::refused(
            format!("{} changed while it was read, so nothing of it was loaded", self.name),
            "run again once it is complete; have it written under another name and then renamed",
        ))
    }

    pub fn unreadable(&self, cause: io::Error) -> Error {
        if cause.raw_os_error().is_some() || !self.is_packed() {
            return Error::io("read", &self.name)(cause);
        }
        Error::refused(
            format!("{} cannot be unpacked: {cause}", self.name),
            "it is cut short, damaged, or not packed as its extension says; have it sent again",
        )
    }
}

/// A file's unpacked bytes, hashed as they are read.
pub struct Content {
    reader: Box<dyn Read + Send>,
    hasher: XxHash3_128,
    bytes: u64,
}

impl Content {
    /// Of what has been read so far.
    pub fn digest(&self) -> Digest {
        Digest { hash: format!("{:032x}", self.hasher.finish_128()), bytes: self.bytes }
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.write(&buffer[..count]);
        self.bytes += count as u64;
        Ok(count)
    }
}
