//! The joins, the words about order, calendars and the sketches give across processes what they give in one subtask.

use dataflow::prelude::*;

use crate::common::{at, sorted, tightest};
use crate::{cluster, first};

/// A key, a time that is at most 30 behind, and the record's place in the input.
fn event(n: u64) -> (String, i64, u64) {
    let mut rng = fastrand::Rng::with_seed(n);
    (format!("key {}", rng.u8(..12)), n as i64 * 3 - rng.i64(0..30), n)
}

fn line(what: &str, record: impl std::fmt::Debug) -> String {
    format!("{what}: {record:?}")
}

fn lines(options: Options) -> dataflow::Result<Vec<String>> {
    let job = dataflow! {
        #![distributed]
        let events = range(0..1500) -> map(event) -> event_time(|e| e.1, millis(30));
        let left = events -> filter(|e| e.2 % 3 > 0) -> key_by(|e| e.0);
        // Of two versions with one time the later to come counts, and two inputs have no order of coming.
        let right = events -> filter(|e| e.2 % 3 == 0) -> map(|e| (e.0, e.1)) -> key_by(|e| e.0);
        let lines = union(
            connect(left, right) -> #[drop_late] interval_join(millis(0)..=millis(40)).outer() -> map(|it| line("near", it)),
            connect(left, right) -> #[drop_late] as_of_join() -> map(|it| line("priced", it)),
            connect(left, right) -> #[ttl(millis(40))] join().left() -> map(|it| line("recent", it)),
            left -> #[drop_late] in_time_order() -> #[parallelism(2)] dedup_for(millis(50)) -> map(|it| line("first", it)),
            left -> top_changes(3, |e| e.1 % 100) -> map(|it| line("leader", it)),
            events -> key_by(|e| e.2 % 2) -> #[drop_late] window(tumbling(millis(2000)))
                -> (last(), quantiles([0.1, 0.9], |e| e.1), count_distinct(|e| e.0), approx_distinct(|e| e.1))
                -> map(|w| line("summary", (w.key, w.start, w.value))),
            range(0..1500_i64) -> #[advance_after(hours(1))] event_time(|n| n * 600_000, secs(0)) -> key_by(|n| n % 3)
                -> #[drop_late] window(calendar(Day, "Europe/Berlin").every(hours(6))) -> sum(|n| *n)
                -> map(|w| line("day", (w.key, w.end, w.value))),
            events -> sort_by_key(|e| e.0) -> #[local(place = 0)] map(|e| { *place += 1; line("sorted", (*place, e)) }),
        ) -> collect();
    };
    Ok(sorted(job.run_with(options)?.lines))
}

#[test]
fn joins_sorted_records_and_summaries_are_those_of_one_subtask() {
    let expected = lines(at(1)).unwrap();
    assert_eq!(expected.chunk_by(|a, b| a.split(':').next() == b.split(':').next()).count(), 8);
    for (processes, options) in [(2, at(2)), (3, at(7)), (3, tightest(3))] {
        assert!(first(cluster(processes, &options), lines) == expected);
    }
}
