//! JSON, and Debezium's events.

use crate::inbox::{Inbox, read};

const FIELDS: &str = "id: 'decimal(30,2)', note: text, day: date";

#[test]
fn lines_arrays_and_indented_objects_are_the_same() {
    let one =
        r#"{"ID": 1234567890123456789012345678.90, "note": "é \"}]\u0021", "day": 20270131, "x": [{}]}"#;
    let two = r#"{"day": null, "note": "", "id": "2,5"}"#;
    let files = [
        format!("{one}\n\n{two}"),
        format!("\u{feff}{one}\r\n{two}\r\n"),
        format!("[{one},{two}]"),
        format!(" [\n {one},\n {two}\n]\n"),
        format!("{{\n{}\n{two}\n", &one[1..]),
    ];
    for file in files {
        let rows = ["1234567890123456789012345678.90|é \"}]!|2027-01-31", "2.50||NULL"];
        assert_eq!(read(FIELDS, "f.json", &file), rows, "{file}");
    }
    assert_eq!(
        read("a: text, b: text", "f.jsonl", "{\"a\":{\"x\": 1}}\n{\"b\":1.50}"),
        ["{\"x\": 1}|NULL", "NULL|1.50"]
    );
    assert!(read(FIELDS, "f.json", "[]").is_empty());
}

#[test]
fn a_big_array_is_cut_between_its_objects() {
    let objects: Vec<_> =
        (0..3000).map(|n| format!("{{\"n\": {n},\n\"x\": \"{}\"}}", "}\\\",é".repeat(150))).collect();
    let rows = read("n: int", "f.json", format!("[{}]", objects.join(",\n")));
    assert_eq!(rows, (0..3000).map(|n| n.to_string()).collect::<Vec<_>>());
    Inbox::new("", "n: int")
        .put("f.json", format!("[{},\n{{\"n\": \"?\"}}]", objects.join(",\n")))
        .refuses(&["line 6001"]);
}

#[test]
fn broken_json_names_its_line() {
    let deep = format!("{{\"a\":1}}\n{{\"a\":2,\"x\":{}{}}}", "[".repeat(200), "]".repeat(200));
    let cases = [
        ("{\"a\":1}\n{\"a\":2", "line 2: the row is not valid JSON"),
        ("{\"a\":1}\n{\"a\":2}{\"a\":3}", "line 2: the row is not valid JSON"),
        ("{\"a\":1}\n7", "line 2: the row is not a JSON object"),
        ("{\"a\":1,\"A\":2}", "the key `A` twice"),
        ("{\"b\":1}", "lacks the column `a`"),
        ("[{\"a\":1},\n{\"a\":2}", "line 2: the array is never closed"),
        ("[{\"a\":1},\n{\"a\":", "line 2: the value that starts here never ends"),
        ("[{\"a\":1}]\n[{\"a\":2}]", "more text follows"),
        ("[", "never closed"),
        (&deep, "line 2: the row is nested deeper than the limit of 128"),
        (&"[".repeat(2 << 20), "nested deeper"),
    ];
    for (file, words) in cases {
        Inbox::new("", "a: int").put("f.json", file).refuses(&[words]);
    }
}

#[test]
fn debezium_events_become_images() {
    let file = r#"{"before":null,"after":{"id":1,"qty":2,"note":"long"},"op":"c"}
        {"before":{"id":1,"qty":2,"note":"long"},"after":{"id":1,"qty":-3,"note":"__debezium_unavailable_value"},"op":"u"}
        {"before":{"id":1,"qty":-3,"note":"long"},"after":null,"op":"d"}
        null
        {"schema":null,"payload":null}"#;
    let fields = "id: int, qty: int, note: text";
    assert_eq!(
        Inbox::new("delta: AIMD", fields).put("f.jsonl", file).load(),
        ["N 1|2|long", "1|-3|long", "D 1|-3|long"]
    );
    let images = Inbox::new("delta: ABR\nkey_figures: [qty]", fields).put("f.jsonl", file).load();
    assert_eq!(images, ["N 1|2|long", "X 1|-2|long", "1|-3|long", "R 1|3|long"]);
    Inbox::new("delta: after", fields).put("f.jsonl", file).refuses(&["line 3", "after_delete"]);
    Inbox::new("delta: AIMD\nformat: debezium", fields).put("f", r#"{"op":"t"}"#).refuses(&["truncated"]);
}

#[test]
fn debezium_values_are_decoded_by_the_schema_or_by_their_size() {
    let fields = "amount: 'decimal(9,2)', day: date, at: timestamp";
    let schema = r#"{"fields":[{"field":"after","fields":[
        {"field":"amount","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
        {"field":"day","name":"io.debezium.time.Date"},{"field":"at","name":"io.debezium.time.MicroTimestamp"}]}]}"#;
    let event = |amount, at| format!(r#"{{"op":"r","after":{{"amount":{amount},"day":20849,"at":{at}}}}}"#);
    let wrapped =
        format!(r#"{{"schema":{},"payload":{}}}"#, schema.replace('\n', ""), event("\"z8c=\"", "5"));
    assert_eq!(read(fields, "f.json", wrapped), ["N -123.45|2027-01-31|1970-01-01T00:00:00.000005"]);

    for at in ["1800000000000", "1800000000000000", "1800000000000000000", "\"2027-01-15T09:00:00+01:00\""] {
        assert_eq!(read(fields, "f.json", event("\"1.5\"", at)), ["N 1.50|2027-01-31|2027-01-15T08:00:00"]);
    }
    Inbox::new("", fields).put("f.json", event("\"z8c=\"", "0")).refuses(&["decimal.handling.mode"]);
    Inbox::new("", fields).put("f.json", event("1", "100000000000000")).refuses(&["epoch_us"]);
}

#[test]
fn an_empty_file_is_not_a_whole_state() {
    for file in ["", "\n"] {
        Inbox::new("", FIELDS).put("f.jsonl", file).refuses(&["f.jsonl is empty", "`[]`"]);
        assert!(Inbox::new("delta: after", FIELDS).put("f.jsonl", file).load().is_empty());
    }
    assert!(read(FIELDS, "f.jsonl", "[]").is_empty());
}
