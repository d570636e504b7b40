//! The monitor over HTTP: who gets in, what its pages hold, and what its forms do.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use ureq::{Agent, http::Request};

use crate::{
    flow::{ORDERS, chain},
    harness::{Process, Project, assert_has, eventually},
};

pub const SCRIPT: &str = "<script>alert(1)</script>";

pub struct Monitor {
    /// Without a slash at its end.
    pub base: String,
    pub token: String,
    pub daemon: Process,
}

pub struct Answer {
    pub status: u16,
    pub cookie: String,
    pub location: String,
    pub body: String,
}

/// One request to a server on loopback.
pub fn fetch(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let agent: Agent =
        Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false).build().into();
    let request = Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = match method {
        "POST" => agent.run(request.body(body).unwrap()),
        _ => agent.run(request.body(()).unwrap()),
    };
    let (head, mut body) = response.unwrap().into_parts();
    let header = |name| head.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
    let cookie = header("set-cookie").split(';').next().unwrap().to_owned();
    Answer {
        status: head.status.as_u16(),
        cookie,
        location: header("location"),
        body: body.read_to_string().unwrap(),
    }
}

impl Monitor {
    pub fn of(project: &Project) -> Self {
        let daemon =
            project.spawn(&["daemon", "--grace", "100ms", "--http", "0", "--http-host", "loads.example"]);
        let logged = daemon.logs("monitor at");
        daemon.logs("daemon ready");
        let link = project.json(&["status"])["monitor"].as_str().unwrap().to_owned();
        let (base, token) = link.split_once("/?token=").unwrap();
        assert!(base.starts_with("http://127.0.0.1:") && !logged.contains(token), "{logged}");
        Self { base: base.to_owned(), token: token.to_owned(), daemon }
    }

    fn send(&self, request: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let (method, path) = request.split_once(' ').unwrap();
        fetch(method, &format!("{}{path}", self.base), headers, body)
    }

    fn signed(&self, request: &str, body: &str) -> Answer {
        self.send(request, &[("authorization", &format!("Bearer {}", self.token))], body)
    }

    #[track_caller]
    fn page(&self, path: &str) -> String {
        let answer = self.signed(&format!("GET {path}"), "");
        assert_eq!(answer.status, 200, "{}", answer.body);
        answer.body
    }

    /// A page without its tags.
    #[track_caller]
    fn text(&self, path: &str) -> String {
        words(&self.page(path))
    }

    fn preview(&self, action: &str, form: &str) -> String {
        words(&self.signed(&format!("POST /actions/{action}"), form).body)
    }

    /// Sends a form as its preview's button would. Its fields must be in alphabetical order.
    fn confirm(&self, action: &str, form: &str) -> Answer {
        self.signed(&format!("POST /actions/{action}"), &confirmed(form))
    }
}

fn confirmed(form: &str) -> String {
    format!("{form}&{}", serde_urlencoded::to_string([("confirm", form)]).unwrap())
}

fn words(html: &str) -> String {
    let texts = html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn await_status(project: &Project, run: &str, status: &str) {
    eventually(status, || project.json(&["show", run])["status"] == status);
}

#[test]
fn without_the_token_nothing_is_seen_or_changed() {
    let project = chain("\n    - {id: secret_step, command: echo secret}");
    let monitor = Monitor::of(project.run("c"));
    assert_has(&project.ok(&["status"]), &[&format!("monitor: {}/?token={}", monitor.base, monitor.token)]);
    let door = monitor.send("GET /", &[], "");
    assert!(door.status == 200 && door.body.contains("Sign in") && !door.body.contains("/chains/"));

    let wrong = "0".repeat(64);
    let (bearer, cookie) = (format!("Bearer {wrong}"), format!("deltachain-{}={wrong}", &monitor.base[17..]));
    for headers in
        [&[][..], &[("authorization", bearer.as_str())], &[("cookie", &cookie), ("origin", &monitor.base)]]
    {
        let pages = "/?token= /runs /runs/1 /runs/1/log /chains/c /flow /objects/orders /dtps/orders_in /metrics /health /x";
        for path in pages.split(' ') {
            let answer = monitor.send(&format!("GET {path}"), headers, "");
            assert!(
                answer.status == 401 && !answer.body.contains("secret") && answer.cookie.is_empty(),
                "{path}"
            );
        }
        for (action, subject) in [("run", "c"), ("pause", "c"), ("undo", "1")] {
            let form = confirmed(&format!("subject={subject}"));
            assert_eq!(monitor.send(&format!("POST /actions/{action}"), headers, &form).status, 401);
        }
    }
    assert_eq!(
        project.query("SELECT count(*) FROM sys.runs UNION ALL SELECT count(*) FROM sys.audit ORDER BY 1"),
        ["0", "1"]
    );
}

#[test]
fn only_its_own_names_and_pages_are_answered() {
    let project = chain("\n    - noop: true");
    let monitor = Monitor::of(&project);
    let cookie = monitor.send(&format!("GET /?token={}", monitor.token), &[], "").cookie;
    let status = |request, header| {
        monitor.send(request, &[("cookie", &cookie), header], &confirmed("subject=c")).status
    };
    for (host, expected) in [
        ("localhost:1", 200),
        ("[::1]", 200),
        ("Loads.example", 200),
        ("other.example", 403),
        ("localhost.example", 403),
    ] {
        assert_eq!(status("GET /flow", ("host", host)), expected, "{host}");
    }
    for header in [
        ("origin", "http://other.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("accept", "*/*"),
    ] {
        assert_eq!(status("POST /actions/run", header), 403, "{header:?}");
    }
    assert_eq!(status("GET /actions/run?subject=c", ("origin", &monitor.base)), 405);
    assert_eq!(project.json(&["history"]), serde_json::json!([]));
    assert_eq!(status("POST /actions/run", ("origin", &monitor.base)), 303);

    for (next, expected) in
        [("/runs/1", "/runs/1"), ("//other.example", "/"), ("/%5Cother.example", "/"), ("/%09/x", "/")]
    {
        let answer = monitor.send("POST /sign-in", &[], &format!("token={}&next={next}", monitor.token));
        assert_eq!((answer.location.as_str(), &answer.cookie), (expected, &cookie));
    }
    assert_eq!(monitor.send("POST /sign-in", &[], "token=guess").status, 401);
}

#[test]
fn the_token_is_private_and_outlives_a_restart_unless_it_was_exposed() {
    let project = Project::new("");
    let token = || {
        let monitor = Monitor::of(&project);
        let taken = format!("127.0.0.1:{}", &monitor.base[17..]);
        assert_has(&Project::new("").fails(1, &["daemon", "--http", &taken]), &["cannot listen on"]);
        monitor.daemon.stop(Signal::TERM);
        monitor.token
    };
    let (first, file) = (token(), project.path(".deltachain/monitor.token"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(token(), first);
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o644)).unwrap();
    assert_ne!(token(), first);
}

/// A project that has the script in a step's id, a log, an error, a file's name and a bad row.
pub fn project_full_of_markup() -> Project {
    let project = Project::new(&ORDERS.replace("to: orders}", "to: orders, errors: stack_green}"));
    let steps = format!("[update: totals, {{id: '{SCRIPT}', command: \"echo '{SCRIPT}'; exit 1\"}}]");
    project.write("chains/c.yaml", format!("chains: {{c: {{description: '{SCRIPT}', steps: {steps}}}}}"));
    project.deliver("<script>.csv", format!("k,n\na,1\nb,{SCRIPT}\n")).fails(1, &["run", "c"]);
    project
}

#[test]
fn markup_stays_text() {
    let project = project_full_of_markup();
    let monitor = Monitor::of(&project);
    let pages = ["/", "/runs", "/runs/1", "/chains/c", "/objects/files", "/dtps/orders_in"]
        .map(|path| monitor.page(path));
    let others = [
        ("POST /actions/run", "subject=c"),
        ("POST /actions/repair", "subject=1"),
        ("GET /chains/%3Cscript%3E", ""),
    ];
    for page in pages.into_iter().chain(others.map(|(request, form)| monitor.signed(request, form).body)) {
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script>"), "{page}");
    }
    assert_has(&monitor.page("/runs/1/log"), &[&format!("{SCRIPT}: {SCRIPT}\n")]);
}

#[test]
fn the_flow_counts_waiting_rows_and_requests_lead_to_their_steps() {
    let project = chain("\n    - load: files\n    - dtp: orders_in\n    - activate: orders");
    project.deliver("1.csv", "k,n\na,1\nb,2\nc,3\n").run("c");
    let monitor = Monitor::of(&project);
    assert_has(
        &monitor.text("/flow"),
        &["orders_in ✓ up to date files orders 0 0", "totals_in ► rows wait orders totals 3 0"],
    );
    assert_has(&monitor.page("/objects/orders"), &["/runs/1?step=dtp_orders_in", "Time of its step"]);
    assert_has(&monitor.text("/objects/files"), &["1 ✓ green delta 3", "inbox/1.csv"]);
    assert_eq!(project.json(&["flow", "totals"])["dtps"][0]["waiting"], 3);
    for path in ["/runs/2", "/runs/x", "/chains/x", "/objects/x", "/dtps/x", "/x"] {
        assert_eq!(monitor.signed(&format!("GET {path}"), "").status, 404, "{path}");
    }
    for path in ["/runs?before=%3Cb%3E", "/runs/x/log", "/objects/files?before=x", "/chains/%ff"] {
        let answer = monitor.signed(&format!("GET {path}"), "");
        assert_eq!(answer.status, 400, "{path}");
        assert_has(&answer.body, &["<h1>That did not work</h1>"]);
    }
}

#[test]
fn the_timeline_of_a_repaired_run_leaves_out_the_wait() {
    let project = chain("\n    - noop: true\n    - command: test -e mended");
    project.fails(1, &["run", "c"]);
    let history = rusqlite::Connection::open(project.path(".deltachain/history.db")).unwrap();
    for table in ["runs", "steps"] {
        let times = "started = '2020-01-01 01:00:00+00:00', ended = '2020-01-01 03:00:00+00:00'";
        history.execute(&format!("UPDATE {table} SET {times}"), []).unwrap();
    }
    project.write("mended", "").ok(&["repair", "1"]);
    assert_has(&Monitor::of(&project).text("/runs/1"), &["Rows Time 0ms 1h"]);
}

#[test]
fn the_flow_ends_in_destinations() {
    let project = chain("\n    - update: totals\n    - dtp: sent");
    project.write(
        "chains/out.yaml",
        "destinations: {report: {file: out.csv}}\ndtps: {sent: {from: totals, to: report, mode: full}}",
    );
    let monitor = Monitor::of(project.deliver("1.csv", "k,n\na,1\n").run("c"));
    assert!(project.json(&["flow", "sent"])["dtps"][0]["waiting"].is_null());
    assert_has(&monitor.text("/flow"), &["report destination 1", "sent ○ full totals report"]);
    assert_has(&monitor.page("/objects/report"), &["/runs/1?step=dtp_sent"]);
    // Six steps in a line, although the one that closes `update` follows all four before it.
    assert_eq!(monitor.page("/runs/1").matches("class=\"arrow").count(), 5);
    assert_has(&monitor.text("/dtps/sent"), &["To report"]);
}

#[test]
fn the_history_comes_a_page_at_a_time_and_the_overview_counts_one_day() {
    let project = chain("\n    - command: test ${date} != 2027-01-05");
    project.fails(1, &["backfill", "c", "--from", "2027-01-01", "--to", "2027-03-11"]);
    let history = rusqlite::Connection::open(project.path(".deltachain/history.db")).unwrap();
    history.execute("UPDATE runs SET created = '2020-01-01 00:00:00+00:00' WHERE id <= 3", []).unwrap();
    let monitor = Monitor::of(&project);
    assert_has(&monitor.text("/"), &["Nothing needs attention", "66 ✓ success 1 ✕ failed"]);
    let runs = |path| {
        monitor.text(path).split(' ').filter(|word| word.starts_with('#')).collect::<Vec<_>>().join("")
    };
    assert_has(&monitor.page("/runs"), &["/runs?before=11"]);
    assert_eq!([runs("/runs?before=3"), runs("/runs?chain=C&status=failed")], ["#2#1", "#5"]);
}

#[test]
fn a_run_is_started_cancelled_repaired_and_undone_each_after_its_preview() {
    let project =
        chain("\n    - update: totals\n    - {id: gate, wait: {event: go}}\n    - {id: last, noop: true}");
    project.deliver("1.csv", "k,n\na,1\n");
    let monitor = Monitor::of(&project);
    assert_has(
        &monitor.preview("run", "date=2027-01-31&subject=c"),
        &["business date 2027-01-31", "load_files"],
    );
    let edited = format!("date=2027-02-01&{}", confirmed("subject=c"));
    assert_has(&monitor.preview("run", &edited), &["nothing was done", "2027-02-01"]);
    assert_eq!(monitor.confirm("run", "date=2027-01-31&subject=c").location, "/runs/1");

    eventually("the gate is reached", || project.steps("1").contains("gate running"));
    assert_has(&monitor.preview("cancel", "subject=1"), &["gate ► running", "Will not start: 1 step"]);
    await_status(&project, "1", "running");
    monitor.confirm("cancel", "subject=1");
    assert_has(&monitor.preview("repair", "skip=gate&subject=1"), &["gate is left out", "last runs"]);
    assert_has(&project.ok(&["repair", "1", "--dry-run"]), &["runs again", "stays done"]);
    assert_has(&project.steps("1"), &["gate cancelled"]);
    monitor.confirm("repair", "skip=gate&subject=1");
    await_status(&project, "1", "success");

    assert_has(&monitor.preview("undo", "subject=1"), &["inbox/1.csv"]);
    assert_eq!(project.query("SELECT k FROM totals"), ["a"]);
    assert_has(&words(&monitor.confirm("undo", "subject=1").body), &["Undo run 1: done"]);
    assert_eq!(project.query("SELECT count(*) FROM totals"), ["0"]);
    assert_has(&monitor.text("/runs/1"), &["undone"]);
    assert_eq!(
        project.query("SELECT who, command FROM sys.audit ORDER BY id"),
        ["monitor,cancel 1", "monitor,repair 1 --skip gate", "monitor,undo 1"]
    );
}

#[test]
fn a_chain_is_paused_and_a_red_request_released_each_after_its_preview() {
    let project = Project::new(&ORDERS.replace("to: orders}", "to: orders, errors: stack_red}"));
    project.write("chains/c.yaml", "chains: {c: {schedule: '0 0 29 2 *', steps: [update: orders]}}");
    project.deliver("1.csv", "k,n\na,1\nb,x\n").fails(1, &["run", "c"]);
    let monitor = Monitor::of(&project);
    assert_has(&monitor.text("/"), &["1 thing needs attention", "is red"]);
    assert_has(&monitor.text("/dtps/orders_in"), &["1 row", "`x` is not a whole number"]);

    let state = || {
        (
            project.json(&["status"])["chains"][0]["paused"].clone(),
            project.json(&["requests", "orders"])[0]["status"].clone(),
        )
    };
    assert_has(&monitor.preview("pause", "subject=c"), &["would get no run", "-02-29 00:00"]);
    assert_has(&monitor.preview("release", "subject=2"), &["released request 2"]);
    assert_eq!(state(), (false.into(), "red".into()));
    monitor.confirm("pause", "subject=c");
    monitor.confirm("release", "subject=2");
    assert_eq!(state(), (true.into(), "green".into()));
    monitor.confirm("resume", "subject=c");
    assert_eq!(state().0, false);
}
