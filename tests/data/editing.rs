use super::layered;
use crate::harness::assert_has;

#[test]
fn an_added_field_is_null_in_old_rows() {
    let project = layered("delta: after", "", "");
    project.night("a,1").redefine("v: int}, delta", "v: int, w: {type: text, optional: true}}, delta");
    project.night("b,2").send_with("k,v,w", "c,3,x").run("nightly");
    assert_eq!(project.rows("s"), "a,1, b,2, c,3,x");
    project.does("verify");
}

#[test]
fn a_wider_type_needs_nothing() {
    let project = layered("delta: after", "", "");
    project.night("a,1 b,1").redefine("v: int", "v: 'decimal(22,2)'").night("a,1.25 b,1");
    assert_eq!((project.rows("s"), project.rows("total")), ("a,1.25 b,1.00".into(), "2.25,2".into()));
    assert_eq!(project.log(), "N:a=1.00 N:b=1.00 | X:a=-1.00 :a=1.25");
}

#[test]
fn another_key_is_refused_until_a_rebuild() {
    let project = layered("delta: after", "", "");
    project.night("a,1").night("a,2").redefine("key: [k], key_figures: [v]", "key: [k, v]");
    assert_has(&project.send("b,1").refuses("run nightly"), &["key has changed", "deltachain rebuild s"]);
    assert_eq!(project.rows("s"), "a,2");
    project.does("rebuild s");
    assert_eq!(
        (project.rows("s"), project.run("nightly").rows("total")),
        ("a,1 a,2 b,1".into(), "4,3".into())
    );
    project.does("verify");
}

#[test]
fn another_type_is_refused_until_a_rebuild_that_the_old_rows_fit() {
    let project = layered("delta: after", "", "");
    project.night("01,1 1,2").redefine("k: text", "k: int");
    assert_has(&project.refuses("run nightly"), &["from text to int", "deltachain rebuild s"]);
    project.does("rebuild s");
    assert_eq!((project.run("nightly").rows("s"), project.rows("total")), ("1,2".into(), "2,1".into()));

    let unfit = layered("delta: after", "", "");
    assert_has(&unfit.night("a,1").redefine("k: text", "k: int").refuses("rebuild s"), &["does not fit"]);
    assert_eq!(unfit.rows("s"), "a,1");
}

#[test]
fn an_edit_of_a_dtp_from_a_psa_applies_to_new_requests_until_a_rebuild() {
    let project = layered("delta: after", "", "transform: {v: v}");
    project.night("a,1").redefine("{v: v}", "{v: v * 10}").night("b,2");
    assert_eq!(project.rows("s"), "a,1 b,20");
    project.does("rebuild s");
    assert_eq!(
        (project.rows("s"), project.run("nightly").rows("total")),
        ("a,10 b,20".into(), "30,2".into())
    );
}

#[test]
fn a_rebuild_gives_each_request_the_date_of_its_run() {
    let project = layered("delta: after", "", "transform: {v: \"date_part('day', ${date})\"}");
    project.send("a,0").does("run nightly --date 2027-01-05");
    project.send("b,0").does("run nightly --date 2027-01-06");
    project.redefine("${date})", "${date}) * 10").does("rebuild s");
    assert_eq!(project.rows("s"), "a,50 b,60");
}

#[test]
fn what_is_renamed_keeps_its_data_and_positions() {
    let project = layered("delta: additive", "", "update: {v: sum}");
    project.night("a,1");
    let renamed = "
sources:
  files: {file: inbox/*.csv, delta: additive, fields: {k: text, amount: {type: int, column: v, renamed_from: v}}, renamed_from: src}
stores:
  items: {like: files, key: [k], renamed_from: s}
dtps:
  items_in: {from: files, to: items, update: {amount: sum}, renamed_from: in}
chains:
  nightly:
    steps: [{load: files}, {dtp: items_in}, {activate: items}]
";
    assert_eq!(project.write("deltachain.yaml", renamed).rows("items"), "a,1");
    assert_eq!(project.night("a,2").rows("items"), "a,3");
    for key in ["v", "src", "s", "in"] {
        project.redefine(&format!(", renamed_from: {key}}}"), "}");
    }
    project.redefine("stores:\n", "stores:\n  s: {like: files, key: [k]}\n");
    assert_eq!((project.night("a,4").rows("items"), project.rows("s")), ("a,7".into(), String::new()));
}

#[test]
fn removing_a_definition_drops_no_data() {
    let project = layered("delta: after", "", "");
    let yaml = project.night("a,1").read("deltachain.yaml");
    project
        .write("deltachain.yaml", "chains:\n  cleanup:\n    steps: [{cleanup: all, keep: 0s}]\n")
        .run("cleanup");
    assert_eq!(project.write("deltachain.yaml", &yaml).night("b,1").rows("total"), "2,2");
}

#[test]
fn before_images_cancel_earlier_rows_also_after_an_edit() {
    let images = "delta: ABR, record_mode: m, key_figures: [v]";
    let project = layered(images, "", "update: {v: sum}, transform: {v: v * 1}");
    project.send_with("m,k,v", "N,a,3 N,b,1").run("nightly").redefine("v * 1", "v * 2");
    assert_has(&project.send_with("m,k,v", "X,a,-3 ,a,4").does("run nightly"), &["recomputes its share"]);
    assert_eq!(project.rows("s"), "a,8 b,2");
    assert!(!project.does("run nightly").contains("recomputes"));
}

#[test]
fn a_narrower_type_rounds_old_rows_only_if_it_says_so() {
    let project = layered("delta: after", "", "");
    project
        .redefine("k: text, v: int", "k: text, v: 'decimal(5,2)'")
        .night("a,1.25")
        .redefine("(5,2)", "(5,1)");
    assert_has(&project.refuses("rebuild s"), &["`v`", "1.25 would lose digits", "round: true"]);
    project.redefine("'decimal(5,1)'", "{type: 'decimal(5,1)', round: true}").does("rebuild s");
    assert_eq!(project.rows("s"), "a,1.3");
}

#[test]
fn validate_and_status_warn_of_an_edit_that_needs_a_rebuild() {
    let project = super::layered("delta: after", "", "");
    assert!(!project.night("a,1").does("validate").contains("warning"));
    project.redefine("key: [k]", "key: [k, v]").redefine(", key_figures: [v]", "");
    for command in ["validate", "status"] {
        assert_has(&project.does(command), &["`s` holds data, and its key has changed", "rebuild s"]);
    }
}
