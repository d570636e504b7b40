//! A scheduler and its executors on loopback, as processes of the real binary.

use std::{fmt::Write, sync::mpsc::channel};

use rustix::process::Signal;

use super::s3::{Fate, Folder, Relay};
use crate::harness::{Process, Project, assert_has};

pub struct Cluster {
    /// Dropped before the scheduler.
    executors: Vec<Process>,
    scheduler: Option<Process>,
    address: String,
}

impl Cluster {
    pub fn new(executors: usize) -> Self {
        let mut cluster = Self { executors: Vec::new(), scheduler: None, address: "127.0.0.1:0".to_owned() };
        cluster.start_scheduler();
        (0..executors).for_each(|_| cluster.add_executor(&Project::empty()));
        cluster
    }

    fn start_scheduler(&mut self) {
        let scheduler = Project::empty().spawn(&["cluster", "scheduler", "--bind", &self.address]);
        self.address = scheduler.logs("scheduler ready").rsplit('=').next().unwrap().to_owned();
        self.scheduler = Some(scheduler);
    }

    fn add_executor(&mut self, machine: &Project) {
        let executor = machine.spawn(&["cluster", "executor", "--scheduler", &self.address, "--cores", "1"]);
        executor.logs("executor ready");
        self.executors.push(executor);
    }

    /// With `min_rows: 0`, so that it gets all work.
    pub fn setting(&self) -> String {
        format!("cluster: {{scheduler: '{}', min_rows: 0}}\n", self.address)
    }
}

/// Sums, in which a row that is lost or doubled shows.
const BALANCES: &str = "
sources:
  moves: {file: inbox/*.csv, delta: additive, fields: {k: int, v: int}}
stores:
  balances: {like: moves, key: [k], key_figures: [v]}
dtps:
  book: {from: moves, to: balances, update: {v: sum}}
chains:
  fetch: {steps: [{load: moves}, {dtp: book}]}
  activate: {steps: [{activate: balances}]}
";
const TOTALS: &str = "SELECT count(*), sum(v), min(v), max(v) FROM balances";

fn fetch(project: &Project, name: &str, keys: u32, value: u32) {
    let rows = (0..keys).fold("k,v\n".to_owned(), |mut rows, key| {
        writeln!(rows, "{key},{value}").unwrap();
        rows
    });
    project.deliver(name, rows).run("fetch");
}

fn balances(settings: &str, keys: u32) -> Project {
    let project = Project::new(BALANCES);
    project.write("chains/scale.yaml", settings);
    fetch(&project, "1.csv", keys, 1);
    project
}

#[test]
#[ignore = "needs an S3 server"]
fn an_executor_is_killed_in_the_middle_of_an_activation() {
    let (mut cluster, relay) = (Cluster::new(1), Relay::new());
    let doomed = relay.before(Project::empty());
    cluster.add_executor(&doomed);
    let project =
        balances(&format!("storage: {{url: {}}}\n{}", Folder::new().url, cluster.setting()), 400_000);
    fetch(project.run("activate"), "2.csv", 400_000, 2);

    // It dies with a file of its results in the bucket.
    let (written, has_written) = channel();
    relay.rule(move |request| match request.starts_with("PUT") {
        true => written.send(()).map_or(Fate::Cut, |()| Fate::CutAnswer),
        false => Fate::Pass,
    });
    let run = project.spawn(&["run", "activate"]);
    has_written.recv().unwrap();
    cluster.executors.pop().unwrap().stop(Signal::KILL);
    assert_eq!(run.wait(), Some(0));

    assert_eq!(project.query(TOTALS), ["400000,1200000,3,3"]);
    let log =
        project.query("SELECT _mode, count(*), sum(v) FROM changelog.balances GROUP BY 1 ORDER BY 2, 3");
    assert_eq!(log[..2], ["X,400000,-400000", "N,400000,400000"]);
    assert!(log[2].ends_with(",400000,1200000") && log.len() == 3, "{log:?}");
    project.ok(&["verify"]);
}

#[test]
#[ignore = "needs an S3 server"]
fn a_lost_scheduler_fails_the_step_and_a_repair_is_exact() {
    let (mut cluster, relay) = (Cluster::new(0), Relay::new());
    cluster.add_executor(&relay.before(Project::empty()));
    let project = balances(&format!("storage: {{url: {}}}\n{}", Folder::new().url, cluster.setting()), 10);
    fetch(project.run("activate"), "2.csv", 10, 2);

    let mut scheduler = cluster.scheduler.take();
    relay.rule(move |_| {
        scheduler.take().map_or(Fate::Pass, |scheduler| {
            scheduler.stop(Signal::KILL);
            Fate::Pass
        })
    });
    assert_has(&project.fails(1, &["run", "activate"]), &["scheduler at 127.0.0.1:", "does not answer"]);

    // The executor finds the new scheduler by itself.
    cluster.start_scheduler();
    assert_eq!(project.query(TOTALS), ["10,10,1,1"]);
    project.ok(&["repair", "last"]);
    assert_eq!(project.query(TOTALS), ["10,30,3,3"]);
}

#[test]
#[ignore = "needs the servers"]
fn small_work_stays_here_and_large_work_needs_an_executor() {
    let mut cluster = Cluster::new(0);
    let project = balances(&format!("cluster: {{scheduler: '{}'}}", cluster.address), 49_999);
    assert_eq!(project.run("activate").query(TOTALS), ["49999,49999,1,1"]);
    fetch(&project, "2.csv", 50_000, 2);
    assert_has(&project.fails(1, &["run", "activate"]), &["has no executor", "deltachain cluster executor"]);

    cluster.add_executor(&Project::empty());
    assert_has(&project.ok(&["repair", "last"]), &["1 unit of work ran on the cluster"]);
    assert_eq!(project.query(TOTALS), ["50000,149999,2,3"]);
    assert_eq!(cluster.executors.pop().unwrap().stop(Signal::TERM), Some(0));
}

#[test]
#[ignore = "needs the servers"]
fn an_executor_that_was_taken_for_lost_comes_back() {
    let cluster = Cluster::new(1);
    let (executor, project) = (&cluster.executors[0], balances(&cluster.setting(), 10));
    executor.signal(Signal::STOP);
    cluster.scheduler.as_ref().unwrap().logs("heartbeat timed out");
    executor.signal(Signal::CONT);
    executor.logs("executor ready");
    assert_eq!(project.run("activate").query(TOTALS), ["10,10,1,1"]);
}

#[test]
#[ignore = "needs an S3 server"]
fn an_executor_with_the_wrong_keys_is_named() {
    let mut cluster = Cluster::new(0);
    cluster.add_executor(&Project::empty().with_env("AWS_SECRET_ACCESS_KEY", "hunter22"));
    let project = balances(&format!("storage: {{url: {}}}\n{}", Folder::new().url, cluster.setting()), 10);
    assert_has(&project.fails(1, &["run", "activate"]), &["on the executor ", "refuses the keys"]);
}

#[test]
#[ignore = "needs an S3 server"]
fn no_key_is_in_what_the_scheduler_is_sent() {
    let cluster = Cluster::new(1);
    let (tap, folder) = (Relay::to(&cluster.address), Folder::new());
    let scheduler = tap.endpoint.replace("http://", "");
    let project = balances(
        &format!("storage: {{url: {}}}\ncluster: {{scheduler: '{scheduler}', min_rows: 0}}", folder.url),
        10,
    );
    assert_eq!(project.run("activate").query(TOTALS), ["10,10,1,1"]);
    let sent = String::from_utf8_lossy(&tap.sent()).into_owned();
    assert_has(&sent, &[folder.url.rsplit('/').next().unwrap(), "deltachain perform", "deltachain scan"]);
    for key in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        assert!(!sent.contains(&std::env::var(key).unwrap()));
    }
}

const ORDERS: &str = "
sources:
  src:
    file: inbox/*.csv
    delta: after_delete
    record_mode: mode
    fields: {k: int, name: text, day: date, amount: 'decimal(15,2)', big: int}
stores:
  s: {like: src, key: [k], key_figures: [amount]}
  t: {like: s, key: [k], fields: {half: int, tag: text, at: timestamp}}
dtps:
  in: {from: src, to: s}
  on:
    from: s
    to: t
    mode: full
    errors: stack_green
    check: [k % 50000 <> 7]
    transform: {half: '1000 / (k - 299999)', tag: 'concat(name, ${params.tag})', at: now()}
chains:
  nightly:
    params: {tag: \"'); --\"}
    steps: [{load: src}, {dtp: in}, {activate: s}]
  onward:
    params: {tag: \"'); --\"}
    steps: [{dtp: on}, {activate: t}]
";

/// 300,000 orders, of which a second night deletes some and changes others.
fn orders(settings: &str) -> Project {
    let row = |k: u64, mode: &str, cents: u64| {
        let name =
            if k.is_multiple_of(11) { String::new() } else { format!("a rather long name {}", k % 97) };
        format!(
            "{k},{name},2026-{:02}-{:02},{}.{:02},{},{mode}\n",
            k % 12 + 1,
            k % 28 + 1,
            cents / 100,
            cents % 100,
            i64::MAX / 100_000
        )
    };
    let (project, header) =
        (Project::new(&format!("{ORDERS}{settings}")), "k,name,day,amount,big,mode\n".to_owned());
    project.deliver(
        "1.csv",
        header.clone() + &(0..300_000).map(|k| row(k, "", k * 7 % 10_007)).collect::<String>(),
    );
    let changes = (0..300_000).step_by(10).map(|k| row(k, if k % 20 == 0 { "D" } else { "" }, 1));
    project.run("nightly").deliver("2.csv", header + &changes.collect::<String>()).run("nightly");
    project
}

#[test]
#[ignore = "needs the servers"]
fn queries_and_transformations_give_what_they_give_on_one_machine() {
    let cluster = Cluster::new(2);
    let (here, there) =
        (orders(""), orders(&cluster.setting()).with_env("DELTACHAIN_LOG", "deltachain_cluster=debug"));
    assert_has(&there.ok(&["run", "onward"]), &["2 units of work ran on the cluster"]);
    here.run("onward");
    let spread = [
        "SELECT count(k), sum(amount), min(name), avg(amount), count(DISTINCT name) FROM s",
        "SELECT count(k) FROM s WHERE k % 20 = 0",
        "SELECT * FROM s WHERE k = 31",
        "SELECT name, k FROM s WHERE k % 3 = 0 ORDER BY name, k",
        "SELECT date_trunc('month', day), name, sum(amount * 2 - 1) FROM s GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT k, amount FROM s ORDER BY amount DESC, k LIMIT 20 OFFSET 5",
        "SELECT a.k, b.name FROM s a FULL JOIN s b ON a.k = b.k + 1 WHERE b.k IS NULL ORDER BY 1 LIMIT 50",
        "SELECT count(*) FROM s a JOIN s b ON b.k = a.k",
        "SELECT count(*) FROM s a WHERE NOT EXISTS (SELECT 1 FROM s b WHERE b.k = a.k + 1)",
        "SELECT name, max(r) FROM (SELECT name, sum(amount) OVER (PARTITION BY name ORDER BY k) r FROM s) GROUP BY 1 ORDER BY 1",
        "SELECT count(*), sum(k) FROM (SELECT max(k) k FROM s UNION ALL SELECT k FROM s WHERE k < 3)",
        "SELECT _mode, count(*), sum(amount), max(_record) FROM changelog.s GROUP BY 1 ORDER BY 1",
        "SELECT count(k), sum(half), min(tag), max(tag), count(DISTINCT at) FROM t",
    ];
    let others = [
        "SELECT rank() OVER (PARTITION BY m ORDER BY k), sum(k) OVER (PARTITION BY m) FROM (SELECT max(k) m FROM s) a \
         JOIN (SELECT min(k) k FROM s) b ON a.m > b.k",
        "SELECT max(k) FROM s UNION ALL SELECT min(k) FROM s UNION ALL SELECT k FROM s WHERE k < 3 ORDER BY 1",
        "SELECT count(*) FROM s WHERE amount > (SELECT avg(amount) FROM s)",
        "SELECT count(*) FROM s WHERE k NOT IN (SELECT k + 1 FROM s)",
        "SELECT v.x, count(s.k) FROM (VALUES (-1), (5), (299990)) v(x) LEFT JOIN s ON s.k < v.x GROUP BY 1 ORDER BY 1",
        "SELECT count(*) FROM s, (VALUES (1), (2)) v(x) WHERE k + x > 7",
        "SELECT count(*) FROM (SELECT k FROM s LIMIT 70000)",
        "WITH RECURSIVE n(i) AS (SELECT min(k) FROM s UNION ALL SELECT i + 1 FROM n WHERE i < 4) SELECT sum(i) FROM n",
        "SELECT count(*), max(value) FROM generate_series(1, 100) JOIN s ON k = value",
        "SELECT * FROM errors.\"on\" ORDER BY k",
    ];
    for sql in spread.iter().chain(&others) {
        let [near, far] = [&here, &there].map(|project| project.call(&["query", sql, "--format", "csv"]));
        assert_eq!((far.status, &far.stdout), (Some(0), &near.stdout), "{sql}\n{}", far.stderr);
        assert!(others.contains(sql) || far.stderr.contains("job submitted"), "{sql}\n{}", far.stderr);
    }
    let hangs_the_scheduler =
        there.call(&["query", "SELECT sum(k) FROM (SELECT 1 k UNION ALL SELECT k FROM s)"]);
    assert_has(&hangs_the_scheduler.stderr, &["a query stays here"]);
    for sql in [
        "SELECT sum(big) FROM s",
        "SELECT max(big * (k % 2 * 999999)) FROM s",
        "SELECT max(1 / (k - 1)) FROM s",
    ] {
        let (near, far) = (here.fails(1, &["query", sql]), there.fails(1, &["query", sql]));
        assert_has(&far, &["job submitted", &near]);
    }
}
