//! A source as users write it.

use chains::Span;
use engine::{
    DeltaProcess, FieldType, Problem, Template, convert,
    definition::{FieldDef, Names, PsaDef},
};
use indexmap::IndexMap;
use serde::{Deserialize, de::IgnoredAny};

use super::file::{DecimalMark, Duplicates, Encoding, Format, Separator};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceDef {
    pub description: Option<String>,
    pub renamed_from: Option<String>,
    pub fields: IndexMap<String, FieldDef>,
    pub delta: Option<DeltaProcess>,
    /// The column with each row's mode, or `odq`.
    pub record_mode: Option<String>,
    pub key_figures: Option<Names>,

    /// A path or a glob.
    pub file: Option<Template>,
    pub(super) format: Option<Format>,
    pub(super) separator: Option<Separator>,
    pub(super) decimal: Option<DecimalMark>,
    pub(super) encoding: Option<Encoding>,
    pub(super) header: Option<bool>,
    pub(super) sheet: Option<Template>,
    /// Whether all matching files form one delivery.
    pub(super) parts: Option<bool>,
    pub(super) duplicates: Option<Duplicates>,
    /// How old the newest delivery may be.
    pub(super) fresh: Option<Span>,

    // Known only to be refused in plain words, and not as slips of the pen.
    connection: Option<IgnoredAny>,
    table: Option<IgnoredAny>,
    query: Option<IgnoredAny>,
    delta_field: Option<IgnoredAny>,
    safety: Option<IgnoredAny>,
    cdc: Option<IgnoredAny>,
    push: Option<IgnoredAny>,
    command: Option<IgnoredAny>,
    odata: Option<IgnoredAny>,
}

impl SourceDef {
    pub fn psa(&self) -> PsaDef {
        PsaDef {
            fields: self.fields.clone(),
            delta: self.delta.unwrap_or_default(),
            key_figures: self.key_figures.clone(),
            renamed_from: self.renamed_from.clone(),
        }
    }

    pub(super) fn unsupported_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("connection", self.connection),
            ("table", self.table),
            ("query", self.query),
            ("delta_field", self.delta_field),
            ("safety", self.safety),
            ("cdc", self.cdc),
            ("push", self.push),
            ("command", self.command),
            ("odata", self.odata),
        ];
        keys.into_iter().filter_map(|(key, value)| value.map(|_| key))
    }

    /// The faults that do not depend on the kind of source.
    pub(super) fn check_settings(&self) -> Vec<Problem> {
        let unsupported = |key| {
            Problem::new(format!("`{key}` is not supported: this version reads sources from files only"))
                .help("export the rows to files, and name those with `file`")
                .under(&[key])
        };
        let mut problems: Vec<_> = self.unsupported_keys().take(1).map(unsupported).collect();
        for (name, field) in &self.fields {
            let mut refuse = |key, why: &str| problems.push(Problem::new(why).under(&["fields", name, key]));
            let kind = field.field_type;
            if let Some(Err(why)) = field.format.as_ref().map(|format| convert::check_format(format, kind)) {
                refuse("format", &why);
            }
            if field.alpha.is_some() && kind != FieldType::Text {
                refuse("alpha", "`alpha` pads text with zeros; make the field `text`, or leave it out");
            }
            if field.round && matches!(kind, FieldType::Text | FieldType::Bool) {
                refuse("round", "text and bool fields have nothing to round; leave `round` out");
            }
            if field.column.as_ref().is_some_and(|column| column.trim().is_empty()) {
                refuse("column", "`column` is empty; give the column's name, or leave it out");
            }
        }
        problems
    }
}
