use std::fs;

use super::{layered, many};
use crate::harness::assert_has;

#[test]
fn a_damaged_or_missing_file_is_an_error_that_names_it() {
    let damages: [fn(&mut Vec<u8>); 3] = [|bytes| bytes[40] ^= 1, |bytes| bytes.truncate(100), Vec::clear];
    let project = layered("delta: after", "", "");
    project.send(&many(0, 500)).run("load");
    let file = project.data_files().remove(0);
    let (name, whole) = (file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap());
    project.run("nightly").does("verify");
    for damage in damages {
        let mut bytes = whole.clone();
        damage(&mut bytes);
        if bytes.is_empty() { fs::remove_file(&file) } else { fs::write(&file, bytes) }.unwrap();
        assert_has(&project.fails(1, &["query", "SELECT max(k) FROM s"]), &[name]);
        assert_has(&project.refuses("verify"), &[name]);
    }
}

#[test]
fn a_backup_is_a_project_of_its_own() {
    let project = layered("delta: after", "", "");
    let copy = project.night("a,1").night("a,2").backup();
    assert_has(&project.refuses(&format!("backup {}", copy.path("").display())), &["not empty"]);
    project.night("b,1").run("cleanup");

    copy.does("verify");
    assert_eq!(
        (copy.rows("s"), copy.query("SELECT count(*) FROM sys.runs")),
        ("a,2".into(), vec!["2".to_owned()])
    );
    assert_eq!(copy.deliver("3.csv", "k,v\nc,5\n").run("nightly").rows("total"), "7,2");
}

#[test]
fn a_catalog_of_a_newer_format_is_refused_by_name() {
    let project = layered("delta: after", "", "");
    let catalog = project.night("a,1").path(".deltachain/catalog.sqlite");
    let connection = rusqlite::Connection::open(catalog).unwrap();
    connection.pragma_update(None, "user_version", 99).unwrap();
    drop(connection);
    for command in ["run nightly", "requests s"] {
        assert_has(&project.refuses(command), &["catalog.sqlite", "format version 99"]);
    }
}

#[test]
fn a_full_disk_fails_the_step_and_leaves_the_stores_as_they_were() {
    let project = layered("delta: after", "", "");
    project.night("a,1");
    let files = project.data_files().len();
    let rows: String =
        (0..40_000_u64).map(|row| format!("{:x},1 ", row.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect();
    project.send(&rows);
    // A limit on the size of files stands in for the disk.
    let limited = "trap '' XFSZ; ulimit -f 800; exec \"$0\" -C \"$1\" run nightly";
    let mut shell = std::process::Command::new("sh");
    let output =
        shell.args(["-c", limited, env!("CARGO_BIN_EXE_deltachain")]).arg(project.path("")).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_has(
        &String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        &[".parquet", "free some disk space"],
    );
    assert_eq!((project.rows("s"), project.data_files().len()), ("a,1".into(), files));
    assert_eq!(project.run("nightly").rows("total"), "40001,40001");
}

#[test]
fn memory_is_an_amount_that_bounds_queries_too() {
    let project = layered("delta: after", "", "");
    project.redefine("stores:", "memory: 256 MiB\nstores:").night("a,1 b,2");
    assert_eq!(project.rows("total"), "3,2");
    let hoard = "SELECT length(string_agg(repeat('x', 100000), '')) FROM range(3000)";
    assert_has(&project.fails(1, &["query", hoard]), &["more memory", "`memory`"]);
    for (wrong, cause) in [("1MiB", "the least is 256MiB"), ("lots", "such as 512MiB")] {
        assert_has(&project.redefine("256 MiB", wrong).fails(2, &["validate"]), &["deltachain.yaml:", cause]);
        project.redefine(wrong, "256 MiB");
    }
}
