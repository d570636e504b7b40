//! An input file that is an object on S3.

use std::{
    io::{self, ErrorKind, Read},
    path::PathBuf,
};

use engine::{
    Error,
    s3::{Bucket, Download, Object},
};

pub struct Remote {
    pub bucket: Bucket,
    /// As it was listed. No byte of another version is ever read.
    pub object: Object,
    /// A copy of it goes on this project's disk.
    pub project: PathBuf,
}

impl Remote {
    /// Its errors hold an [`Error`], so that they are not taken for damage behind a decoder.
    pub fn open(&self, name: &str) -> impl Read + Send + use<> {
        Named { download: self.bucket.download(&self.object), name: name.to_owned() }
    }
}

struct Named {
    download: Download,
    name: String,
}

impl Read for Named {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.download.read(buffer).map_err(|cause| {
            io::Error::other(match cause.kind() {
                ErrorKind::StaleNetworkFileHandle | ErrorKind::NotFound | ErrorKind::UnexpectedEof => {
                    Error::refused(
                        format!("{} changed while it was read, so nothing of it was loaded", self.name),
                        "run again, which reads it as it is then",
                    )
                }
                _ => Error::io("read", &self.name)(cause),
            })
        })
    }
}
