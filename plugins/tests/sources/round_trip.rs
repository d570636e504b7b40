//! Random tables come back as they were, whatever spells them.

use std::sync::Arc;

use engine::{
    FieldType,
    arrow::{
        array::*,
        compute::concat,
        util::display::{ArrayFormatter, FormatOptions, array_value_to_string},
    },
    convert,
};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{inbox::Inbox, typed};

const FIELDS: &str = "t: text, i: int, n: 'decimal(38,3)', f: float, b: bool, d: date, h: time, s: timestamp";
const NAMES: [&str; 8] = ["t", "i", "n", "f", "b", "d", "h", "s"];
const DAY: i64 = 86_400_000_000;

/// The first row shows the decimal mark and the order of dates, and no text is empty.
fn table(random: &mut StdRng) -> Vec<ArrayRef> {
    let rows = random.random_range(1..300);
    fn cells<T, A: FromIterator<Option<T>>>(
        random: &mut StdRng,
        rows: usize,
        first: T,
        cell: fn(&mut StdRng) -> T,
    ) -> A {
        let rest: Vec<_> = (1..rows).map(|_| random.random_bool(0.9).then(|| cell(random))).collect();
        [Some(first)].into_iter().chain(rest).collect()
    }
    let text = |random: &mut StdRng| {
        let pieces = ["a", "é", "𝄞", " ", ",", ";", "|", "\t", "\"", "\n", "\r\n", "\\", "0", "long enough "];
        (0..random.random_range(0..9))
            .fold("x".to_owned(), |text, _| pieces.choose(random).unwrap().to_string() + &text)
    };
    let decimal = |random: &mut StdRng| random.random::<i128>() % 10_i128.pow(random.random_range(1..=38));
    let float =
        |random: &mut StdRng| random.random_range(-1.0..1.0) * 10_f64.powi(random.random_range(-30..30));
    vec![
        Arc::new(cells::<_, StringViewArray>(random, rows, "first".to_owned(), text)),
        Arc::new(cells::<_, Int64Array>(random, rows, i64::MIN, |r| {
            r.random::<i64>() >> r.random_range(0..64)
        })),
        Arc::new(
            cells::<_, Decimal128Array>(random, rows, 500, decimal).with_precision_and_scale(38, 3).unwrap(),
        ),
        Arc::new(cells::<_, Float64Array>(random, rows, 0.5, float)),
        Arc::new(cells::<_, BooleanArray>(random, rows, true, |r| r.random())),
        Arc::new(cells::<_, Date32Array>(random, rows, 30, |r| r.random_range(-719_162..2_932_897))),
        Arc::new(cells::<_, Time64MicrosecondArray>(random, rows, 0, |r| r.random_range(0..DAY))),
        Arc::new(cells::<_, TimestampMicrosecondArray>(random, rows, 30 * DAY, |r| {
            r.random_range(-700_000 * DAY..2_900_000 * DAY)
        })),
    ]
}

/// Spells a plain number with other marks, thousands and a trailing minus.
fn respell(plain: &str, decimal: &str, thousands: &str) -> String {
    if plain.contains('e') {
        return plain.replace('.', decimal);
    }
    let unsigned = plain.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_at(unsigned.find('.').unwrap_or(unsigned.len()));
    let groups: Vec<_> =
        whole.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
    groups.join(thousands) + &fraction.replace('.', decimal) + &plain[..plain.len() - unsigned.len()]
}

fn delimited(table: &[ArrayRef], random: &mut StdRng) -> String {
    let separator = *[",", ";", "\t", "|"].choose(random).unwrap();
    let (decimal, thousands) =
        *[(".", ""), (",", ""), (",", "."), (".", ","), (",", "\u{a0}"), (".", "'")].choose(random).unwrap();
    let date = *["%F", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%-d %b %Y"].choose(random).unwrap();
    let stamp = format!("{date} %T%.f");
    let options = FormatOptions::new().with_date_format(Some(date)).with_timestamp_format(Some(&stamp));
    let mut file = NAMES.join(separator);
    for row in 0..table[0].len() {
        file += ["\n", "\r\n", "\r"].choose(random).unwrap();
        let mut cell = |column: &ArrayRef| {
            let mut text = ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string();
            if column.data_type().is_numeric() {
                text = respell(&text, decimal, thousands);
            }
            let is_bare = text.trim() == text && !text.contains(separator) && !text.contains(['"', '\n']);
            if is_bare && random.random_bool(0.8) {
                text
            } else {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
        };
        file += &table.iter().map(&mut cell).collect::<Vec<_>>().join(separator);
    }
    file
}

fn json(table: &[ArrayRef]) -> Vec<String> {
    let member = |row, (name, column): (&&str, &ArrayRef)| {
        let text = array_value_to_string(column, row).unwrap();
        let is_bare = column.data_type().is_numeric() || *name == "b";
        column.is_valid(row).then(|| {
            format!("\"{name}\":{}", if is_bare { text } else { serde_json::to_string(&text).unwrap() })
        })
    };
    let object =
        |row| NAMES.iter().zip(table).filter_map(|cell| member(row, cell)).collect::<Vec<_>>().join(",");
    (0..table[0].len()).map(|row| format!("{{{}}}", object(row))).collect()
}

#[test]
fn every_reader_gives_the_table_back() {
    for seed in 0..40 {
        let random = &mut StdRng::seed_from_u64(seed);
        let table = table(random);
        let files = [
            ("f.csv", delimited(&table, random).into_bytes()),
            ("f.jsonl", json(&table).join("\n").into_bytes()),
            ("f.json", format!("[{}]", json(&table).join(",")).into_bytes()),
            ("f.parquet", typed::parquet(NAMES.into_iter().zip(table.clone()).collect())),
        ];
        for (name, file) in files {
            let mut inbox = Inbox::new("", FIELDS);
            inbox.put(name, file).try_load().unwrap_or_else(|message| panic!("seed {seed}: {message}"));
            let batches = inbox.batches();
            for (index, column) in table.iter().enumerate() {
                let read =
                    concat(&batches.iter().map(|rows| &*rows.columns[index]).collect::<Vec<_>>()).unwrap();
                assert_eq!(&read, column, "seed {seed}, {name}, column {}", NAMES[index]);
            }
        }
    }
}

#[test]
fn a_printed_value_reads_back() {
    let rare: [ArrayRef; 4] = [
        Arc::new(Float64Array::from(vec![
            f64::NAN,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::MAX,
            5e-324,
            -0.0,
        ])),
        Arc::new(Date32Array::from(vec![3_000_000, -719_200, -800_000])),
        Arc::new(TimestampMicrosecondArray::from(vec![3_000_000 * DAY + 1, -800_000 * DAY])),
        Arc::new(StringViewArray::from(vec!["", " "])),
    ];
    for column in (0..10).flat_map(|seed| table(&mut StdRng::seed_from_u64(seed))).chain(rare) {
        let field = FieldType::nearest(column.data_type()).unwrap().into();
        for row in (0..column.len()).filter(|row| column.is_valid(*row)) {
            let text = array_value_to_string(&column, row).unwrap();
            assert_eq!(
                &convert::value(&text, &field).unwrap().to_array().unwrap(),
                &column.slice(row, 1),
                "{text}"
            );
        }
    }
}
