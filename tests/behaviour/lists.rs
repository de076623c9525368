//! Lists of sources, and boxed ones.

use std::fs;

use dataflow::SourceList;
use dataflow::prelude::*;
use dataflow::testing::Script;

use crate::common::{at, eventually, sorted, within_deadline};
use crate::{by_key, run, run_anywhere, settings, try_run};

#[test]
fn a_list_gives_every_record_and_each_source_keeps_its_order() {
    for (options, len) in settings().into_iter().cycle().zip([0, 1, 1, 40, 5, 2_u32]) {
        let inputs: Vec<_> = (0..len).map(|index| range(index * 1000..index * 1000 + 300)).collect();
        let job = dataflow! { #![distributed] let out = inputs -> map(|n| (n / 1000, n)) -> collect(); };
        let expected = (0..len).flat_map(|index| (0..300).map(move |n| (index, index * 1000 + n)));
        assert_eq!(by_key(run_anywhere(job, options).out), expected.collect::<Vec<_>>());
    }
}

#[test]
fn boxed_sources_of_several_kinds_share_a_list() {
    for options in settings() {
        let nested: SourceList<_> = [range(30..35), range(35..40)].into_iter().collect();
        let inputs: Vec<BoxSource<u32>> = vec![
            range(0..10).boxed(),
            elements(10..20).boxed(),
            source(|out| Ok((20..30).try_for_each(|n| out.emit(n))?)).boxed(),
            nested.boxed(),
        ];
        let job = dataflow! { #![distributed] let out = inputs -> collect(); };
        assert_eq!(sorted(run_anywhere(job, options).out), (0..40).collect::<Vec<_>>());
    }
}

#[test]
fn one_boxed_source_keeps_its_order_whatever_its_kind() {
    let folder = tempfile::tempdir().unwrap();
    let (path, lines) = (folder.path().join("lines"), (0..3000).map(|n| n.to_string()).collect::<Vec<_>>());
    fs::write(&path, lines.join("\n")).unwrap();
    for options in settings() {
        for input in [read_lines(&path).block_size(100).boxed(), elements(lines.clone()).boxed()] {
            assert_eq!(run(dataflow! { let out = input -> collect(); }, options.clone()).out, lines);
        }
    }
}

#[test]
fn each_source_of_a_list_has_its_own_watermark() {
    for options in settings() {
        let inputs = vec![range(5000..6000_i64), range(0..1000), range(2000..3000)];
        let job = dataflow! {
            #![distributed]
            let windows = inputs -> event_time(|time| *time, millis(0))
                -> #[drop_late] window_all(tumbling(secs(1))) -> count() -> map(|it| (it.start, it.value)) -> collect();
        };
        assert_eq!(run_anywhere(job, options).windows, [(0, 1000), (2000, 1000), (5000, 1000)]);
    }
}

#[test]
fn a_missing_file_in_a_list_fails_the_job_before_any_record_flows() {
    let (given, inputs) = (Collected::new(), vec![read_lines(file!()), read_lines("no such file")]);
    let sink = given.clone();
    let error = try_run(dataflow! { inputs -> map(|line| line.len()) -> sink; }, at(2)).unwrap_err();
    assert!(error.to_string().contains("no such file") && given.take().is_empty(), "{error}");
}

#[test]
fn a_drain_ends_every_kind_of_source_in_a_list() {
    let folder = tempfile::tempdir().unwrap();
    let (path, script, given) = (folder.path().join("log"), Script::new(), Collected::new());
    fs::write(&path, "a\n").unwrap();
    let inputs = vec![read_lines(&path).follow().boxed(), script.record("b".to_owned()).left_open().boxed()];
    let sink = given.clone();
    let running = dataflow! { inputs -> sink; }.spawn_with(at(1));
    let mut seen = Vec::new();
    eventually("both are read", || {
        seen.extend(given.take());
        seen.len() == 2
    });
    fs::OpenOptions::new()
        .append(true)
        .open(&path)
        .and_then(|mut log| std::io::Write::write_all(&mut log, b"c\n"))
        .unwrap();
    running.drain();
    within_deadline(|| running.join()).unwrap();
    seen.extend(given.take());
    assert_eq!(sorted(seen), ["a", "b", "c"]);
}
