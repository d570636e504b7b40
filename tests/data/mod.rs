//! What ends up in the stores.

mod activation;
mod bad_rows;
mod cleanup;
mod command_sources;
mod corrections;
mod crashes;
mod destinations;
mod editing;
mod fetching;
mod invariant;
mod load_modes;
mod odata;
mod push;
mod refusals;
mod replacing;
mod sql;
mod sqlite_sources;
mod storage;
mod stores;
mod upkeep;

use crate::harness::Project;

/// A source `src` with a key `k` and a value `v`, whose files are `inbox/*.csv`.
fn source(settings: &str) -> String {
    format!("sources:\n  src: {{file: inbox/*.csv, fields: {{k: text, v: int}}, {settings}}}\n")
}

/// `src` feeds the standard store `s`, and that the one-row mart `total`.
fn layered(source_settings: &str, store_settings: &str, dtp_settings: &str) -> Project {
    Project::new(&format!(
        "{}
stores:
  s: {{like: src, key: [k], key_figures: [v], {store_settings}}}
  total: {{type: datamart, key: [], fields: {{v: int, n: int}}}}
dtps:
  in: {{from: src, to: s, {dtp_settings}}}
  up: {{from: s, to: total, transform: {{n: 1}}}}
chains:
  nightly:
    steps: [{{load: src}}, {{dtp: in}}, {{activate: s}}, {{dtp: up}}]
  load:
    steps: [{{load: src}}]
  retry:
    steps: [{{error_dtp: in}}, {{activate: s}}, {{dtp: up}}]
  cleanup:
    steps: [{{cleanup: all, keep: 0s}}]
",
        source(source_settings)
    ))
}

impl Project {
    /// Delivers the next numbered file: the header `k,v`, then a line for each word of `rows`.
    fn send(&self, rows: &str) -> &Self {
        self.send_with("k,v", rows)
    }

    fn send_with(&self, header: &str, rows: &str) -> &Self {
        let number = std::fs::read_dir(self.path("inbox")).map_or(0, Iterator::count) + 1;
        let lines: String = rows.split_whitespace().map(|row| format!("{row}\n")).collect();
        self.deliver(&format!("{number}.csv"), format!("{header}\n{lines}"))
    }

    #[track_caller]
    fn night(&self, rows: &str) -> &Self {
        self.send(rows).run("nightly")
    }

    /// All rows of a table, sorted, with a space between them.
    fn rows(&self, table: &str) -> String {
        let mut rows = self.query(&format!("SELECT * FROM {table}"));
        rows.sort();
        rows.join(" ")
    }

    /// The change log of `s`, with a bar between its entries.
    fn log(&self) -> String {
        let images = "string_agg(concat(_mode, ':', k, '=', v), ' ' ORDER BY _record)";
        self.query(&format!("SELECT {images} FROM changelog.s GROUP BY _request ORDER BY _request"))
            .join(" | ")
    }

    fn request_ids(&self, object: &str) -> Vec<String> {
        self.query(&format!("SELECT id FROM sys.requests WHERE object = '{object}' ORDER BY id"))
    }

    fn statuses(&self, object: &str) -> String {
        self.query(&format!("SELECT status FROM sys.requests WHERE object = '{object}' ORDER BY id"))
            .join(" ")
    }

    /// Runs a command that must succeed, and gives all that it prints.
    #[track_caller]
    fn does(&self, command: &str) -> String {
        self.ends_with(0, command)
    }

    #[track_caller]
    fn refuses(&self, command: &str) -> String {
        self.ends_with(1, command)
    }

    #[track_caller]
    fn ends_with(&self, status: i32, command: &str) -> String {
        let output = self.call(&command.split(' ').collect::<Vec<_>>());
        let printed = output.stdout + &output.stderr;
        assert_eq!(output.status, Some(status), "{command}:\n{printed}");
        printed
    }

    #[track_caller]
    fn redefine(&self, old: &str, new: &str) -> &Self {
        self.edit("deltachain.yaml", old, new)
    }

    fn backup(&self) -> Self {
        let copy = Self::new("");
        std::fs::remove_file(copy.path("deltachain.yaml")).unwrap();
        self.does(&format!("backup {}", copy.path("").display()));
        copy
    }

    fn data_files(&self) -> Vec<std::path::PathBuf> {
        std::fs::read_dir(self.path(".deltachain/data")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

/// `count` rows whose keys start at `first`.
fn many(first: usize, count: usize) -> String {
    (first..first + count).map(|key| format!("k{key},1 ")).collect()
}
