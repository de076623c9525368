//! The results that Flink SQL gave for `CUMULATE`.

use dataflow::prelude::*;

use crate::case::case;
use crate::common::{at, sorted, within_deadline};

#[test]
fn totals_so_far_are_those_of_flink_sql() {
    let case = case("window_cumulate");
    for (entry, parallelism) in case.entries().into_iter().flat_map(|entry| [(entry, 1), (entry, 3)]) {
        let spans: Vec<Span> = entry.split(' ').map(|number| millis(number.parse().unwrap())).collect();
        let [size, step, offset, delay] = spans[..] else { panic!("an entry is named by four spans") };
        let events: Vec<(String, i64, i64)> = case.input();
        let job = dataflow! {
            let totals = elements(events) -> event_time(|e| e.1, delay) -> key_by(|e| e.0)
                -> #[drop_late] window(tumbling(size).offset(offset).every(step)) -> sum(|e| e.2)
                -> map(|w| (w.key, w.start, w.end, w.value)) -> collect();
        };
        let totals = within_deadline(move || job.run_with(at(parallelism)).unwrap().totals);
        assert_eq!(sorted(totals), sorted(case.expected(entry)), "{entry} at parallelism {parallelism}");
    }
}
