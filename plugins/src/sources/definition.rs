//! A source as users write it.

use std::sync::Arc;

use chains::Span;
use chrono::Utc;
use engine::{
    DeltaProcess, Error, FieldType, Problem, Template, convert,
    definition::{FieldDef, Names, PsaDef},
    source::{Intake, Tracking},
};
use indexmap::IndexMap;
use serde::Deserialize;

use super::settings::{Binding, DecimalMark, Duplicates, Encoding, Format, Safety, Separator, Service};
use crate::{connection::TableName, shell::CommandLine};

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
    /// The server that the project means by s3://.
    #[serde(skip)]
    pub(crate) s3: engine::s3::Service,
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

    pub(super) connection: Option<String>,
    pub(super) table: Option<TableName>,
    pub(super) query: Option<Template>,
    /// The field whose value rises with each change.
    pub(super) delta_field: Option<String>,
    /// The fields that tell rows apart, where the database does not say.
    pub(super) key: Option<Names>,
    pub(super) safety: Option<Safety>,
    /// Whether changes are read from the database's log.
    pub(super) cdc: bool,
    #[serde(skip)]
    pub(super) binding: Option<Arc<Binding>>,

    /// Whether its rows are posted to the socket.
    pub(super) push: bool,

    pub(super) command: Option<CommandLine>,
    /// Whether the command is a Singer tap, and so takes `--state`.
    pub(super) singer: bool,
    pub(super) stream: Option<String>,

    pub(super) odata: Option<Service>,
}

impl SourceDef {
    pub fn psa(&self) -> PsaDef {
        PsaDef {
            fields: self.fields.clone(),
            delta: self.process(),
            key_figures: self.key_figures.clone(),
            renamed_from: self.renamed_from.clone(),
        }
    }

    pub(super) fn process(&self) -> DeltaProcess {
        self.delta.unwrap_or(match (self.cdc, &self.delta_field) {
            (true, _) => DeltaProcess::AfterDelete,
            (_, Some(_)) => DeltaProcess::After,
            _ => DeltaProcess::Full,
        })
    }

    pub(super) fn by_position_unless_full(&self) -> Tracking {
        if self.process() == DeltaProcess::Full {
            Tracking::None
        } else {
            Tracking::Position { rewinds: true }
        }
    }

    /// The connection whose log it reads. The sources that share one must take turns.
    pub(crate) fn follows(&self) -> Option<&str> {
        self.connection.as_deref().filter(|_| self.cdc)
    }

    pub(crate) fn binding(&self) -> Result<&Binding, Problem> {
        self.binding.as_deref().ok_or_else(|| Problem::new("the source has no connection to a database"))
    }

    /// The keys that it gives, of those that only some kinds of source have.
    pub(super) fn particular_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("file", self.file.is_some()),
            ("format", self.format.is_some()),
            ("separator", self.separator.is_some()),
            ("decimal", self.decimal.is_some()),
            ("encoding", self.encoding.is_some()),
            ("header", self.header.is_some()),
            ("sheet", self.sheet.is_some()),
            ("parts", self.parts.is_some()),
            ("duplicates", self.duplicates.is_some()),
            ("connection", self.connection.is_some()),
            ("table", self.table.is_some()),
            ("query", self.query.is_some()),
            ("delta_field", self.delta_field.is_some()),
            ("key", self.key.is_some()),
            ("safety", self.safety.is_some()),
            ("cdc", self.cdc),
            ("push", self.push),
            ("command", self.command.is_some()),
            ("singer", self.singer),
            ("stream", self.stream.is_some()),
            ("odata", self.odata.is_some()),
        ];
        keys.into_iter().filter_map(|(key, is_given)| is_given.then_some(key))
    }

    /// For a load that has found nothing new in `origin`.
    pub(super) fn check_fresh(&self, intake: &dyn Intake, origin: &str) -> Result<(), Error> {
        let Some(fresh) = self.fresh else { return Ok(()) };
        let last = match intake.last_delivery() {
            Some(last) if Utc::now() - last <= fresh.delta() => return Ok(()),
            Some(last) => format!("the newest came at {}", last.format("%Y-%m-%d %H:%M:%S UTC")),
            None => "none has ever come".to_owned(),
        };
        Err(Error::refused(
            format!("`fresh` asks for a delivery of {origin} every {fresh}, and {last}"),
            "find out why the deliveries have stopped coming, or allow more time with `fresh`",
        ))
    }

    /// The faults that do not depend on the kind of source.
    pub(super) fn check_settings(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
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
