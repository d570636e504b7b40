//! `init`: projects that run at once.

use std::fmt::Write;

use crate::harness::{Project, assert_has};

/// A project that `init` has made for one file, after its first run.
#[track_caller]
fn from_file(name: &str, content: impl AsRef<[u8]>, options: &[&str]) -> (Project, String) {
    let project = Project::empty();
    let file = project.write(name, content).path(name);
    let made = project.json(&[&["init", "--from", file.to_str().unwrap()], options].concat());
    let table = &made["tables"][0];
    let list = |values: &serde_json::Value, pointer| {
        let texts =
            values.as_array().unwrap().iter().map(|value| value.pointer(pointer).unwrap().as_str().unwrap());
        texts.collect::<Vec<_>>().join(" ")
    };
    let proposal = format!("{}; key {}", list(&table["fields"], "/type"), list(&table["key"], ""));
    project.run("nightly");
    (project, proposal)
}

#[test]
fn the_sample_runs_and_nothing_is_overwritten() {
    let project = Project::empty();
    project.write(".gitignore", "mine").ok(&["init"]);
    assert_eq!(project.run("nightly").query("SELECT sum(amount) FROM monthly"), ["2330.65"]);
    assert_eq!(project.read(".gitignore"), "mine\n/.deltachain/\n");
    assert_has(&project.read("deltachain.yaml"), &["$schema=deltachain.schema.json"]);
    assert_eq!(project.read("deltachain.schema.json"), project.ok(&["schema"]));
    assert_has(&project.fails(1, &["init"]), &["is a project already"]);

    let other = Project::empty();
    assert_has(&other.deliver("orders_1.csv", "mine").fails(1, &["init"]), &["would be overwritten"]);
    assert_eq!([other.read("inbox/orders_1.csv"), other.read("deltachain.yaml")], ["mine", ""]);
}

#[test]
fn a_type_is_proposed_only_if_it_changes_no_value() {
    for (values, proposed, loaded) in [
        ("0010|20", "text", "0010|20"),
        ("10|-3|", "int", "10|-3|"),
        ("1.5|2186.625", "decimal(15,3)", "1.500|2186.625"),
        ("100.00|3.00", "decimal(15,2)", "100.00|3.00"),
        ("1.234,50-|2,5", "decimal(15,2)", "-1234.50|2.50"),
        ("12345678901234567.891|0.5", "decimal(23,3)", "12345678901234567.891|0.500"),
        ("0.1234567890123456789012|1", "text", "0.1234567890123456789012|1"),
        ("99999999999999999999|1", "text", "99999999999999999999|1"),
        ("1.234|2.345", "text", "1.234|2.345"),
        ("1.5e-30|2", "float", "1.5e-30|2.0"),
        ("12E3|7", "text", "12E3|7"),
        ("+4930123|+4940456", "text", "+4930123|+4940456"),
        ("1|2|N/A", "text", "1|2|N/A"),
        ("20270131|99991231|00000000", "date", "2027-01-31|9999-12-31|"),
        ("10000101|10000102", "int", "10000101|10000102"),
        ("03/04/2027|13/04/2027", "date", "2027-04-03|2027-04-13"),
        ("03/04/2027|05/04/2027", "text", "03/04/2027|05/04/2027"),
        ("2027-01-31 23:59:59|2027-02-01", "timestamp", "2027-01-31T23:59:59|2027-02-01T00:00:00"),
        ("23:59|01:00", "time", "23:59:00|01:00:00"),
        ("235959|120000", "int", "235959|120000"),
        ("TRUE|false", "bool", "true|false"),
        ("Y|N", "text", "Y|N"),
        ("|", "text", "|"),
    ] {
        let rows: String =
            values.split('|').enumerate().map(|(row, value)| format!("{row};{value}\n")).collect();
        let (project, proposal) = from_file("t.csv", format!("id;v\n{rows}"), &[]);
        assert_eq!(proposal, format!("int {proposed}; key id"), "{values}");
        assert_eq!(project.query("SELECT v FROM t ORDER BY id").join("|").replace("\"\"", ""), loaded);
    }
}

#[test]
fn the_key_holds_for_every_row() {
    for (file, expected) in [
        ("doc,item,customer_id\n1,1,7\n1,2,8\n2,1,9\n", "doc item"),
        ("name,customer_id\nAda,1\nBob,2\n", "customer_id"),
        ("code,name\nA,x\n,y\n", "name"),
        ("plant,amount\nA,1\nA,2\n", ""),
        ("day,plant\n2027-01-31,A\n31.01.2027,B\n", "plant"),
    ] {
        let (project, proposal) = from_file("t.csv", file, &[]);
        assert_eq!(proposal.split_once("; key ").unwrap().1, expected);
        assert_eq!(project.query("SELECT count(*) FROM t"), [(file.lines().count() - 1).to_string()]);
    }
}

#[test]
fn the_last_row_of_a_large_file_counts_too() {
    let (padding, mut file) = (",".repeat(40), "doc,item,n".to_owned());
    (0..40).for_each(|column| write!(file, ",c{column}").unwrap());
    (0..100_000).for_each(|row| write!(file, "\n{row},1,5{padding}").unwrap());
    let (project, proposal) = from_file("t.csv", format!("{file}\n7,2,0.125{padding}\n"), &[]);
    assert!(
        proposal.starts_with("int int decimal(15,3) ") && proposal.ends_with("key doc item"),
        "{proposal}"
    );
    assert_eq!(project.query("SELECT count(*), sum(n) FROM t"), ["100001,500000.125"]);
}

#[test]
fn the_next_file_replaces_this_one_unless_it_repeats_a_key() {
    let (project, _) = from_file("t.csv", "k,n\na,1\nb,2\n", &[]);
    project.write("t.csv", "k,n\na,1\na,2\n").fails(1, &["run", "nightly"]);
    assert_eq!(project.query("SELECT * FROM t ORDER BY k"), ["a,1", "b,2"]);
    assert_eq!(project.write("t.csv", "k,n\nc,3\n").run("nightly").query("SELECT * FROM t"), ["c,3"]);
}

#[test]
fn files_are_taken_as_they_come() {
    let list = "Stock list\n\n------------\n|Sku |Qty |\n|---------|\n|007 |  5 |\n------------\n";
    let cases: [(&str, &[u8], &[&str], &str); 7] = [
        ("t.csv", b"\xef\xbb\xbfReport;;\r\n\r\nSku;Qty;\r\n007;5;\r\n", &[], "007,5"),
        ("t.txt", list.as_bytes(), &[], "007,5"),
        ("t.tsv", b"007\t5\n008\t6\n", &[], "007,5 008,6"),
        ("t.csv", b"sku\nK\xf6ln\n", &["--encoding", "windows-1252"], "Köln"),
        ("t.jsonl", b"{\"sku\": \"007\"}\n{\"sku\": \"8\", \"qty\": 0.10}\n", &[], "007, 8,0.10"),
        ("t [${a}].csv", b"\"a: #b\",a_b,null,1st,_mode,${x}\nu,v,w,x,y,z\n", &[], "u,v,w,x,y,z"),
        ("t.csv", b"sku,qty\n", &[], ""),
    ];
    for (name, content, options, expected) in cases {
        let (project, _) = from_file(name, content, options);
        let store = if name.contains('[') { "t_a" } else { "t" };
        assert_eq!(project.query(&format!("SELECT * FROM {store} ORDER BY 1")).join(" "), expected);
    }
}

#[test]
fn a_file_that_cannot_be_loaded_leaves_no_project() {
    let cases: [(&[u8], &str); 4] = [
        (b"k\nK\xf6ln\n", "--encoding"),
        (b"", "no columns"),
        (b"k,n\na,1\nb\n", "line 3"),
        (b"k,K\na,b\n", "twice"),
    ];
    for (content, expected) in cases {
        let project = Project::empty();
        let file = project.write("t.csv", content).path("t.csv");
        assert_has(&project.fails(1, &["init", "--from", file.to_str().unwrap()]), &[expected]);
        assert_eq!(project.path("").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn what_is_left_out_or_surprising_is_said() {
    let project = Project::empty();
    project.write("t.csv", ",k,day\n0,a,20270131\n1,b,20270201\n2,c,20270229\n");
    assert_has(&project.call(&["init", "--from", "t.csv"]).stderr, &["column 1 of", "has no heading"]);
    assert_has(&project.read("deltachain.yaml"), &["day: int", "`20270229` is no date"]);
}

#[test]
fn a_folder_gives_a_store_for_each_file() {
    let project = Project::empty();
    project.deliver("a.csv", "k\nä\n").deliver("a_file.csv", b"k\n\xf6\n").deliver("notes.md", "");
    project.ok(&["init", "--from", "inbox", "--encoding", "windows-1252"]);
    assert_has(&project.read("deltachain.yaml"), &["file: inbox/a.csv"]);
    assert_eq!(
        project.run("nightly").query("SELECT * FROM a UNION ALL SELECT * FROM a_file_2 ORDER BY 1"),
        ["ä", "ö"]
    );
}

#[test]
fn every_table_of_a_database_gets_a_store() {
    let project = Project::empty();
    let mut sql = "CREATE TABLE \"a: b\" (\"Row No\" INTEGER, part TEXT, price DECIMAL(9,2), PRIMARY KEY (part, \"Row No\"));
                   INSERT INTO \"a: b\" VALUES (1, '007', 2.5);
                   CREATE TABLE log (line TEXT); INSERT INTO log VALUES ('x'), ('x');"
        .to_owned();
    (0..198).for_each(|table| write!(sql, "CREATE TABLE t{table} (id INTEGER PRIMARY KEY);").unwrap());
    let database = rusqlite::Connection::open(project.path("erp.db")).unwrap();
    database.execute_batch(&format!("BEGIN; {sql} INSERT INTO t197 VALUES (9); COMMIT")).unwrap();
    let made = project.json(&["init", "--from", "sqlite://erp.db"]);
    assert_eq!(made["tables"].as_array().unwrap().len(), 200);
    assert_has(&project.read("deltachain.yaml"), &["url: \"sqlite://erp.db\"", "key: [part, Row_No]"]);
    let all = "SELECT part, price, id, (SELECT count(*) FROM log) FROM a_b, t197";
    assert_eq!(project.run("nightly").query(all), ["007,2.50,9,2"]);
}

#[test]
fn money_gets_room_for_cents() {
    let head = "id,NETAMOUNT,unit price,total,cost_center,price_id,total_count,qty";
    let (project, proposal) = from_file("t.csv", format!("{head}\n1,2,3,4,5,6,7,8\n"), &[]);
    assert_eq!(proposal, "int decimal(15,2) decimal(15,2) decimal(15,2) int int int int; key id");
    project.write("t.csv", format!("{head}\n1,2.5,3.99,4.01,5,6,7,8\n")).run("nightly");
    assert_eq!(project.query("SELECT * FROM t"), ["1,2.50,3.99,4.01,5,6,7,8"]);
}

#[test]
fn phone_numbers_and_postal_codes_get_room_for_zeros() {
    let (project, proposal) = from_file("t.csv", "id,PHONENUMBER,zip,phones\n1,622734567,10115,2\n", &[]);
    assert_eq!(proposal, "int text text int; key id");
    project.write("t.csv", "id,PHONENUMBER,zip,phones\n1,+4930,01067,2\n").run("nightly");
    assert_eq!(project.query("SELECT * FROM t"), ["1,+4930,01067,2"]);
}

#[test]
fn change_events_give_a_store_that_follows_them() {
    let events = [
        r#"{"op": "r", "after": {"plant": "A", "item": 1, "day": 20849, "v": "BNI="}}"#,
        r#"{"op": "r", "after": {"plant": "A", "item": 2, "day": 20849, "v": "BNI="}}"#,
        r#"{"op": "c", "after": {"plant": "B", "item": 1, "day": 20849, "v": "BNI="}}"#,
        r#"{"op": "u", "after": {"plant": "A", "item": 2, "day": 20850, "v": "AQ=="}}"#,
        r#"{"op": "d", "before": {"plant": "B", "item": 1}}"#,
        "null",
        r#"{"op": "c", "after": {"plant": "B", "item": 1, "day": 20849, "v": null}}"#,
    ];
    let schema = r#"{"fields": [{"field": "after", "fields": [{"field": "plant", "type": "string"},
        {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "v", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}]}]}"#
        .replace('\n', "");
    let wrap = |event: &str| format!("{{\"schema\": {schema}, \"payload\": {event}}}\n");
    let (project, proposal) = from_file("t.json", events.map(wrap).concat(), &[]);
    assert_eq!(proposal, "text int date decimal(38,2); key plant item");
    project.write(
        "t.json",
        project.read("t.json") + &wrap(r#"{"op": "d", "before": {"plant": "A", "item": 1}}"#),
    );
    assert_eq!(
        project.run("nightly").query("SELECT * FROM t ORDER BY 1"),
        ["A,2,2027-02-01,0.01", "B,1,2027-01-31,"]
    );
    assert_eq!(from_file("t.jsonl", events.join("\n"), &[]).1, "text int int text; key plant item");

    let project = Project::empty();
    project.write("t.jsonl", [events[0], events[0]].join("\n"));
    assert_has(&project.fails(1, &["init", "--from", "t.jsonl"]), &["no key fits"]);
}
