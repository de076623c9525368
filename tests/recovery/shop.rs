//! A job with every kind of state, several kinds of source and sink, and a plain sequential model of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::Path;
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::sorted;
use crate::kills;
use crate::support::*;

const ORDERS: i64 = 1200;
const CUSTOMERS: u32 = 17;

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    customer: u32,
    time: i64,
    amount: i64,
    note: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    customer: u32,
    time: i64,
}

/// Makes the job last long enough to be killed many times.
pub fn dawdle() {
    kills::flowing();
    if fastrand::u8(..20) == 0 {
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn job(input: &Path, out: &Path) -> Job<'static> {
    let (input, out) = (input.to_owned(), out.to_owned());
    dataflow! {
        #![checkpointed]
        #![distributed]
        let orders = read_csv::<Order>(input.join("orders")) -> event_time(|order| order.time, millis(30))
            -> inspect(|_| dawdle()) -> key_by(|order| order.customer);
        let payments = read_jsonl::<Payment>(input.join("payments.jsonl.zst")) -> event_time(|it| it.time, secs(0))
            -> inspect(|_| dawdle()) -> key_by(|payment| payment.customer);

        let sales = orders -> #[drop_late] window(sliding(millis(600), millis(200))) -> sum(|order| order.amount);
        sales -> map(|it| (it.key, it.start, it.value)) -> #[name("sales file")] write_csv(out.join("sales.csv"));

        let visits = orders -> #[drop_late] window(session(millis(150))) -> count();
        visits -> map(|it| (it.key, it.start, it.value)) -> #[name("visits file")] write_jsonl(out.join("visits.jsonl.zst"));

        let reminders = orders -> #[state(amounts: BTreeMap<i64, i64> = BTreeMap::new())] process {
            record(order, ctx) => {
                amounts.insert(order.time + 900, order.amount);
                ctx.set_timer(order.time + 900);
            }
            timer(time, ctx) => ctx.emit(format!("{} {time} {:?}", ctx.key(), amounts.remove(&time))),
        };
        reminders -> #[name("reminder parts")] write_lines(out.join("reminders")).rolling(millis(40));

        let paid = connect(orders, payments) -> #[drop_late] interval_join(millis(0)..=millis(400));
        paid -> map(|(order, payment)| format!("{} {} {:?}", order.time, payment.time, order.note))
            -> #[name("paid parts")] write_lines(out.join("paid.gz")).rolling(millis(70));

        let lines = read_lines(input.join("text.txt")) -> inspect(|_| dawdle());
        lines -> map(|line| line.to_uppercase()) -> #[name("upper file")] write_lines(out.join("upper.txt.gz"));
        let counts = lines -> flat_map(|line| line.split(' ')) -> key_by(|word| word) -> count();
        counts -> map(|(word, count)| format!("{word} {count}")) -> #[name("counts file")] write_lines(out.join("counts.txt"));

        let numbers = range(0..ORDERS) -> inspect(|_| dawdle());
        let triples = numbers -> key_by(|n| n % 5) -> window(tumbling_count(3)) -> sum(|n| *n);
        triples -> #[name("triples file")] write_csv(out.join("triples.csv.gz"));
        let shuffled = numbers -> sort_by_key(|n| scramble(*n));
        shuffled -> #[name("shuffled file")] write_lines(out.join("shuffled.txt"));

        let in_order = orders -> #[drop_late] in_time_order();
        let firsts = in_order -> dedup();
        let spaced = in_order -> dedup_for(millis(305));
        let turns = in_order -> changes(|order| order.amount / 50);
        let records = in_order -> top_changes(2, Order::rank);
        let settled = orders -> #[drop_late] debounce(millis(105));
        let jumps = orders -> #[drop_late] pattern(millis(505)) {
            low: order if order.amount < 30,
            next high: order if order.amount > 70,
            found => (low.time, high.time),
        };
        let best = orders -> #[drop_late] window(tumbling(secs(1))) -> top(2, Order::rank);
        let so_far = orders -> #[drop_late] window(tumbling(secs(1)).every(millis(250))) -> sum(|order| order.amount);
        let summaries = orders -> window(until_end()) -> (count(), count_distinct(|it| it.amount), max(|it| it.amount));
        let last_paid = connect(orders, payments) -> #[drop_late] as_of_join();
        let together = connect(orders, payments) -> #[drop_late] window_join(tumbling(millis(100))).left();
        let halves = connect(numbers -> key_by(|n| *n), numbers -> key_by(|n| 2 * n)) -> join().outer();
        let moving = numbers -> key_by(|n| n % 5) -> window(sliding_count(3, 2)) -> sum(|n| *n);
        let table = range(0..3_i64) -> key_by(|row| *row);
        let looked_up = connect(numbers -> key_by(|n| n % 5), #[first] table) -> with_latest();
        let days = range(0..ORDERS) -> inspect(|_| dawdle()) -> #[advance_after(hours(1))] event_time(|n| n * 600_000, secs(0))
            -> key_by(|n| n % 2) -> #[drop_late] window(calendar(Day, "Europe/Berlin"))
            -> (quantiles([0.0, 1.0], |n| *n), approx_distinct(|n| n % 7));
        let merged = union(numbers, numbers -> map(|n| n + ORDERS)) -> #[parallelism(3)] map(|n| n) -> key_by(|n| n / 600)
            -> window(until_end()) -> fold(0, |seen, n| scramble(seen + n));
        union(
            days -> map(|it| line("day", (it.key, it.start, it.value))),
            merged -> map(|hash| line("merged", hash)),
            firsts -> map(|order| line("first", order.time)),
            spaced -> map(|order| line("spaced", order.time)),
            turns -> map(|order| line("turn", order.time)),
            records -> map(|it| line("record", (it.rank, it.entered.time, it.displaced.map(|order| order.time)))),
            settled -> map(|order| line("settled", order.time)),
            jumps -> map(|times| line("jump", times)),
            best -> map(|it| line("best", Vec::from_iter(it.value.iter().map(|order| order.time)))),
            so_far -> map(|it| line("so far", (it.key, it.end, it.value))),
            summaries -> map(|summary| line("summary", summary)),
            last_paid -> map(|(order, payment)| line("last paid", (order.time, payment.map(|it| it.time)))),
            together -> map(|(order, payment)| line("together", (order.time, payment.map(|it| it.time)))),
            halves -> map(|pair| line("half", pair)),
            moving -> map(|sum| line("moving", sum)),
            looked_up -> map(|pair| line("looked up", pair)),
        ) -> #[name("report file")] write_lines(out.join("report.txt"));
    }
}

impl Order {
    fn rank(&self) -> (i64, i64) {
        (self.amount, self.time)
    }
}

/// No two of the job's numbers have the same value.
fn scramble(number: i64) -> i64 {
    number * 389 % (ORDERS + 1)
}

fn line(what: &str, record: impl Debug) -> String {
    format!("{what} {record:?}")
}

/// Each output's lines, by its name. They are sorted, unless the job promises their order.
pub type Outputs = BTreeMap<&'static str, Vec<String>>;

const IN_ORDER: [&str; 2] = ["upper.txt.gz", "shuffled.txt"];
const ROLLING: [&str; 2] = ["reminders", "paid.gz"];

/// Writes the job's input to `in`, and works out its output.
pub fn prepare(scratch: &Scratch, seed: u64) -> Outputs {
    let mut rng = fastrand::Rng::with_seed(seed);
    // No two orders have one time, and each file is less than 30 ms out of order.
    let order = |n| {
        let (customer, time, amount) = (rng.u32(..CUSTOMERS), (n ^ 1) * 10, rng.i64(1..100));
        Order { customer, time, amount, note: format!("line;\n{n}") }
    };
    let orders: Vec<Order> = (0..ORDERS).map(order).collect();
    let mut files = ["Orders\nTime;Customer;Amount;Note\n"; 3].map(str::to_owned);
    for Order { customer, time, amount, note } in &orders {
        files[rng.usize(..3)] += &format!("{time};{customer};{amount};\"{note}\"\n");
    }
    for (name, text) in ["a.csv", "b.csv.gz", "c.csv"].into_iter().zip(files) {
        scratch.file(&format!("in/orders/{name}"), text);
    }
    let payments: Vec<_> = (0..ORDERS).map(|n| Payment { customer: rng.u32(..CUSTOMERS), time: n * 10 + 5 }).collect();
    let json: Vec<_> = payments.iter().map(|payment| serde_json::to_string(payment).unwrap()).collect();
    scratch.file("in/payments.jsonl.zst", text_of(&json));
    let text: Vec<_> = (0..ORDERS).map(|n| format!("w{} w{} n{n}", rng.u8(..40), rng.u8(..5))).collect();
    scratch.file("in/text.txt", text_of(&text));
    model(&orders, &payments, &text)
}

fn model(orders: &[Order], payments: &[Payment], text: &[String]) -> Outputs {
    let mut sales = BTreeMap::new();
    for order in orders {
        for start in [0, 200, 400].map(|back| order.time / 200 * 200 - back) {
            *sales.entry((order.customer, start)).or_insert(0) += order.amount;
        }
    }
    let sales = sales.iter().map(|((customer, start), sum)| format!("{customer},{start},{sum}"));

    let times = sorted(orders.iter().map(|order| (order.customer, order.time)).collect());
    let visits = times.chunk_by(|earlier, later| earlier.0 == later.0 && later.1 - earlier.1 <= 150);
    let visits = visits.map(|visit| format!("[{},{},{}]", visit[0].0, visit[0].1, visit.len()));

    let reminders = orders.iter().map(|it| format!("{} {} Some({})", it.customer, it.time + 900, it.amount));

    let pairs = orders.iter().flat_map(|order| payments.iter().map(move |payment| (order, payment)));
    let paid = pairs.filter(|(order, it)| order.customer == it.customer && (0..=400).contains(&(it.time - order.time)));
    let paid = paid.map(|(order, payment)| format!("{} {} {:?}", order.time, payment.time, order.note));

    let words = sorted(text.iter().flat_map(|line| line.split(' ')).collect());
    let counts = words.chunk_by(PartialEq::eq).flat_map(|same| (1..=same.len()).map(|n| format!("{} {n}", same[0])));

    let triples = (0..ORDERS).filter(|n| n % 15 < 5).map(|n| format!("{},{}", n % 5, 3 * n + 15));

    let mut shuffled = Vec::from_iter(0..ORDERS);
    shuffled.sort_by_key(|&number| scramble(number));

    Outputs::from([
        ("sales.csv", sorted(sales.collect())),
        ("visits.jsonl.zst", sorted(visits.collect())),
        ("reminders", sorted(reminders.collect())),
        ("paid.gz", sorted(paid.collect())),
        ("upper.txt.gz", text.iter().map(|line| line.to_uppercase()).collect()),
        ("counts.txt", sorted(counts.collect())),
        ("triples.csv.gz", sorted(triples.collect())),
        ("shuffled.txt", shuffled.iter().map(i64::to_string).collect()),
        ("report.txt", sorted(report(orders, payments))),
    ])
}

fn report(orders: &[Order], payments: &[Payment]) -> Vec<String> {
    let mut lines = Vec::new();
    for customer in 0..CUSTOMERS {
        let mut own: Vec<&Order> = orders.iter().filter(|order| order.customer == customer).collect();
        own.sort_by_key(|order| order.time);
        let paid: Vec<i64> = payments.iter().filter(|it| it.customer == customer).map(|it| it.time).collect();
        report_records(&own, &paid, &mut lines);
        report_windows(customer, &own, &mut lines);
    }
    for n in 0..ORDERS {
        lines.push(line("half", (Some(n), (n % 2 == 0).then_some(n / 2))));
        lines.extend((2 * n >= ORDERS).then(|| line("half", (None::<i64>, Some(n)))));
        lines.push(line("looked up", (n, (n % 5 < 3).then_some(n % 5))));
        if n / 5 % 2 == 1 {
            lines.push(line("moving", (n % 5, [n, n - 5, n - 10].into_iter().filter(|&it| it >= 0).sum::<i64>())));
        }
    }
    for key in 0..2 {
        // A number stands for ten minutes, and Berlin's days begin an hour before those of UTC.
        let day_of = |n: &i64| (n + 6) / 144;
        for day in Vec::from_iter((key..ORDERS).step_by(2)).chunk_by(|a, b| day_of(a) == day_of(b)) {
            let (start, ends) = ((day_of(&day[0]) * 144 - 6) * 600_000, [day[0], day[day.len() - 1]].map(|n| n as f64));
            lines.push(line("day", (key, start, (ends, day.len().min(7)))));
        }
    }
    for key in 0..2 * ORDERS / 600 {
        lines.push(line("merged", (key, (600 * key..600 * key + 600).fold(0, |seen, n| scramble(seen + n)))));
    }
    lines
}

/// The lines for each of one customer's `orders`, which are in the order of their times.
fn report_records(orders: &[&Order], paid: &[i64], lines: &mut Vec<String>) {
    let (mut quiet_until, mut ranking) = (0, Vec::<&Order>::new());
    for (index, order) in orders.iter().enumerate() {
        let (time, before, after) = (order.time, orders[..index].last(), orders.get(index + 1));
        let passes = [
            ("first", before.is_none()),
            ("spaced", time >= quiet_until),
            ("turn", before.is_none_or(|before| before.amount / 50 != order.amount / 50)),
            ("settled", after.is_none_or(|after| after.time - time > 105)),
        ];
        lines.extend(passes.into_iter().filter(|&(_, passes)| passes).map(|(what, _)| line(what, time)));
        if time >= quiet_until {
            quiet_until = time + 305;
        }
        let jump = after.filter(|after| order.amount < 30 && after.amount > 70 && after.time - time < 505);
        lines.extend(jump.map(|high| line("jump", (time, high.time))));

        let rank = ranking.iter().filter(|other| other.rank() > order.rank()).count();
        ranking.insert(rank, order);
        lines.extend((rank < 2).then(|| line("record", (rank, time, ranking.get(2).map(|displaced| displaced.time)))));

        lines.push(line("last paid", (time, paid.iter().rfind(|&&paid| paid <= time))));
        let together = Vec::from_iter(paid.iter().filter(|&paid| paid / 100 == time / 100));
        lines.extend(together.iter().map(|paid| line("together", (time, Some(paid)))));
        lines.extend(together.is_empty().then(|| line("together", (time, None::<i64>))));
    }
}

/// The lines for the windows of the same.
fn report_windows(customer: u32, orders: &[&Order], lines: &mut Vec<String>) {
    for window in orders.chunk_by(|earlier, later| earlier.time / 1000 == later.time / 1000) {
        let best = sorted(window.iter().map(|order| Reverse(order.rank())).collect());
        lines.push(line("best", Vec::from_iter(best.iter().take(2).map(|Reverse((_, time))| time))));
        let first = window[0].time;
        for end in (first / 250 * 250 + 250..=first / 1000 * 1000 + 1000).step_by(250) {
            let sum: i64 = window.iter().filter(|order| order.time < end).map(|order| order.amount).sum();
            lines.push(line("so far", (customer, end, sum)));
        }
    }
    let amounts: BTreeSet<i64> = orders.iter().map(|order| order.amount).collect();
    lines.extend(amounts.last().map(|most| line("summary", (customer, (orders.len(), amounts.len(), most)))));
}

/// Moves the rolling sinks' parts to `taken`, as a consumer would.
pub fn consume(out: &Path, taken: &Path) {
    ROLLING.iter().for_each(|name| take_parts(&out.join(name), &taken.join(name)));
}

#[track_caller]
pub fn check(out: &Path, taken: &Path, expected: &Outputs) {
    consume(out, taken);
    for (&name, expected) in expected {
        let got = if ROLLING.contains(&name) { published(&taken.join(name)) } else { lines_in(&out.join(name)) };
        assert_same(name, &if IN_ORDER.contains(&name) { got } else { sorted(got) }, expected);
    }
    assert_eq!(files_in(out).len(), expected.len() - ROLLING.len(), "something is left in {:?}", files_in(out));
}
