//! The files of a new project, with comments that say what to change next.

use super::{
    names::scalar,
    plan::{Field, Plan, Table},
};
use crate::home::{MAIN_FILE, SCHEMA_FILE};

const CONNECTION_FILE: &str = "chains/connection.yaml";
/// Where the comments at the ends of lines begin.
const MARGIN: usize = 36;

pub struct File {
    pub name: &'static str,
    pub content: String,
    /// Whether only its owner may read it.
    pub is_private: bool,
}

impl File {
    pub fn new(name: &'static str, content: impl Into<String>) -> Self {
        Self { name, content: content.into(), is_private: false }
    }
}

/// A project with a few rows of its own.
pub fn sample() -> Vec<File> {
    vec![
        File::new("inbox/orders_1.csv", include_str!("sample/orders_1.csv")),
        File::new(".gitignore", "/.deltachain/\n"),
        File::new(MAIN_FILE, head() + include_str!("sample/deltachain.yaml")),
    ]
}

fn head() -> String {
    format!(
        "# yaml-language-server: $schema={SCHEMA_FILE}\n\n\
         # Schedules and business dates are in this zone, such as Europe/Berlin.\ntimezone: UTC\n\n"
    )
}

pub fn write(plan: &Plan) -> Vec<File> {
    let (mut main, mut ignored, mut files) = (head(), "/.deltachain/\n".to_owned(), Vec::new());
    if let Some(connection) = &plan.connection {
        let definition = format!("connections:\n  db:\n    url: {}\n", scalar(&connection.url));
        if connection.has_password {
            let advice = "# This file holds a password, so only you can read it, and git ignores it.\n\
                          # To share it, take the password out of the URL and add `password: ${env.DB_PASSWORD}`.\n";
            files.push(File {
                is_private: true,
                ..File::new(CONNECTION_FILE, format!("{advice}{definition}"))
            });
            ignored += &format!("/{CONNECTION_FILE}\n");
            main += &format!("# The connection `db` is in {CONNECTION_FILE}.\n\n");
        } else {
            main += &format!("{definition}\n");
        }
    }
    let (sources, checks) = match plan.connection {
        Some(_) => (
            include_str!("comments/tables.txt"),
            "    # How many steps run at once, and so how many connections are open.\n    max_parallel: 4\n",
        ),
        None => (include_str!("comments/files.txt"), ""),
    };
    let each =
        |text: fn(&Table) -> String, between| plan.tables.iter().map(text).collect::<Vec<_>>().join(between);
    let dtp = |table: &Table| format!("  {}: {{from: {}, to: {}}}\n", table.dtp, table.source, table.store);
    main += &format!("{sources}sources:\n{}\n", each(source, "\n"));
    main += &format!("{}stores:\n{}\n", include_str!("comments/stores.txt"), each(store, "\n"));
    main += &format!("{}dtps:\n{}\n", include_str!("comments/dtps.txt"), each(dtp, ""));
    main += &include_str!("comments/chain.txt").replace("    steps:\n", &format!("{checks}    steps:\n"));
    files.extend([File::new(".gitignore", ignored), File::new(MAIN_FILE, main)]);
    files
}

fn line(text: String, comment: Option<&str>) -> String {
    match comment {
        // A comment may quote a value, and must not end within it.
        Some(comment) => format!(
            "{text:<MARGIN$} # {}\n",
            comment.replace(|c: char| c.is_control() || c.is_whitespace(), " ")
        ),
        None => text + "\n",
    }
}

fn source(table: &Table) -> String {
    let setting = |(key, value): &(_, String)| format!("    {key}: {value}\n");
    let field = |Field { name, column, field_type, remark }: &Field| {
        let definition = match name == column {
            true => field_type.to_string(),
            false => format!("{{type: {}, column: {}}}", scalar(&field_type.to_string()), scalar(column)),
        };
        line(format!("      {name}: {definition}"), remark.as_deref())
    };
    let (settings, fields): (String, String) =
        (table.settings.iter().map(setting).collect(), table.fields.iter().map(field).collect());
    format!("  {}:\n{settings}    fields:\n{fields}", table.source)
}

fn store(table: &Table) -> String {
    let key = format!("    key: [{}]", table.key.join(", "));
    let head = format!("  {}:\n    like: {}\n", table.store, table.source);
    if table.has_events {
        return head + &line(key, Some("fits the events, and must be the table's primary key"));
    }
    let kind = match (table.key.is_empty(), table.rows) {
        (true, Some(_)) => line(
            "    type: staging".to_owned(),
            Some("no key tells the rows apart, so all are kept as they come"),
        ),
        (true, None) => line(
            "    type: staging".to_owned(),
            Some("the table has no primary key, so all rows are kept as they come"),
        ),
        (false, Some(rows)) => {
            line(key, Some(&format!("checked against {}", plugins::counted(rows, "row"))))
                + &line("    unique: true".to_owned(), Some("a later file that repeats a key is refused"))
        }
        (false, None) => line(key, None),
    };
    format!("{head}{kind}    snapshot: true\n")
}
