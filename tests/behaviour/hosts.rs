//! The places where a job may be written.

use std::collections::HashMap;
use std::hash::Hash;

use dataflow::prelude::*;

use crate::common::{at, sorted, within_deadline};
use crate::run;

#[test]
fn a_job_may_be_generic_over_its_records_source_sink_and_functions() {
    fn distinct<'a, T, K>(
        input: impl SourceOf<T> + 'a,
        key: impl Fn(&T) -> K + Send + Sync + 'a,
        out: impl Sink<T> + 'a,
    ) -> Job<'a>
    where
        T: Send + 'a,
        K: Hash + Eq + Clone + Send + 'a,
    {
        dataflow! {
            input -> key_by(|record| key(record)) -> #[state(seen: bool = false)] filter(|_| !std::mem::replace(seen, true)) -> out;
        }
    }
    within_deadline(|| {
        let numbers = Collected::new();
        distinct(range(0..100), |n| n % 3, numbers.clone()).run_with(at(4)).unwrap();
        assert_eq!(sorted(numbers.take()), [0, 1, 2]);

        let (stack, references) = ([1.5, 1.7, 2.5], Collected::new());
        distinct(elements(&stack), |x| **x as u8, references.clone()).run_with(at(1)).unwrap();
        assert_eq!(references.take(), [&1.5, &2.5]);
    });
}

#[test]
fn a_job_may_borrow_its_callers_stack_and_subtasks_share_its_captures() {
    /// Not `Clone`, and owned by the job.
    struct Offset(u32);
    within_deadline(|| {
        let (text, prices) = ("fig pear kiwi".to_owned(), HashMap::from([("fig", 1), ("pear", 2)]));
        let (text, prices, offset) = (&text, &prices, Offset(10));
        let job = dataflow! {
            let fruit = elements(text.split(' '));
            let known = fruit -> filter_map(|name| prices.get(name)) -> map(|price| price + offset.0) -> collect();
            let unknown = fruit -> filter(|name| !prices.contains_key(name)) -> map(|name| (name, offset.0)) -> collect();
        };
        let out = job.run_with(at(3)).unwrap();
        assert_eq!((out.known, out.unknown), (vec![11, 12], vec![("kiwi".to_owned(), 10)]));
    });
}

#[test]
fn a_job_may_be_written_in_a_method() {
    struct Scaler(u32);
    impl Scaler {
        fn double(n: u32) -> u32 {
            2 * n
        }

        fn job(&self, out: Collected<u32>) -> Job<'_> {
            dataflow! {
                #![parallelism(self.0 as usize)]
                range(0..self.0) -> map(Self::double) -> map(|n| n * self.0) -> out;
            }
        }
    }
    let out = Collected::new();
    let sink = out.clone();
    within_deadline(|| Scaler(3).job(sink).run()).unwrap();
    assert_eq!(out.take(), [0, 6, 12]);
}

#[test]
fn a_job_may_be_put_together_by_macro_rules() {
    macro_rules! parted {
        ($source:expr, $pattern:pat if $guard:expr => $tag:ident, $function:expr, $type:ty, $output:ident) => {{
            let n = 100;
            dataflow! {
                let parts = $source -> split { $pattern if $guard => $tag, _ => [] };
                let typed: $type = parts.$tag -> map($function) -> map(|x| x + n);
                let $output = typed -> collect();
            }
        }};
    }
    let job = parted!(range(0..6_u8), n if n > 4 || n == 1 => wanted, |n| u64::from(n) * 2, u64, doubled);
    assert_eq!(run(job, at(2)).doubled, [102, 110]);
}

#[no_implicit_prelude]
mod bare {
    /// Names that generated code might take for the standard library's.
    #[allow(dead_code)]
    mod decoys {
        pub struct Option;
        pub struct Result;
        pub struct Some;
        pub struct None;
        pub struct Ok;
        pub struct Vec;
        pub struct Box;
        pub mod core {}
        pub mod std {}
    }

    #[test]
    fn a_job_needs_no_prelude() {
        #[allow(unused_imports)]
        use self::decoys::*;
        let job = ::dataflow::dataflow! {
            #![name("bare")]
            let parts = ::dataflow::range(0..4_u32) -> flat_map(|n| [n]) -> split { 0 => [zero, small], 1 => small, n => large(n) };
            let sides = connect(parts.select(zero, small), parts.large) -> #[side(copy)] #[local(unit = 1)] co_process {
                left(n, ctx) => ctx.emit(n * *unit),
                right(n, _) => copy.emit(n),
            };
            let total = union(sides, sides.copy) -> key_by(|_| 0) -> #[state(seen: u32 = 0)] filter(|_| *seen == 0)
                -> window(until_end()) -> sum(|n| n) -> collect();
            sides -> filter(|_| false) -> print();
        };
        ::std::assert_eq!(crate::run(job, crate::common::at(2)).total, [(0, 6)]);
    }
}
