//! The user's own metrics, on the page.

use dataflow::metrics::{Counter, Gauge, Histogram};
use dataflow::prelude::*;

use crate::chromium::Chromium;
use crate::common::{at, within_deadline};
use crate::jobs::AWKWARD;
use crate::server::serve;

#[test]
#[ignore = "needs Chromium"]
fn the_page_sums_the_users_metrics_and_shows_their_labels_as_text() {
    let job = dataflow! {
        range(1..=1000_u32) -> #[partition_custom(|n, _| *n as usize % 2)] #[local(
            seen = Counter::with_labels("seen", &[("from", AWKWARD)])?,
            last = Gauge::new("last")?,
            sizes = Histogram::new("size", [10.0, 500.0, 900.0])?,
        )] for_each(|n| {
            seen.increment();
            last.set(f64::from(n % 2) + 0.25);
            sizes.record(n.into());
        });
    };
    let (mut browser, (handle, dashboard)) = (Chromium::start(), serve(job, at(2)));
    within_deadline(|| handle.join()).unwrap();
    browser.open(&dashboard.url());
    browser.wait_for("#metrics td:nth-child(4)", |values| values == ["1.5", "1,000", "1,000"]);
    assert_eq!(browser.texts("#metrics code"), [format!("from={AWKWARD}")]);
    let spreads = ["the sum of 2 subtasks, from 0.25 to 1.25", "", "mean 500.5, 50% ≤ 500, over 1% > 900"];
    assert_eq!(browser.texts("#metrics td:nth-child(6)"), spreads);
    assert!(browser.errors.is_empty(), "{:?}", browser.errors);
}
