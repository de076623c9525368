//! Splits, unions, side outputs, keyed state, running aggregates and sources.

use std::io::Write;
use std::net::TcpListener;
use std::{fs, thread};

use dataflow::prelude::*;

use crate::case::{Case, case};
use crate::common::{at, sorted, within_deadline};

fn run<Out: Send + 'static>(flink: &Case, job: Job<'static, Out>) -> Out {
    let options = at(flink.parallelism());
    within_deadline(|| job.run_with(options)).unwrap()
}

/// An unknown tag, a tag selected twice and a split read without a tag do not compile.
#[test]
fn a_record_may_have_many_tags_or_none() {
    let [tags, unions, again] = ["split_many_tags_or_none", "split_union_of_selections", "split_after_split"].map(case);
    let input: Vec<u32> = tags.input();
    assert_eq!([unions.input::<Vec<u32>>(), again.input()], [input.clone(), input.clone()]);
    let job = dataflow! {
        let tagged = elements(input) -> split {
            1 | 5 => a,
            2 => b,
            3 => [a, b],
            6 => c,
            _ => [],
        };
        tagged.c -> discard();
        let a = tagged.select(a) -> collect();
        let b = tagged.b -> collect();
        let either = tagged.select(a, b) -> collect();
        let a_union_b = union(tagged.a, tagged.b) -> collect();
        let a_union_a = union(tagged.a, tagged.a) -> collect();

        let direct = tagged.a -> split { ..4 => small, _ => [] };
        let directly = direct.small -> collect();
        let mapped = tagged.a -> map(|n| n) -> split { ..4 => small, _ => [] };
        let after_a_map = mapped.small -> collect();
    };
    let out = run(&tags, job);
    assert_eq!(out.a, tags.expected::<u32>("select(a)"));
    assert_eq!(out.b, tags.expected::<u32>("select(b)"));
    assert_eq!(out.either, tags.expected::<u32>("select(a,b)"));

    assert_eq!(sorted(out.a_union_b), unions.expected::<u32>("a union b"));
    // Flink 1.11 loses the second copy.
    assert_eq!(sorted(out.a_union_a), sorted(unions.expected::<u32>("a union a").repeat(2)));

    assert_eq!(out.after_a_map, again.expected::<u32>("with a map between"));
    // Flink refuses a split directly after a split.
    assert_eq!(out.directly, out.after_a_map);
}

#[test]
fn a_stream_merged_with_itself_arrives_twice() {
    let flink = case("union_with_itself");
    let input: Vec<u32> = flink.input();
    let job = dataflow! {
        let s = elements(input);
        let d = union(s, s);
        let twice = d -> collect();
        let four_times = union(d, d) -> collect();
        let connected = connect(s, s) -> co_map {
            left(n) => format!("left{n}"),
            right(n) => format!("right{n}"),
        } -> collect();
    };
    let out = run(&flink, job);
    assert_eq!(sorted(out.twice), flink.expected::<u32>("twice"));
    assert_eq!(sorted(out.four_times), flink.expected::<u32>("four times"));
    assert_eq!(sorted(out.connected), flink.lines("connected"));
}

/// A side output read after a `map`, read as two types, or not read at all, does not compile.
#[test]
fn a_side_output_may_be_read_twice_or_never_written() {
    let flink = case("side_output_corners");
    let input: Vec<i32> = flink.input();
    let job = dataflow! {
        let numbers = elements(input) -> #[side(unread, even, never: i32)] process(|n, ctx| {
            unread.emit(-n);
            if n % 2 == 0 { even.emit(n) } else { ctx.emit(n) }
        });
        numbers.unread -> discard();
        let main = numbers -> collect();
        let even = numbers.even -> collect();
        let even_again = numbers.even -> collect();
        let never = numbers.never -> collect();
    };
    let out = run(&flink, job);
    assert_eq!(
        [out.main, out.even, out.even_again, out.never],
        ["main", "even", "even again", "never written"].map(|sink| flink.expected::<i32>(sink))
    );
}

#[test]
fn both_inputs_of_a_connect_share_a_keys_state() {
    let flink = case("state_keyed_coflatmap");
    let names: Vec<(u32, String)> = flink.input_of("names");
    let orders: Vec<(u32, u32)> = flink.input_of("orders");
    let job = dataflow! {
        let out = connect(elements(names) -> key_by(|name| name.0), elements(orders) -> key_by(|order| order.0))
            -> #[state(known: Option<String> = None, waiting: Vec<u32> = Vec::new())] co_flat_map {
                left((_, name)) => {
                    *known = Some(name.clone());
                    std::mem::take(waiting).into_iter().map(move |amount| (name.clone(), amount))
                },
                right((_, amount)) => {
                    waiting.extend(known.is_none().then_some(amount));
                    known.clone().map(|name| (name, amount))
                },
            }
            -> collect();
    };
    assert_eq!(sorted(run(&flink, job).out), flink.expected::<(String, u32)>("out"));
}

#[test]
fn running_aggregates_give_a_value_for_each_record() {
    type Record = (String, u32, u32);
    let flink = case("rolling_aggregates");
    let input: Vec<Record> = flink.input();
    let job = dataflow! {
        let keyed = elements(input) -> key_by(|r| r.0);
        let sum = keyed -> sum(|r| r.2) -> collect();
        let min = keyed -> min(|r| r.2) -> collect();
        let max = keyed -> max(|r| r.2) -> collect();
        let min_by = keyed -> min_by_key(|r| r.2) -> collect();
        let max_by = keyed -> max_by_key(|r| r.2) -> collect();
        // For the later record to win a tie, its serial number is part of what is compared.
        let min_by_last = keyed -> min_by_key(|r| (r.2, std::cmp::Reverse(r.1))) -> collect();
        let max_by_last = keyed -> max_by_key(|r| (r.2, r.1)) -> collect();
        let reduce = keyed -> reduce(|kept, next| (next.0, next.1, kept.2 * 10 + next.2)) -> collect();
    };
    let out = run(&flink, job);
    // Flink keeps the other fields of the key's first record, where we give `(key, value)`.
    let values =
        |sink| flink.expected(sink).into_iter().map(|(key, _, value): Record| (key, value)).collect::<Vec<_>>();
    assert_eq!([out.sum, out.min, out.max], ["sum", "min", "max"].map(values));
    let records = |sink| flink.expected(sink).into_iter().map(|r: Record| (r.0.clone(), r)).collect::<Vec<_>>();
    assert_eq!(
        [out.min_by, out.max_by, out.min_by_last, out.max_by_last, out.reduce],
        ["minBy", "maxBy", "minBy last", "maxBy last", "reduce"].map(records)
    );
}

#[test]
fn a_lone_carriage_return_ends_a_line_in_a_file_but_not_on_a_socket() {
    let flink = case("source_line_endings");
    let text: String = flink.input_of("text");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &text).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    thread::spawn(move || server.accept().unwrap().0.write_all(text.as_bytes()).unwrap());
    let job = dataflow! {
        let socket = socket_lines(address) -> collect();
        let file = read_lines(file.path()) -> collect();
    };
    let out = run(&flink, job);
    assert_eq!([out.socket, out.file], ["socket", "file"].map(|source| flink.expected::<String>(source)));
}

#[test]
fn generate_gives_fixed_shares_and_range_hands_out_blocks() {
    let flink = case("source_sequence_shares");
    let job = dataflow! {
        let shares = generate(|subtask, parallelism| (subtask..=10).step_by(parallelism))
            -> map(|n, ctx| (n, ctx.subtask()))
            -> collect();
        let blocks = range(0..=10_usize) -> collect();
    };
    let out = run(&flink, job);
    assert_eq!(sorted(out.shares), flink.expected::<(usize, usize)>("generateSequence"));
    assert_eq!(out.blocks, flink.input::<Vec<usize>>());
}
