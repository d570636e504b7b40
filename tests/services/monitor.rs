//! The monitor in a real browser.

use rustix::process::Signal;
use serde_json::json;

use super::browser::Browser;
use crate::{
    flow::chain,
    harness::eventually,
    monitor::{Monitor, SCRIPT, project_full_of_markup},
};

fn signed_in(monitor: &Monitor, path: &str) -> Browser {
    let browser = Browser::new();
    browser.open(&format!("{}{path}?token={}", monitor.base, monitor.token));
    browser
}

#[test]
#[ignore = "needs Chromium"]
fn the_sign_in_page_leads_to_the_page_that_was_asked_for_and_signing_out_ends_that() {
    let project = chain("\n    - noop: true");
    let (monitor, browser) = (Monitor::of(project.run("c")), Browser::new());
    browser.open(&format!("{}/runs/1", monitor.base));
    browser.click("[name=token]");
    browser.press(&format!("{}\n", monitor.token));
    browser.sees("h1", "Run 1 of c");
    assert_eq!(browser.evaluate("document.cookie"), "");
    browser.click("[action='/sign-out'] button");
    browser.sees("h1", "Sign in");
}

#[test]
#[ignore = "needs Chromium"]
fn markup_shows_as_text_and_nothing_comes_from_elsewhere() {
    let project = project_full_of_markup();
    let monitor = Monitor::of(&project);
    let browser = signed_in(&monitor, "/");
    assert_eq!(browser.evaluate("location.search"), "");
    for (path, selectors) in [
        ("/", &[".troubles"][..]),
        ("/runs/1", &[".node.bad .label", "tr.failure", ".panel h2", ".log"]),
        ("/chains/c", &[".facts"]),
        ("/dtps/orders_in", &["table"]),
    ] {
        browser.open(&format!("{}{path}", monitor.base));
        selectors.iter().for_each(|selector| browser.sees(selector, SCRIPT));
        assert_eq!(browser.evaluate("document.scripts.length"), 1);
        let foreign = "performance.getEntriesByType('resource').filter(entry => !entry.name.startsWith(location.origin))";
        assert_eq!(browser.evaluate(foreign), json!([]));
    }
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_run_is_started_watched_and_repaired_without_a_reload() {
    let project = chain(
        "
    - {id: talk, command: 'echo begun; until test -e go; do sleep 0.05; done; test -e mended'}
    - {id: middle, noop: true}
    - {id: last, noop: true}",
    );
    let monitor = Monitor::of(&project);
    let browser = signed_in(&monitor, "/");
    browser.click("[action='/actions/run'] button");
    browser.sees("table", "echo begun");
    assert_eq!(project.json(&["history"]), json!([]));
    browser.click("button.primary");
    browser.sees(".log", "begun");

    browser.evaluate("window.stayed = true");
    project.write("go", "");
    browser.sees(".title .mark", "failed");
    browser.sees(".node.bad", "talk");
    browser.press("j");
    browser.sees(".panel h2", "middle");
    assert_eq!(
        browser.evaluate("[window.stayed, document.activeElement.textContent]"),
        json!([true, "middle"])
    );

    project.write("mended", "");
    browser.click(".title [action='/actions/repair'] button");
    browser.sees("table", "runs again");
    browser.click("button.primary");
    browser.sees(".title .mark", "success");
    assert_eq!(browser.complaints(), json!([]));

    monitor.daemon.stop(Signal::TERM);
    eventually("the page says that it is out of date", || browser.evaluate("offline.hidden") == false);
}

#[test]
#[ignore = "needs Chromium"]
fn two_hundred_steps_are_legible_in_light_and_dark() {
    let lane = |lane| {
        let check = if lane == 41 { "command: exit 3" } else { "noop: true" };
        format!(
            "\n    - {{id: extract_{lane}, noop: true, after: [start]}}\n    - {{id: check_{lane}, {check}}}\n    - noop: true"
        )
    };
    let lanes: String = (0..66).map(lane).collect();
    let project = chain(&format!(
        "\n    - {{id: start, noop: true}}{lanes}\n    - {{noop: true, after: [check_0, check_65]}}"
    ));
    project.fails(1, &["run", "c"]);
    let monitor = Monitor::of(&project);
    let browser = signed_in(&monitor, "/runs/1");
    let survey = "(() => {
        const box = (element) => element.getBoundingClientRect();
        const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        const boxes = [...document.querySelectorAll('.node rect')].map(box);
        const labels = [...document.querySelectorAll('.node text')];
        return {
            boxes: boxes.length,
            overlapping: boxes.filter((a) => boxes.some((b) => a !== b && meet(a, b))).length,
            overflowing: labels.filter((text) => box(text).right > box(text.parentNode.querySelector('rect')).right).length,
            failureInView: meet(box(document.querySelector('.node.bad')), box(document.querySelector('.diagram'))),
            pageFits: document.documentElement.scrollWidth <= innerWidth,
        };
    })()";
    let expected =
        json!({"boxes": 200, "overlapping": 0, "overflowing": 0, "failureInView": true, "pageFits": true});
    // The least contrast of any text with its ground, as WCAG measures it.
    let contrast = "(() => {
        const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
        const light = (colour) => colour.match(/\\d+/g).slice(0, 3)
            .reduce((sum, value, index) => sum + linear(value / 255) * [0.2126, 0.7152, 0.0722][index], 0.05);
        const ground = (element) => {
            const colour = getComputedStyle(element).backgroundColor;
            return colour.startsWith('rgb(') ? colour : ground(element.parentElement);
        };
        const ratios = [...document.querySelectorAll('.mark, .quiet, .row, dt, .message, button')]
            .map((element) => light(getComputedStyle(element).color) / light(ground(element)));
        return [Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio))), light(ground(document.body)) > 0.5];
    })()";
    for scheme in ["light", "dark"] {
        browser.prefer(scheme);
        assert_eq!(browser.evaluate(survey), expected);
        let measured = browser.evaluate(contrast);
        assert!(
            measured[0].as_f64().unwrap() >= 4.5 && measured[1] == (scheme == "light"),
            "{scheme}: {measured}"
        );
    }
    browser.click(".strip a");
    browser.sees(".panel h2", "start");
    browser.press("x");
    browser.sees(".panel h2", "check_41");
    browser.press("o");
    browser.sees("h1", "1 thing needs attention");
}
