//! The tutorials' programs as Flink ran them. Where an example is that very program, `tests/examples` checks it.

use std::{fmt, fs};

use dataflow::prelude::*;

use crate::case::{Case, as_flink, case, labelled};
use crate::common::{at, sorted};
use crate::printed::{printed, printed_by_each};

const HIGH: &str = "这是高温流！！！";
const LOW: &str = "这是低温流！！！";
const CO_MAP: &str = "测试connect结合map中的coMap合并两条流。";
const UNION: &str = "测试union合并多条数据类型一致的流";

#[derive(Clone)]
struct Reading {
    id: String,
    timestamp: i64,
    temperature: f64,
}

impl Reading {
    fn parse(line: &str) -> Self {
        let fields: Vec<&str> = line.split(',').collect();
        Self { id: fields[0].into(), timestamp: fields[1].parse().unwrap(), temperature: fields[2].parse().unwrap() }
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, timestamp, temperature } = self;
        write!(f, "SensorReading{{id='{id}', timestamp={timestamp}, temperature={temperature:?}}}")
    }
}

pub fn sensors_with_split(path: &std::path::Path) -> Job<'_> {
    dataflow! {
        let temps = read_lines(path) -> map(Reading::parse) -> split {
            r if r.temperature > 30.0 => high,
            _ => low,
        };
        temps.high -> print(HIGH);
        temps.low -> print(LOW);
        connect(temps.high -> map(|r| (r.id, r.temperature)), temps.low) -> co_map {
            left((id, temperature)) => format!("({id},{temperature:?},warning:温度太高了！！)"),
            right(r) => format!("({},{:?},{})", r.id, r.temperature, r.timestamp),
        } -> print(CO_MAP);
        union(temps.high, temps.low, temps.low, temps.high) -> print(UNION);
    }
}

fn sensor_file(flink: &Case) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, flink.input_of::<Vec<String>>("sensor.txt").join("\n")).unwrap();
    file
}

fn check_sensors(flink: &Case, lines: &[String], union: &[String]) {
    assert_eq!(labelled(lines, HIGH), flink.expected::<String>("high"));
    assert_eq!(labelled(lines, LOW), flink.expected::<String>("low"));
    assert_eq!(sorted(labelled(lines, CO_MAP)), flink.lines("comap"));
    assert_eq!(sorted(labelled(lines, UNION)), union);
}

#[test]
fn sensors_part_by_split_and_a_stream_listed_twice_arrives_twice() {
    let flink = case("seed000_with_split");
    let lines = printed(|| sensors_with_split(sensor_file(&flink).path()).run_with(at(flink.parallelism())));
    // Flink 1.11 loses the second copy.
    check_sensors(&flink, &lines, &sorted([flink.lines("union"), flink.lines("union")].concat()));
}

#[test]
fn sensors_part_by_side_outputs() {
    let flink = case("seed000_with_side_output");
    let lines = printed(|| {
        let file = sensor_file(&flink);
        let job = dataflow! {
            let temps = read_lines(file.path()) -> map(Reading::parse) -> #[side(high, low)] map(|r| {
                if r.temperature > 30.0 { high.emit(r) } else { low.emit(r) }
            });
            temps -> discard();
            temps.high -> print(HIGH);
            temps.low -> print(LOW);
            connect(temps.high -> map(|r| (r.id, r.temperature)), temps.low) -> co_map {
                left((id, temperature)) => format!("({id},{temperature:?},warning:温度太高了！！)"),
                right(r) => format!("({},{:?},{})", r.id, r.temperature, r.timestamp),
            } -> print(CO_MAP);
            union(temps.high, temps.low, temps.low, temps.high) -> print(UNION);
        };
        job.run_with(at(flink.parallelism()))
    });
    check_sensors(&flink, &lines, &flink.lines("union"));
}

/// The tutorial's selector keeps every tag that it has ever given, which takes a `#[local]` here.
#[test]
fn a_selector_that_keeps_its_tags_has_them_for_each_subtask() {
    let cases = [case("seed001_split_as_written"), case("seed001_split_as_written_parallel")];
    let runs = printed_by_each(&cases, |flink| {
        let input: &Vec<u32> = &flink.input();
        let job = dataflow! {
            let numbers = generate(|subtask, parallelism| input.iter().copied().skip(subtask).step_by(parallelism))
                -> #[local(given = [false; 2])] map(|n| {
                    given[n as usize % 2] = true;
                    (n, *given)
                })
                -> split {
                    (n, [true, true]) => [even(n), odd(n)],
                    (n, [true, false]) => even(n),
                    (n, [false, _]) => odd(n),
                };
            numbers.even -> print("even=");
            numbers.odd -> print("odd=");
            numbers.select(even, odd) -> print("even,odd=");
        };
        job.run_with(at(flink.parallelism()))
    });
    for sink in ["even", "odd", "even,odd"] {
        assert_eq!(labelled(&runs[0], &format!("{sink}=")), cases[0].expected::<String>(sink));
        assert_eq!(sorted(labelled(&runs[1], &format!("{sink}="))), cases[1].lines(sink));
    }
}

#[test]
fn the_prefix_has_the_label_and_the_subtask_of_a_parallel_sink() {
    let flink = case("print_format");
    let labels = [None, Some(""), Some("tag")];
    let runs: Vec<_> =
        flink.parallelism::<Vec<usize>>().into_iter().flat_map(|n| labels.map(|label| (n, label))).collect();
    let printed = printed_by_each(&runs, |&(subtasks, label)| {
        let input = elements(flink.input::<Vec<String>>());
        let job = match label {
            None => dataflow! { input -> #[broadcast] #[parallelism(subtasks)] print(); },
            Some(label) => dataflow! { input -> #[broadcast] #[parallelism(subtasks)] print(label); },
        };
        job.run_with(at(2))
    });
    for ((subtasks, label), lines) in runs.into_iter().zip(printed) {
        let label = label.map_or("no label".into(), |label| format!("label '{label}'"));
        assert_eq!(sorted(lines), flink.lines(&format!("parallelism {subtasks}, {label}")));
    }
}

#[test]
fn a_record_prints_by_display_or_else_by_debug() {
    let lines = printed(|| {
        let job = dataflow! {
            elements([("a b", 1)]) -> print();
            elements([(1, ("x", 2.5))]) -> print();
            elements([30.0, 0.0001, 10_000_000.0]) -> print();
        };
        job.run_with(at(1))
    });
    let lines = sorted(lines);
    assert_eq!(lines, [r#"("a b", 1)"#, r#"(1, ("x", 2.5))"#, "0.0001", "10000000", "30"]);
    // The same values as Flink's, in Rust's spelling.
    let value = |line: &String| line.parse::<f64>().map_or_else(|_| as_flink(line), |number| number.to_string());
    let values = |lines: &[String]| sorted(lines.iter().map(value).collect());
    assert_eq!(values(&lines), values(&case("print_format").lines("values")));
}
