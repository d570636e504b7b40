//! Links, joins, retries and the steps that steer a run.

use crate::harness::{Project, assert_has};

pub const ORDERS: &str = "
sources:
  files: {file: inbox/*.csv, delta: after, fields: {k: text, n: int}}
stores:
  orders: {like: files, key: [k], key_figures: [n]}
  totals: {type: datamart, key: [k], fields: {k: text, n: int}}
dtps:
  orders_in: {from: files, to: orders}
  totals_in: {from: orders, to: totals}
";

/// A project with these steps as chain `c`, and the data definitions above.
pub fn chain(steps: &str) -> Project {
    let project = Project::new(ORDERS);
    project.write("chains/c.yaml", format!("chains:\n  c:\n    steps:{steps}"));
    project
}

#[test]
fn a_run_prints_a_line_for_each_step() {
    let project =
        chain("\n    - load: files\n    - dtp: orders_in\n    - activate: orders\n    - dtp: totals_in");
    project.deliver("1.csv", "k,n\na,1\nb,2\n").run("c").deliver("2.csv", "k,n\na,5\nc,1\n");
    assert_has(
        &project.ok(&["run", "c"]),
        &["load_files", "2 rows: 1 new, 1 changed, 0 removed", "run 2 of c"],
    );
    assert_eq!(project.query("SELECT k, n FROM totals ORDER BY k"), ["a,5", "b,2", "c,1"]);
    assert_eq!(project.query("SELECT rows FROM sys.steps WHERE run = 2 AND step = 'load_files'"), ["2"]);
    assert_eq!(project.json(&["requests", "files"])[1]["file"], "inbox/2.csv");
    assert_has(
        &project.ok(&["query", "SELECT sum(n) AS s FROM orders", "--as-of", "1", "--json"]),
        &["\"s\":3"],
    );
}
