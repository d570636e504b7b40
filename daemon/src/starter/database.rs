//! A plan for every table of a database.

use std::path::Path;

use plugins::connection::Connection;

use super::{
    files::{from_root, locate},
    names::scalar,
    plan::{self, Plan},
};
use crate::failure::{Failure, Result};

pub fn is_url(source: &str) -> bool {
    source.contains("://") || source.starts_with("sqlite:")
}

pub fn plan(url: &str, root: &Path) -> Result<Plan> {
    let connection = match Connection::from_url(url, Path::new(""))? {
        Connection::Sqlite(file) if locate(file.path(), root) != file.path() => {
            Connection::from_url(url, root)?
        }
        connection => connection,
    };
    let mut plan = Plan::default();
    for (table, schema) in connection.tables()? {
        if schema.columns.is_empty() {
            plan.warnings.push(format!("the table `{table}` has no columns, and was left out"));
            continue;
        }
        let key: Vec<_> = schema
            .key
            .iter()
            .filter_map(|name| schema.columns.iter().position(|column| column.name == *name))
            .collect();
        let settings = vec![("connection", "db".to_owned()), ("table", scalar(&table.to_string()))];
        let columns = schema.columns.into_iter().map(|column| (column.name, column.field_type, None));
        plan.add((&table.to_string(), "table"), settings, columns, &key, None);
    }
    if plan.tables.is_empty() {
        return Err(Failure::failed("the database has no table that this user may read")
            .help("check the URL, and the user's rights"));
    }
    plan.connection = Some(match &connection {
        Connection::Sqlite(file) => plan::Connection {
            url: format!("sqlite://{}", from_root(file.path(), root)?),
            has_password: false,
        },
        // Whichever way a password is written, it has one of these before it.
        Connection::Postgres(_) => {
            let login = url
                .split_once("://")
                .and_then(|(_, rest)| rest.rsplit_once('@'))
                .map_or("", |(login, _)| login);
            plan::Connection {
                url: url.to_owned(),
                has_password: login.contains(':') || url.contains("password="),
            }
        }
    });
    Ok(plan)
}
