//! What the catalog knows of a data file.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
    sync::OnceLock,
};

use bytes::Bytes;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::{
    error::{Error, Result},
    field::FieldType,
    value::Value,
};

/// A Parquet file of one row group.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DataFile {
    /// Its name in the data folder.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub path: PathBuf,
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
}

fn checksum(bytes: &[u8]) -> u64 {
    XxHash3_128::oneshot(bytes) as u64
}

impl DataFile {
    pub fn bytes(&self) -> u64 {
        self.footer.0 + self.footer.1
    }

    pub fn damaged(&self, cause: impl ToString) -> Error {
        Error::Damaged { path: self.path.clone(), cause: cause.to_string() }
    }

    pub fn open(&self) -> Result<File> {
        let file = File::open(&self.path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => self.damaged("it is missing"),
            _ => Error::io("read", &self.path)(cause),
        })?;
        let length = file.metadata().map_err(Error::io("read", &self.path))?.len();
        if length != self.bytes() {
            return Err(self.damaged(format!("it has {length} bytes, not {}", self.bytes())));
        }
        Ok(file)
    }

    /// Every byte that is read is checked, so damage never shows as wrong rows.
    pub fn read(&self, mut file: &File, Extent(start, length, expected): Extent) -> Result<Bytes> {
        // Reading to the end of a vector spares filling it with zeros first.
        let mut bytes = Vec::with_capacity(length as usize);
        (file.seek(SeekFrom::Start(start)))
            .and_then(|_| file.take(length).read_to_end(&mut bytes))
            .map_err(Error::io("read", &self.path))?;
        if checksum(&bytes) != expected {
            return Err(self.damaged("its checksum is wrong"));
        }
        Ok(bytes.into())
    }

    /// Reads and checks all of it.
    pub fn verify(&self) -> Result<()> {
        let file = self.open()?;
        let extents = self.columns.iter().map(|column| column.extent);
        let magic = Extent::of(b"PAR1", 0, 4);
        extents.chain([magic, self.footer]).try_for_each(|extent| self.read(&file, extent).map(drop))
    }
}
