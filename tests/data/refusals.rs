//! What `validate` refuses, and that it shows the way out.

use crate::harness::{Project, assert_has};

const OBJECTS: &str = "
sources:
  whole: {file: whole.csv, fields: &fields {k: text, day: date, v: int}}
  after: {file: after.csv, delta: AIM, fields: *fields}
  additive: {file: additive.csv, delta: ADD, fields: *fields}
  images: {file: images.csv, delta: ABR, record_mode: m, key_figures: [v], fields: *fields}
stores:
  s: {like: whole, key: [k, day]}
  t: {like: whole, key: [k, day]}
  coarse: {like: whole, key: [k]}
  direct: {like: whole, key: [k], type: direct}
  stage: {like: whole, type: staging}
  mart: {like: whole, key: [k, day], type: datamart}
views:
  view: SELECT * FROM s
";

fn project(dtps: &[&str], steps: &str) -> Project {
    let dtps: String = ('a'..).zip(dtps).map(|(name, dtp)| format!("  {name}: {{{dtp}}}\n")).collect();
    Project::new(&format!("{OBJECTS}dtps:\n{dtps}chains:\n  nightly:\n    steps: [{steps}]\n"))
}

#[test]
fn dtps_that_would_load_wrong_figures() {
    let lookup = "lookup: {c: {store: coarse, on: {k: k}}}";
    let table: &[(&[&str], &[&str])] = &[
        (&["from: after, to: s", "from: after, to: s, filter: {k: a}"], &["may overlap"]),
        (
            &["from: after, to: s, filter: {v: {to: 5}}", "from: after, to: s, filter: {v: {from: 5}}"],
            &["may overlap"],
        ),
        (&["from: after, to: s, filter: {day: '${date}'}"], &["moving filter", "once"]),
        (&["from: after, to: mart"], &["add up after images", "standard store"]),
        (&["from: after, to: stage", "from: stage, to: s, update: {v: sum}"], &["add up after images"]),
        (&["from: additive, to: s"], &["additive images", "`sum`"]),
        (&["from: direct, to: coarse"], &["no deltas", "mode: full"]),
        (&["from: view, to: t"], &["no deltas", "mode: full"]),
        (&["from: s, to: t", "from: t, to: s"], &["circle", "t -> s -> t"]),
        (&["from: after, to: s, transform: {v: day * 2}"], &["Date32"]),
        (&["from: after, to: s, transform: {v: k}"], &["`v` is int, but would get text", "CAST"]),
        (&["from: after, to: s, transform: {v: vv + 1}"], &["no field `vv`", "`v`"]),
        (&["from: after, to: s, transform: {v: sum(v)}"], &["one row"]),
        (&["from: after, to: s, transform: {day: \"date_trunc('moon', day)\"}"], &["`moon` is not a period"]),
        (&["from: after, to: s, where: v"], &["not a condition"]),
        (&["from: after, to: s, filter: {day: soon}"], &["soon"]),
        (&["from: after, to: s, lookup: {c: {store: t, on: {k: k}}}"], &["lacks `day`"]),
        (&["from: s, to: mart, update: {v: max}"], &["`min` and `max`"]),
        (&["from: s, to: mart, where: 'day < ${date}'"], &["a variable"]),
        (&["from: s, to: mart, transform: {v: v * random()}"], &["volatile"]),
        (&["from: s, to: t, where: day < current_date()"], &["volatile"]),
        (&[&format!("from: images, to: mart, {lookup}")], &["lookup", "standard store"]),
        (&["from: s, to: coarse"], &["coarser", "add day"]),
        (&["from: s, to: t, transform: {day: \"date_trunc('month', day)\"}"], &["coarser"]),
        (&["from: s, to: t, mode: full, once: true"], &["`once` does not fit"]),
    ];
    for (dtps, phrases) in table {
        let printed = project(dtps, "{noop: true}").ends_with(2, "validate");
        assert_has(&printed, phrases);
        assert_has(&printed, &["deltachain.yaml:"]);
    }
}

#[test]
fn steps_that_would_load_wrong_figures() {
    for (dtp, steps, phrase) in [
        ("from: whole, to: mart", "{dtp: a}", "delete_previous: a"),
        ("from: s, to: mart, mode: full", "{dtp: a}", "accumulate"),
        ("from: after, to: s", "{delete_previous: a}, {dtp: a}", "carries changes"),
        ("from: s, to: mart", "{delete: mart, filter: {k: a}}", "filtered `delete`"),
    ] {
        assert_has(&project(&[dtp], steps).ends_with(2, "validate"), &[phrase]);
    }
}

#[test]
fn their_sound_neighbours_pass() {
    let table: [(&[&str], &str); 6] = [
        (
            &["from: after, to: s, filter: {v: {to: 5}}", "from: after, to: s, filter: {v: {from: 6}}"],
            "{dtp: a}",
        ),
        (&["from: after, to: s, filter: {day: '${date}'}, once: true"], "{dtp: a}"),
        (&["from: whole, to: mart"], "{delete: mart}, {dtp: a}"),
        (&["from: whole, to: mart, accumulate: true"], "{dtp: a}"),
        (&["from: s, to: coarse, update: {v: sum}", "from: coarse, to: s, mode: full"], "{dtp: a}"),
        (&["from: s, to: coarse, transform: {k: \"k || '/' || day\"}"], "{dtp: a}"),
    ];
    for (dtps, steps) in table {
        project(dtps, steps).does("validate");
    }
}

#[test]
fn every_fault_is_reported_at_once() {
    let project = Project::new(
        "
sources:
  src: {file: a.csv, delta: ABR, record_mode: m, fields: {k: text, v: int}}
stores:
  s: {like: src, key: [kk]}
  m: {type: datamart, key: [month], fields: {month: date, v: int}}
  loop: {like: loop, key: [k]}
views:
  one: SELECT * FROM two
  two: SELECT * FROM one
dtps:
  in: {from: scr, to: s}
  up: {from: src, to: m}
",
    );
    let printed = project.ends_with(2, "validate");
    assert_has(
        &printed,
        &[
            "key_figures",
            "no field `kk`",
            "loop -> loop",
            "one -> two -> one",
            "`src`",
            "does not fill `month`",
        ],
    );
    assert_has(
        &printed,
        &[3, 5, 7, 9, 12, 13].map(|line| format!("deltachain.yaml:{line}:")).each_ref().map(String::as_str),
    );
}
