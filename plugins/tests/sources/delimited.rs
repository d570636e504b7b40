//! Delimited text: dialects, broken rows, limits and record modes.

use std::io::Write;

use crate::inbox::{Inbox, read};

const ABC: &str = "a: text, b: int, c: text";
/// Where a big file is first cut into blocks, after its header.
const BLOCK: usize = 1 << 20;

#[test]
fn columns_are_matched_by_name_in_each_file() {
    let mut inbox = Inbox::new("delta: after", ABC);
    assert_eq!(inbox.put("1.csv", "a,b,c\nx,1,y\n").load(), ["x|1|y"]);
    assert_eq!(inbox.put("2.csv", "C ; A ; B;Remark\nz;w;2;ok\n").load(), ["w|2|z"]);
    assert_eq!(*inbox.notes.lock(), ["inbox/2.csv has columns that no field reads: `Remark`"]);
}

#[test]
fn dialects_need_no_options() {
    let files = [
        "a,b,c\nx,1,\né,2,NA",
        "\u{feff}a;b;c\r\nx;1; \r\né;2;NA\r\n\u{1a}",
        "a\tb\tc\rx\t1\t\ré\t2\tNA\r",
        "sep=;\n\"a\";\"b\";\"c\"\n\"x\";\"1\";\"\"\n\"é\";\"2\";\"NA\"\n;;\n\n",
        "a, b, c,\nx, 1, ,\n  \n \"é\" , 2, NA,\n",
        "Orders, \"all plants\n\n---------\n| A | B | C |\n|-------|\n| x | 1 |   |\n| A | B | C |\n| é | 2 |NA |\n---------\n",
        "31.01.2027\t\tList\n\n\ta\tb\tc\n\n\tx\t1\t\n\té\t2\tNA\n",
    ];
    for file in files {
        assert_eq!(read(ABC, "f.csv", file), ["x|1|NULL", "é|2|NA"], "{file}");
    }
}

#[test]
fn quotes_keep_what_they_hold() {
    let file = "a,b,c\n\" x, \"\"y\"\"\r\nz \",1,5\" disk\n";
    assert_eq!(read(ABC, "f.csv", file), [" x, \"y\"\r\nz |1|5\" disk"]);
    assert_eq!(read(ABC, "f.txt", "a\tb\tc\n\"Big\" wheel\t1\t\n"), ["\"Big\" wheel|1|NULL"]);
    assert_eq!(read("a: text", "f.csv", "a\na\n---\n\"\"\"\"\n"), ["a", "---", "\""]);
}

#[test]
fn encodings_come_from_the_byte_order_mark_or_the_source() {
    let text = || "\u{feff}a,b,c\né,1,𝄞\n".encode_utf16();
    assert_eq!(read(ABC, "f.csv", text().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), ["é|1|𝄞"]);
    assert_eq!(read(ABC, "f.csv", text().flat_map(u16::to_be_bytes).collect::<Vec<_>>()), ["é|1|𝄞"]);
    let unmarked: Vec<_> = text().skip(1).flat_map(u16::to_le_bytes).collect();
    Inbox::new("", ABC).put("f.csv", unmarked).refuses(&["`encoding"]);

    let windows = b"a,b,c\nx,1,y\n\xe9,2,\x80\n";
    Inbox::new("", ABC).put("f.csv", windows).refuses(&["f.csv, line 3", "`encoding`"]);
    assert_eq!(Inbox::new("encoding: windows-1252", ABC).put("f.csv", windows).load(), ["x|1|y", "é|2|€"]);
}

#[test]
fn packed_files_are_unpacked() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(b"a,b,c\nx,1,y\n").unwrap();
    let gzip = gzip.finish().unwrap();
    assert_eq!(read(ABC, "f.CSV.GZ", &gzip), ["x|1|y"]);
    assert_eq!(
        read(ABC, "f.jsonl.zst", zstd::encode_all(&br#"{"a":"x","b":1,"c":"y"}"#[..], 0).unwrap()),
        ["x|1|y"]
    );
    Inbox::new("", ABC).put("f.csv.gz", &gzip[..gzip.len() - 6]).refuses(&["f.csv.gz cannot be unpacked"]);
    Inbox::new("", ABC).put("f.csv", &gzip).refuses(&["not a text file", ".gz"]);
}

#[test]
fn files_without_a_header_are_read_by_position() {
    let mut inbox = Inbox::new("header: false", "a: text, b: float");
    assert_eq!(inbox.put("f.csv", "x;1,5\ny;2\n").load(), ["x|1.5", "y|2.0"]);
    assert!(inbox.put("f.csv", "x".repeat(2 * BLOCK) + ",3\n").load()[0].ends_with("x|3.0"));
    inbox.put("f.csv", "x\n").refuses(&["line 1", "none for `b`"]);
    let mut inbox =
        Inbox::new("header: false\ndelta: AIMD\nrecord_mode: '1'", "a: text, b: {type: int, column: '4'}");
    assert_eq!(inbox.put("f.csv", "D,x,?,4\n").load(), ["D x|4"]);
}

#[test]
fn a_column_may_be_missing_only_if_it_is_optional() {
    Inbox::new("", ABC).put("f.csv", "Title\na;c\nx;y\n").refuses(&["f.csv, line 2", "lacks the column `b`"]);
    Inbox::new("", ABC).put("f.csv", "a,b,c,B\n").refuses(&["`b` twice"]);
    Inbox::new("", ABC).put("f.csv", "").refuses(&["f.csv is empty"]);
    let fields = "a: {type: text, column: Sales Order}, b: {type: int, optional: true}";
    assert_eq!(read(fields, "f.csv", "SALES ORDER\nx\n"), ["x|NULL"]);
}

#[test]
fn broken_rows_name_their_line() {
    let cases = [
        ("x,1\n", "line 4: the row has 2 cells for 3 columns"),
        ("x,1,y,\n", "line 4: the row has 4 cells for 3 columns"),
        ("x,1,\"y\nz,2,w\n", "line 4: a quote is opened and never closed"),
        ("x,1,\"y\nz,2,\"w\"\n", "line 4: a quote is opened and never closed"),
        ("\"x\"y,1,z\n", "line 4: a quoted cell goes on"),
        ("x,one,y\n", "inbox/f.csv, line 4, column `b`: `one` is not a whole number"),
        ("Total,1,\n\n", "line 4: `Total` looks like a row of totals"),
    ];
    for (rows, message) in cases {
        let mut inbox = Inbox::new("", ABC);
        inbox.put("f.csv", format!("a,b,c\r\n\"two\r\nlines\",0,\r\n{rows}")).refuses(&[message]);
        assert!(inbox.deliveries.is_empty() && inbox.marks.is_empty());
    }
}

#[test]
fn with_an_error_stack_bad_rows_keep_their_text() {
    let mut inbox = Inbox::new("", ABC);
    inbox.takes_faults = true;
    assert_eq!(inbox.put("f.csv", "a,b,c\nx,one,y\nz,2,w\nq\n").load(), ["x|NULL|y", "z|2|w", "q|NULL|NULL"]);
    let faults = inbox.faults();
    let places: Vec<_> = faults
        .iter()
        .map(|f| (f.file.as_deref().unwrap(), f.line.unwrap(), f.text.as_deref().unwrap()))
        .collect();
    assert_eq!(places, [("inbox/f.csv", 2, "x,one,y"), ("inbox/f.csv", 4, "q")]);
    assert_eq!(faults[0].cells["b"], "one");
}

#[test]
fn a_quoted_line_break_survives_every_offset_around_a_cut() {
    let tricky = "\"p\r\n\"\"q\"\",1,\n\",2,5\" r\r\n";
    let mut inbox = Inbox::new("", ABC);
    inbox.takes_faults = true;
    for shift in 0..tricky.len() + 6 {
        let filler = "f".repeat(BLOCK - shift - 6);
        let rows = inbox.put("f.csv", format!("a,b,c\nx,1,{filler}\r\n{tricky}y,bad,{filler}\n")).load();
        assert_eq!(rows.len(), 3, "at {shift}");
        assert_eq!(rows[1], "p\r\n\"q\",1,\n|2|5\" r", "at {shift}");
        assert_eq!(inbox.faults()[0].line, Some(6), "at {shift}");
    }
}

#[test]
fn a_big_file_keeps_its_order_and_reports_its_first_bad_row() {
    let pad = "p".repeat(1000);
    let file = |bad: &[usize]| {
        let row = |n| format!("x,{n}{},{pad}\n", if bad.contains(&n) { "?" } else { "" });
        "a,b,c\n".to_owned() + &(0..4000).map(row).collect::<String>()
    };
    let mut inbox = Inbox::new("", "b: int");
    assert_eq!(inbox.put("f.csv", file(&[])).load(), (0..4000).map(|n| n.to_string()).collect::<Vec<_>>());
    inbox.put("f.csv", file(&[1900, 2200, 3999])).refuses(&["line 1902"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let open = format!("a,b,c\nx,1,y\n\"x,2,{}", format!("{}\n", "y".repeat(1 << 16)).repeat(300));
    Inbox::new("", ABC).put("f.csv", open).refuses(&["line 3", "limit of 16 MiB", "quote"]);
    Inbox::new("", ABC).put("f.csv", format!("a,b,c{}\n", ",x".repeat(20_000))).refuses(&["16384 columns"]);
    assert_eq!(read(ABC, "f.csv", format!("a,b,c\nx,1,{}\n", "y".repeat(3 << 20)))[0].len(), 4 + (3 << 20));
}

#[test]
fn each_process_allows_its_own_modes() {
    let allowed =
        [("FULL", "N"), ("NEWD", "N"), ("AIE", "N"), ("AIMD", "ND"), ("ADD", "NA"), ("ABR", "NXDR")];
    for (process, letters) in allowed {
        for letter in ["N", "X", "A", "D", "R", "Q"] {
            let mut inbox = Inbox::new(&format!("delta: {process}\nrecord_mode: mode"), "k: int");
            inbox.put("f.csv", format!("MODE,k\n ,1\n{},2\n", letter.to_lowercase()));
            match letters.contains(letter) {
                true => assert_eq!(inbox.load(), ["1".into(), format!("{letter} 2")]),
                false => inbox.refuses(&["line 3, column `mode`"]),
            }
        }
    }
}

#[test]
fn odq_has_its_mode_in_two_columns() {
    let file = "ODQ_CHANGEMODE;ODQ_ENTITYCNTR;k\nC;1;1\nU;1-;2\nU;+1;3\nU;0;4\n;;5\nD;-1;6\n";
    let mut inbox = Inbox::new("delta: ABR\nrecord_mode: odq", "k: int");
    assert_eq!(inbox.put("f.csv", file).load(), ["N 1", "X 2", "3", "4", "5", "R 6"]);
    let mut inbox = Inbox::new("delta: AIMD\nrecord_mode: odq", "k: int");
    inbox.put("f.csv", file).refuses(&["line 3", "before_after"]);
    assert_eq!(inbox.put("f.csv", file.replace("U;1-;2\n", "")).load()[4], "D 6");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let cases = [
        ("file: '*.csv'", "a: text", "file", "wildcard"),
        ("file: a.parquet\nseparator: ';'", "a: text", "separator", "no meaning"),
        ("file: a.csv\nheader: false\nrecord_mode: m", "a: text", "record_mode", "without a header"),
        ("file: a.csv\npush: true", "a: text", "push", "no meaning"),
        ("file: a.csv", "a: {type: int, alpha: 4}", "alpha", "pads text"),
        ("file: a.csv", "a: {type: date, format: DD.MM.YYYY}", "format", "%d.%m.%Y"),
        ("file: a.csv", "a: {type: timestamp, format: '%F %I:%M'}", "format", "does not describe"),
    ];
    for (settings, fields, key, words) in cases {
        let inbox = Inbox::new(settings, fields);
        let [problem] = &inbox.def.check("orders", &inbox)[..] else { panic!("{settings} {fields}") };
        assert_eq!((&*problem.path[1], &**problem.path.last().unwrap()), ("orders", key));
        assert!(problem.message.contains(words), "{problem}");
    }
}

#[test]
fn quotes_are_text_in_a_framed_list() {
    let rows = "|\"x |1 |   |\n|y\" |2 |\"z\"|\n";
    assert_eq!(read(ABC, "f.txt", format!("-----\n|a |b |c |\n{rows}")), ["\"x|1|NULL", "y\"|2|\"z\""]);
    assert_eq!(read(ABC, "f.txt", "a|b|c\n\"x|y\"|1|\n"), ["x|y|1|NULL"]);
}

#[test]
fn a_subtotal_in_a_framed_list_is_a_bad_row() {
    for total in ["|*|1||", "|** |1|EUR|", "|* x|1||"] {
        let list = format!("|a|b|c|\n|*x|1||\n{total}\n|y|2||\n");
        Inbox::new("", ABC).put("f.txt", list).refuses(&["line 3", "marks a row of totals"]);
    }
}

#[test]
fn titles_may_come_again_on_each_page() {
    let page =
        |number| format!("Stock   Page {number}\n-------\n|a|b|c|\n|-----|\n|x|{number}|y|\n-------\n");
    for gap in ["\x0c", "\x0c\n", ""] {
        assert_eq!(read(ABC, "f.txt", [page(9), page(10)].join(gap)), ["x|9|y", "x|10|y"]);
    }
    Inbox::new("", ABC).put("f.txt", page(1) + "Other\n").refuses(&["line 7", "1 cell for"]);
    assert_eq!(read(ABC, "f.csv", "x,1,y\na,b,c\nx,2,y\n"), ["x|2|y"]);
}

#[test]
fn a_comma_in_a_single_column_names_the_options() {
    let file = "v\n1,5\n";
    Inbox::new("", "v: float").put("f.csv", file).refuses(&["for 1 column,", "`decimal", "`separator`"]);
    assert_eq!(Inbox::new("decimal: ','", "v: float").put("f.csv", file).load(), ["1.5"]);
}
