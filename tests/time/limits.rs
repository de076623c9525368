//! Settings that make no sense, and times near the ends of `i64`.

use dataflow::prelude::*;

use crate::common::{at, sorted, within_deadline};

/// The settings of a job that has one of everything.
#[derive(Clone, Copy)]
struct Settings {
    delay: i64,
    idle_after: i64,
    ttl: i64,
    count: usize,
    slide: usize,
    interval: (i64, i64),
}

const SOUND: Settings = Settings { delay: 0, idle_after: 1000, ttl: 1, count: 1, slide: 1, interval: (-5, 5) };

fn run_with(settings: Settings, time: i64) -> dataflow::Result<Report> {
    let Settings { delay, idle_after, ttl, count, slide, interval } = settings;
    let job = dataflow! {
        let keyed = elements([time]) -> #[idle_after(millis(idle_after))] event_time(|t| *t, millis(delay)) -> key_by(|t| *t);
        keyed -> #[ttl(millis(ttl))] count() -> discard();
        keyed -> window(sliding_count(count, slide)) -> count() -> discard();
        connect(keyed, keyed) -> #[drop_late] interval_join(millis(interval.0)..=millis(interval.1)) -> discard();
    };
    within_deadline(|| job.run_with(at(1)))
}

#[test]
fn a_senseless_setting_is_refused_by_name() {
    run_with(SOUND, 0).unwrap();
    for (settings, operator, cause) in [
        (Settings { delay: -1, ..SOUND }, "event_time", "the delay is -1 ms"),
        (Settings { idle_after: 0, ..SOUND }, "event_time", "`idle_after` is 0 ms"),
        (Settings { ttl: -3, ..SOUND }, "count", "`ttl` is -3 ms"),
        (Settings { count: 0, ..SOUND }, "window -> count", "size is 0"),
        (Settings { slide: 0, ..SOUND }, "window -> count", "slide is 0"),
        (Settings { interval: (2, 1), ..SOUND }, "interval_join", "from 2 ms to 1 ms is empty"),
    ] {
        let error = run_with(settings, 0).unwrap_err();
        assert!(error.operator() == Some(operator) && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn the_longest_spans_do_not_overflow_and_a_join_refuses_a_time_that_would() {
    let longest = Settings { delay: i64::MAX, idle_after: i64::MAX, ttl: i64::MAX, count: usize::MAX, ..SOUND };
    for time in [i64::MIN + 5, -1, i64::MAX - 5] {
        assert_eq!(run_with(longest, time).unwrap().operator("interval_join").unwrap().records_out, 1);
    }
    for time in [i64::MIN + 4, i64::MAX - 4] {
        let error = run_with(SOUND, time).unwrap_err();
        assert!(error.to_string().contains(&format!("time is {time}")), "{error}");
    }
}

/// A window's size, slide, offset and lateness.
type Grid = (i64, i64, i64, i64);

/// The bounds of the windows that one record at `time` falls in.
type Bounds = fn(Grid, i64) -> dataflow::Result<Vec<(i64, i64)>>;

macro_rules! bounds {
    (|$grid:pat_param| $($stages:tt)*) => {
        |grid: Grid, time: i64| {
            let ($grid, lateness) = (grid, grid.3);
            let job = dataflow! {
                let bounds = elements([time]) -> event_time(|t| *t, millis(0))
                    -> #[drop_late] #[allowed_lateness(millis(lateness))] $($stages)* -> map(|w| (w.start, w.end)) -> collect();
            };
            Ok(sorted(job.run_with(at(1))?.bounds))
        }
    };
}

/// Compares with the same arithmetic in `i128`: either every bound fits, or the job fails and names the time.
fn check_near_the_ends(run: Bounds, grids: &'static [Grid], expected: fn(Grid, i128) -> Vec<(i128, i128)>) {
    within_deadline(move || {
        let times = [0, 1, 4, 7, 8, 11, 12, 17, 18, 30].into_iter().flat_map(|near| [i64::MIN + near, i64::MAX - near]);
        for (time, &grid) in times.flat_map(|time| grids.iter().map(move |grid| (time, grid))) {
            let narrow = |(start, end): (i128, i128)| Some((i64::try_from(start).ok()?, i64::try_from(end).ok()?));
            let expected: Option<Vec<_>> = expected(grid, time.into()).into_iter().map(narrow).collect();
            match run(grid, time) {
                Ok(bounds) => assert_eq!(Some(bounds), expected, "{grid:?} at {time}"),
                Err(error) => {
                    // Taking the offset from a time must not overflow either, which costs up to a slide at the low end.
                    let has_no_margin = grid.2 != 0 && time.checked_sub(grid.0 + grid.1).is_none();
                    assert!(expected.is_none() || has_no_margin, "{grid:?} at {time}: {error}");
                    assert!(error.to_string().contains(&format!("time is {time}")), "{grid:?}: {error}");
                }
            }
        }
    });
}

fn grid_bounds((size, slide, offset, _): Grid, time: i128) -> Vec<(i128, i128)> {
    let (size, slide, offset) = (i128::from(size), i128::from(slide), i128::from(offset));
    let last = time - (time - offset).rem_euclid(slide);
    sorted(
        (0..).map(|back| last - back * slide).map(|start| (start, start + size)).take_while(|w| time < w.1).collect(),
    )
}

#[test]
fn tumbling_windows_near_the_ends_of_time_are_exact_or_refused() {
    let run = bounds!(|(size, _, offset, _)| window_all(tumbling(millis(size)).offset(millis(offset))) -> count());
    check_near_the_ends(run, &[(10, 10, 0, 0), (10, 10, -3, i64::MAX), (i64::MAX, i64::MAX, 0, 0)], grid_bounds);
}

#[test]
fn sliding_windows_near_the_ends_of_time_are_exact_or_refused() {
    const GRIDS: &[Grid] = &[(10, 4, 0, 0), (9, 3, 2, i64::MAX), (10, 4, -1, 7), (i64::MAX / 2, i64::MAX / 3, 0, 0)];
    let panes = bounds!(|(size, slide, offset, _)|
        window_all(sliding(millis(size), millis(slide)).offset(millis(offset))) -> count());
    let copies = bounds!(|(size, slide, offset, _)|
        window_all(sliding(millis(size), millis(slide)).offset(millis(offset))) -> to_vec());
    check_near_the_ends(panes, GRIDS, grid_bounds);
    check_near_the_ends(copies, GRIDS, grid_bounds);
}

#[test]
fn sessions_near_the_ends_of_time_are_exact_or_refused() {
    let run = bounds!(|(gap, ..)| window_all(session(millis(gap))) -> count());
    check_near_the_ends(run, &[(8, 0, 0, 0), (8, 0, 0, i64::MAX)], |grid, time| {
        vec![(time, time + i128::from(grid.0))]
    });
}
