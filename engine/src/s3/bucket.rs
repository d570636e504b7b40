//! The objects of one bucket.

use std::{
    collections::HashMap,
    fmt, io,
    ops::Range,
    sync::{Arc, LazyLock, mpsc},
};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, aws::AmazonS3, path::Path};
use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Runtime},
    task::AbortHandle,
};

use super::{
    failure::{cut_short, explain},
    service::Service,
};

/// Requests that one call has under way.
const SIDE_BY_SIDE: usize = 16;
/// To read this many bytes in vain costs less than another request.
const BRIDGED_GAP: u64 = 128 * 1024;

#[derive(Clone)]
pub struct Bucket {
    client: Arc<AmazonS3>,
    server: Arc<str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub key: String,
    pub size: u64,
    /// It changes whenever the content does.
    pub tag: Option<String>,
    pub modified: DateTime<Utc>,
}

impl Object {
    /// The tag without its quotes, which a server may give in one answer and not in another.
    pub fn version(&self) -> Option<&str> {
        self.tag.as_deref().map(|tag| tag.trim_matches('"')).filter(|tag| !tag.is_empty())
    }
}

/// A request under way. Dropping it gives it up.
pub(super) struct Pending<T> {
    answered: mpsc::Receiver<object_store::Result<T>>,
    task: AbortHandle,
    server: Arc<str>,
}

impl<T> Pending<T> {
    pub(super) fn wait(self) -> io::Result<T> {
        let answer = self.answered.recv().map_err(|_| io::Error::other("the request could not be made"))?;
        answer.map_err(|error| explain(&error, &self.server))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl From<ObjectMeta> for Object {
    fn from(meta: ObjectMeta) -> Self {
        Self { key: meta.location.into(), size: meta.size, tag: meta.e_tag, modified: meta.last_modified }
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.client, self.server)
    }
}

impl Bucket {
    /// A process keeps one client for each bucket, with its connections.
    pub fn open(name: &str, service: &Service) -> io::Result<Self> {
        static OPEN: LazyLock<Mutex<HashMap<(String, Service), Bucket>>> = LazyLock::new(Mutex::default);
        let (mut open, id) = (OPEN.lock(), (name.to_owned(), service.clone()));
        if let Some(bucket) = open.get(&id) {
            return Ok(bucket.clone());
        }
        let (client, server) = service.client(name)?;
        Ok(open.entry(id).or_insert(Self { client: Arc::new(client), server: server.into() }).clone())
    }

    /// Requests run on threads of their own, so the caller may be inside any runtime or in none.
    pub(super) fn start<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        request: impl FnOnce(Arc<AmazonS3>) -> F,
    ) -> io::Result<Pending<T>> {
        static RUNTIME: LazyLock<io::Result<Runtime>> =
            LazyLock::new(|| Builder::new_multi_thread().thread_name("s3").enable_all().build());
        let runtime = RUNTIME.as_ref().map_err(|cause| io::Error::new(cause.kind(), cause.to_string()))?;
        let ((answer, answered), request) = (mpsc::sync_channel(1), request(Arc::clone(&self.client)));
        let task = runtime.spawn(async move { answer.send(request.await).is_ok() }).abort_handle();
        Ok(Pending { answered, task, server: Arc::clone(&self.server) })
    }

    pub(super) fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        request: impl FnOnce(Arc<AmazonS3>) -> F,
    ) -> io::Result<T> {
        self.start(request)?.wait()
    }

    /// For each key its object, if it has one.
    pub fn find(&self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<Vec<Option<Object>>> {
        let paths = paths(keys)?;
        let head = |(client, path): (Arc<AmazonS3>, Path)| async move {
            match client.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => found.map(|meta| Some(meta.into())),
            }
        };
        self.call(|client| {
            stream::repeat(client).zip(stream::iter(paths)).map(head).buffered(SIDE_BY_SIDE).try_collect()
        })
    }

    pub fn read(&self, key: &str) -> io::Result<Bytes> {
        let path = path(key)?;
        self.call(|client| async move { client.get(&path).await?.bytes().await })
    }

    /// Fails with `UnexpectedEof` if the object ends before a range does.
    pub fn read_ranges(&self, key: &str, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
        let path = path(key)?;
        self.call(|client| async move {
            let (client, path) = (&client, &path);
            let read = |range: Range<u64>| async move {
                let bytes = client.get_range(path, range.clone()).await?;
                (bytes.len() as u64 == range.end - range.start).then_some(bytes).ok_or_else(cut_short)
            };
            object_store::coalesce_ranges(&ranges, read, BRIDGED_GAP).await
        })
    }

    /// The object appears whole or not at all, and is durable once this returns.
    pub fn write(&self, key: &str, bytes: Bytes) -> io::Result<()> {
        self.put(key, bytes, PutMode::Overwrite)
    }

    /// As [`Self::write`], but fails with `AlreadyExists` if there is such an object.
    pub fn create(&self, key: &str, bytes: Bytes) -> io::Result<()> {
        self.put(key, bytes, PutMode::Create)
    }

    fn put(&self, key: &str, bytes: Bytes, mode: PutMode) -> io::Result<()> {
        let path = path(key)?;
        self.call(|client| async move { client.put_opts(&path, bytes.into(), mode.into()).await.map(drop) })
    }

    /// A key that has no object is passed over.
    pub fn remove(&self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        let paths = stream::iter(paths(keys)?).map(Ok).boxed();
        self.call(|client| client.delete_stream(paths).try_for_each(|_| async { Ok(()) }))
    }
}

pub(super) fn path(key: &str) -> io::Result<Path> {
    Path::parse(key).map_err(|cause| io::Error::new(io::ErrorKind::InvalidFilename, cause))
}

fn paths(keys: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<Vec<Path>> {
    keys.into_iter().map(|key| path(key.as_ref())).try_collect()
}
