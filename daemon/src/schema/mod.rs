//! The JSON Schema of project files, spelled out from the table in `keys.txt`.
//!
//! It is not derived from the definitions' types, because the reader takes more than they show: any
//! scalar as text, one value as a list, and `${env.NAME}` in place of anything.

#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

const KEYS: &str = include_str!("keys.txt");

/// One line of the table.
struct Key {
    name: &'static str,
    form: &'static str,
    meaning: &'static str,
}

/// Each kind of map, with its keys.
fn maps() -> impl Iterator<Item = (&'static str, Vec<Key>)> {
    let key = |line: &'static str| {
        let mut cells = line.split(" | ").map(str::trim);
        Some(Key { name: cells.next()?, form: cells.next()?, meaning: cells.next()? })
    };
    KEYS.split("\n[").skip(1).filter_map(move |block| {
        let (name, lines) = block.split_once("]\n")?;
        Some((name, lines.lines().filter_map(key).collect()))
    })
}

pub fn json() -> Value {
    let mut definitions: Map<_, _> = maps().map(|(name, keys)| (name.to_owned(), object(&keys))).collect();
    let (any, listed) = (json!({"$ref": "#/definitions/condition"}), ["text", "range"].map(form));
    definitions.insert(
        "condition".into(),
        json!({"anyOf": [listed[0], listed[1], {"type": "array", "items": any}]}),
    );
    let mut schema = definitions.remove("project").unwrap_or_default();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "A file of a deltachain project".into();
    schema["definitions"] = definitions.into();
    schema
}

fn object(keys: &[Key]) -> Value {
    let property = |key: &Key| {
        // Beside a `$ref`, a description would not count.
        let schema = form(key.form);
        let mut schema = if schema.get("$ref").is_some() { json!({"allOf": [schema]}) } else { schema };
        schema["description"] = key.meaning.into();
        (key.name.trim_end_matches('!').to_owned(), schema)
    };
    let mut object = json!({
        "type": ["object", "null"],
        "properties": keys.iter().map(property).collect::<Map<_, _>>(),
        "additionalProperties": false,
    });
    let required: Vec<_> = keys.iter().filter_map(|key| key.name.strip_suffix('!')).collect();
    if !required.is_empty() {
        object["required"] = required.into();
    }
    object
}

fn form(text: &str) -> Value {
    let or_variable = |schema| json!({"anyOf": [schema, {"type": "string", "pattern": "\\$\\{"}]});
    if text.contains(" or ") {
        return json!({"anyOf": text.split(" or ").map(form).collect::<Vec<_>>()});
    }
    match text.split_once(' ').unwrap_or((text, "")) {
        ("text", _) => json!({"type": ["string", "number", "boolean", "null"]}),
        ("bool", _) => or_variable(json!({"type": ["boolean", "null"]})),
        ("count", _) => or_variable(json!({"type": "integer", "minimum": 0})),
        ("any", _) => json!({}),
        ("one", words) => or_variable(json!({"enum": words.split(' ').collect::<Vec<_>>()})),
        ("like", words) => json!({"type": "string", "examples": words.split(' ').collect::<Vec<_>>()}),
        ("list", item) => json!({"anyOf": [{"type": "array", "items": form(item)}, form(item)]}),
        ("array", item) => json!({"type": "array", "items": form(item)}),
        ("map", value) => json!({"type": ["object", "null"], "additionalProperties": form(value)}),
        ("fields", _) => {
            let short =
                maps().find(|(name, _)| *name == "field").map_or(json!({}), |(_, keys)| form(keys[0].form));
            json!({"type": ["object", "null"], "additionalProperties": {"anyOf": [short, form("field")]}})
        }
        (name, _) => json!({"$ref": format!("#/definitions/{name}")}),
    }
}
