//! A store fed by deltas equals its DTP computed from scratch.

use crate::harness::{Project, assert_has};

const HEADER: &str = "m,id,day,customer,status,price,qty";

/// Orders and customers in standard stores, and whatever `more` feeds from them in the chain `on`.
fn orders(stores: &str, dtps: &str, steps: &str) -> Project {
    Project::new(&format!(
        "
sources:
  src:
    file: inbox/*.csv
    delta: AIMD
    record_mode: m
    fields: {{id: int, day: date, customer: text, status: text, price: int, qty: int}}
  places: {{file: places.csv, fields: {{customer: text, region: text}}}}
stores:
  orders: {{like: src, key: [id], key_figures: [price, qty]}}
  customers: {{like: places, key: [customer], snapshot: true}}
  {stores}
dtps:
  orders_in: {{from: src, to: orders}}
  customers_in: {{from: places, to: customers}}
  {dtps}
chains:
  nightly:
    steps: [{{load: src}}, {{dtp: orders_in}}, {{activate: orders}}, {{load: places, optional: true}},
            {{dtp: customers_in}}, {{activate: customers}}, {steps}]
"
    ))
}

impl Project {
    fn order(&self, rows: &str) -> &Self {
        self.send_with(HEADER, rows).run("nightly")
    }
}

fn monthly() -> Project {
    orders(
        "m: {type: datamart, key: [month], fields: {month: date, value: int, n: int}}",
        "up: {from: orders, to: m, transform: {month: \"date_trunc('month', day)\", value: price * qty, n: 1}}",
        "{dtp: up}",
    )
}

#[test]
fn the_sign_comes_after_the_transformation() {
    assert_eq!(
        monthly().order(",1,2027-01-05,c,,2,3").order(",1,2027-01-05,c,,2,5").rows("m"),
        "2027-01-01,10,1"
    );
}

#[test]
fn a_month_goes_with_its_last_order() {
    let project = monthly();
    project.order(",1,2027-01-05,c,,2,3 ,2,99991231,c,,0,0").order("D,1,,,,,");
    assert_eq!(project.rows("m"), "9999-12-01,0,1");
}

#[test]
fn an_edited_dtp_recomputes_its_share_once_and_says_so() {
    let project = monthly();
    project.order(",1,2027-01-05,c,,2,3").order(",2,2027-01-06,c,,1,1");
    assert!(!project.redefine("price * qty", "PRICE*qty").does("run nightly").contains("recomputes"));
    assert_has(&project.redefine("PRICE*qty", "price + qty").does("run nightly"), &["recomputes its share"]);
    assert_eq!(project.order("D,2,,,,,").rows("m"), "2027-01-01,5,1");
    assert_eq!(project.statuses("m"), "replaced replaced green green");
}

#[test]
fn a_changed_lookup_moves_the_rows_that_used_it() {
    let project = orders(
        "m: {type: datamart, key: [region], fields: {region: text, price: int}}",
        "up: {from: orders, to: m, lookup: {c: {store: customers, on: {customer: customer}}}, transform: {region: c.region}}",
        "{dtp: up}",
    );
    project.write("places.csv", "customer,region\nc,North\n").order(",1,,c,,10, ,2,,stranger,,1,");
    assert_eq!(project.rows("m"), ",1 North,10");
    assert_eq!(
        project.write("places.csv", "customer,region\nc,South\n").run("nightly").rows("m"),
        ",1 South,10"
    );
    assert_eq!(project.order(",1,,c,,12,").rows("m"), ",1 South,12");
}

#[test]
fn a_row_that_leaves_the_filter_or_changes_its_key_leaves_the_target() {
    let project = orders(
        "open: {key: [customer, id], fields: {customer: text, id: int}}",
        "up: {from: orders, to: open, where: status = 'open'}",
        "{dtp: up}, {activate: open}",
    );
    project.order(",1,,c,open,, ,2,,c,open,,").order(",1,,c,closed,, ,2,,d,open,,");
    assert_eq!(project.rows("open"), "d,2");
}

#[test]
fn a_row_that_moves_between_siblings_is_there_once_in_either_order() {
    for [first, second] in [["a", "b"], ["b", "a"]] {
        for between in ["", "{activate: t, id: between},"] {
            let project = orders(
                "t: {key: [id], fields: {id: int, price: int}}",
                "a: {from: orders, to: t, filter: {customer: A}}\n  b: {from: orders, to: t, filter: {customer: B}}",
                &format!("{{dtp: {first}}}, {between} {{dtp: {second}}}, {{activate: t}}"),
            );
            assert_eq!(project.order(",1,,B,,7,").order(",1,,A,,7,").rows("t"), "1,7");
            assert_eq!(project.order(",1,,C,,7,").rows("t"), "");
        }
    }
}

#[test]
fn a_datamart_passes_its_changes_on() {
    let project = orders(
        "m: {type: datamart, key: [customer], fields: {customer: text, price: int}}
  big: {type: datamart, key: [], fields: {customers: int}}",
        "up: {from: orders, to: m}\n  top: {from: m, to: big, where: price >= 10, transform: {customers: 1}}",
        "{dtp: up}, {dtp: top}",
    );
    assert_eq!(project.order(",1,,c,,6, ,2,,d,,20,").order(",3,,c,,6,").rows("big"), "2");
    assert_eq!(project.order("D,2,,,,,").rows("big"), "1");
}

#[test]
fn rows_follow_when_siblings_trade_their_filters() {
    let project = orders(
        "m: {type: datamart, key: [], fields: {price: int}}",
        "a: {from: orders, to: m, filter: {customer: A}}\n  b: {from: orders, to: m, filter: {customer: B}}",
        "{dtp: a}, {assert: SELECT max(price) < 112 FROM m}, {dtp: b}",
    );
    assert_eq!(project.order(",1,,A,,1, ,2,,B,,10, ,3,,C,,100,").rows("m"), "11");
    project.redefine("customer: B", "customer: [A]").redefine("customer: A}", "customer: [B, C]}");
    assert_eq!(project.run("nightly").rows("m"), "111");
}

#[test]
fn a_row_that_waited_for_its_lookup_does_not_come_back_after_it_was_deleted() {
    let project = orders(
        "t: {key: [id, region], fields: {id: int, region: text}}",
        "up: {from: orders, to: t, lookup: {c: {store: customers, on: {customer: customer}}},
       transform: {region: c.region}, check: [c.region IS NOT NULL], errors: stack_green}",
        "{dtp: up}, {error_dtp: up}, {activate: t}",
    );
    project.write("places.csv", "customer,region\nc,North\n").order(",1,,late,,, ,2,,late,,, ,3,,late,,,");
    project.write("places.csv", "customer,region\nc,North\nlate,West\n").order("D,1,,,,, ,2,,c,,,");
    assert_eq!((project.rows("t"), project.rows("errors.up")), ("2,North 3,West".into(), String::new()));
}

#[test]
fn an_edited_sibling_recomputes_also_after_a_cleanup() {
    let project = orders(
        "t: {key: [id], fields: {id: int, price: int}}",
        "a: {from: orders, to: t, filter: {customer: A}}\n  b: {from: orders, to: t, filter: {customer: B}}",
        "{dtp: a}, {dtp: b}, {activate: t}, {cleanup: all, keep: 0s}",
    );
    project
        .order(",1,,A,,1, ,2,,B,,2,")
        .redefine("customer: A}", "customer: A}, transform: {price: price * 10}");
    assert_eq!(project.order(",3,,B,,3,").rows("t"), "1,10 2,2 3,3");
}
