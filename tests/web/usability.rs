//! Finding one's way around the page, with a keyboard, a mouse or fingers.

use std::time::Duration;

use dataflow::Handle;
use dataflow::metrics::Dashboard;
use dataflow::prelude::*;
use serde_json::{Value, json};

use crate::browser::OVERLAPS;
use crate::chromium::Chromium;
use crate::common::{at, eventually};
use crate::jobs::troubled;
use crate::server::serve;

fn name(step: usize) -> String {
    match step {
        7 => "orders_".repeat(40) + "07",
        _ => format!("orders from the northern warehouses, step {step:02}"),
    }
}

/// Shows a job of 60 operators with long names, of which the last but one is slow.
fn open_large_job(browser: &mut Chromium) -> (Handle, Dashboard) {
    macro_rules! steps {
        ($($step:literal)*) => {
            dataflow! {
                range(0_u64..) $(-> #[name(name($step))] map(|n| n))*
                    -> #[name("slow")] inspect(|_| std::thread::sleep(Duration::from_millis(1))) -> discard();
            }
        };
    }
    let job = steps!(
        2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43
        44 45 46 47 48 49 50 51 52 53 54 55 56 57 58
    );
    let (handle, dashboard) = serve(job, at(1));
    browser.open(&dashboard.url());
    browser.wait_for(".finding.bottleneck .mention", |names| names.iter().any(|name| name == "slow"));
    // Only the test's own input is to scroll the page. The browser would also do so when the live figures change height.
    browser.evaluate("document.body.style.overflowAnchor = 'none'");
    (handle, dashboard)
}

/// Whether all of the element `inner` is within the element `outer`. Both are expressions.
fn is_within(browser: &mut Chromium, inner: &str, outer: &str) -> bool {
    let test = "a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1";
    browser.evaluate(&format!("{{ const [a, b] = [{inner}, {outer}].map(it => it.getBoundingClientRect()); {test} }}"))
        == true
}

const GRAPH: &str = "document.getElementById('graph')";
const SCREEN: &str = "{ getBoundingClientRect: () => new DOMRect(0, 0, innerWidth, innerHeight) }";

/// The left, top and width of the part of the graph that is in view.
fn view(browser: &mut Chromium) -> [f64; 3] {
    let view = browser.evaluate(&format!("{{ const it = {GRAPH}.viewBox.baseVal; [it.x, it.y, it.width] }}"));
    serde_json::from_value(view).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn each_of_many_operators_can_be_read_found_and_reached_by_keyboard() {
    let mut browser = Chromium::start();
    let (handle, _dashboard) = open_large_job(&mut browser);
    let names = browser.texts("#graph .name");
    assert!((2..=58).filter(|&step| step != 7).all(|step| names[step - 1] == name(step)), "{names:?}");
    assert!(names[6].starts_with("orders_") && names[6].contains('…') && names[6].ends_with("_07"), "{}", names[6]);
    let overflows = "[...document.querySelectorAll('.operator')].filter(it => {
        const [name, box] = ['.name', '.box'].map(part => it.querySelector(part).getBoundingClientRect());
        return name.right > box.right || name.bottom > box.bottom;
    }).length";
    assert_eq!([browser.evaluate(OVERLAPS), browser.evaluate(overflows)], [0, 0]);
    assert_eq!(
        browser
            .evaluate("{ const it = document.querySelector('#operators .scroll'); it.scrollWidth - it.clientWidth }"),
        0
    );

    browser.click("#operators [data-select='55']");
    assert_eq!(browser.texts("#detail h2"), [name(55)]);
    assert!(is_within(&mut browser, "document.querySelector('#detail h2')", SCREEN));

    browser.click("#search");
    browser.call("Input.insertText", json!({ "text": "STEP northern 43" }));
    browser.wait_for("#operators .mention", |names| names == [name(43)]);
    browser.press("Enter");
    assert_eq!(browser.texts("#graph .selected .name"), [name(43)]);
    assert!(is_within(&mut browser, "document.querySelector('#graph .selected')", GRAPH));

    (0..3).for_each(|_| browser.click("#zoom-in"));
    browser.evaluate(&format!(
        "{GRAPH}.scrollIntoView({{ block: 'center' }}); document.getElementById('zoom-fit').focus()"
    ));
    let mut focused = Vec::new();
    browser.press("Tab");
    let scrolled = browser.evaluate("scrollY");
    for key in ["Tab", "Tab", "Tab", "ArrowRight", "ArrowDown", "ArrowDown", "ArrowLeft", " "] {
        browser.press(key);
        assert!(is_within(&mut browser, "document.activeElement", GRAPH), "after {key}");
        assert_eq!(browser.evaluate("scrollY"), scrolled, "after {key}");
        focused.push(browser.evaluate("Number(document.activeElement.dataset.select)"));
    }
    assert_eq!(focused[..4], [2, 3, 4, 5]);
    assert!(focused[5].as_u64() > focused[4].as_u64(), "{focused:?}");
    assert_eq!(browser.texts("#detail h2"), [name(focused[7].as_u64().unwrap() as usize)]);
    handle.stop();
    assert!(browser.errors.is_empty(), "{:?}", browser.errors);
}

/// Puts fingers down at the first of their points, moves them to the second, and lifts them.
fn swipe(browser: &mut Chromium, fingers: &[[(f64, f64); 2]]) {
    for step in 0..=8 {
        let part = |from: f64, to: f64| from + (to - from) * f64::from(step) / 8.0;
        let points = fingers.iter().map(|[from, to]| json!({ "x": part(from.0, to.0), "y": part(from.1, to.1) }));
        let kind = if step == 0 { "touchStart" } else { "touchMove" };
        browser.call("Input.dispatchTouchEvent", json!({ "type": kind, "touchPoints": points.collect::<Value>() }));
    }
    browser.call("Input.dispatchTouchEvent", json!({ "type": "touchEnd", "touchPoints": [] }));
}

#[test]
#[ignore = "needs Chromium"]
fn on_a_phone_a_pinch_zooms_the_graph_and_a_drag_then_moves_it() {
    let mut browser = Chromium::start();
    let phone = json!({ "width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": true });
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    browser.call("Emulation.setTouchEmulationEnabled", json!({ "enabled": true }));
    let (handle, _dashboard) = open_large_job(&mut browser);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 390);
    browser.evaluate(&format!("{GRAPH}.scrollIntoView({{ block: 'center' }})"));
    let (scrolled, whole) = (browser.evaluate("scrollY"), view(&mut browser));

    swipe(&mut browser, &[[(165.0, 400.0), (105.0, 400.0)], [(225.0, 400.0), (285.0, 400.0)]]);
    eventually("the view to be a third as wide", || (3.0 * view(&mut browser)[2] / whole[2] - 1.0).abs() < 0.01);
    let zoomed = view(&mut browser);
    swipe(&mut browser, &[[(200.0, 450.0), (180.0, 350.0)]]);
    let scale = browser.evaluate(&format!("{GRAPH}.clientWidth")).as_f64().unwrap() / zoomed[2];
    eventually("the view to follow the finger", || ((view(&mut browser)[1] - zoomed[1]) * scale - 100.0).abs() < 1.0);
    assert_eq!(browser.evaluate("scrollY"), scrolled);
    handle.stop();
    assert!(browser.errors.is_empty(), "{:?}", browser.errors);
}

/// The texts whose contrast with what is behind them is under the 4.5 of the Web Content Accessibility Guidelines.
const HARD_TO_READ: &str = "{
    const pixel = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
    const luminance = (layers) => {
        for (const colour of layers) { pixel.fillStyle = colour; pixel.fillRect(0, 0, 1, 1); }
        const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
        const [red, green, blue] = [...pixel.getImageData(0, 0, 1, 1).data].map((value) => linear(value / 255));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const own = (it) => (it.matches('.operator, .badge') ? getComputedStyle(it.querySelector('rect')).fill : getComputedStyle(it).backgroundColor);
    const behind = (it) => (it ? [...behind(it.parentElement), own(it)] : []);
    const hasText = (it) => it.checkVisibility() && [...it.childNodes].some((node) => node.data?.trim());
    [...document.body.querySelectorAll(':not(title)')].filter(hasText).filter((it) => {
        const ink = getComputedStyle(it)[it instanceof SVGElement ? 'fill' : 'color'];
        const ratio = luminance([...behind(it), ink]) / luminance(behind(it));
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((it) => it.outerHTML)
}";

#[test]
#[ignore = "needs Chromium"]
fn all_text_has_enough_contrast_in_both_themes() {
    let mut browser = Chromium::start();
    let (handle, dashboard) = serve(troubled(), at(2));
    browser.open(&dashboard.url());
    browser.wait_for(".finding.bottleneck", |found| found.len() == 1);
    browser.click("#operators [data-select='3']");
    for theme in ["light", "dark"] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": theme }] }),
        );
        assert_eq!(browser.evaluate(HARD_TO_READ), json!([]), "in the {theme} theme");
    }
    handle.stop();
}
