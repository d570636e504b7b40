//! Names and texts as SQL needs them. PostgreSQL and SQLite quote alike.

use std::fmt;

use serde::Deserialize;

/// A name that stays a name, whatever it holds.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A text as a constant, for statements such as `COPY` that take no parameters.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `orders` or `sales.orders`. A part with a dot of its own stands in double quotes.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    /// For SQL.
    pub fn quoted(&self) -> String {
        self.parts().map(quote).collect::<Vec<_>>().join(".")
    }

    fn parts(&self) -> impl Iterator<Item = &str> {
        self.schema.as_deref().into_iter().chain([self.name.as_str()])
    }
}

impl From<String> for TableName {
    fn from(text: String) -> Self {
        let unquoted = |part: &str| match part.strip_prefix('"').and_then(|part| part.strip_suffix('"')) {
            Some(inside) => inside.replace("\"\"", "\""),
            None => part.to_owned(),
        };
        let outside_quotes = |&(at, _): &(usize, &str)| text[..at].matches('"').count().is_multiple_of(2);
        match text.match_indices('.').find(outside_quotes) {
            Some((at, _)) => Self { schema: Some(unquoted(&text[..at])), name: unquoted(&text[at + 1..]) },
            None => Self { schema: None, name: unquoted(&text) },
        }
    }
}

/// As a project spells it.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelled = |part: &str| if part.contains(['.', '"']) { quote(part) } else { part.to_owned() };
        f.write_str(&self.parts().map(spelled).collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_a_name() {
        for (text, sql) in [
            ("orders", r#""orders""#),
            ("sales.Orders", r#""sales"."Orders""#),
            (r#""a.b"."c""d""#, r#""a.b"."c""d""#),
            (r#"a"; drop table t"#, r#""a""; drop table t""#),
        ] {
            let name = TableName::from(text.to_owned());
            assert_eq!(name.quoted(), sql);
            assert_eq!(TableName::from(name.to_string()), name);
        }
    }
}
