//! Which column of a table or query each field is read from.

use engine::{Error, FieldType, Result, definition::FieldDef, source::Intake};

use crate::{
    connection::{Column, Relation, Schema},
    sources::{
        SourceDef,
        shape::{Shape, folded, listed},
    },
};

const REFRESH: &str = "`deltachain validate --refresh`";

pub struct Layout<'a> {
    pub shape: &'a Shape,
    /// For messages: the table or the query.
    pub origin: String,
    /// For each of the shape's wanted columns. An optional one may be missing.
    pub columns: Vec<Option<Column>>,
    /// The fields of the primary key. Empty unless they are all read.
    pub key: Vec<usize>,
    /// The fields whose sign is reversed in X and R rows.
    pub figures: Vec<usize>,
    pub takes_faults: bool,
}

impl<'a> Layout<'a> {
    /// Refuses a schema that no longer fits the fields, and notes what else has changed in it.
    pub fn new(
        def: &SourceDef,
        shape: &'a Shape,
        relation: &Relation,
        schema: &Schema,
        intake: &dyn Intake,
    ) -> Result<Self> {
        let columns = shape.wanted.iter().map(|wanted| schema.column(&wanted.name).cloned()).collect();
        let (origin, takes_faults) = (relation.to_string(), intake.takes_faults());
        let mut layout = Self { shape, origin, columns, key: Vec::new(), figures: Vec::new(), takes_faults };
        let key: Option<_> = schema
            .key
            .iter()
            .map(|name| layout.place_of(name).filter(|place| *place < shape.fields.len()))
            .collect();
        layout.key = key.unwrap_or_default();
        layout.figures = def
            .key_figures
            .iter()
            .flat_map(|names| names.iter())
            .filter_map(|name| layout.field(name))
            .collect();

        let is_described = def.binding()?.is_described;
        layout.refuse_missing(schema, is_described)?;
        if is_described {
            layout.compare_types(intake)?;
            let names = schema.columns.iter().map(|column| &column.name);
            let added = listed(names.filter(|name| layout.place_of(name).is_none()));
            if !added.is_empty() {
                intake.note(format!("{relation} now also has {added}, which is not read until {REFRESH}"));
            }
        }
        Ok(layout)
    }

    fn refuse_missing(&self, schema: &Schema, is_described: bool) -> Result<()> {
        let wanted = self.shape.wanted.iter().zip(&self.columns);
        let missing = listed(
            wanted
                .filter(|(wanted, found)| found.is_none() && !wanted.optional)
                .map(|(wanted, _)| &wanted.name),
        );
        if missing.is_empty() {
            return Ok(());
        }
        let has = listed(schema.columns.iter().map(|column| &column.name));
        let help = match is_described {
            true => format!("bring the column back, or take today's columns as the fields with {REFRESH}"),
            false => "a field takes `column: NAME` if the database calls it otherwise, and `optional: true` \
                      if it may be missing"
                .to_owned(),
        };
        Err(Error::refused(format!("{} lacks the column {missing}; it has {has}", self.origin), help))
    }

    fn compare_types(&self, intake: &dyn Intake) -> Result<()> {
        for (field, column) in self.shape.fields.values().zip(self.columns.iter().flatten()) {
            let (old, new) = (field.field_type, column.field_type);
            // SQLite's computed columns have no type but that of their values.
            if new.widens_to(old) || column.declared.is_empty() {
                continue;
            }
            let change =
                format!("the column `{}` of {} has changed from {old} to {new}", column.name, self.origin);
            if !old.widens_to(new) {
                let help =
                    format!("change it back; or take the new type with {REFRESH}, and `rebuild` the stores");
                return Err(Error::refused(change, help));
            }
            intake.note(format!("{change}; {REFRESH} widens the field"));
        }
        Ok(())
    }

    /// The place of the field of that name.
    pub fn field(&self, name: &str) -> Option<usize> {
        self.shape.fields.keys().position(|own| folded(own) == folded(name))
    }

    /// The first place that is read from the column of that name.
    pub fn place_of(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|own| own.as_ref().is_some_and(|own| own.name == column))
    }

    /// The column at a place and its field, if the field takes the column's values as they are.
    pub fn plain(&self, place: usize) -> Option<(&Column, &FieldDef)> {
        let (column, (_, field)) = (self.columns[place].as_ref()?, self.shape.fields.get_index(place)?);
        let is_decimal = |kind| matches!(kind, FieldType::Decimal { .. });
        let agree = column.field_type == field.field_type
            || is_decimal(column.field_type) && is_decimal(field.field_type);
        (agree && field.format.is_none() && field.alpha.is_none()).then_some((column, field))
    }

    /// Reads only one field, and takes what is unreadable in it for NULL.
    pub fn only(&self, field: usize) -> Self {
        let columns =
            self.columns.iter().enumerate().map(|(place, column)| column.clone().filter(|_| place == field));
        let (key, figures) = Default::default();
        Self {
            shape: self.shape,
            origin: self.origin.clone(),
            columns: columns.collect(),
            key,
            figures,
            takes_faults: true,
        }
    }
}
