//! An input file: its state on a disk or in a bucket, and its content once unpacked.

use std::{
    fs::{self, File, Metadata},
    io::{self, BufReader, Read, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use chrono::Utc;
use engine::{Error, Result};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::remote::Remote;
use crate::files::scratch;

const COPIED_AT_ONCE: u64 = 1 << 20;
const NANOS: i64 = 1_000_000_000;
/// Packed text is about so many times smaller.
const USUAL_PACKING: u64 = 5;

/// What can be told of a file without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Stamp {
    /// No program can set `changed`, so a write always shows in it.
    File { size: u64, modified: i64, changed: i64, inode: u64 },
    /// With a hash of its tag.
    Object { size: u64, tag: u64 },
}

impl Stamp {
    fn size(self) -> u64 {
        let (Self::File { size, .. } | Self::Object { size, .. }) = self;
        size
    }
}

fn nanos(seconds: i64, nanos: i64) -> i64 {
    seconds.wrapping_mul(NANOS).wrapping_add(nanos)
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self::File {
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
    pub stamp: Stamp,
    origin: Origin,
    packing: Option<Packing>,
    /// Whether any later write must change the stamp.
    is_settled: bool,
}

enum Origin {
    Disk(PathBuf),
    Bucket(Remote),
}

#[derive(Clone, Copy)]
enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Self::Gzip),
            "zst" => Some(Self::Zstd),
            _ => None,
        }
    }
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
        // File times move in ticks: of milliseconds, or of two seconds on the coarsest systems.
        let tick = if metadata.ctime_nsec() == 0 { 2 * NANOS } else { NANOS / 50 };
        let is_settled = now.saturating_sub(nanos(metadata.ctime(), metadata.ctime_nsec())) > tick;
        let (stamp, packing) = (Stamp::from(&metadata), Packing::of(&path));
        Ok(Self { name, stamp, origin: Origin::Disk(path), packing, is_settled })
    }

    pub fn remote(name: String, remote: Remote) -> Self {
        let tag = remote.object.version().map(|tag| XxHash3_128::oneshot(tag.as_bytes()) as u64);
        let stamp = Stamp::Object { size: remote.object.size, tag: tag.unwrap_or_default() };
        let packing = Packing::of(Path::new(&name));
        Self { name, stamp, origin: Origin::Bucket(remote), packing, is_settled: tag.is_some() }
    }

    /// A stamp that proves, while the file has it, that its content is what is read now.
    pub fn proof(&self) -> Option<Stamp> {
        self.is_settled.then_some(self.stamp)
    }

    /// Where the content can be read as it is.
    pub fn plain_path(&self) -> Option<&Path> {
        match (&self.origin, self.packing) {
            (Origin::Disk(path), None) => Some(path),
            _ => None,
        }
    }

    /// How long the content is, if that shows without reading it.
    pub fn bytes(&self) -> Option<u64> {
        self.packing.is_none().then(|| self.stamp.size())
    }

    /// About how long the content is.
    pub fn likely_bytes(&self) -> u64 {
        self.bytes().unwrap_or(self.stamp.size().saturating_mul(USUAL_PACKING))
    }

    /// Has `read` read the file from a disk, and so an object from a copy that lasts no longer.
    pub fn on_disk<T>(&self, cancel: &AtomicBool, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let Origin::Bucket(remote) = &self.origin else { return read(self) };
        let (mut copy, mut object) = (scratch::create(Some(&remote.project))?, remote.open(&self.name));
        let failed =
            |cause: io::Error| cause.downcast().unwrap_or_else(Error::io("keep a copy of", &self.name));
        let mut piece = Vec::new();
        while object.by_ref().take(COPIED_AT_ONCE).read_to_end(&mut piece).map_err(failed)? > 0 {
            if cancel.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            copy.write_all(&piece).map_err(failed)?;
            piece.clear();
        }
        read(&Self { packing: self.packing, ..Self::new(self.name.clone(), scratch::path(&copy))? })
    }

    pub fn open(&self) -> Result<Content> {
        let failed = |cause| self.unreadable(cause);
        let file: Box<dyn Read + Send> = match &self.origin {
            Origin::Disk(path) => Box::new(File::open(path).map_err(failed)?.take(self.stamp.size())),
            Origin::Bucket(remote) => Box::new(remote.open(&self.name)),
        };
        let reader: Box<dyn Read + Send> = match self.packing {
            Some(Packing::Gzip) => Box::new(MultiGzDecoder::new(file)),
            Some(Packing::Zstd) => Box::new(zstd::Decoder::new(file).map_err(failed)?),
            None => file,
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
        let Origin::Disk(path) = &self.origin else { return outcome };
        if fs::metadata(path).is_ok_and(|now| Stamp::from(&now) == self.stamp) {
            return outcome;
        }
        Err(Error::refused(
            format!("{} changed while it was read, so nothing of it was loaded", self.name),
            "run again once it is complete; have it written under another name and then renamed",
        ))
    }

    pub fn unreadable(&self, cause: io::Error) -> Error {
        let cause = match cause.downcast() {
            Ok(of_download) => return of_download,
            Err(cause) => cause,
        };
        if cause.raw_os_error().is_some() || self.packing.is_none() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_stamps_keep_their_text() {
        for text in
            [r#"{"size":1,"modified":2,"changed":3,"inode":4}"#, r#"{"size":1,"tag":18446744073709551615}"#]
        {
            assert_eq!(serde_json::to_string(&serde_json::from_str::<Stamp>(text).unwrap()).unwrap(), text);
        }
    }
}
