//! Spellings of values, and how a column settles them.

use crate::inbox::{Inbox, read};

/// A semicolon file with these cells in its column `v`.
fn column(settings: &str, field: &str, cells: &[&str]) -> Inbox {
    let mut inbox = Inbox::new(settings, &format!("v: {field}"));
    inbox.put("f.csv", cells.iter().fold("k;v\n".to_owned(), |file, cell| format!("{file}k;{cell}\n")));
    inbox
}

const MONEY: &str = "'decimal(15,2)'";
const QUANTITY: &str = "'decimal(15,3)'";

#[test]
fn a_cell_with_one_reading_is_read() {
    let rounded = "{type: 'decimal(15,2)', round: true}";
    let cases = [
        (MONEY, "1.234,50-", "-1234.50"),
        (MONEY, "2.500000", "2.50"),
        (MONEY, "(1,234.5)", "-1234.50"),
        (MONEY, "\u{2212}1\u{202f}234,5", "-1234.50"),
        (MONEY, "1'234'567.5", "1234567.50"),
        (MONEY, "12,34,567.5", "1234567.50"),
        (MONEY, "+,5", "0.50"),
        (MONEY, "1,234E+3", "1234.00"),
        (MONEY, "0e999999", "0.00"),
        (QUANTITY, "0,125", "0.125"),
        (rounded, "2186.625-", "-2186.63"),
        (rounded, "0.00499999999999999999999", "0.00"),
        (
            "'decimal(38,2)'",
            "999999999999999999999999999999999999,99",
            "999999999999999999999999999999999999.99",
        ),
        ("int", "1.234.567", "1234567"),
        ("int", "0000000010", "10"),
        ("int", "12.0", "12"),
        ("int", "-9223372036854775808", "-9223372036854775808"),
        ("float", "1,5e-7", "1.5e-7"),
        ("{type: text, alpha: 6}", "4711", "004711"),
        ("{type: text, alpha: 6}", "A11", "A11"),
        ("text", "null", "null"),
        ("bool", "No", "false"),
        ("date", "00000000", "NULL"),
        ("date", "00.00.0000", "NULL"),
        ("date", "99991231", "9999-12-31"),
        ("date", "29.02.2000", "2000-02-29"),
        ("date", "3.4.2027", "2027-04-03"),
        ("date", "2027/4/3", "2027-04-03"),
        ("date", "1/31/2027", "2027-01-31"),
        ("date", "04/04/2027", "2027-04-04"),
        ("date", "31-JAN-2027", "2027-01-31"),
        ("date", "January 31, 2027", "2027-01-31"),
        ("date", "2027-01-31 00:00:00", "2027-01-31"),
        ("{type: date, format: '%m/%d/%y'}", "03/04/27", "2027-03-04"),
        ("{type: date, format: '%Y%m'}", "202703", "2027-03-01"),
        ("{type: date, format: '%d.%m.%Y'}", "00.00.0000", "NULL"),
        ("time", "235959", "23:59:59"),
        ("time", "000000", "00:00:00"),
        ("time", "12:05 am", "00:05:00"),
        ("timestamp", "0", "NULL"),
        ("{type: timestamp, round: true}", "99991231235959.9999999", "9999-12-31T23:59:59.999999"),
        ("timestamp", "20270131235959.1234560", "2027-01-31T23:59:59.123456"),
        ("timestamp", "20.270.131.235.959,5000000", "2027-01-31T23:59:59.500"),
        ("timestamp", "31.01.2027 24:00:00", "2027-02-01T00:00:00"),
        ("timestamp", "2027-01-31T00:30:00+05:30", "2027-01-30T19:00:00"),
        ("timestamp", "1/31/2027 3:04 PM", "2027-01-31T15:04:00"),
        ("{type: timestamp, round: true}", "2027-01-31 10:00:00.0000005Z", "2027-01-31T10:00:00.000001"),
        ("{type: timestamp, format: '%F %T.%f'}", "2027-01-31 10:00:00.5", "2027-01-31T10:00:00.500"),
        ("{type: timestamp, format: epoch_ms}", "1800000000500", "2027-01-15T08:00:00.500"),
    ];
    for (field, cell, value) in cases {
        assert_eq!(column("", field, &[cell]).try_load(), Ok(vec![value.to_owned()]), "{cell} as {field}");
    }
}

#[test]
fn a_cell_that_cannot_be_read_exactly_is_a_bad_row() {
    let cases = [
        (MONEY, "*23,00", "lost its first digits"),
        (MONEY, "2186.625", "`round: true`"),
        (MONEY, "10000000000000", "does not fit"),
        (MONEY, "1,23,4", "not a number"),
        (MONEY, "12 34", "not a number"),
        (MONEY, "-5-", "not a number"),
        (MONEY, "5 EUR", "not a number"),
        (MONEY, "NaN", "not a number"),
        ("int", "9223372036854775808", "does not fit"),
        ("int", "1,5", "`round: true`"),
        ("float", "1e999", "does not fit"),
        ("bool", "2", "true or false"),
        ("date", "20270230", "not a day"),
        ("date", "01.31.2027", "not a day"),
        ("date", "04.13.2027", "`format`"),
        ("timestamp", "1800000000", "`epoch_s`"),
        ("date", "2100-02-29", "not a day"),
        ("date", "2027-00-01", "not a day"),
        ("date", "31.01.27", "`format`"),
        ("date", "46418", "day number"),
        ("date", "soon", "not a date"),
        ("date", "2027-01-31 10:00", "time of day"),
        ("{type: date, format: '%d.%m.%Y'}", "31.01.27", "four-digit year"),
        ("{type: date, format: '%d.%m.%Y'}", "2027-01-31", "`format`"),
        ("time", "24:00:00", "does not fit"),
        ("timestamp", "20270131235959.1234567", "`round: true`"),
        ("timestamp", "2027-01-31 10:00 CET", "not a timestamp"),
    ];
    for (field, cell, words) in cases {
        column("", field, &[cell]).refuses(&["f.csv, line 2, column `v`", cell, words]);
    }
}

#[test]
fn what_no_cell_settles_names_its_option() {
    column("", QUANTITY, &["7", "1.234"]).refuses(&["line 3", "`1.234`", "`decimal"]);
    column("", MONEY, &["1.234"]).refuses(&["`decimal:"]);
    column("", "date", &["03/04/2027"]).refuses(&["`03/04/2027`", "`format`"]);
    assert_eq!(column("decimal: ','", QUANTITY, &["1.234"]).load(), ["1234.000"]);
    assert_eq!(column("decimal: '.'", QUANTITY, &["1.234"]).load(), ["1.234"]);
    column("decimal: '.'", QUANTITY, &["1,5"]).refuses(&["has a decimal comma"]);
}

#[test]
fn one_cell_settles_its_column() {
    assert_eq!(column("", MONEY, &["1.234", "2,5"]).load(), ["1234.00", "2.50"]);
    assert_eq!(column("", QUANTITY, &["1.234", "2.5"]).load(), ["1.234", "2.500"]);
    column("", MONEY, &["1.234", "2.5"]).refuses(&["line 2", "`round: true`"]);
    assert_eq!(column("", "date", &["03/04/2027", "04/13/2027"]).load(), ["2027-03-04", "2027-04-13"]);
    assert_eq!(column("", "date", &["03/04/2027", "13/04/2027"]).load(), ["2027-04-03", "2027-04-13"]);
}

#[test]
fn the_last_cell_of_a_big_file_settles_the_first() {
    let filler = format!("{};1\n", "k".repeat(1000)).repeat(3000);
    let rows = read(&format!("v: {MONEY}"), "f.csv", format!("k;v\nk;1.234\n{filler}k;0,5\n"));
    assert_eq!((&*rows[0], rows.len()), ("1234.00", 3002));
}

#[test]
fn a_column_with_both_spellings_is_never_read_cell_by_cell() {
    column("", MONEY, &["1,5", "2.5", "3,5"]).refuses(&["line 3", "`2.5` has a decimal point"]);
    column("", "date", &["13/01/2027", "01/13/2027"]).refuses(&["line 3", "`format`"]);
    let mut inbox = column("", QUANTITY, &["1,5", "2.5", "1.234"]);
    inbox.takes_faults = true;
    inbox.refuses(&["`2.5` has a decimal point, but `1,5` in line 2"]);
}

#[test]
fn other_columns_and_the_separator_settle_what_a_column_does_not() {
    let fields = format!("q: {QUANTITY}, m: {MONEY}");
    assert_eq!(read(&fields, "f.csv", "q;m\n12,000;1.234,50\n"), ["12.000|1234.50"]);
    assert_eq!(read(&fields, "f.csv", "q,m\n1.234,5\n"), ["1.234|5.00"]);
    Inbox::new("", &fields).put("f.csv", "q,m\n\"1,234\",5\n").refuses(&["`decimal"]);
    Inbox::new("", &format!("{fields}, x: float")).put("f.csv", "q;m;x\n1.234;1,5;1.5\n").refuses(&["`q`"]);
}

#[test]
fn a_blank_is_false_only_among_flags() {
    assert_eq!(column("", "bool", &["", "X", "false"]).load(), ["false", "true", "false"]);
    assert_eq!(column("", "bool", &["", "true"]).load(), ["NULL", "true"]);
    assert_eq!(column("", "bool", &[" "]).load(), ["NULL"]);
    assert_eq!(column("", "{type: bool, format: X}", &[" "]).load(), ["false"]);
}
