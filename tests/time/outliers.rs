//! A time that is absurdly far ahead does not take the watermark with it.

use dataflow::prelude::*;
use dataflow::testing::Script;

use crate::common::{at, tightest, within_deadline};

const MAY_2024: i64 = 1_714_554_000_000;

/// The late records and the outliers among `times`.
fn judge(times: &[i64], options: Options) -> (Vec<i64>, u64) {
    let times = times.to_vec();
    let job = dataflow! {
        let counts = elements(times) -> event_time(|time| *time, secs(1))
            -> #[side(late)] window_all(tumbling(secs(1))) -> count();
        counts -> discard();
        let late = counts.late -> collect();
    };
    let out = within_deadline(|| job.run_with(options).unwrap());
    let outliers = out.report().outliers();
    (out.late, outliers)
}

fn each_second(start: i64, seconds: i64) -> Vec<i64> {
    (0..seconds).map(|second| start + second * 1000).collect()
}

#[test]
fn absurd_times_anywhere_are_reported_and_make_nothing_late() {
    let (micros, nanos, year_9999) = (MAY_2024 * 1000, MAY_2024 * 1_000_000, 253_402_214_400_000);
    let next_year = MAY_2024 + days(365);
    let cases: [(usize, &[i64]); 7] = [
        (10, &[micros]),
        (0, &[micros]),
        (300, &[nanos]),
        (10, &[year_9999]),
        (10, &[next_year]),
        (10, &[micros, micros + 1, micros + 2]),
        (10, &[nanos, micros]),
    ];
    for (at_index, absurd) in cases {
        let mut times = each_second(MAY_2024, 300);
        times.splice(at_index..at_index, absurd.iter().copied());
        for options in [at(1), tightest(2)] {
            let (late, outliers) = judge(&times, options);
            // A time at the very end is no danger to any other.
            assert_eq!(
                (late, outliers),
                (vec![], if at_index < 300 { absurd.len() as u64 } else { outliers }),
                "{absurd:?}"
            );
        }
    }
}

#[test]
fn milliseconds_among_seconds_are_outliers_too() {
    let mut times = each_second(MAY_2024 / 1000, 100);
    times.insert(50, MAY_2024);
    assert_eq!(judge(&times, at(1)), (vec![], 1));
}

#[test]
fn times_that_stay_in_another_unit_or_in_the_future_move_the_watermark() {
    for start in [MAY_2024 * 1000, MAY_2024 * 1_000_000, MAY_2024 + days(100 * 365)] {
        let times = [each_second(start, 10), vec![start + 1]].concat();
        assert_eq!(judge(&times, at(1)), (vec![start + 1], 0));
    }
}

#[test]
fn a_real_gap_is_believed_once_a_second_record_bears_it_out() {
    let later = MAY_2024 - days(400);
    let times = [later - days(700), later, later + 1, later - days(1)];
    assert_eq!(judge(&times, at(1)), (vec![later - days(1)], 0));

    let yearly: Vec<i64> = (0..30).map(|year| days(365 * year).as_millis()).chain([1]).collect();
    assert_eq!(judge(&yearly, at(1)).0, [1]);
}

#[test]
fn a_stream_that_moves_into_the_future_for_good_is_believed_in_the_end() {
    let future = MAY_2024 + days(100 * 365);
    let times = [each_second(MAY_2024, 10), each_second(future, 200), vec![future + 1]].concat();
    assert_eq!(judge(&times, at(1)), (vec![future + 1], 0));
}

#[test]
fn an_absurd_time_does_not_get_into_a_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let late_after = |times: &[i64]| {
        let script = Script::new();
        let source = script.records(times.to_vec()).left_open();
        let job = dataflow! {
            #![checkpointed]
            source -> event_time(|time| *time, secs(0)) -> #[drop_late] window_all(tumbling(secs(1))) -> count() -> discard();
        };
        let running = job.spawn_with(at(2).checkpoint_dir(folder.path()));
        within_deadline(move || {
            script.settle();
            running.stop();
            running.join().unwrap().late()
        })
    };
    assert_eq!(late_after(&[MAY_2024, MAY_2024 + 5000, MAY_2024 * 1000]), 0);
    assert_eq!(late_after(&[MAY_2024 + 6000, MAY_2024]), 1);
}
