//! Moves a shipment's rows: one binary `COPY`, then one statement for each kind of change.

use std::{collections::BTreeSet, pin::pin, sync::Arc};

use bytes::Bytes;
use engine::{
    FieldType, RecordMode, Result,
    arrow::array::Array,
    destination::{Images, Shipment},
};
use futures::{SinkExt, TryStreamExt};
use itertools::Itertools;
use twox_hash::XxHash3_128;

use super::binary::{Encoder, HEADER, TRAILER};
use crate::{
    connection::{
        Column, Schema, TableName,
        postgres::{Session, column_type},
        quote,
    },
    destinations::table,
};

/// It has the fields as `c0`, `c1` and so on, in their own types, and then `mode`.
const STAGE: &str = "pg_temp.deltachain_stage";

pub struct Rows<'a> {
    session: &'a Session<'a>,
    table: String,
    columns: Vec<&'a Column>,
    shipment: &'a Shipment<'a>,
}

/// What the staged rows were seen to have.
#[derive(Default)]
struct Staged {
    removals: u64,
    changes: u64,
    additions: u64,
    /// Each combination of key fields that are NULL together.
    null_keys: BTreeSet<Vec<usize>>,
}

impl<'a> Rows<'a> {
    pub fn new(
        session: &'a Session<'a>,
        table: &TableName,
        schema: &'a Schema,
        shipment: &'a Shipment<'a>,
    ) -> Self {
        Self { session, table: table.quoted(), columns: table::columns(schema, shipment), shipment }
    }

    fn types(&self) -> impl Iterator<Item = FieldType> {
        self.shipment.fields.iter().map(|field| field.def.field_type)
    }

    fn name(&self, index: usize) -> String {
        quote(&self.columns[index].name)
    }

    fn listed(&self, item: impl Fn(&Self, usize) -> String) -> String {
        (0..self.columns.len()).map(|index| item(self, index)).join(", ")
    }

    /// A staged value for its column. A cast to a length would cut text short, so assignment checks that.
    fn value(&self, index: usize) -> String {
        match self.columns[index].declared.as_str() {
            _ if self.columns[index].field_type != FieldType::Text => format!("s.c{index}"),
            declared if declared.starts_with("character varying") => format!("s.c{index}"),
            declared if declared.starts_with("character") => format!("s.c{index}::bpchar"),
            declared => format!("s.c{index}::{declared}"),
        }
    }

    pub fn insert(&self) -> Result<()> {
        let names = self.listed(Self::name);
        let is_own = |(column, field_type): (&&Column, FieldType)| {
            column.declared.trim_end_matches(" without time zone") == column_type(field_type)
        };
        if self.columns.iter().zip(self.types()).all(is_own) {
            return self.copy(&format!("{} ({names})", self.table), self.shipment.images());
        }
        self.stage()?;
        let values = self.listed(Self::value);
        self.session.execute(&format!("INSERT INTO {} ({names}) SELECT {values} FROM {STAGE} s", self.table))
    }

    /// The images say which keys the table has. If somebody has made that untrue, the counts show it.
    pub fn merge(&self) -> Result<()> {
        let staged = self.stage()?;
        // A night's rows are few, and the planner's default makes an index look dearer than a scan.
        self.session
            .execute(&format!("ANALYZE {STAGE}; SET LOCAL random_page_cost = 1.1; SET LOCAL jit = off"))?;
        let (table, names, values) = (&self.table, self.listed(Self::name), self.listed(Self::value));
        let set = self.listed(|rows, index| format!("{} = {}", rows.name(index), rows.value(index)));
        // `IS NOT DISTINCT FROM` can use no index, so keys with NULLs get statements of their own.
        let each = |statement: &dyn Fn(&str, &str) -> String, mode: RecordMode| -> Result<u64> {
            let run = |nulls: &Vec<usize>| {
                let (own, same) = self.matching(nulls);
                let sql = statement(&format!("s.mode = {} AND {own}", mode as u8), &same);
                self.session.wait(self.session.client.execute(sql.as_str(), &[]))
            };
            staged.null_keys.iter().map(run).sum()
        };
        let delete =
            |own: &str, same: &str| format!("DELETE FROM {table} t USING {STAGE} s WHERE {own} AND {same}");
        let update = |own: &str, same: &str| {
            format!("UPDATE {table} t SET {set} FROM {STAGE} s WHERE {own} AND {same}")
        };
        let insert = |own: &str, same: &str| {
            format!(
                "INSERT INTO {table} ({names}) SELECT {values} FROM {STAGE} s
                 WHERE {own} AND NOT EXISTS (SELECT FROM {table} t WHERE {same})"
            )
        };
        if staged.removals > 0 {
            each(&delete, RecordMode::Reverse)?;
        }
        if staged.changes > 0 && each(&update, RecordMode::After)? < staged.changes {
            each(&insert, RecordMode::After)?;
        }
        if staged.additions > 0 && each(&insert, RecordMode::New)? < staged.additions {
            each(&update, RecordMode::New)?;
        }
        Ok(())
    }

    /// The conditions that a staged key has just these NULLs, and that a row of the table has that key.
    fn matching(&self, nulls: &[usize]) -> (String, String) {
        let conditions = |&key: &usize| match nulls.contains(&key) {
            true => (format!("s.c{key} IS NULL"), format!("t.{} IS NULL", self.name(key))),
            false => (format!("s.c{key} IS NOT NULL"), format!("t.{} = {}", self.name(key), self.value(key))),
        };
        let (own, same): (Vec<_>, Vec<_>) = self.shipment.key.iter().map(conditions).unzip();
        let all = |conditions: Vec<String>| ["true".to_owned()].into_iter().chain(conditions).join(" AND ");
        (all(own), all(same))
    }

    fn stage(&self) -> Result<Staged> {
        let columns =
            self.types().enumerate().map(|(index, field)| format!("c{index} {}", column_type(field)));
        let columns = columns.format(", ");
        self.session.execute(&format!("CREATE TABLE {STAGE} ({columns}, mode bigint) ON COMMIT DROP"))?;
        let mut staged = Staged::default();
        let noted = self.shipment.upserts_and_removals().map_ok(|mut images| {
            staged.note(&images, &self.shipment.key);
            images.columns.push(Arc::new(images.modes.clone()));
            images
        });
        self.copy(STAGE, noted)?;
        Ok(staged)
    }

    fn copy(&self, into: &str, batches: impl Iterator<Item = Result<Images>>) -> Result<()> {
        let (session, sql) = (self.session, format!("COPY {into} FROM STDIN (FORMAT binary)"));
        let mut sink = pin!(session.wait(session.client.copy_in::<_, Bytes>(sql.as_str()))?);
        session.wait(sink.send(Bytes::from_static(HEADER)))?;
        for images in batches {
            let (images, mut bytes) = (images?, Vec::new());
            let encoder = Encoder::new(&images.columns, self.types().chain([FieldType::Int]));
            (0..images.modes.len()).for_each(|row| encoder.write(row, &mut bytes));
            session.wait(sink.send(bytes.into()))?;
        }
        session.wait(sink.send(Bytes::from_static(TRAILER)))?;
        session.wait(sink.finish()).map(drop)
    }

    /// Compares the sums of the rows' hashes.
    pub fn are_there(&self) -> Result<bool> {
        let (mut sum, mut bytes) = (0_u128, Vec::new());
        for images in self.shipment.images() {
            let images = images?;
            let encoder = Encoder::new(&images.columns, self.types());
            for row in 0..images.modes.len() {
                bytes.clear();
                encoder.write(row, &mut bytes);
                sum = sum.wrapping_add(XxHash3_128::oneshot(&bytes));
            }
        }
        let typed = |(index, field)| format!("{}::{}", self.name(index), column_type(field));
        let typed = self.types().enumerate().map(typed).join(", ");
        let sql = format!("COPY (SELECT {typed} FROM {}) TO STDOUT (FORMAT binary)", self.table);
        // The server sends a message for each row.
        let subtract = |sum: u128, message: Bytes| async move {
            Ok(match message.strip_prefix(HEADER).unwrap_or(&message) {
                [] | TRAILER => sum,
                row => sum.wrapping_sub(XxHash3_128::oneshot(row)),
            })
        };
        let messages = self.session.wait(self.session.client.copy_out(sql.as_str()))?;
        Ok(self.session.wait(messages.try_fold(sum, subtract))? == 0)
    }
}

impl Staged {
    fn note(&mut self, images: &Images, key: &[usize]) {
        let with_nulls =
            key.iter().copied().filter(|&key| images.columns[key].null_count() > 0).collect_vec();
        for (row, &mode) in images.modes.values().iter().enumerate() {
            match RecordMode::from_code(mode) {
                RecordMode::Reverse => self.removals += 1,
                RecordMode::New => self.additions += 1,
                _ => self.changes += 1,
            }
            self.null_keys
                .insert(with_nulls.iter().copied().filter(|&key| images.columns[key].is_null(row)).collect());
        }
    }
}
