//! What the catalog knows of a data file.

use std::{
    io,
    ops::Range,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::shelf::{Shelf, check_length};
use crate::{
    error::{Error, Result},
    field::FieldType,
    value::Value,
};

/// A Parquet file of one row group.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DataFile {
    /// Its name on the shelf.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub shelf: Arc<Shelf>,
    /// Its content, while that is on its way to a bucket.
    #[serde(skip)]
    pub unsent: Mutex<Option<Bytes>>,
    pub rows: u32,
    /// Whether it belongs to an archive.
    pub cold: bool,
    /// The bytes of its pages before compression; 0 if that was not recorded.
    #[serde(default)]
    pub unpacked: u64,
    /// Whether it is known to have no value that its source left out.
    #[serde(default)]
    pub is_complete: bool,
    pub columns: Vec<StoredColumn>,
    /// Everything after the last column.
    pub footer: Extent,
    /// The footer, once it has been read.
    #[serde(skip)]
    pub metadata: OnceLock<ArrowReaderMetadata>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredColumn {
    #[serde(rename = "type")]
    pub field_type: FieldType,
    pub extent: Extent,
    /// The lowest and highest value, if they were recorded. NULL counts as the lowest of all.
    pub bounds: Option<(Value, Value)>,
}

/// Where some bytes of a file start, how many they are, and their checksum.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent(pub u64, pub u64, u64);

impl Extent {
    pub fn of(file: &[u8], start: u64, length: u64) -> Self {
        Self(start, length, checksum(&file[start as usize..][..length as usize]))
    }

    fn range(self) -> Range<u64> {
        self.0..self.0 + self.1
    }

    fn cut_from(self, file: &Bytes) -> Bytes {
        file.slice(self.0 as usize..(self.0 + self.1) as usize)
    }

    /// Every byte that is read is checked, so damage never shows as wrong rows.
    fn check(self, bytes: &[u8]) -> io::Result<()> {
        match checksum(bytes) == self.2 {
            true => Ok(()),
            false => Err(io::Error::new(io::ErrorKind::InvalidData, "its checksum is wrong")),
        }
    }
}

fn checksum(bytes: &[u8]) -> u64 {
    XxHash3_128::oneshot(bytes) as u64
}

impl DataFile {
    pub fn bytes(&self) -> u64 {
        self.footer.0 + self.footer.1
    }

    /// Whether so many rows are most of it.
    pub fn is_mostly(&self, rows: u64) -> bool {
        rows * 2 >= u64::from(self.rows)
    }

    pub fn path(&self) -> PathBuf {
        self.shelf.path(&self.name)
    }

    pub fn damaged(&self, cause: impl ToString) -> Error {
        Error::Damaged { path: self.path(), cause: cause.to_string() }
    }

    fn unreadable(&self, shelf: &Shelf, cause: io::Error) -> Error {
        let path = shelf.path(&self.name);
        match cause.kind() {
            io::ErrorKind::NotFound => Error::Damaged { path, cause: "it is missing".to_owned() },
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData => {
                Error::Damaged { path, cause: cause.to_string() }
            }
            _ => Error::io("read", path)(cause),
        }
    }

    pub fn read(&self, extents: &[Extent]) -> Result<Vec<Bytes>> {
        let read = || {
            let unsent = self.unsent.lock().clone();
            let pieces = match unsent {
                Some(whole) => extents.iter().map(|extent| extent.cut_from(&whole)).collect(),
                None => self.shelf.read(
                    &self.name,
                    self.bytes(),
                    extents.iter().map(|extent| extent.range()).collect(),
                )?,
            };
            extents.iter().zip(&pieces).try_for_each(|(extent, piece)| extent.check(piece)).map(|()| pieces)
        };
        read().map_err(|cause| self.unreadable(&self.shelf, cause))
    }

    /// Reads and checks all of it, or of its copy on another shelf.
    pub fn read_whole(&self, shelf: &Shelf) -> Result<Bytes> {
        let read = || {
            let whole = shelf.read_whole(&self.name)?;
            check_length(whole.len() as u64, self.bytes())?;
            let mut extents = self
                .columns
                .iter()
                .map(|column| column.extent)
                .chain([Extent::of(b"PAR1", 0, 4), self.footer]);
            extents.try_for_each(|extent| extent.check(&extent.cut_from(&whole))).map(|()| whole)
        };
        read().map_err(|cause| self.unreadable(shelf, cause))
    }

    /// Fails unless all of some files of one shelf are there, in their full length.
    pub fn check_presence(files: &[&Self]) -> Result<()> {
        let Some(Self { shelf, .. }) = files.first() else { return Ok(()) };
        let lengths = shelf.lengths(&files.iter().map(|file| &*file.name).collect_vec());
        for (file, length) in files.iter().zip(lengths.map_err(Error::io("read", shelf.to_string()))?) {
            let length = length.ok_or_else(|| io::ErrorKind::NotFound.into());
            length
                .and_then(|length| check_length(length, file.bytes()))
                .map_err(|cause| file.unreadable(shelf, cause))?;
        }
        Ok(())
    }
}

/// A file with its name and shelf, which the catalog keeps apart from it.
pub(super) mod located {
    use serde::{Deserializer, Serializer};

    use super::{Arc, DataFile, Deserialize, Serialize};

    pub fn serialize<S: Serializer>(file: &DataFile, serializer: S) -> Result<S::Ok, S::Error> {
        (&file.name, &file.shelf, file).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<DataFile>, D::Error> {
        let (name, shelf, file) = Deserialize::deserialize(deserializer)?;
        Ok(Arc::new(DataFile { name, shelf, ..file }))
    }
}
