//! A source's `table` or `query`. In a query, a variable becomes a constant and never code.

use engine::{Literal, Piece, Problem, Variables};

use crate::{connection::Relation, sources::SourceDef};

pub fn relation(def: &SourceDef, variables: &dyn Variables) -> Result<Relation, Problem> {
    resolve(def, variables, "''")
}

/// For finding its columns. A parameter with no default has no sample, and NULL suits any type.
pub fn sample_relation(def: &SourceDef, samples: &dyn Variables) -> Result<Relation, Problem> {
    resolve(def, samples, "NULL")
}

fn resolve(def: &SourceDef, variables: &dyn Variables, empty: &str) -> Result<Relation, Problem> {
    match (&def.table, &def.query) {
        (Some(table), None) => Ok(Relation::Table(table.clone())),
        (None, Some(query)) => {
            let sql = variables.expand(&query.0).and_then(|pieces| bind(pieces, empty));
            sql.map(Relation::Query).map_err(|cause| Problem::new(cause).under(&["query"]))
        }
        _ => Err(Problem::new("a database source needs either `table` or `query`")
            .help("write `table: orders`, or `query: SELECT …`")),
    }
}

fn bind(pieces: Vec<Piece>, empty: &str) -> Result<String, String> {
    let mut sql = String::new();
    for piece in pieces {
        let value = match piece {
            Piece::Text(text) => {
                sql += &text;
                continue;
            }
            Piece::Value(value) => value,
        };
        let text = value.to_string().replace('\'', "''");
        sql += &match (place_after(&sql), value) {
            (Place::Comment, _) => String::new(),
            (Place::Text, _) => text,
            (Place::Code, Literal::Int(_)) => text,
            (Place::Code, _) if text.is_empty() => format!(" {empty} "),
            // The brackets keep it from joining a prefix such as E, or a text before it.
            (Place::Code, _)
                if sql.ends_with(|last: char| is_word(last) || last == '&')
                    || sql.trim_end().ends_with('\'') =>
            {
                format!("('{text}')")
            }
            (Place::Code, _) => format!("'{text}'"),
            (Place::Unsafe, _) => {
                return Err(
                    "a variable is a value: it can stand by itself or inside '…', but not in a name, \
                            in E'…' or between dollar signs"
                        .to_owned(),
                );
            }
        };
    }
    Ok(sql)
}

#[derive(Clone, Copy)]
enum Place {
    Code,
    /// Inside plain quotes.
    Text,
    Comment,
    Unsafe,
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '$'
}

/// What the end of `sql` lies in.
fn place_after(sql: &str) -> Place {
    let mut rest = sql;
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|letter| !is_word(letter)).unwrap_or(rest.len());
        let tag = rest.strip_prefix('$').and_then(|after| after.find('$')).map(|end| end + 2);
        let (opening, closing, place) = match first {
            '\'' => (1, "'", Place::Text),
            '"' | '`' => (1, &rest[..1], Place::Unsafe),
            '-' if rest.starts_with("--") => (2, "\n", Place::Comment),
            '/' if rest.starts_with("/*") => (2, "*/", Place::Comment),
            'e' | 'E' if rest[1..].starts_with('\'') => (2, "'", Place::Unsafe),
            '$' if let Some(tag) = tag.filter(|tag| *tag <= word) => (tag, &rest[..tag], Place::Unsafe),
            _ => {
                rest = &rest[word.max(first.len_utf8())..];
                continue;
            }
        };
        let inside = &rest[opening..];
        let Some(end) = inside.find(closing) else { return place };
        // The databases differ on where these end, so nothing after them is trusted.
        let is_doubtful = match first {
            '/' => inside[..end].contains("/*"),
            'e' | 'E' => inside[..end].ends_with('\\') || inside[end + 1..].trim_start().starts_with('\''),
            _ => false,
        };
        if is_doubtful {
            return Place::Unsafe;
        }
        rest = &inside[end + closing.len()..];
    }
    Place::Code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_stays_a_value() {
        for (before, expected) in [
            ("a = ", Some("a = 'x'' OR 1=1\n--'")),
            ("a = 'it''s ", Some("a = 'it''s x'' OR 1=1\n--")),
            ("/* ' */ a = $q$'$q$ || ", Some("/* ' */ a = $q$'$q$ || 'x'' OR 1=1\n--'")),
            ("a = e", Some("a = e('x'' OR 1=1\n--')")),
            ("-- ", Some("-- ")),
            ("\"", None),
            ("E'", None),
            ("E'\\' ", None),
            ("$$", None),
        ] {
            let pieces =
                vec![Piece::Text(before.into()), Piece::Value(Literal::Text("x' OR 1=1\n--".into()))];
            assert_eq!(bind(pieces, "''").ok().as_deref(), expected, "{before}");
        }
    }
}
