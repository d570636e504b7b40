//! `init` from PostgreSQL.

use std::os::unix::fs::PermissionsExt;

use super::postgres::{Database, PASSWORD};
use crate::harness::{Project, assert_has};

#[test]
#[ignore = "needs PostgreSQL"]
fn two_hundred_tables_load_at_once_and_the_password_stays_private() {
    let database = Database::new(
        "CREATE SCHEMA sales;
         CREATE TABLE sales.\"Orders\" (doc char(4), item int, amount numeric(9,2), PRIMARY KEY (doc, item));
         INSERT INTO sales.\"Orders\" VALUES ('0010', 1, 2.5);
         CREATE TABLE log (id uuid, body jsonb, at timestamptz);
         INSERT INTO log VALUES (NULL, '[1]', '2027-01-31 12:00+01');
         DO $$ BEGIN FOR n IN 1..198 LOOP
             EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY); INSERT INTO t%1$s VALUES (%1$s)', n);
         END LOOP; END $$;",
    );
    let project = Project::empty();
    let said = project.ok(&["init", "--from", &database.url()]);
    assert!(!said.contains(PASSWORD) && !project.read("deltachain.yaml").contains(PASSWORD));
    assert_eq!(
        project.path("chains/connection.yaml").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_has(&project.read(".gitignore"), &["/chains/connection.yaml"]);

    let all = "SELECT doc, amount, body, log.at, t198.id FROM sales_orders, log, t198";
    assert_eq!(project.run("nightly").query(all), ["0010,2.50,[1],2027-01-31T11:00:00,198"]);
    assert_eq!(project.query("SELECT count(DISTINCT dtp) FROM sys.requests"), ["200"]);
    database.sql("DELETE FROM t198; INSERT INTO t198 VALUES (7)");
    assert_eq!(project.run("nightly").query("SELECT id FROM t198"), ["7"]);
}
