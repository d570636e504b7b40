//! Headless Chromium, driven through ChromeDriver, which must be on the PATH.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::{harness::eventually, monitor::fetch};

/// With these, Chromium calls nobody but the pages under test.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1440,1000",
];

pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub fn new() -> Self {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut browser =
            Self { driver: driver.expect("these tests need chromedriver"), session: String::new() };
        let mut lines = BufReader::new(browser.driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")))
            .unwrap();
        std::thread::spawn(move || lines.count());
        // Chromium does not start as root with its sandbox.
        let flags: Vec<_> =
            FLAGS.into_iter().chain(rustix::process::geteuid().is_root().then_some("--no-sandbox")).collect();
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        browser.session = format!("http://127.0.0.1:{port}/session");
        let made = browser.call("", &json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", made["sessionId"].as_str().unwrap());
        browser
    }

    fn try_call(&self, path: &str, arguments: &Value) -> Result<Value, String> {
        let answer = fetch("POST", &format!("{}{path}", self.session), &[], &arguments.to_string());
        let value = serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take();
        if answer.status == 200 { Ok(value) } else { Err(answer.body) }
    }

    /// An open alert box makes every call fail.
    #[track_caller]
    fn call(&self, path: &str, arguments: &Value) -> Value {
        self.try_call(path, arguments).unwrap()
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.call("/url", &json!({"url": url}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the first element that a selector finds shows some text.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let script = "return document.readyState == 'complete' && document.querySelector(arguments[0])?.textContent.includes(arguments[1])";
        eventually(&format!("{text:?} in {selector}"), || {
            match self.try_call("/execute/sync", &json!({"script": script, "args": [selector, text]})) {
                Ok(found) => found == true,
                Err(error) if error.contains("alert") => panic!("{error}"),
                // The page is being replaced.
                Err(_) => false,
            }
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        let element = self.call("/element", &json!({"using": "css selector", "value": selector}));
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("/element/{id}/click"), &json!({}));
    }

    /// A line break is the Enter key.
    pub fn press(&self, keys: &str) {
        let keys = keys.replace('\n', "\u{e007}");
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.call(
            "/actions",
            &json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()}]}),
        );
    }

    /// `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.call("/goog/cdp/execute", &json!({"cmd": "Emulation.setEmulatedMedia", "params": features}));
    }

    /// What the console has got since the last call: errors of scripts, failed requests, breaches of the policy.
    pub fn complaints(&self) -> Value {
        self.call("/se/log", &json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if self.session.contains("/session/") {
            fetch("DELETE", &self.session, &[], "");
        }
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
