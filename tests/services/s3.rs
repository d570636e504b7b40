//! A folder of its own for each test on the suite's S3 server, and a line to that server that can be cut.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
};

use engine::s3::{Bucket, Service};
use parking_lot::Mutex;

use crate::harness::Project;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through .ci/services"))
}

/// Names are counted from the folder.
#[derive(Clone)]
pub struct Folder {
    bucket: Bucket,
    key: String,
    /// `s3://BUCKET/FOLDER`
    pub url: String,
}

impl Folder {
    pub fn new() -> Self {
        let (name, key) = (setting("TEST_S3_BUCKET"), format!("t{:016x}", rand::random::<u64>()));
        let service = Service { endpoint: Some(setting("AWS_ENDPOINT_URL")), ..Service::default() };
        Self { bucket: Bucket::open(&name, &service).unwrap(), url: format!("s3://{name}/{key}"), key }
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.key)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.bucket.write(&self.key(name), content.as_ref().to_vec().into()).unwrap();
        self
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        self.bucket.read(&self.key(name)).unwrap().into()
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn remove(&self, name: &str) -> &Self {
        self.bucket.remove([self.key(name)]).unwrap();
        self
    }

    /// Every object at any depth, hidden ones too, in order.
    pub fn list(&self) -> Vec<String> {
        let objects = self.bucket.list_all(&self.key("")).unwrap();
        let mut names: Vec<_> =
            objects.iter().map(|object| object.key[self.key.len() + 1..].to_owned()).collect();
        names.sort();
        names
    }
}

/// What a relay does with a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Pass,
    /// The line is cut before the server has it.
    Cut,
    /// The server carries it out, and the line is cut before its answer.
    CutAnswer,
}

/// Passes connections on to the server.
pub struct Relay {
    pub endpoint: String,
    line: Arc<Line>,
}

type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

#[derive(Default)]
struct Line {
    is_cut: AtomicBool,
    rule: Mutex<Option<Rule>>,
    requests: Mutex<Vec<String>>,
    downloaded: AtomicU64,
    sent: Mutex<Vec<u8>>,
}

impl Relay {
    pub fn new() -> Self {
        Self::to(&setting("AWS_ENDPOINT_URL").replace("http://", ""))
    }

    /// To another server of the test, at HOST:PORT.
    pub fn to(server: &str) -> Self {
        let server = server.to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), line: Arc::default() };
        let line = Arc::clone(&relay.line);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (line, server) = (Arc::clone(&line), TcpStream::connect(&server).unwrap());
                thread::spawn(move || line.carry(&client, &server));
            }
        });
        relay
    }

    /// Has the project's commands reach the server through this relay.
    pub fn before(&self, project: Project) -> Project {
        project.with_env("AWS_ENDPOINT_URL", &self.endpoint)
    }

    pub fn cut(&self) {
        self.line.is_cut.store(true, SeqCst);
    }

    pub fn is_cut(&self) -> bool {
        self.line.is_cut.load(SeqCst)
    }

    /// Also ends the rule.
    pub fn mend(&self) {
        *self.line.rule.lock() = None;
        self.line.is_cut.store(false, SeqCst);
    }

    /// `rule` gets each request, as `GET /bucket/key?query`, before the server does.
    pub fn rule(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        *self.line.rule.lock() = Some(Box::new(rule));
    }

    /// Those since the last call, in the form that a rule gets.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.line.requests.lock())
    }

    /// All that clients have sent.
    #[cfg(feature = "cluster")]
    pub fn sent(&self) -> Vec<u8> {
        self.line.sent.lock().clone()
    }

    /// The bytes that the server has sent since the last call.
    pub fn downloaded(&self) -> u64 {
        self.line.downloaded.swap(0, SeqCst)
    }
}

impl Line {
    fn carry(&self, client: &TcpStream, server: &TcpStream) {
        let cuts_answer = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                self.pump(server, client, |bytes| {
                    self.downloaded.fetch_add(bytes.len() as u64, SeqCst);
                    cuts_answer.load(SeqCst)
                });
            });
            self.pump(client, server, |bytes| {
                self.sent.lock().extend(bytes);
                let fate = request(bytes).map_or(Fate::Pass, |request| self.fate(request));
                cuts_answer.fetch_or(fate == Fate::CutAnswer, SeqCst);
                fate == Fate::Cut
            });
        });
    }

    fn fate(&self, request: &str) -> Fate {
        self.requests.lock().push(request.to_owned());
        self.rule.lock().as_mut().map_or(Fate::Pass, |rule| rule(request))
    }

    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream, cuts: impl Fn(&[u8]) -> bool) {
        let (mut buffer, _) = (vec![0; 1 << 16], to.set_nodelay(true));
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            self.is_cut.fetch_or(!self.is_cut.load(SeqCst) && cuts(&buffer[..count]), SeqCst);
            if self.is_cut.load(SeqCst) || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = [from, to].map(|end| end.shutdown(Shutdown::Both));
    }
}

/// A client waits for each answer, so a request starts a read.
fn request(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes.split(|byte| *byte == b'\r').next()?).ok()?.strip_suffix(" HTTP/1.1")
}
