//! Proposes a source for a file: its columns, their types, and a key.
//!
//! The file goes through the readers of a load twice. The first time every field of no declared type is text,
//! and the values show which types could hold them. The second time the proposal is tried on every row.

mod heading;
mod key;
mod naming;
mod proposal;
mod sink;
mod types;

use std::path::Path;

use engine::{DeltaProcess, Error, FieldType, Result, Template, convert::Spelling, definition::FieldDef};
use heading::Heading;
use parking_lot::Mutex;
pub use proposal::{Proposal, ProposedColumn};
use sink::Sink;
use types::{Context, Guess};

use super::{blocks::BLOCK_BYTES, csv, input::Input, json, parquet, reading::Reading, xlsx};
use crate::sources::{
    SourceDef,
    rows::Pass,
    settings::{DecimalMark, Encoding, Format},
    shape::Shape,
};

/// What the start of a file says of one table in it.
struct Table {
    sheet: Option<String>,
    heading: Heading,
    /// Those that the file declares, from the first column on.
    types: Vec<Option<FieldType>>,
    has_events: bool,
    context: Context,
}

/// Messages call the file `name`.
pub fn propose(name: &str, path: &Path, encoding: Option<Encoding>) -> Result<Vec<Proposal>> {
    let (input, mut def) = (Input::new(name.to_owned(), path.to_owned())?, SourceDef::default());
    def.encoding = encoding;
    let mut tables = tables(&input, &def)?;
    let has_sheets = tables.len() > 1;
    tables.retain(|table| !table.heading.names.is_empty());
    if tables.is_empty() {
        return Err(Error::refused(format!("{name} has no columns"), "name a file with a header and rows"));
    }
    let survey = |table: Table| {
        Table { sheet: table.sheet.filter(|_| has_sheets), ..table }.survey(&input, def.clone())
    };
    tables.into_iter().map(survey).collect()
}

fn tables(input: &Input, def: &SourceDef) -> Result<Vec<Table>> {
    let (shape, sink) = (Shape::new("", def), Sink::new(|(): &mut (), _| Ok(())));
    let pass = Pass {
        shape: &shape,
        file: &input.name,
        unit: "line",
        spellings: &[],
        intake: Some(&sink),
        earlier: None,
    };
    let reading = Reading { def, input, pass, sheet: None, resume: None, block_bytes: BLOCK_BYTES };
    let table = |heading, presumes_point, has_compact_dates| Table {
        sheet: None,
        heading,
        types: Vec::new(),
        has_events: false,
        context: Context { presumes_point, has_compact_dates },
    };
    Ok(match Format::of(&input.name) {
        Format::Csv => {
            let (rows, separator) = csv::first_rows(&reading)?;
            vec![table(Heading::among(&rows), separator == b',', true)]
        }
        Format::Xlsx => {
            let sheet = |(name, rows): (_, Vec<_>)| Table {
                sheet: Some(name),
                ..table(Heading::among(&rows), true, true)
            };
            xlsx::first_rows(&reading)?.into_iter().map(sheet).collect()
        }
        Format::Jsonl | Format::Debezium => {
            let json::Keys { names, types, has_events } = json::keys(&reading)?;
            let heading = Heading::named(names);
            let types = heading.names.iter().map(|name| types.get(name).copied()).collect();
            vec![Table { types, has_events, ..table(heading, true, false) }]
        }
        Format::Parquet => {
            let (names, types) =
                parquet::columns(input)?.into_iter().map(|(name, own)| (name, Some(own))).unzip();
            vec![Table {
                types,
                ..table(Heading { names, has_header: true, unnamed: Vec::new() }, true, false)
            }]
        }
    })
}

impl Table {
    fn survey(self, input: &Input, mut def: SourceDef) -> Result<Proposal> {
        let Self { sheet, heading: Heading { names, has_header, unnamed }, mut types, has_events, context } =
            self;
        types.resize(names.len(), None);
        let fields = |types: &mut dyn Iterator<Item = FieldType>| {
            names.iter().cloned().zip(types.map(FieldDef::from)).collect()
        };
        (def.header, def.sheet) = (Some(has_header), sheet.clone().map(Template));
        def.delta = has_events.then_some(DeltaProcess::AfterDelete);
        def.fields = fields(&mut types.iter().map(|declared| declared.unwrap_or(FieldType::Text)));
        let guesses: Vec<_> = names.iter().map(|_| Mutex::new(Guess::default())).collect();
        let sample = Mutex::new(key::Sample::default());
        let look = Sink::new(|(): &mut (), rows| {
            let open =
                guesses.iter().zip(&rows.columns).zip(&types).filter(|(_, declared)| declared.is_none());
            open.for_each(|((guess, texts), _)| guess.lock().add(texts));
            sample.lock().add(rows, has_events)
        });
        let (_, rows) = look.read(input, &def)?;

        let guesses: Vec<_> = guesses.into_iter().map(Mutex::into_inner).collect();
        let (mut columns, spelling) = types::decide(&names, &guesses, context);
        for (column, declared) in columns.iter_mut().zip(types) {
            if let Some(declared) = declared {
                (column.field_type, column.remark) = (declared, None);
            }
        }
        def.fields = fields(&mut columns.iter().map(|column| column.field_type));
        def.decimal = spelling.map(DecimalMark);
        let candidates = sample.into_inner().candidates(&columns);
        let (hashes, _) =
            Sink::new(|hashes, rows| key::hash(&candidates, rows, has_events, hashes)).read(input, &def)?;
        let decimal = spelling.map(|spelling| if spelling == Spelling::DecimalComma { ',' } else { '.' });
        Ok(Proposal {
            sheet,
            has_header,
            has_events,
            unnamed,
            decimal,
            columns,
            key: key::first_unique(candidates, hashes),
            rows,
        })
    }
}
