use super::hub;
use crate::harness::{Project, assert_has};

const DELTAS: &str = "file: out/s.csv";

#[test]
fn a_delta_is_a_new_file_of_images_and_none_if_nothing_changed() {
    let project = hub(DELTAS, "");
    project
        .run("nightly")
        .change(",a,1 ,b,2")
        .run("nightly")
        .change(",a,5 D,b,")
        .run("nightly")
        .run("nightly");
    let names = project.exported();
    assert!(project.read(&format!("out/{}", names[0])).starts_with("k,v,recordmode\n"));
    let listed = project.query("SELECT file FROM sys.requests WHERE object = 'out' ORDER BY id");
    assert_eq!(listed, names.iter().map(|name| format!("out/{name}")).collect::<Vec<_>>());
    assert_eq!(project.collect(), ["a,1,N b,2,N", "a,-1,X b,-2,R a,5,"]);
}

#[test]
fn a_name_with_variables_gets_a_number_only_when_it_comes_again() {
    let project = hub("file: 'out/s_${date}.csv.gz'", "");
    for (rows, date) in [(",a,1", "2027-01-01"), (",a,2", "2027-01-01"), (",a,3", "2027-01-02")] {
        project.change(rows).does(&format!("run nightly --date {date}"));
    }
    let second = &project.request_ids("out")[1];
    assert_eq!(
        project.exported(),
        ["s_2027-01-01.csv.gz", &format!("s_2027-01-01_{second:0>8}.csv.gz"), "s_2027-01-02.csv.gz"]
    );
}

#[test]
fn a_full_export_replaces_its_file_even_with_no_rows() {
    let project = hub(DELTAS, "mode: full");
    project.change(",a,1 ,b,2").run("nightly").change("D,a,").run("nightly");
    assert_eq!((project.exported().len(), project.read("out/s.csv").as_str()), (1, "k,v\nb,2\n"));
    project
        .redefine("export: {from: s, to: out, ", "other: {from: s, to: out, filter: {k: z}, ")
        .redefine("dtp: export", "dtp: other");
    project.run("nightly");
    assert_eq!(project.read("out/s.csv"), "k,v\n");
}

#[test]
fn what_is_taken_back_is_corrected_by_the_next_delta() {
    let project = hub(DELTAS, "");
    project.change(",a,1").run("nightly").change(",a,2 ,b,7").run("nightly").collect();
    project.does("undo last");
    assert_eq!(project.run("export").collect(), ["a,-2,X b,-7,R a,1,"]);
    assert_eq!(project.run("nightly").collect(), ["a,-1,X a,2, b,7,N"]);

    project.does("undo last");
    assert_eq!(project.run("nightly").collect(), [""; 0], "taken back and loaded again is no change");
    project.does(&format!("delete-request {}", project.request_ids("src").last().unwrap()));
    assert_eq!(project.run("nightly").collect(), ["a,-2,X b,-7,R a,1,"]);

    project.redefine("to: out, ", "to: out, transform: {v: v * 10}");
    assert_eq!(project.run("nightly").collect(), ["a,-1,X a,10,"]);
    project.does("rebuild out");
    assert_eq!(project.run("nightly").collect(), [""; 0]);
}

#[test]
fn a_file_need_not_show_the_key() {
    let project = hub("file: out/s.csv, fields: {v: int}", "");
    project.change(",a,1 ,b,1").run("nightly").change("D,a,").run("nightly");
    assert_eq!(project.collect(), ["1,N 1,N", "-1,R"]);
}

#[test]
fn without_data_sends_later_changes_of_rows_that_it_never_sent() {
    let project = hub(DELTAS, "init: without_data");
    project.change(",a,1 ,b,2").run("nightly").change(",a,3 D,b,").run("nightly");
    assert_eq!(project.collect(), ["a,-1,X b,-2,R a,3,"]);
}

#[test]
fn new_rows_from_a_psa_need_no_key() {
    let project = hub(DELTAS, "");
    project.redefine("after_delete", "new").redefine("from: s, to: out", "from: src, to: out");
    project.change(",a,1").run("nightly").change(",a,1 ,b,1").run("nightly");
    project.does(&format!("delete-request {}", project.request_ids("src")[0]));
    assert_eq!(project.run("nightly").collect(), ["a,1,", "a,1, b,1,", "a,1,R"]);
}

#[test]
fn bad_rows_wait_on_the_stack_and_follow() {
    let project = hub(DELTAS, "check: [v < 5], errors: stack_green");
    project.redefine("{dtp: export}", "{error_dtp: export}").change(",a,1 ,b,7").run("nightly");
    project.redefine("v < 5", "v < 9").run("export");
    assert_eq!(project.collect(), ["a,1,N", "b,7,N"]);
}

/// A view of these columns, exported whole.
fn export_of(columns: &str, destination: &str) -> Project {
    Project::new(&format!(
        "views:\n  v: |\n    SELECT {columns}\ndestinations:\n  out: {{{destination}}}
dtps:\n  export: {{from: v, to: out, mode: full}}\nchains:\n  export:\n    steps: [{{dtp: export}}]\n"
    ))
}

#[test]
fn text_stays_text_in_a_spreadsheet() {
    let columns = r#"'=cmd()' AS "=a", -1 AS "a""; drop table t", '@x' AS b, '-5' AS c, 'a;=1' AS d, '' AS e, NULL AS f"#;
    let project = export_of(columns, DELTAS);
    assert_eq!(
        project.run("export").read("out/s.csv"),
        "'=a,\"a\"\"; drop table t\",b,c,d,e,f\n'=cmd(),-1,'@x,-5,\"a;=1\",\"\",\n"
    );
    project.redefine("s.csv", "s.csv, escape_formulas: false, header: false");
    assert!(project.run("export").read("out/s.csv").starts_with("=cmd(),-1,@x,"));
}

#[test]
fn a_source_with_the_same_options_reads_back_what_was_written() {
    let columns = "'Grüße, \"x\"' || chr(10) || 'y' AS t, -9223372036854775807 AS i, -1234.50 AS d, \
                   CAST(0.1 AS double) AS f, true AS b, DATE '9999-12-31' AS day, TIME '23:59:59.5' AS clock, \
                   TIMESTAMP '2027-01-31 01:02:03.000004' AS moment";
    let fields = "fields: {t: text, i: int, d: 'decimal(6,2)', f: float, b: bool, day: date, clock: time, moment: timestamp}";
    for options in [
        "file: out/a.csv",
        "file: out/a.csv.zst, decimal: ',', encoding: windows-1252",
        "file: out/a.txt, separator: tab, encoding: utf-16le, header: false",
        "file: out/a.jsonl.gz",
        "file: out/a.parquet",
    ] {
        let project = export_of(columns, options);
        project
            .redefine("views:", &format!("sources:\n  back: {{{options}, {fields}}}\nviews:"))
            .run("export");
        assert_eq!(project.query("SELECT * FROM source.back"), project.query("SELECT * FROM v"), "{options}");
    }
}

#[test]
fn fields_have_their_column_and_format() {
    let fields = "fields: {day: {type: date, column: Datum, format: '%d.%m.%Y'}, n: 'decimal(5,1)'}";
    let project =
        export_of("DATE '2027-01-31' AS day, 2.25 AS n", &format!("{DELTAS}, decimal: ',', {fields}"));
    assert_eq!(project.run("export").read("out/s.csv"), "Datum;n\n31.01.2027;2,3\n");
}

#[test]
fn a_failed_export_leaves_the_old_file_and_no_request() {
    let project = export_of("'a' AS t", "file: out/s.csv, encoding: windows-1252");
    project.run("export").redefine("'a'", "'Łódź'");
    assert_has(&project.refuses("run export"), &["windows-1252 has no `Ł`", "`encoding`"]);
    assert_eq!((project.exported().len(), project.read("out/s.csv").as_str()), (1, "t\na\n"));
    assert_eq!(project.statuses("out"), "green");
}
