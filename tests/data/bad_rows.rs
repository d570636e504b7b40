use super::{layered, many};
use crate::harness::{Project, assert_has};

const STACKING: &str = "check: [v >= 0], errors: stack_green";

impl Project {
    /// Exports the stack of `in`, replaces some text, and imports it again.
    fn correct(&self, from: &str, to: &str) -> &Self {
        let sheet = self.path("stack.csv");
        self.does(&format!("errors in --export {}", sheet.display()));
        let text = self.read("stack.csv");
        assert!(text.contains(from), "{text}");
        self.write("stack.csv", text.replacen(from, to, 1))
            .does(&format!("errors in --import {}", sheet.display()));
        self
    }

    fn stack(&self) -> String {
        self.query("SELECT concat(_mode, ':', k, '=', v) FROM errors.in ORDER BY _request, _record").join(" ")
    }
}

#[test]
fn by_default_nothing_loads_and_the_first_bad_rows_are_named() {
    let project = layered("delta: after", "", "check: [v <> 7], transform: {v: 100 / v}");
    let printed = project.night("a,1").send("a,2 b,0 c,7").refuses("run nightly");
    assert_has(
        &printed,
        &[
            "2 bad rows",
            "row 2 of inbox/2.csv",
            "division by zero",
            "row 3",
            "`v <> 7` fails",
            "replace-request",
        ],
    );
    assert_eq!((project.rows("s"), project.statuses("s")), ("a,100".into(), "green".into()));

    let printed = project.redefine("check:", "errors: abort, check:").refuses("run nightly");
    assert!(printed.contains("bad row") && !printed.contains("2.csv"), "{printed}");
}

#[test]
fn later_rows_wait_behind_a_bad_one_and_apply_in_order() {
    for bad in ["-1", "bad"] {
        let project = layered("delta: after", "", STACKING);
        project.night(&format!("k,{bad} j,1")).night("k,7");
        assert_eq!((project.rows("s"), project.stack().matches("k=").count()), ("j,1".into(), 2));
        assert_eq!(project.run("retry").rows("s"), "j,1");
        project.correct(&format!("k,{bad}"), "k,5").run("retry");
        assert_eq!(
            (project.rows("s"), project.rows("total"), project.stack()),
            ("j,1 k,7".into(), "8,2".into(), String::new())
        );
    }
}

#[test]
fn under_summing_only_the_bad_row_waits() {
    let project = layered("delta: additive", "", &format!("{STACKING}, update: {{v: sum}}"));
    assert_eq!(project.night("k,-1").night("k,7").rows("s"), "k,7");
    assert_eq!(project.correct("k,-1", "k,5").run("retry").run("retry").rows("s"), "k,12");
}

#[test]
fn a_before_image_waits_with_its_after_image() {
    let source = "delta: ABR, record_mode: m, key_figures: [v]";
    let project = layered(source, "", &format!("{STACKING}, update: {{v: sum}}"));
    project.send_with("m,k,v", "N,k,10 X,k,-10 ,k,-2 N,j,1").run("nightly");
    assert_eq!((project.rows("s"), project.stack()), ("j,1 k,10".into(), "X:k=-10 :k=-2".into()));
    assert_eq!(project.correct("k,-2", "k,2").run("retry").rows("s"), "j,1 k,2");
}

#[test]
fn the_semantic_key_decides_what_waits() {
    let project = layered("delta: after", "", "check: [k <> 'x'], errors: stack_green, semantic_key: [v]");
    assert_eq!(project.night("a,1 x,1 b,1 c,2").rows("s"), "a,1 c,2");
}

#[test]
fn stacked_rows_go_with_their_request_and_keep_the_old_row_meanwhile() {
    let project = layered("delta: full", "snapshot: true", "check: [v <> 10], errors: stack_green");
    assert_eq!(project.night("a,8 b,1").night("a,10 c,1").rows("s"), "a,8 c,1");
    assert_eq!(project.night("a,10 d,1").rows("s"), "a,8 d,1");
    project.night("a,12").redefine("check: [v <> 10], ", "").run("retry");
    assert_eq!((project.rows("s"), project.stack()), ("a,12".into(), String::new()));
}

#[test]
fn a_red_request_waits_for_its_release_and_holds_up_later_ones() {
    let project = layered("delta: after", "", "check: [v >= 0], errors: stack_red");
    assert_has(&project.send("a,1 b,-1").refuses("run nightly"), &["is red", "deltachain release"]);
    assert_has(&project.send("c,1").refuses("run nightly"), &["wait behind the red request"]);
    assert_eq!(project.rows("s"), "");
    project.does(&format!("release {}", project.request_ids("s")[0]));
    assert_eq!((project.run("nightly").rows("s"), project.stack()), ("a,1 c,1".into(), ":b=-1".into()));
}

#[test]
fn past_max_errors_the_request_fails_whole_and_waiting_rows_do_not_count() {
    let project = layered("delta: after", "", &format!("{STACKING}, max_errors: 1"));
    assert_eq!(project.night("a,-1 a,1 a,2 b,1").rows("s"), "b,1");
    assert_has(&project.send("c,-1 d,-1 e,1").refuses("run nightly"), &["max_errors"]);
    assert_eq!((project.rows("s"), project.stack()), ("b,1".into(), ":a=-1 :a=1 :a=2".into()));

    let default = layered("delta: after", "", "check: [v > 1], errors: stack_green");
    default.night(&many(0, 100)).send(&many(100, 101)).refuses("run nightly");
}

#[test]
fn a_bad_row_that_its_store_has_mended_since_is_no_longer_in_the_way() {
    let project = layered("delta: after", "", "");
    project.redefine("transform: {n: 1}", "transform: {n: 1}, check: [v >= 0]").night("a,1");
    project.send("a,-5").refuses("run nightly");
    assert_eq!(project.night("a,5").rows("total"), "5,1");
}

#[test]
fn an_import_drops_only_what_it_is_told_to_and_refuses_what_it_cannot_read() {
    let project = layered("delta: after", "", STACKING);
    project.night("=1+1,-1 007,-2 c,-3");
    let sheet = project.path("stack.csv");
    project.does(&format!("errors in --export {}", sheet.display()));
    let exported = project.read("stack.csv");
    assert_has(&exported, &[",'=1+1,-1,"]);

    project.write("stack.csv", exported.replace("c,-3", "c,three"));
    assert_has(
        &project.refuses(&format!("errors in --import {}", sheet.display())),
        &["stack.csv:4", "three"],
    );
    // As a spreadsheet saves it: with semicolons, and without the zeros.
    project.write(
        "stack.csv",
        exported.replace("007,-2", "7,2").replace("c,-3,,", "c,-3,,drop").replace(',', ";"),
    );
    project.does(&format!("errors in --import {}", sheet.display()));
    assert_eq!((project.run("retry").rows("s"), project.stack()), ("007,2".into(), ":=1+1=-1".into()));
}

#[test]
fn undo_takes_the_error_stack_back_too() {
    let project = layered("delta: after", "", STACKING);
    project.night("a,-1").night("b,-1").does("undo last");
    assert_eq!(project.stack(), ":a=-1");
}

#[test]
fn a_rebuild_keeps_what_was_corrected_or_dropped_by_hand() {
    let project = layered("delta: after", "", STACKING);
    project.send("a,1 b,xx c,-1 d,-2").night("b,7 e,-3");
    project
        .correct("b,xx", "b,-5")
        .correct("b,-5", "b,5")
        .correct("c,-1,,", "c,-1,,drop")
        .correct("e,-3", "e,3");
    assert_eq!(project.run("retry").rows("s"), "a,1 b,7 e,3");
    assert_has(&project.does("rebuild s"), &["1 row on the error stack", "0 new, 0 changed, 0 removed"]);
    project.correct("d,-2", "d,2").does("rebuild s");
    assert_eq!((project.rows("s"), project.stack()), ("a,1 b,7 d,2 e,3".into(), String::new()));
}

#[test]
fn a_sum_whose_new_row_is_stacked_keeps_its_old_row_until_that_arrives() {
    let project = layered("delta: full", "type: datamart, snapshot: true", STACKING);
    assert_eq!(project.night("a,1 b,2").night("a,x b,20").rows("s"), "a,1 b,20");
    assert_eq!(project.correct("a,x", "a,5").run("retry").rows("s"), "a,5 b,20");
}

#[test]
fn rows_stop_waiting_when_the_row_before_them_is_taken_back() {
    for object in ["src", "s"] {
        let project = layered("delta: after", "", STACKING);
        project
            .night("a,-1")
            .night("a,7")
            .does(&format!("delete-request {}", project.request_ids(object)[0]));
        assert_eq!((project.rows("s"), project.stack()), ("a,7".into(), String::new()));
    }
}

#[test]
fn a_corrected_file_turns_its_red_request_green() {
    for (store, dtp, bad) in
        [("", "check: [v >= 0], errors: stack_red", "a,2 b,-1"), ("snapshot: true", "", "")]
    {
        let project = layered("delta: full", store, dtp);
        project.night("a,1").send(bad).refuses("run nightly");
        project.write("good.csv", "k,v\na,2\nb,1\n");
        assert_has(
            &project.does(&format!("replace-request {} good.csv", project.request_ids("src")[1])),
            &["green now"],
        );
        project.does("repair last");
        assert_eq!(project.rows("total"), "3,2");
    }
}

#[test]
fn a_movement_with_no_day_is_a_bad_row_for_an_inventory() {
    let project = crate::harness::Project::example("inventory");
    project.deliver("movements_99.csv", "material,day,quantity\nbolt,2027-01-09,1\nbolt,,5\n");
    assert_has(&project.refuses("run nightly"), &["row 2 of inbox/movements_99.csv", "no day's stock"]);
}
