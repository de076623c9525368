//! A failure anywhere ends the job with one error, which names the operator, its place and the cause.

use std::num::ParseIntError;
use std::{fmt, io};

use dataflow::prelude::*;
use dataflow::{Cause, Ending, Subtask, Writer};

use crate::common::{at, eventually, tightest};
use crate::try_run;

/// Panics if it is the turn of `place`.
fn trip(guilty: &str, place: &str, n: u64) -> u64 {
    assert!(guilty != place || n < 50, "boom in {place}");
    n
}

struct Tripwire(&'static str);

impl Sink<u64> for Tripwire {
    type Writer = Self;

    fn open(&mut self) -> Result<(), Cause> {
        trip(self.0, "sink/open", 50);
        Ok(())
    }

    fn writer(&self, _: &Subtask) -> Result<Self, Cause> {
        trip(self.0, "sink/writer", 50);
        Ok(Self(self.0))
    }
}

impl Writer<u64> for Tripwire {
    fn write(&mut self, n: u64) -> Result<(), Cause> {
        trip(self.0, "sink/write", n);
        Ok(())
    }

    fn finish(&mut self, _: Ending) -> Result<(), Cause> {
        trip(self.0, "sink/finish", 50);
        Ok(())
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        if self.0 == "map/drop" {
            trip(self.0, "map/drop", 50);
        }
    }
}

/// Every kind of stage and function. Each place is `operator` or `operator/part`.
fn minefield(g: &'static str) -> Job<'static> {
    dataflow! {
        let numbers = union(
            generate(|_, _| (0..60).map(|n| trip(g, "generate", n))),
            elements((0..60).map(|n| trip(g, "elements", n))),
            source(|out| Ok(out.emit(trip(g, "source", 50))?)),
        )
            -> #[local(first = trip(g, "map/local", 50), _guard = Tripwire(g))] map(|n| trip(g, "map", n.min(*first)))
            -> filter(|n| trip(g, "filter", *n) < 99)
            -> filter_map(|n| Some(trip(g, "filter_map", n)))
            -> flat_map(|n| [trip(g, "flat_map", n)].into_iter().map(|n| trip(g, "flat_map/item", n)))
            -> inspect(|n| { trip(g, "inspect", *n); })
            -> try_map(|n| u8::try_from(trip(g, "try_map", n)).map(u64::from))
            -> process {
                record(n, ctx) => ctx.emit(trip(g, "process", n)),
                end(ctx) => ctx.emit(trip(g, "process/end", 50)),
            }
            -> split { n if trip(g, "split", n) < 9 => low, n => high(n) };
        let merged = connect(numbers.low, numbers.high) -> co_map { left(n) => n, right(n) => trip(g, "co_map", n) };
        let keyed = merged -> key_by(|n| trip(g, "stateful/key", *n) % 3)
            -> #[name("stateful")] #[state(least: u64 = trip(g, "stateful/init", 50))] filter(|n| *n <= *least);
        keyed -> sum(|n| trip(g, "sum", *n)) -> discard();
        keyed -> fold(trip(g, "fold/init", 50), |_, n| trip(g, "fold", n)) -> discard();
        merged -> key_by(|_| 0) -> #[name("total")] window(until_end())
            -> aggregate(0, |all, n| trip(g, "total/add", n).max(all), |a, b| trip(g, "total/merge", 50) + a + b)
            -> discard();
        merged -> #[partition_custom(|n, _| trip(g, "for_each/partition", *n) as usize / 99)] for_each(|n| { trip(g, "for_each", n); });
        merged -> #[name("sink")] Tripwire(if g.starts_with("sink") { g } else { "" });
    }
}

#[test]
fn a_panic_names_its_operator_wherever_it_happens() {
    try_run(minefield("nothing"), tightest(3)).unwrap();
    let places = "generate elements source map map/local map/drop filter filter_map flat_map flat_map/item inspect try_map \
        process process/end split co_map stateful/key stateful/init sum fold fold/init total/add total/merge for_each \
        for_each/partition sink/open sink/writer sink/write sink/finish";
    for (place, options) in places.split_whitespace().flat_map(|place| [(place, at(2)), (place, tightest(3))]) {
        let error = try_run(minefield(place), options).expect_err(place);
        let (operator, message) = (place.split('/').next().unwrap(), error.to_string());
        assert_eq!(error.operator(), Some(operator), "{place}: {message}");
        assert!(message.starts_with(&format!("`{operator}` at {}:", file!())), "{message}");
        assert!(message.contains(&format!("panicked at {}:", file!())), "{message}");
        assert_eq!(message.contains("its `key_by` panicked"), place.ends_with("/key"), "{message}");
        assert_eq!(message.contains("its `partition_custom` panicked"), place.ends_with("/partition"), "{message}");
        assert!(message.ends_with(&format!("boom in {place}")) && !error.is_stopped(), "{message}");
    }
}

#[test]
fn an_error_is_one_sentence_and_keeps_its_cause() {
    let line = line!() + 3;
    let job = dataflow! {
        generate(|subtask, _| [["1", "2", "x"][subtask]])
            -> try_map(|text| text.parse::<u8>())
            -> discard();
    };
    let error = try_run(job, at(3)).unwrap_err();
    let sentence = format!("`try_map` at {}:{line}:16 failed in subtask 2: invalid digit found in string", file!());
    assert_eq!([error.to_string(), format!("{error:?}")], [sentence.clone(), sentence]);
    assert_eq!((error.place().unwrap().line, error.subtask()), (line, Some(2)));
    assert!(error.cause().is::<ParseIntError>());
}

#[test]
fn a_returned_error_ends_even_an_endless_job() {
    let refuse = |n: u64| if n == 500 { Err(io::Error::other("refused")) } else { Ok(()) };
    let jobs = [
        (
            "process",
            dataflow! { range(0..) -> process(|n, ctx| { refuse(n)?; ctx.emit(n); }) -> #[shuffle] discard(); },
        ),
        ("try_for_each", dataflow! { elements(0..) -> try_for_each(refuse); }),
        ("try_for_each", dataflow! { range(0..1) -> flat_map(|n| n..) -> #[rebalance] try_for_each(refuse); }),
        ("source", dataflow! { union(range(0..), source(|out| { out.emit(0_u64)?; Ok(refuse(500)?) })) -> discard(); }),
        ("for_each", dataflow! { range(0..) -> #[local(_file = refuse(500)?)] for_each(|_: u64| {}); }),
    ];
    for (operator, job) in jobs {
        let error = try_run(job, tightest(3)).unwrap_err();
        assert_eq!((error.operator(), error.cause().to_string().as_str()), (Some(operator), "refused"));
    }
}

#[test]
fn a_failure_ends_a_function_that_emits_for_ever() {
    let job = dataflow! {
        generate(|subtask, _| [subtask]) -> flat_map(|subtask| std::iter::repeat(subtask).zip(0_u64..))
            -> for_each(|(subtask, n)| assert!(subtask == 0 || n < 100_000));
    };
    assert_eq!(try_run(job, at(2)).unwrap_err().subtask(), Some(1));
}

#[test]
fn a_panic_in_a_records_own_code_names_the_stage_that_ran_it() {
    struct Unprintable;
    impl fmt::Display for Unprintable {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            std::panic::panic_any(7)
        }
    }
    let job = dataflow! { range(0..1) -> map(|_| Unprintable) -> print(); };
    assert_eq!(try_run(job, at(1)).unwrap_err().operator(), Some("print"));
}

#[test]
fn a_partitioners_index_out_of_range_is_named() {
    let job = dataflow! { range(0..) -> #[partition_custom(|n, _| *n / 100)] #[name("store")] discard(); };
    let error = try_run(job, tightest(3)).unwrap_err();
    assert_eq!((error.operator(), error.place().unwrap().file), (Some("store"), file!()));
    assert_eq!(
        error.cause().to_string(),
        "its `partition_custom` chose subtask 3, out of range: the subtasks are 0 to 2"
    );
}

#[test]
fn what_only_values_can_show_fails_before_any_record_flows() {
    let folder = tempfile::tempdir().unwrap();
    let (missing, zero, two, seen) = (folder.path().join("missing.txt"), 0, 2, Collected::new());
    let [first, second, third] = [(); 3].map(|()| seen.clone());
    let jobs = [
        ("missing.txt", dataflow! { range(0..9) -> first; read_lines(missing) -> discard(); }),
        ("its parallelism is 0", dataflow! { range(0..9) -> #[parallelism(zero)] map(|n| n) -> second; }),
        ("only run as one subtask", dataflow! { #[parallelism(two)] elements(0..9) -> third; }),
    ];
    for (reason, job) in jobs {
        let error = try_run(job, at(2)).unwrap_err();
        assert!(error.to_string().contains(reason) && error.place().is_some(), "{error}");
    }
    assert_eq!(seen.take(), [0; 0]);
}

#[test]
fn a_channel_without_a_receiver_fails_the_job() {
    let (sender, _) = crossbeam_channel::bounded(1);
    let job = dataflow! { range(0_u64..) -> to_channel(sender); };
    assert_eq!(try_run(job, at(2)).unwrap_err().operator(), Some("to_channel"));
}

#[test]
fn a_source_fails_the_job_even_while_its_worker_waits_in_a_sink() {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let job = dataflow! {
        range(0_u64..) -> to_channel(sender);
        source::<u8, _>(|_| {
            eventually("the channel fills", || receiver.is_full());
            Err("gone".into())
        }) -> discard();
    };
    assert_eq!(try_run(job, at(1)).unwrap_err().operator(), Some("source"));
}
