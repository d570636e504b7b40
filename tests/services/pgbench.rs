//! `kill -9` at random moments while pgbench writes. `KILLS=1000` sets how many.

use std::{
    process::{Child, Stdio},
    time::Duration,
};

use rand::{Rng, SeedableRng, rngs::StdRng};

use super::postgres::Database;
use crate::harness::eventually;

const TABLES: &str = "
    CREATE TABLE accounts (id int PRIMARY KEY, balance int, note text);
    INSERT INTO accounts SELECT id, 0, md5(id::text) FROM generate_series(1, 2000) id;
    CREATE TABLE payments (id serial PRIMARY KEY, amount int);
    CREATE TABLE visits (id serial PRIMARY KEY, amount int, at timestamptz DEFAULT now());
    ALTER TABLE payments REPLICA IDENTITY FULL";

/// Inserts, updates, deletions and key changes, in transactions that overlap.
const WRITER: &str = r"
\set id random(1, 2000)
\set amount random(-50, 50)
BEGIN;
INSERT INTO payments (amount) VALUES (:amount);
INSERT INTO visits (amount) VALUES (:amount);
SELECT pg_advisory_xact_lock(:id);
INSERT INTO accounts VALUES (:id, :amount) ON CONFLICT (id) DO UPDATE SET balance = accounts.balance + :amount;
\if :amount > 40
DELETE FROM accounts WHERE id = -:id;
UPDATE accounts SET id = -id WHERE id = :id;
\elif :amount < -40
DELETE FROM accounts WHERE id = :id;
\sleep 30 ms
\endif
COMMIT;
";

/// The sums would show a row that came twice, which a keyed store hides.
const PROJECT: &str = "
sources:
  account_changes: {connection: db, table: accounts, cdc: true}
  payments: {connection: db, table: payments, cdc: true, delta: before_after, key_figures: [amount]}
  visits: {connection: db, table: visits, delta: new, delta_field: at}
stores:
  accounts: {like: account_changes, key: [id]}
  paid: {type: datamart, key: [], fields: {amount: int, n: int}}
  visited: {type: datamart, key: [], fields: {amount: int, n: int}}
destinations:
  mirror: {connection: db, table: mirror}
dtps:
  accounts_in: {from: account_changes, to: accounts}
  mirror_out: {from: accounts, to: mirror}
  payments_in: {from: payments, to: paid, transform: {n: 1}}
  visits_in: {from: visits, to: visited, transform: {n: 1}}
chains:
  nightly:
    steps: [{update: mirror}, {update: paid, after: []}, {update: visited, after: []}]
";

/// Dropping it ends it.
struct Writers(Child);

impl Drop for Writers {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_and_its_mirror_end_equal_to_the_source() {
    let wanted: usize = std::env::var("KILLS").map_or(20, |kills| kills.parse().unwrap());
    let database = Database::new(TABLES);
    let project = database.project(PROJECT);
    let mut pgbench = database.program("pgbench");
    pgbench.stdout(Stdio::null()).args(["--no-vacuum", "--client=4", "--rate=300", "--time=86400", "--file"]);
    let mut writers =
        Writers(pgbench.arg(project.write("writer.sql", WRITER).path("writer.sql")).spawn().unwrap());
    eventually("pgbench writes", || database.sql("SELECT count(*) > 0 FROM payments") == ["t"]);

    let calm = database.project(&PROJECT.replace("table: mirror", "table: other"));
    calm.run("nightly");
    // It follows the length of a run, to spread the kills over one. Nothing is asserted about it.
    let mut span = Duration::from_secs(1);
    let (mut random, mut kills) = (StdRng::seed_from_u64(7), 0);
    while kills < wanted {
        let mut run = project.command(&["run", "nightly"]).stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(span.mul_f64(random.random()));
        run.kill().unwrap();
        let ended = run.wait_with_output().unwrap();
        assert!(matches!(ended.status.code(), None | Some(0)), "{}", String::from_utf8_lossy(&ended.stderr));
        let was_killed = ended.status.code().is_none();
        kills += usize::from(was_killed);
        span = span.mul_f64(if was_killed { 1.1 } else { 0.6 });
    }
    assert_eq!(writers.0.try_wait().unwrap(), None, "pgbench has failed");
    drop(writers);
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pgbench'";
    eventually("pgbench's sessions end", || database.sql(sessions) == ["0"]);

    let source = database.sql("SELECT * FROM accounts ORDER BY id");
    for (project, mirror) in [(&project, "mirror"), (&calm, "other")] {
        assert_eq!(project.run("nightly").query("SELECT * FROM accounts ORDER BY id"), source);
        assert_eq!(database.sql(&format!("SELECT id, balance, note FROM {mirror} ORDER BY id")), source);
        for (sum, table) in [("paid", "payments"), ("visited", "visits")] {
            let expected = database.sql(&format!("SELECT sum(amount), count(*) FROM {table}"));
            assert_eq!(project.query(&format!("SELECT amount, n FROM {sum}")), expected, "{table}");
        }
        project.ok(&["verify"]);
    }
}
