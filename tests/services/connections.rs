//! Reaching a server: logins, TLS, and what it says of its tables.

use std::path::Path;

use plugins::connection::{Connection, NEVER, Relation, postgres::Purpose};

use super::postgres::{Database, PASSWORD};
use crate::harness::assert_has;

/// Whether the session is encrypted, or why there is none.
fn encrypted(url: &str) -> Result<bool, String> {
    let Ok(Connection::Postgres(server)) = Connection::from_url(url, Path::new("")) else { panic!("{url}") };
    let session = server.connect(Purpose::Reading, &NEVER).map_err(|error| error.to_string())?;
    Ok(session.query_one("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", &[]).unwrap().get(0))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_means_what_it_means_to_psql() {
    let by_address = Database::new("").url();
    // The server's certificate is for the name alone.
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let [signer, stranger] = ["ca.crt", "stranger.crt"].map(Database::file);
    for (url, options, expected) in [
        (&by_address, "sslmode=disable".to_owned(), Ok(false)),
        (&by_address, String::new(), Ok(true)),
        (&by_address, "sslmode=require".to_owned(), Ok(true)),
        (&by_address, format!("sslmode=require&sslrootcert={stranger}"), Err("UnknownIssuer")),
        (&by_address, format!("sslmode=verify-ca&sslrootcert={signer}"), Ok(true)),
        (&by_address, format!("sslmode=verify-ca&sslrootcert={stranger}"), Err("UnknownIssuer")),
        (&by_address, format!("sslmode=verify-full&sslrootcert={signer}"), Err("not valid for name")),
        (&by_name, format!("sslmode=verify-full&sslrootcert={signer}"), Ok(true)),
        (&by_name, "sslmode=verify-full".to_owned(), Err("TLS failed")),
        (&by_name, "sslmode=verify-full&sslrootcert=missing.crt".to_owned(), Err("cannot read missing.crt")),
    ] {
        match (encrypted(&format!("{url}?{options}")), expected) {
            (Err(error), Err(cause)) => assert_has(&error, &[cause]),
            (found, _) => assert_eq!(found, expected.map_err(str::to_owned), "{options}"),
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_client_certificate_logs_in() {
    let database = Database::new("CREATE ROLE certified LOGIN");
    let url = database.url().replace(&format!("tester:{PASSWORD}"), "certified");
    assert_has(&encrypted(&url).unwrap_err(), &["certificate"]);
    let [certificate, key] = ["certified.crt", "certified.key"].map(Database::file);
    assert_eq!(encrypted(&format!("{url}?sslcert={certificate}&sslkey={key}")), Ok(true));
    database.sql("DROP ROLE certified");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tables_are_listed_with_their_fields_and_keys() {
    let database = Database::new(
        "CREATE DOMAIN price AS numeric(15,2); CREATE SCHEMA sales;
         CREATE TABLE sales.items (item int2, doc char(10), net price, id uuid, PRIMARY KEY (doc, item) INCLUDE (id));
         CREATE TABLE log (at timestamptz, n numeric, big numeric(50))",
    );
    let connection = Connection::from_url(&database.url(), Path::new("")).unwrap();
    let spelled = |schema: &plugins::connection::Schema| {
        let columns = schema.columns.iter().map(|column| format!("{} {}", column.name, column.field_type));
        format!("{}; {}", columns.collect::<Vec<_>>().join(", "), schema.key.join(", "))
    };
    let tables = connection.tables().unwrap();
    assert_eq!(
        tables.iter().map(|(name, schema)| format!("{name}: {}", spelled(schema))).collect::<Vec<_>>(),
        [
            "log: at timestamp, n decimal(38,9), big text; ",
            "sales.items: item int, doc text, net decimal(15,2), id text; doc, item"
        ]
    );
    let query = Relation::Query("SELECT net, now()::date AS day FROM sales.items;".into());
    assert_eq!(spelled(&connection.describe(&query).unwrap()), "net decimal(15,2), day date; ");
}
