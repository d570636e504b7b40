//! Writes an object of any size in parts. Nobody sees it until it is completed, which a later process can do.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, Write},
};

use object_store::multipart::{MultipartStore, PartId};
use serde::{Deserialize, Serialize};

use super::bucket::{Bucket, Pending, path};

/// An object has at most 10,000 parts, so their size doubles after every thousand.
const FIRST_PART_BYTES: usize = 8 << 20;
const PARTS_OF_A_SIZE: usize = 1000;
const PARTS_UNDER_WAY: usize = 2;

/// All that it takes to complete an upload, or to give it up.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Upload {
    pub key: String,
    id: String,
    parts: Vec<String>,
}

/// Takes the bytes of an upload.
pub struct Parts<'a> {
    bucket: &'a Bucket,
    upload: &'a mut Upload,
    next: Vec<u8>,
    under_way: VecDeque<Pending<PartId>>,
}

/// Whether the server still knew the upload.
fn was_open<T>(answer: io::Result<T>) -> io::Result<bool> {
    match answer {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
        answer => answer.map(|_| true),
    }
}

impl Upload {
    pub fn begin(bucket: &Bucket, key: &str) -> io::Result<Self> {
        let path = path(key)?;
        let id = bucket.call(|client| async move { client.create_multipart(&path).await })?;
        Ok(Self { key: key.to_owned(), id, parts: Vec::new() })
    }

    pub fn writer<'a>(&'a mut self, bucket: &'a Bucket) -> Parts<'a> {
        Parts { bucket, upload: self, next: Vec::new(), under_way: VecDeque::new() }
    }

    fn send(&self, bucket: &Bucket, index: usize, bytes: Vec<u8>) -> io::Result<Pending<PartId>> {
        let (path, id) = (path(&self.key)?, self.id.clone());
        bucket.start(|client| async move { client.put_part(&path, &id, index, bytes.into()).await })
    }

    /// Whether it is neither completed nor given up. That shows in its taking a spare part.
    pub fn is_open(&self, bucket: &Bucket) -> io::Result<bool> {
        was_open(self.send(bucket, self.parts.len(), vec![0])?.wait())
    }

    /// Makes the object appear, in the place of any other of its key. An upload can do so only once: this
    /// is false if the server no longer knows it.
    pub fn complete(&self, bucket: &Bucket) -> io::Result<bool> {
        let (path, id) = (path(&self.key)?, self.id.clone());
        let parts = self.parts.iter().map(|part| PartId { content_id: part.clone() }).collect();
        was_open(bucket.call(|client| async move { client.complete_multipart(&path, &id, parts).await }))
    }

    pub fn abort(&self, bucket: &Bucket) -> io::Result<()> {
        let (path, id) = (path(&self.key)?, self.id.clone());
        was_open(bucket.call(|client| async move { client.abort_multipart(&path, &id).await })).map(drop)
    }
}

impl Parts<'_> {
    /// Once this returns, the server has all bytes.
    pub fn finish(mut self) -> io::Result<()> {
        if !self.next.is_empty() || self.sent() == 0 {
            self.send()?;
        }
        self.wait_until(0)
    }

    fn sent(&self) -> usize {
        self.upload.parts.len() + self.under_way.len()
    }

    fn send(&mut self) -> io::Result<()> {
        self.wait_until(PARTS_UNDER_WAY - 1)?;
        let bytes = std::mem::take(&mut self.next);
        self.under_way.push_back(self.upload.send(self.bucket, self.sent(), bytes)?);
        Ok(())
    }

    fn wait_until(&mut self, left: usize) -> io::Result<()> {
        for part in self.under_way.drain(..self.under_way.len().saturating_sub(left)) {
            self.upload.parts.push(part.wait()?.content_id);
        }
        Ok(())
    }
}

impl Write for Parts<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let size = FIRST_PART_BYTES << (self.sent() / PARTS_OF_A_SIZE);
        let count = bytes.len().min(size - self.next.len());
        self.next.extend_from_slice(&bytes[..count]);
        if self.next.len() == size {
            self.send()?;
        }
        Ok(count)
    }

    /// Only the last part may be short, so nothing can be sent early.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
