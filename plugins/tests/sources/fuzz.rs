//! Mutated input never panics a parser.
//!
//! Each test makes a few hundred seeded tries. `FUZZ_SECONDS=600` has it go on for that long instead.

use std::time::Instant;

use engine::{FieldType, convert, definition::FieldDef};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::inbox::Inbox;

const PIECES: [&str; 32] = [
    "\"",
    "\"\"",
    ",",
    ";",
    "\t",
    "|",
    "\n",
    "\r",
    " ",
    "-",
    "+",
    ".",
    ":",
    "/",
    "e",
    "0",
    "9",
    "99999999999999999999",
    "---",
    "é",
    "\u{a0}",
    "\u{feff}",
    "\0",
    "{",
    "}",
    "[",
    "]",
    "\\",
    "null",
    "%",
    "${",
    "e-2147483648",
];

/// Calls `check` with samples that have had pieces put in, taken out and copied.
fn fuzz(samples: &[&str], mut check: impl FnMut(&[u8], &mut StdRng)) {
    let seconds: Option<u64> = std::env::var("FUZZ_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
    let start = Instant::now();
    for seed in
        (0..).take_while(|seed| seconds.map_or(*seed < 500, |limit| start.elapsed().as_secs() < limit))
    {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut input = samples.choose(random).unwrap().as_bytes().to_vec();
        for _ in 0..random.random_range(1..6) {
            let at = random.random_range(0..=input.len());
            let end = random.random_range(at..=input.len().min(at + 12));
            match random.random_range(0..16) {
                0 => input.truncate(at),
                1 => input.insert(at, random.random()),
                2..5 => drop(input.drain(at..end)),
                5..7 => drop(input.splice(at..at, input[at..end].to_vec())),
                7..11 => drop(input.splice(at..end.min(at + 1), [random.random_range(b'0'..=b'9')])),
                _ => drop(input.splice(at..at, PIECES.choose(random).unwrap().bytes())),
            }
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&input, random)));
        assert!(outcome.is_ok(), "seed {seed}: {:?}", String::from_utf8_lossy(&input));
    }
}

/// A file is loaded, or refused by name; and where it is loaded without an error stack, the stack
/// makes no difference.
fn fuzz_files(name: &str, samples: &[&str]) {
    let fields = "a: text, b: 'decimal(9,2)', c: {type: timestamp, optional: true}";
    let mut inboxes =
        ["delta: ABR\nkey_figures: b", "header: false"].map(|settings| Inbox::new(settings, fields));
    fuzz(samples, |input, random| {
        let inbox = inboxes[usize::from(random.random_ratio(1, 8))].put(name, input);
        let mut load = |takes_faults| {
            inbox.forget();
            inbox.takes_faults = takes_faults;
            inbox.try_load()
        };
        match (load(false), load(true)) {
            (Err(message), _) => assert!(message.contains(name), "{message}"),
            (rows, with_stack) => assert_eq!(rows, with_stack),
        }
    });
}

#[test]
fn delimited_text() {
    fuzz_files(
        "f.csv",
        &[
            "a,b,c\r\n\"x, \"\"y\"\"\r\nand more than one window of text é\",1.5,2027-01-31\r\n5\" disk,,\n",
            "Title\n-----\n| a | b |\n|---|\n| x | 1.234,50- |\n| \"y\" z | 2 |\n| Total | 3 |\n",
            "sep=;\nb;a;c\n1.234;x;03/04/2027\n2,5;\"\";13/04/2027",
        ],
    );
}

#[test]
fn json() {
    fuzz_files(
        "f.json",
        &[
            "{\"a\":\"x\\\"é\",\"b\":1.5,\"x\":[{}]}\n{\"b\":\"2\",\"c\":\"2027-01-31\"}\n",
            "[\n{\"a\":\"]\",\"b\":1e2},\n{\"a\":null}\n]",
            r#"{"op":"u","before":{"a":"x","b":{"scale":1,"value":"z8c="}},"after":{"a":"y","b":2,"c":1800000000000}}"#,
            r#"{"schema":{"fields":[{"field":"after","fields":[{"field":"b","name":"Decimal","parameters":{"scale":"2"}}]}]},"payload":{"op":"c","after":{"a":1,"b":"z8c="}}}"#,
        ],
    );
}

#[test]
fn values() {
    let samples = [
        "1.234.567,50-",
        "(1,234.5)",
        "-1.5E+10",
        "9223372036854775807",
        "0.00000000000000000000000000000000000001",
        "2027-01-31T23:59:59.1234567+05:30",
        "20.270.131.235.959,5",
        "1/31/2027 3:04 PM",
        "31 Jan 2027",
        "20270131235959",
        "23:59:59.5Z",
        "+10000-01-01",
        "true",
    ];
    let types = ["int", "decimal(38,38)", "decimal(5,2)", "float", "bool", "date", "time", "timestamp"];
    let formats = ["%d/%m/%Y %I:%M %p", "%+", "%s", "%Y%m%d%H%M%S", "epoch_s", "epoch_ns", "epoch_days"];
    fuzz(&samples, |input, random| {
        let text = String::from_utf8_lossy(input);
        for field_type in types.map(|name| name.parse::<FieldType>().unwrap()) {
            let format = random.random_ratio(1, 4).then(|| formats.choose(random).unwrap().to_string());
            let field = FieldDef { round: random.random(), format, ..field_type.into() };
            let plain = convert::value(&text, &field);
            if let (Ok(value), Ok(number), FieldType::Float) = (&plain, text.parse::<f64>(), field_type) {
                assert!(number.is_nan() || *value == number.into(), "{value}");
            }
            let mut column = convert::Column::new(&field, Default::default());
            let cells = [convert::Cell::Written(&text), convert::Cell::Count(&text, None)];
            column.extend(cells.map(|cell| (1, cell)).into_iter(), |_, _| ());
            column.finish().to_data().validate_full().unwrap();
            let _ = convert::check_format(&text, field_type);
        }
    });
}

#[test]
fn variables() {
    let samples = [
        "a_${date - 1d:%Y%m%d}_${run}.csv",
        "${month_end + 1y - 2w + 3m} $${date}",
        "${params.x}${env.HOME}${week_start:%G-%V}",
    ];
    let dates = ["0001-01-01", "2028-02-29", "9999-12-31"];
    fuzz(&samples, |input, random| {
        let text = String::from_utf8_lossy(input);
        let variables =
            chains::Variables::plain(chains::RunId(7), dates.choose(random).unwrap().parse().unwrap());
        let written = variables.text(&text);
        if !text.contains("${") {
            assert_eq!(written.unwrap(), text);
        }
    });
}
