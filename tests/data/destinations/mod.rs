//! What reaches files and SQLite tables. PostgreSQL and Delta Lake are in the service suite.

mod files;
mod histories;
mod refusals;
mod sqlite;

use super::source;
use crate::harness::Project;

/// `src` feeds the store `s`, and the DTP `export` leads from there to the destination `out`.
fn hub(destination: &str, dtp: &str) -> Project {
    Project::new(&format!(
        "{}
connections:
  db: {{url: 'sqlite://out.db'}}
stores:
  s: {{like: src, key: [k], key_figures: [v]}}
destinations:
  out: {{{destination}}}
dtps:
  in: {{from: src, to: s}}
  export: {{from: s, to: out, {dtp}}}
chains:
  nightly:
    steps: [{{update: out}}]
  store:
    steps: [{{update: s}}]
  export:
    steps: [{{dtp: export}}]
  cleanup:
    steps: [{{cleanup: all, keep: 0s}}]
",
        source("delta: after_delete, record_mode: m")
    ))
}

impl Project {
    /// Delivers rows of `m,k,v`.
    fn change(&self, rows: &str) -> &Self {
        self.send_with("m,k,v", rows)
    }

    /// The names in `out/`, hidden ones too, in order.
    fn exported(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.path("out")).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The lines below the header of each file in `out/`, which is then taken away as a receiver would.
    fn collect(&self) -> Vec<String> {
        let take = |name: String| {
            let text = self.read(&format!("out/{name}"));
            std::fs::remove_file(self.path(&format!("out/{name}"))).unwrap();
            text.lines().skip(1).collect::<Vec<_>>().join(" ")
        };
        self.exported().into_iter().filter(|name| !name.starts_with('.')).map(take).collect()
    }

    fn sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("out.db")).unwrap()
    }

    /// The values of a query's one column, sorted, with a space between them.
    fn in_sqlite(&self, sql: &str) -> String {
        let database = self.sqlite();
        let mut query = database.prepare(sql).unwrap();
        let mut rows: Vec<String> =
            query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        rows.sort();
        rows.join(" ")
    }

    fn mirrored(&self) -> String {
        self.in_sqlite("SELECT concat(k, ',', v) FROM t")
    }
}
