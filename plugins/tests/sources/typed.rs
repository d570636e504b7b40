//! Parquet files and workbooks.

use std::{
    io::{Cursor, Write},
    sync::Arc,
};

use engine::{
    arrow::{array::*, datatypes::Int32Type},
    parquet::{arrow::ArrowWriter, file::properties::WriterProperties},
};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::inbox::{Inbox, read};

pub fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// A workbook whose rows are cells between `|`: `'text`, `@date serial`, `~duration`, `=formula`, `#error` or a number.
pub fn workbook(sheets: &[(&str, &[&str])]) -> Vec<u8> {
    let cell = |(column, cell): (u8, &str), row: usize| {
        let at = format!("r='{}{row}'", char::from(column));
        match cell.split_at_checked(1) {
            None => String::new(),
            Some(("'", text)) => format!("<c {at} t='inlineStr'><is><t>{text}</t></is></c>"),
            Some(("@", serial)) => format!("<c {at} s='1'><v>{serial}</v></c>"),
            Some(("~", days)) => format!("<c {at} s='2'><v>{days}</v></c>"),
            Some(("=", formula)) => format!("<c {at}><f>{formula}</f></c>"),
            Some(("#", _)) => format!("<c {at} t='e'><v>{cell}</v></c>"),
            Some(_) => format!("<c {at}><v>{cell}</v></c>"),
        }
    };
    let row = |(number, row): (usize, &&str)| {
        format!(
            "<row r='{number}'>{}</row>",
            (b'A'..).zip(row.split('|')).map(|c| cell(c, number)).collect::<String>()
        )
    };
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        zip.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let link = |id: &str, kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!("<Relationship Id='{id}' Type='{kind}' Target='{target}'/>")
    };
    let (mut names, mut links) = (String::new(), String::new());
    for (index, (name, rows)) in sheets.iter().enumerate() {
        let rows: String = (1..).zip(*rows).map(row).collect();
        add(
            &format!("xl/worksheets/{index}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        );
        names += &format!("<sheet name='{name}' r:id='s{index}'/>");
        links += &link(&format!("s{index}"), "worksheet", &format!("worksheets/{index}.xml"));
    }
    add(
        "_rels/.rels",
        format!("<Relationships>{}</Relationships>", link("w", "officeDocument", "xl/workbook.xml")),
    );
    add("xl/workbook.xml", format!("<workbook><sheets>{names}</sheets></workbook>"));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    add(
        "xl/styles.xml",
        "<styleSheet><cellXfs><xf numFmtId='0'/><xf numFmtId='22'/><xf numFmtId='46'/></cellXfs></styleSheet>".into(),
    );
    zip.finish().unwrap().into_inner()
}

#[test]
fn parquet_columns_are_converted_exactly() {
    let nanos =
        TimestampNanosecondArray::from(vec![1_800_000_000_000_001_000, 0]).with_timezone("Europe/Berlin");
    let file = parquet(vec![
        ("Doc", Arc::new(Int32Array::from(vec![Some(47), None]))),
        ("extra", Arc::new(BooleanArray::from(vec![true, false]))),
        ("price", Arc::new(Float32Array::from(vec![0.1, 2.0]))),
        ("sum", Arc::new(Decimal128Array::from(vec![1500, 20]).with_precision_and_scale(9, 3).unwrap())),
        ("at", Arc::new(nanos)),
        ("day", Arc::new(DictionaryArray::<Int32Type>::from_iter(["03/04/2027", "04/13/2027"]))),
        ("mode", Arc::new(StringArray::from(vec!["", "D"]))),
    ]);
    let fields = |scale| {
        format!(
            "doc: {{type: text, alpha: 4}}, price: 'decimal(5,1)', sum: 'decimal(9,{scale})', at: timestamp, day: date"
        )
    };
    let inbox = |scale| Inbox::new("delta: AIMD\nrecord_mode: mode", &fields(scale));
    let rows = [
        "0047|0.1|1.50|2027-01-15T08:00:00.000001|2027-03-04",
        "D NULL|2.0|0.02|1970-01-01T00:00:00|2027-04-13",
    ];
    assert_eq!(inbox(2).put("f.parquet", &file).load(), rows);
    assert_eq!(inbox(2).put("f.parquet.zst", zstd::encode_all(&*file, 0).unwrap()).load(), rows);
    inbox(1).put("f.parquet", &file).refuses(&["f.parquet, row 2, column `sum`: `0.020`", "round"]);
    inbox(2).put("f.parquet", &file[..file.len() - 9]).refuses(&["cannot be read as Parquet"]);
    Inbox::new("", "other: int").put("f.parquet", &file).refuses(&["lacks the column `other`"]);
}

#[test]
fn a_workbook_is_read_from_the_sheet_that_has_the_columns() {
    let fields = "doc: text, amount: 'decimal(19,2)', at: timestamp, due: time";
    let orders = [
        "'Orders",
        "",
        "|'Doc |'Amount|'At|'Due",
        "|4711|0.30000000000000004|@46418.5|@0.25",
        "",
        "|'0010|'1.234,50-|'31.01.2027|",
        "|9007199254740991|12345678901234.56|@46418||=unread",
    ];
    let file = workbook(&[("Notes", &["'Read me"]), ("Orders", &orders)]);
    let rows = [
        "4711|0.30|2027-01-31T12:00:00|06:00:00",
        "0010|-1234.50|2027-01-31T00:00:00|NULL",
        "9007199254740991|12345678901234.56|2027-01-31T00:00:00|NULL",
    ];
    assert_eq!(read(fields, "f.xlsx", file), rows);
}

#[test]
fn a_duration_of_a_day_or_more_is_no_date() {
    let file = workbook(&[("Hours", &["'worked", "~1.2517361111", "~0.25"])]);
    assert_eq!(read("worked: text", "f.xlsx", &file), ["30:02:30", "06:00:00"]);
    Inbox::new("", "worked: timestamp").put("f.xlsx", &file).refuses(&["row 2", "30:02:30"]);
}

#[test]
fn several_fitting_sheets_need_a_name() {
    let file = workbook(&[("One", &["'a", "1"]), ("Two", &["'a", "2"])]);
    Inbox::new("", "a: int").put("f.xlsx", &file).refuses(&["`One`, `Two`", "`sheet`"]);
    assert_eq!(Inbox::new("sheet: two", "a: int").put("f.xlsx", &file).load(), ["2"]);
    assert_eq!(Inbox::new("sheet: One\nheader: false", "x: text").put("f.xlsx", &file).load(), ["a", "1"]);
    Inbox::new("sheet: Three", "a: int").put("f.xlsx", &file).refuses(&["no sheet `Three`"]);
}

#[test]
fn cells_without_a_true_value_are_bad_rows() {
    let cases = [
        ("'x|#DIV/0!", "#DIV/0!"),
        ("'x|=1+1", "formula"),
        ("'x|123456789012345678", "as text"),
        ("'Total|5", "totals"),
    ];
    for (row, words) in cases {
        Inbox::new("", "k: text, v: int")
            .put("f.xlsx", workbook(&[("S", &["'k|'v", row])]))
            .refuses(&["f.xlsx, row 2", words]);
    }
}

#[test]
fn a_workbook_that_unpacks_without_end_is_refused() {
    let mut file = workbook(&[("S", &["'a", "1"])]);
    Inbox::new("", "a: int").put("f.xlsx", &file[..100]).refuses(&["cannot be read as xlsx"]);
    // The unpacked size, in the first entry of the archive's directory.
    let entry = file.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    file[entry + 24..][..4].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    Inbox::new("", "a: int").put("f.xlsx", file).refuses(&["unpacks to more than the limit"]);
}
