//! An SQL condition or a query with one value, as `assert` and `decide` take them.

use engine::{
    Context, Engine, Error, Template,
    arrow::array::{Array, AsArray},
};

/// A bare condition becomes a query.
pub(super) fn as_query(Template(sql): &Template) -> Template {
    let code = sql.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with("--"));
    let first = code.unwrap_or_default().split(|c: char| !c.is_alphanumeric() && c != '_').next();
    let is_query = ["select", "with", "values"]
        .iter()
        .any(|word| first.is_some_and(|first| first.eq_ignore_ascii_case(word)));
    Template(if is_query { sql.clone() } else { format!("SELECT {sql}") })
}

/// `None` for NULL, or for no row.
pub(super) fn evaluate(
    engine: &Engine,
    context: Context<'_>,
    sql: &Template,
) -> engine::Result<Option<bool>> {
    let not_one = |what: &str| {
        Error::refused(
            format!("the query gives {what}"),
            "it must give one true or false, as in SELECT count(*) > 0 FROM …",
        )
    };
    let mut value = None;
    for batch in engine.query(context, &as_query(sql), None)? {
        let batch = batch?;
        let [column] = batch.columns() else { return Err(not_one("several columns")) };
        if column.len() + usize::from(value.is_some()) > 1 {
            return Err(not_one("several rows"));
        }
        match column.as_boolean_opt() {
            Some(column) => value = value.or(column.iter().next()),
            None if column.data_type().is_null() => {}
            None => return Err(not_one("a value that is neither true nor false")),
        }
    }
    Ok(value.flatten())
}
