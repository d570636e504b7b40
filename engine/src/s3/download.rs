//! Reads an object of any size from start to end.

use std::{
    collections::VecDeque,
    io::{self, Read},
};

use bytes::{Buf, Bytes};
use object_store::{Error, GetOptions, ObjectStore};

use super::bucket::{Bucket, Object, Pending, path};

/// Many readers want no more than an object's start.
const FIRST_BYTES: u64 = 1 << 20;
/// A request has a time limit, so none is for all of a big object.
const PIECE_BYTES: u64 = 4 << 20;
const PIECES_AHEAD: usize = 4;

/// It gives the bytes of the version that was listed, and no others: once that is replaced, a read fails
/// with `StaleNetworkFileHandle`, and once it is removed with `NotFound`.
pub struct Download {
    bucket: Bucket,
    object: Object,
    piece: Bytes,
    ahead: VecDeque<Pending<Bytes>>,
    /// Where the next request starts.
    asked: u64,
}

impl Bucket {
    pub fn download(&self, object: &Object) -> Download {
        let (bucket, object) = (self.clone(), object.clone());
        Download { bucket, object, piece: Bytes::new(), ahead: VecDeque::new(), asked: 0 }
    }
}

impl Download {
    fn ask(&mut self, bytes: u64) -> io::Result<()> {
        let (listed, path) = (self.object.clone(), path(&self.object.key)?);
        let range = self.asked..listed.size.min(self.asked + bytes);
        self.asked = range.end;
        let options = GetOptions::new().with_range(Some(range)).with_if_match(listed.tag.clone());
        self.ahead.push_back(self.bucket.start(|client| async move {
            let answer = client.get_opts(&path, options).await?;
            // Not every server heeds the condition.
            let now = Object::from(answer.meta.clone());
            if now.size != listed.size || now.version().zip(listed.version()).is_some_and(|(a, b)| a != b) {
                return Err(Error::Precondition { path: listed.key, source: "another version".into() });
            }
            answer.bytes().await
        })?);
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let (pieces, bytes) =
                if self.asked == 0 { (1, FIRST_BYTES) } else { (PIECES_AHEAD, PIECE_BYTES) };
            while self.ahead.len() < pieces && self.asked < self.object.size {
                self.ask(bytes)?;
            }
            let Some(next) = self.ahead.pop_front() else { return Ok(0) };
            self.piece = next.wait()?;
        }
        (&mut self.piece).reader().read(buffer)
    }
}
