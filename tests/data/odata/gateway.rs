//! A stand-in for an ODP service of SAP Gateway, on loopback.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
};

use serde_json::{Value, json};

pub const PASSWORD: &str = "correct-horse";
/// `reader:correct-horse`
const LOGIN: &str = "authorization: Basic cmVhZGVyOmNvcnJlY3QtaG9yc2U=";
const SERVICE: &str = "/sap/opu/odata/sap/Z_SRV/";
const METADATA: &str = r#"<edmx:Edmx><Schema><EntityType Name="Other"><Property Name="K" Type="Edm.Int32"/></EntityType>
    <EntityType Name="Row"><Property Name="K" Type="Edm.String"/><Property Name="DAY" Type="Edm.DateTime"/>
    <Property Name="V" Type="Edm.Decimal" sap:filterable="false"/></EntityType>
    <EntityContainer><EntitySet Name="FactsOfX" EntityType="Z_SRV.Row"/></EntityContainer></Schema></edmx:Edmx>"#;

pub enum Mishap {
    None,
    Status(u16),
    CutOff,
    Body(&'static str),
}

#[derive(Default)]
pub struct State {
    /// What a full read gives.
    pub rows: Vec<Value>,
    /// The delta queue. A token is a place in it.
    pub changes: Vec<Value>,
    pub expired_before: usize,
    pub subscribed: bool,
    /// One for each of the next requests for rows.
    pub mishaps: VecDeque<Mishap>,
    /// Each path and query, with a `+` in front if it asked for change tracking.
    pub asked: Vec<String>,
}

pub struct Gateway {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Gateway {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let url = format!("http://{}{SERVICE}FactsOfX?sap-client=100", listener.local_addr().unwrap());
        let served = Arc::clone(&state);
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| served.lock().unwrap().serve(stream.unwrap()))
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn error(message: &str) -> String {
    json!({"error": {"code": "X", "message": {"lang": "en", "value": message}}}).to_string()
}

impl State {
    fn serve(&mut self, mut stream: TcpStream) {
        let head: Vec<String> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let target = head[0].split(' ').nth(1).unwrap().strip_prefix(SERVICE).unwrap().replace("%27", "'");
        let prefer = head.iter().find(|line| line.starts_with("prefer:")).unwrap();
        let tracks = prefer.contains("odata.track-changes");
        self.asked.push(format!("{}{target}", if tracks { "+" } else { "" }));
        let mut missing = 0;
        let (status, body) = match target.split('?').next().unwrap() {
            _ if !head.iter().any(|line| line == LOGIN) || !target.contains("sap-client=100") => {
                (401, String::new())
            }
            "$metadata" => (200, METADATA.to_owned()),
            "SubscribedToFactsOfX" => {
                (200, json!({"d": {"SubscribedToFactsOfX": {"SubscribedFlag": self.subscribed}}}).to_string())
            }
            "TerminateDeltasForFactsOfX" => {
                (200, json!({"d": {"ResultFlag": std::mem::take(&mut self.subscribed)}}).to_string())
            }
            _ => {
                let answer = self.page(&target, tracks, prefer.rsplit('=').next().unwrap().parse().unwrap());
                match self.mishaps.pop_front().unwrap_or(Mishap::None) {
                    Mishap::None => answer,
                    Mishap::Status(status) => (status, error("Try later")),
                    Mishap::Body(body) => (200, body.to_owned()),
                    Mishap::CutOff => {
                        missing = 10;
                        answer
                    }
                }
            }
        };
        let length = body.len() + missing;
        let _ = write!(
            stream,
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        );
    }

    fn page(&mut self, target: &str, tracks: bool, size: usize) -> (u16, String) {
        let number = |key: &str| -> Option<usize> {
            target.split_once(key)?.1.split('&').next()?.trim_matches('\'').parse().ok()
        };
        let (token, skip) = (number("!deltatoken="), number("$skiptoken="));
        let rows = match token {
            Some(token) if token < self.expired_before => return (400, error("Delta token is not valid")),
            Some(token) => &self.changes[token..],
            // An init on top of a subscription is taken for its next delta.
            None if tracks && skip.is_none() && std::mem::replace(&mut self.subscribed, true) => &[],
            None => &self.rows[..],
        };
        let (skip, token) = (skip.unwrap_or(0), token.map(|token| format!("!deltatoken='{token}'&")));
        let mut page = json!({"results": rows.iter().skip(skip).take(size).collect::<Vec<_>>()});
        if skip + size < rows.len() {
            page["__next"] =
                format!("FactsOfX?{}$skiptoken={}", token.unwrap_or_default(), skip + size).into();
        } else if tracks {
            // As behind a proxy, the link has a name that the client was not given.
            page["__delta"] =
                format!("http://localhost:1{SERVICE}FactsOfX?!deltatoken='{}'", self.changes.len()).into();
        }
        (200, json!({"d": page}).to_string().replace("/Date(", "\\/Date("))
    }
}
