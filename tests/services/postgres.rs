//! A database of its own for each test, on the throwaway cluster that `.ci/services` has started.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdout, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use crate::harness::Project;

/// That of the superuser, `tester`.
pub const PASSWORD: &str = "correct-horse";

pub struct Database {
    pub name: String,
}

fn setting(name: &str) -> String {
    std::env::var(name).expect("these tests need the cluster that .ci/services starts")
}

impl Database {
    /// A new database in which `sql` has run.
    #[track_caller]
    pub fn new(sql: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        Self { name: "postgres".into() }.sql(&format!("CREATE DATABASE {name}"));
        let database = Self { name };
        database.sql(sql);
        database
    }

    pub fn port() -> String {
        setting("TEST_POSTGRES_PORT")
    }

    /// A file of the cluster's folder, such as `ca.crt`.
    pub fn file(name: &str) -> String {
        format!("{}/{name}", setting("TEST_POSTGRES_FOLDER"))
    }

    pub fn url(&self) -> String {
        format!("postgres://tester:{PASSWORD}@127.0.0.1:{}/{}", Self::port(), self.name)
    }

    /// A project with this YAML, and with this database as its connection `db`.
    pub fn project(&self, yaml: &str) -> Project {
        Project::new(&format!("connections:\n  db:\n    url: {}\n{yaml}", self.url()))
    }

    /// One of PostgreSQL's programs, such as `pgbench`, aimed at this database.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(format!("{}/{name}", setting("TEST_POSTGRES_BIN")));
        command.env("PGHOST", "127.0.0.1").env("PGPORT", Self::port()).env("PGDATABASE", &self.name);
        command.env("PGUSER", "tester").env("PGPASSWORD", PASSWORD).env("PGCLIENTENCODING", "UTF8");
        command
    }

    fn psql(&self) -> Command {
        let mut psql = self.program("psql");
        psql.args(["--no-psqlrc", "--quiet", "--csv", "--tuples-only", "--set=ON_ERROR_STOP=1"]);
        psql
    }

    /// Runs statements, which must succeed, as one transaction. Returns their rows as lines of CSV.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        let output = self.psql().args(["--command", sql]).output().unwrap();
        assert!(output.status.success(), "{sql}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
    }

    /// Runs statements in a transaction that stays open.
    #[track_caller]
    pub fn begin(&self, sql: &str) -> Transaction {
        let mut psql = self.psql().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut transaction = Transaction { answers: BufReader::new(psql.stdout.take().unwrap()), psql };
        transaction.sql(&format!("BEGIN; {sql}"));
        transaction
    }
}

/// Dropping it rolls it back.
pub struct Transaction {
    psql: Child,
    answers: BufReader<ChildStdout>,
}

impl Transaction {
    #[track_caller]
    pub fn sql(&mut self, sql: &str) {
        writeln!(self.psql.stdin.as_ref().unwrap(), "{sql};\n\\echo done").unwrap();
        assert!(self.answers.by_ref().lines().any(|line| line.unwrap() == "done"), "{sql} failed");
    }

    #[track_caller]
    pub fn commit(mut self) {
        self.sql("COMMIT");
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        drop(self.psql.stdin.take());
        let _ = self.psql.wait();
    }
}
