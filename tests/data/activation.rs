use super::layered;
use crate::harness::{Project, assert_has};

const MODES: &str = "m,k,v";

#[test]
fn the_last_image_of_a_key_wins_and_only_the_net_change_is_logged() {
    let project = layered("delta: after", "", "");
    project.night("k,1 k,2");
    assert_eq!((project.rows("s"), project.log()), ("k,2".into(), "N:k=2".into()));
    project.night("k,2 j,1");
    assert_eq!(project.log(), "N:k=2 | N:j=1");
}

#[test]
fn a_key_that_comes_and_goes_or_was_never_there_leaves_no_trace() {
    let project = layered("delta: AIMD, record_mode: m", "", "");
    project.send_with(MODES, ",k,1 D,k, d,unknown,").run("nightly");
    assert_eq!((project.rows("s"), project.log()), (String::new(), String::new()));
}

#[test]
fn the_activation_table() {
    let before_after = "delta: ABR, record_mode: m, key_figures: [v]";
    let (overwrite, sum) = ("", "update: {v: sum}");
    let table = [
        (before_after, overwrite, ",a,12", "a,12"),
        (before_after, overwrite, "X,a,-10", "a,10"),
        (before_after, overwrite, "X,a,-10 ,a,12", "a,12"),
        (before_after, overwrite, "R,a,-10", ""),
        (before_after, overwrite, "D,a,", ""),
        (before_after, sum, ",a,12", "a,22"),
        (before_after, sum, "x,a,-10 ,a,12", "a,12"),
        (before_after, sum, "R,a,-10", ""),
        (before_after, sum, "N,a,5 R,a,-10", "a,5"),
        (before_after, sum, "D,a,", ""),
        (before_after, sum, "X,b,-3 ,b,5", "a,10 b,2"),
        ("delta: ADD, record_mode: m", sum, "A,a,2 A,a,", "a,12"),
        ("delta: ADD, record_mode: m", sum, "A,a,-10", "a,0"),
        ("delta: NEWD, record_mode: m", overwrite, "N,b,1", "a,10 b,1"),
    ];
    for (source, dtp, images, expected) in table {
        let project = layered(source, "", dtp);
        project.send_with(MODES, "N,a,10").run("nightly").send_with(MODES, images).run("nightly");
        assert_eq!(project.rows("s"), expected, "{images} with {dtp:?}");
    }
}

#[test]
fn an_additive_image_is_logged_as_the_old_row_and_the_new() {
    let project = layered("delta: additive", "", "update: {v: sum}");
    project.night("k,6").night("k,4");
    assert_eq!(project.log(), "N:k=6 | X:k=-6 :k=10");
    assert_eq!((project.rows("s"), project.rows("total")), ("k,10".into(), "10,1".into()));
}

#[test]
fn the_psa_shows_images_as_they_came() {
    let project = layered("delta: ABR, record_mode: m, key_figures: [v]", "", "");
    project.send_with(MODES, "N,a,10 X,a,-10 ,a,12").run("load");
    assert_eq!(project.query("SELECT _record, _mode, v FROM psa.src"), ["1,N,10", "2,X,-10", "3,,12"]);
}

#[test]
fn a_mode_that_the_process_does_not_allow_is_a_bad_row() {
    let project = layered("delta: after, record_mode: m", "", "");
    assert_has(&project.send_with(MODES, ",a,1 D,a,").refuses("run nightly"), &["1.csv", "3"]);
    assert_eq!(project.rows("psa.src"), "");
}

#[test]
fn null_equals_null_in_a_key_and_text_keeps_its_zeros() {
    let project = Project::new(
        "
sources:
  src: {file: inbox/*.csv, delta: after, fields: {k: text, j: text, v: int}}
stores:
  s: {like: src, key: [k, j]}
dtps:
  in: {from: src, to: s}
chains:
  nightly:
    steps: [{load: src}, {dtp: in}, {activate: s}]
",
    );
    project.send_with("k,j,v", "b,,1 b,,2 001,x,3 1,x,4").run("nightly");
    project.send_with("k,j,v", "b,,5 ,b,6").run("nightly");
    assert_eq!(project.rows("s"), ",b,6 001,x,3 1,x,4 b,,5");
}

#[test]
fn a_new_file_loads_whatever_its_name_and_date() {
    let project = layered("delta: after", "", "");
    project.deliver("zz.csv", "k,v\nz,1\n").run("nightly").deliver("aa.csv", "k,v\na,1\n");
    let a_year_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(365 * 86_400);
    std::fs::File::options()
        .write(true)
        .open(project.path("inbox/aa.csv"))
        .unwrap()
        .set_modified(a_year_ago)
        .unwrap();
    assert_eq!(project.run("nightly").rows("s"), "a,1 z,1");
}

#[test]
fn fields_that_a_dtp_does_not_fill_keep_their_values() {
    let project = Project::new(
        "
sources:
  prices: {file: inbox/prices.csv, fields: {k: text, price: int}}
  counts: {file: inbox/counts_*.csv, delta: new, fields: {k: text, n: int, seen: text}}
stores:
  s: {key: [k], fields: {k: text, price: int, n: int, first: text, least: int, last: text}}
dtps:
  prices_in: {from: prices, to: s}
  counts_in:
    from: counts
    to: s
    transform: {first: seen, least: n, last: seen}
    update: {n: sum, first: keep, least: min, last: max}
chains:
  nightly:
    steps: [{load: counts}, {dtp: counts_in}, {load: prices}, {dtp: prices_in}, {activate: s}]
",
    );
    project
        .deliver("prices.csv", "k,price\na,7\nb,8\n")
        .deliver("counts_1.csv", "k,n,seen\na,3,m\na,1,z\n")
        .run("nightly");
    project.deliver("counts_2.csv", "k,n,seen\na,2,c\n").run("nightly");
    assert_eq!(project.rows("s"), "a,7,6,m,1,z b,8,,,,");
}

#[test]
fn run_tells_what_came_in_and_what_it_changed() {
    let project = layered("delta: after_delete, record_mode: m", "", "");
    project.send_with(MODES, ",a,1 ,b,1").run("nightly");
    let printed = project.send_with(MODES, ",a,2 D,b, ,c,1 ,d,1").does("run nightly");
    assert_has(
        printed.lines().find(|line| line.contains("activate_s")).unwrap(),
        &["4 rows", "2 new", "1 changed", "1 removed"],
    );
}

/// Several data files of many batches each, whose bitmaps have long runs and then holes.
#[test]
fn a_large_load_and_its_changes_come_out_exactly() {
    const ROWS: usize = 600_000;
    let project = layered("delta: after_delete, record_mode: m", "", "");
    let first: String = (0..ROWS).map(|key| format!(",{key:07},1 ")).collect();
    assert_eq!(project.send_with(MODES, &first).run("nightly").rows("total"), format!("{ROWS},{ROWS}"));
    for offset in [0, 500] {
        let changes: String =
            (offset..ROWS).step_by(1000).map(|key| format!(",{key:07},3 D,{:07}, ", key + 1)).collect();
        project.send_with(MODES, &changes).run("nightly");
    }
    let expected = format!("{},{}", ROWS + 1200, ROWS - 1200);
    assert_eq!(project.query("SELECT sum(v), count(DISTINCT k) FROM s"), [expected.as_str()]);
    assert_eq!(project.rows("total"), expected);
}

#[test]
fn a_change_is_found_in_whichever_column_it_is() {
    let fields = "{k: int, at: timestamp, a: int, b: int, c: int, note: text}";
    let project = Project::new(&format!(
        "
sources:
  src: {{file: inbox/*.csv, delta: after, fields: {fields}}}
stores:
  s: {{like: src, key: [k]}}
dtps:
  in: {{from: src, to: s}}
chains:
  nightly:
    steps: [load: src, dtp: in, activate: s]
"
    ));
    let night = |rows: &[String]| project.send_with("k,at,a,b,c,note", &rows.join(" ")).run("nightly");
    let row = |k, day, c, note| format!("{k},2027-01-0{day},1,1,{c},{note}");
    night(&(0..9).map(|k| row(k, 1, 1, "old")).collect::<Vec<_>>());
    let stamped = (0..6).map(|k| row(k, 2, 1, "old"));
    night(
        &stamped.chain([row(6, 1, 2, "old"), row(7, 1, 1, "new"), row(8, 1, 1, "old")]).collect::<Vec<_>>(),
    );
    assert_eq!(project.query("SELECT k FROM changelog.s WHERE _mode = 'X' ORDER BY k").concat(), "01234567");

    night(&[row(0, 3, 1, "__debezium_unavailable_value")]);
    assert_eq!(project.query("SELECT note FROM s WHERE k IN (0, 7) ORDER BY k"), ["old", "new"]);
}
