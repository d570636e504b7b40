//! A DTP with its expressions compiled. `run`, `simulate`, `error_dtp` and `validate` all use it.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use crate::{
    definition::{LookupDef, StoreType, UpdateRule},
    error::Result,
    field::FieldType,
    fit::fit,
    fold::{Rules, Style},
    model::Dtp,
    problem::Problem,
    sql::{Expression, Frame, Scope, Text},
    table::{Column, Hidden, Table},
    variables::{Template, Variables},
};

pub struct Program {
    pub source: Arc<Table>,
    pub target: Arc<Table>,
    /// The columns of a [`Frame`]: the source's fields, its mode and fault, then each lookup's fields.
    pub columns: Vec<Column>,
    pub lookups: Vec<Lookup>,
    pub condition: Option<Expression>,
    /// Each with its text.
    pub checks: Vec<(String, Expression)>,
    /// The target's fields that it fills, its key first.
    pub outputs: Vec<Output>,
    /// Indices of source fields. If there are none, the target's key serves.
    pub semantic_key: Vec<usize>,
    pub rules: Rules,
    /// What `now()` gives.
    pub now: DateTime<Utc>,
}

pub struct Lookup {
    pub table: Arc<Table>,
    /// One for each key field of the table.
    pub on: Vec<Expression>,
    /// Where its fields start in a frame.
    pub offset: usize,
}

pub struct Output {
    pub column: Column,
    pub value: Expression,
}

/// Collects every fault of a definition, and goes on without the part that has it.
struct Compiler<'a> {
    dtp: &'a Dtp,
    variables: &'a dyn Variables,
    scope: Scope,
    problems: Vec<Problem>,
}

impl Program {
    /// `looked_up` has the store of each lookup. The problems' paths start inside the DTP.
    pub fn compile(
        dtp: &Dtp,
        (source, target): (&Arc<Table>, &Arc<Table>),
        looked_up: &[Arc<Table>],
        variables: &dyn Variables,
        now: DateTime<Utc>,
    ) -> Result<Self, Vec<Problem>> {
        let mut columns = source.fields_and(&[Hidden::Mode, Hidden::Fault]);
        let mut offsets = Vec::new();
        for (alias, table) in dtp.def.lookup.keys().zip(looked_up) {
            offsets.push(columns.len());
            let aliased = |field: &Column| Column {
                name: format!("{}.{}", alias.to_lowercase(), field.name),
                ..field.clone()
            };
            columns.extend(table.fields.iter().map(aliased));
        }
        let scope = Scope::new(&columns, now).map_err(|error| vec![error.into()])?;
        let mut compiler = Compiler { dtp, variables, scope, problems: Vec::new() };

        let lookups = itertools::izip!(&dtp.def.lookup, looked_up, offsets)
            .map(|((alias, def), table, offset)| compiler.lookup(alias, def, table, offset))
            .collect();
        let condition = dtp.def.condition.as_ref().and_then(|text| compiler.condition(text, &["where"]));
        let checks = dtp.def.check.iter().enumerate().filter_map(|(index, text)| {
            Some((text.0.clone(), compiler.condition(text, &["check", &index.to_string()])?))
        });
        let checks = checks.collect();
        let outputs = compiler.outputs(source, target);
        let rules = compiler.rules(target, &outputs);
        let names = dtp.def.semantic_key.iter().flat_map(|names| names.iter());
        let semantic_key =
            names.filter_map(|name| compiler.note(source.position(name), &["semantic_key"])).collect();

        let (source, target) = (Arc::clone(source), Arc::clone(target));
        let program =
            Self { source, target, columns, lookups, condition, checks, outputs, semantic_key, rules, now };
        if compiler.problems.is_empty() { Ok(program) } else { Err(compiler.problems) }
    }

    pub fn mode(&self) -> usize {
        self.source.fields.len()
    }

    pub fn fault(&self) -> usize {
        self.mode() + 1
    }

    /// The frame's columns that come from the source.
    pub fn source_columns(&self) -> &[Column] {
        &self.columns[..=self.fault()]
    }

    /// Whether a later lookup goes by what the lookup of this number finds.
    pub fn leads_on(&self, number: usize) -> bool {
        let Lookup { offset, table, .. } = &self.lookups[number];
        let mut inputs =
            self.lookups[number + 1..].iter().flat_map(|later| &later.on).flat_map(|on| &on.inputs);
        inputs.any(|input| (*offset..offset + table.fields.len()).contains(input))
    }

    /// Whether a row's after image replaces it in a standard store whatever it looks up, so that a
    /// changed lookup needs no before image.
    pub fn overwrites_in_place(&self) -> bool {
        let placing = self.key_outputs().iter().map(|output| &output.value).chain(&self.condition);
        self.target.is(StoreType::Standard)
            && self.rules.style == Style::Following
            && self.rules.update.is_empty()
            && placing.flat_map(|expression| &expression.inputs).all(|&input| input <= self.fault())
    }

    pub fn key_outputs(&self) -> &[Output] {
        &self.outputs[..self.target.key.len()]
    }

    /// The expressions that decide whether a row passes.
    pub fn conditions(&self) -> impl Iterator<Item = &Expression> {
        let on = self.lookups.iter().flat_map(|lookup| &lookup.on);
        on.chain(&self.condition).chain(self.checks.iter().map(|(_, check)| check))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.conditions().chain(self.outputs.iter().map(|output| &output.value))
    }

    /// The place among the outputs of the one that fills a target's column.
    pub fn output_of(&self, column: &Column) -> Option<usize> {
        self.outputs.iter().position(|output| output.column.id == column.id)
    }

    /// The source field that an output is, with nothing to compute.
    pub fn copied(&self, output: &Output) -> Option<&Column> {
        let field = self.source.fields.get(output.value.copied()?)?;
        field.field_type().widens_to(output.column.field_type()).then_some(field)
    }

    /// Whether the source's files can serve as the target's.
    pub fn only_copies(&self) -> bool {
        !self.target.is(StoreType::Datamart)
            && self.outputs.iter().all(|output| self.copied(output).is_some())
    }
}

impl Compiler<'_> {
    fn note<T>(&mut self, result: Result<T, impl Into<Problem>>, path: &[&str]) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem.into().under(path))).ok()
    }

    fn expression(&self, template: &Template) -> Result<Expression> {
        let mut text = Text::bind(template, self.variables)?;
        text.join_names(|qualifier, name| {
            let is_alias = self.dtp.def.lookup.keys().any(|alias| alias.to_lowercase() == qualifier);
            let is_source = qualifier == self.dtp.source.name.to_lowercase();
            is_alias.then(|| format!("{qualifier}.{name}")).or_else(|| is_source.then(|| name.to_owned()))
        });
        self.scope.compile(&text)
    }

    fn condition(&mut self, template: &Template, path: &[&str]) -> Option<Expression> {
        let compiled = self.expression(template).map_err(Problem::from).and_then(|condition| match condition
            .data_type
        {
            DataType::Boolean => Ok(condition),
            _ => Err(Problem::new(format!("`{}` is not a condition", template.0))
                .help("compare it with something, as in `amount > 0`")),
        });
        self.note(compiled, path)
    }

    fn lookup(&mut self, alias: &str, def: &LookupDef, table: &Arc<Table>, offset: usize) -> Lookup {
        let mut on = BTreeMap::new();
        for (name, template) in &def.on {
            let compile = || {
                let field = table.position(name)?;
                let key = table.key.iter().position(|&key| key == field).ok_or_else(|| {
                    Problem::new(format!("`{name}` is not in the key of `{}`", table.name))
                        .help("a lookup finds one row by its whole key")
                })?;
                let value = self.expression(template)?;
                if value.inputs.iter().any(|&input| input >= offset) {
                    return Err(Problem::new("a lookup can only use the lookups above it"));
                }
                check_match(&value, &table.fields[field])?;
                Ok((key, value))
            };
            on.extend(self.note(compile(), &["lookup", alias, "on", name]));
        }
        let given = |field: &&Column| def.on.keys().any(|name| name.to_lowercase() == field.name);
        for missing in table.key.iter().map(|&key| &table.fields[key]).filter(|field| !given(field)) {
            let problem = Problem::new(format!(
                "the lookup lacks `{}`, which is in the key of `{}`",
                missing.spelling, table.name
            ));
            self.problems.push(
                problem.help("a lookup finds one row by its whole key").under(&["lookup", alias, "on"]),
            );
        }
        Lookup { table: Arc::clone(table), on: on.into_values().collect(), offset }
    }

    fn outputs(&mut self, source: &Table, target: &Table) -> Vec<Output> {
        let mut given = BTreeMap::new();
        for (name, template) in &self.dtp.def.transform {
            let Some(field) = self.note(target.position(name), &["transform", name]) else { continue };
            if given
                .insert(field, (name, template.clone().unwrap_or_else(|| Template("NULL".to_owned()))))
                .is_some()
            {
                self.problems
                    .push(Problem::new(format!("`{name}` is filled twice")).under(&["transform", name]));
            }
        }
        let others = (0..target.fields.len()).filter(|field| !target.key.contains(field));
        let mut outputs = Vec::new();
        for field in target.key.iter().copied().chain(others) {
            let column = &target.fields[field];
            let (value, path) = match (given.get(&field), source.position(&column.name)) {
                (Some((name, template)), _) => {
                    (self.expression(template).map_err(Problem::from), vec!["transform", name])
                }
                (None, Ok(same)) => (Ok(self.scope.column(same)), vec![]),
                (None, Err(_)) if target.key.contains(&field) => {
                    let problem = Problem::new(format!(
                        "DTP `{}` does not fill `{}`, which is in the key of `{}`",
                        self.dtp.name, column.spelling, target.name
                    ));
                    (
                        Err(problem.help(format!("add `{}: EXPRESSION` under `transform`", column.spelling))),
                        vec![],
                    )
                }
                (None, Err(_)) => continue,
            };
            let value = value.and_then(|value| check_assignment(&value, column).map(|()| value));
            outputs.extend(self.note(value, &path).map(|value| Output { column: column.clone(), value }));
        }
        if outputs.is_empty() && self.problems.is_empty() {
            let problem =
                Problem::new(format!("DTP `{}` fills no field of `{}`", self.dtp.name, target.name));
            self.problems.push(problem.help("give fields the same names, or map them under `transform`"));
        }
        outputs
    }

    fn rules(&mut self, target: &Table, outputs: &[Output]) -> Rules {
        let (dtp, mart) = (self.dtp, target.is(StoreType::Datamart));
        let is_key = |column: &Column| target.key.iter().any(|&key| target.fields[key] == *column);
        let filled =
            outputs.iter().map(|output| &output.column).filter(|column| !is_key(column)).collect_vec();
        let complete = self.problems.is_empty();

        let mut update = BTreeMap::new();
        for (name, &rule) in &dtp.def.update {
            let check = || {
                let column = target.field(name)?;
                let problem = match rule {
                    _ if dtp.appends() => format!("`{}` has no key, so it updates nothing", target.name),
                    _ if is_key(column) => format!("`{name}` is in the key, which is never updated"),
                    _ if complete && !filled.contains(&column) && rule != UpdateRule::Keep => {
                        format!("DTP `{}` does not fill `{name}`", dtp.name)
                    }
                    UpdateRule::Overwrite | UpdateRule::Keep if mart => {
                        "a datamart's fields take `sum`, `min` or `max`".to_owned()
                    }
                    _ => return Ok((column.id.clone(), rule)),
                };
                Err(Problem::new(problem))
            };
            update.extend(self.note(check(), &["update", name]));
        }
        for column in filled {
            let rule = *update.entry(column.id.clone()).or_insert(if mart {
                UpdateRule::Sum
            } else {
                UpdateRule::Overwrite
            });
            if rule == UpdateRule::Sum && !column.field_type().is_number() {
                let problem = Problem::new(format!(
                    "`{}` is {}, and cannot be summed",
                    column.spelling,
                    column.field_type()
                ));
                self.problems.push(problem.help(format!(
                    "put it in the key of `{}`, or give it `min` or `max` under `update`",
                    target.name
                )));
            }
        }
        update.retain(|_, rule| *rule != UpdateRule::Overwrite);

        let keys_move =
            outputs.iter().any(|output| is_key(&output.column) && output.value.copied().is_none());
        let rows_leave = keys_move || dtp.def.condition.is_some() || !dtp.def.filter.is_empty();
        let style = match dtp.flow.retractions && (dtp.flow.logged || rows_leave) {
            _ if dtp.sums() => Style::Summing,
            true => Style::Following,
            false => Style::Overwriting,
        };
        Rules { style, update }
    }
}

/// Whether the values of `value` can be stored in `column`. Text becomes something else only by a
/// `CAST`, which tells that rows may fail.
fn check_assignment(value: &Expression, column: &Column) -> Result<(), Problem> {
    use FieldType::{Date, Text, Timestamp};
    let (from, to) = (FieldType::nearest(&value.data_type), column.field_type());
    if value.inputs.is_empty()
        && (from == Some(Text)
            || value.data_type.is_null()
            || from.is_some_and(FieldType::is_number) && to.is_number())
    {
        return Ok(fit(&value.evaluate(&Frame { columns: Vec::new(), rows: 1 })?, to).map(drop)?);
    }
    match (from, to) {
        (Some(_), Text) | (Some(Date | Timestamp), Date | Timestamp) => Ok(()),
        (Some(from), _) if from == to || from.is_number() && to.is_number() => Ok(()),
        _ => Err(mismatch(value, column)),
    }
}

/// Whether `value` can be compared with the key field `column` without rounding.
fn check_match(value: &Expression, column: &Column) -> Result<(), Problem> {
    let scale = |field_type| match field_type {
        FieldType::Int => Some(0),
        FieldType::Decimal { scale, .. } => Some(scale),
        _ => None,
    };
    let to = column.field_type();
    match FieldType::nearest(&value.data_type) {
        Some(from) if from.widens_to(to) || scale(from).is_some_and(|from| Some(from) <= scale(to)) => Ok(()),
        Some(FieldType::Text) if value.inputs.is_empty() => check_assignment(value, column),
        _ => Err(mismatch(value, column)),
    }
}

fn mismatch(value: &Expression, column: &Column) -> Problem {
    let from = FieldType::nearest(&value.data_type)
        .map_or_else(|| value.data_type.to_string(), |from| from.to_string());
    let to = match column.field_type() {
        FieldType::Int => "bigint".to_owned(),
        FieldType::Float => "double".to_owned(),
        other => other.to_string(),
    };
    Problem::new(format!("`{}` is {}, but would get {from}", column.spelling, column.field_type()))
        .help(format!("change one of the types, or convert the value with CAST(… AS {to})"))
}
