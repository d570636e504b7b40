//! A load's filter as `$filter`. The engine applies all of it anyway, so what is not surely the same over
//! there is left out.

use std::ops::Bound;

use engine::{
    FieldType, Result,
    definition::FieldDef,
    source::{Condition, Intake},
};
use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quick_xml::{Reader, events::Event};
use url::Url;

use super::client::Client;
use crate::sources::shape::{Shape, folded};

/// More would make the URL too long for a gateway.
const MAX_RANGES: usize = 50;

struct Property {
    name: String,
    edm_type: String,
}

/// The URL of the entity set, with as much of the filter as the service can apply.
pub fn pushed_down(client: &Client<'_>, shape: &Shape, intake: &dyn Intake) -> Result<Url> {
    let (mut url, conditions) = (client.service.url.clone(), intake.conditions());
    if conditions.is_empty() {
        return Ok(url);
    }
    let properties = filterable(&client.metadata()?, client.service.entity_set());
    let term = |condition: &Condition| {
        let column = folded(&shape.wanted[condition.field].name);
        term(
            condition,
            &shape.fields[condition.field],
            properties.iter().find(|own| folded(&own.name) == column)?,
        )
    };
    let mut terms = conditions.iter().filter_map(term).collect_vec();
    if terms.is_empty() {
        return Ok(url);
    }
    terms.extend(url.query_pairs().filter(|(key, _)| key == "$filter").map(|(_, own)| format!("({own})")));
    let others = url.query().unwrap_or_default().split('&');
    let others = others.filter(|pair| !pair.is_empty() && !pair.replace("%24", "$").starts_with("$filter="));
    let filter = format!("$filter={}", utf8_percent_encode(&terms.join(" and "), NON_ALPHANUMERIC));
    let query = others.chain([filter.as_str()]).join("&");
    url.set_query(Some(&query));
    Ok(url)
}

fn term(condition: &Condition, field: &FieldDef, property: &Property) -> Option<String> {
    let is_respelled = field.alpha.is_some() || field.round || field.format.is_some();
    if condition.null || is_respelled || !(1..=MAX_RANGES).contains(&condition.ranges.len()) {
        return None;
    }
    let compare = |operator, value: &String| {
        Some(format!(
            "{} {operator} {}",
            property.name,
            literal(value, field.field_type, &property.edm_type)?
        ))
    };
    let end = |bound: &Bound<String>, [included, excluded]: [&'static str; 2]| match bound {
        Bound::Included(value) => Some(compare(included, value)),
        Bound::Excluded(value) => Some(compare(excluded, value)),
        Bound::Unbounded => None,
    };
    let range = |range: &(Bound<String>, Bound<String>)| match range {
        (Bound::Included(from), Bound::Included(to)) if from == to => compare("eq", from),
        // The service may sort text in another way.
        _ if field.field_type == FieldType::Text => None,
        (from, to) => {
            let ends = end(from, ["ge", "gt"])
                .into_iter()
                .chain(end(to, ["le", "lt"]))
                .collect::<Option<Vec<_>>>()?;
            (!ends.is_empty()).then(|| ends.join(" and "))
        }
    };
    Some(format!("({})", condition.ranges.iter().map(range).collect::<Option<Vec<_>>>()?.join(" or ")))
}

fn literal(value: &str, field_type: FieldType, edm_type: &str) -> Option<String> {
    Some(match (field_type, edm_type.strip_prefix("Edm.")?) {
        (FieldType::Text, "String") => format!("'{}'", value.replace('\'', "''")),
        (FieldType::Int, "Byte" | "Int16" | "Int32") | (FieldType::Bool, "Boolean") => value.to_owned(),
        (FieldType::Int, "Int64") => format!("{value}L"),
        (FieldType::Int | FieldType::Decimal { .. }, "Decimal") => format!("{value}M"),
        (FieldType::Date, "DateTime") => format!("datetime'{value}T00:00:00'"),
        (FieldType::Timestamp, "DateTime") => format!("datetime'{}'", value.replace(' ', "T")),
        (FieldType::Timestamp, "DateTimeOffset") => format!("datetimeoffset'{}Z'", value.replace(' ', "T")),
        _ => return None,
    })
}

/// The properties of an entity set that its `$metadata` lets a filter use.
fn filterable(metadata: &str, entity_set: &str) -> Vec<Property> {
    let (mut reader, mut all) = (Reader::from_str(metadata), Vec::new());
    let (mut inside, mut wanted) = (None, None);
    while let Ok(event) = reader.read_event() {
        let tag = match event {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => break,
            _ => continue,
        };
        let attribute = |name: &str| {
            let found = tag.attributes().flatten().find(|own| own.key.local_name().as_ref() == name);
            found.map(|own| own.value.into_owned()).unwrap_or_default()
        };
        match tag.local_name().as_ref() {
            "EntityType" | "ComplexType" => inside = Some(attribute("Name")),
            "EntitySet" if attribute("Name") == entity_set => {
                wanted = attribute("EntityType").rsplit('.').next().map(str::to_owned);
            }
            "Property" if attribute("filterable") != "false" => {
                all.push((inside.clone(), Property { name: attribute("Name"), edm_type: attribute("Type") }));
            }
            _ => {}
        }
    }
    all.into_iter().filter(|(owner, _)| *owner == wanted).map(|(_, property)| property).collect()
}
