// Every construct of the language at least once. `src/manual.rs` also builds this file under edition 2021.

use dataflow::prelude::*;

#[derive(Clone, Debug)]
struct Reading {
    id: String,
    time: i64,
    level: f64,
}

fn readings() -> Vec<Reading> {
    (0..6_u8).map(|n| Reading { id: format!("s{}", n % 2), time: i64::from(n) * 5, level: f64::from(n) }).collect()
}

pub fn check_all() {
    without_keys();
    with_keys();
    with_time();
    with_two_inputs();
    with_settings(true);
    with_a_loop();
    with_saved_state(true);
}

fn with_saved_state(on: bool) {
    let job = dataflow! {
        #![checkpointed]
        let doubled = range(1..4_u32) -> key_by(|n| *n) -> #[state(total: u32 = 0)] #[when(on)] #[ttl(hours(1))]
            #[migrate(total = |small: u8| u32::from(small), drop(unused))] map(|n| { *total += 2 * n; *total });
        let all = doubled -> #[when(on)] #[state(held = Vec::new())] process {
            record(n) => held.push(n),
            end(ctx) => for n in ::std::mem::take(held) { ctx.emit(n); },
        } -> collect();
    };
    assert_eq!(job.run().unwrap().all.iter().sum::<u32>(), 12);
}

fn with_a_loop() {
    let job = dataflow! {
        #![checkpointed]
        let halves = range(1..4_u8) -> iterate { self -> split { n if n % 2 == 0 => again(n / 2), _ => odd } };
        let odd = halves.odd -> collect();
    };
    assert_eq!(job.run().unwrap().odd.len(), 3);
}

fn with_settings(on: bool) {
    let inputs = vec![range(0..3_u8).boxed(), elements([2, 3]).boxed()];
    let job = dataflow! {
        let keyed = inputs -> #[when(!on)] map(|n| n + 1) -> #[when(on)] filter(|n| *n > 0) -> key_by(|n| *n);
        keyed -> #[when(!on)] dedup_for(secs(1)) -> #[when(on)] inspect(|_| ()) -> #[when(!on)] print();
        let unique = keyed -> #[when(on)] #[ttl(hours(1))] dedup() -> collect();
    };
    assert_eq!(job.run().unwrap().unique.len(), 3);
}

fn without_keys() {
    let (limit, kept) = (2, Collected::new());
    let sink = kept.clone();
    let job = dataflow! {
        #![name("plain")]
        #![parallelism(2)]
        /// A doc comment is allowed, and ignored.
        let words = elements([String::from("1 x 3 6")]) -> flat_map(|line| line.split(' '));
        let parsed = words -> map(str::parse::<u32>) -> split {
            Ok(n) if n > limit => large(n),
            Ok(0) => unreachable!(),
            Ok(_) => [],
            Err(error) => bad(error.to_string()),
        };
        let numbers = parsed.large -> split {
            n if n % 6 == 0 => [even, triple],
            n if n % 2 == 0 => even,
            _ => triple,
        };
        let chosen: u64 = numbers.select(even, triple) -> map(u64::from);
        chosen -> #[name("keep")] sink;
        parsed.bad -> #[rebalance] #[parallelism(1)] filter(String::is_empty) -> print("bad");
        let copied = words -> #[side(lengths, unused: u8)] #[local(calls = 0)] process(|word, _| {
            *calls += 1;
            if word.is_empty() {
                return;
            }
            lengths.emit(word.len());
        });
        copied -> discard();
        copied.unused -> #[broadcast] for_each(drop);
        union(copied.lengths, #[shuffle] range(0..2)) -> inspect(|_| ()) -> try_map(u8::try_from) -> discard();
        words -> filter_map(|word| word.chars().next()) -> #[partition_custom(|_, subtasks| subtasks - 1)]
            map(|letter, ctx| (letter, ctx.subtask())) -> try_for_each(|_| Ok(()));
    };
    assert!(job.run().is_ok());
    let mut kept = kept.take();
    kept.sort_unstable();
    assert_eq!(kept, [3, 6]);
}

fn with_keys() {
    let job = dataflow! {
        let keyed = elements(readings()) -> key_by(|r| r.id);
        keyed -> count() -> discard();
        keyed -> filter(|r| r.time > 0) -> sum(|r| r.level) -> discard();
        keyed -> min(|r| r.time) -> discard();
        keyed -> max_by_key(|r| r.level) -> discard();
        keyed -> reduce(|first, _| first) -> discard();
        keyed -> (last(), quantiles([0.5], |r| r.level), count_distinct(|r| r.id), top(1, |r| r.time)) -> discard();
        keyed -> (count(), count().where(|r| r.time > 0)) -> discard();
        keyed -> dedup_for(secs(1)) -> top_changes(1, |r| r.time) -> sort_by_key(|change| change.rank) -> discard();
        keyed -> window(tumbling_count(2)) -> fold(0, |total, r| total + r.time) -> discard();
        keyed -> window(sliding_count(2, 1)) -> aggregate(0, |total, r| total + r.time, |a, b| a + b) -> discard();
        keyed -> #[state(seen: u32 = 0)] #[ttl(hours(1))] map(|_, ctx| (ctx.key().len(), *seen)) -> discard();
        let latest = keyed -> key_by(|r| r.time % 2) -> map(|r| r.time) -> window_all(until_end()) -> max(|time| time)
            -> collect();
    };
    assert_eq!(job.run().map(|out| out.latest).ok(), Some(vec![25]));
}

fn with_time() {
    let job = dataflow! {
        let timed = elements(readings()) -> #[idle_after(secs(1))] event_time(|r| r.time, millis(1));
        let keyed = timed -> key_by(|r| r.id.as_str());
        let totals = keyed -> #[side(late)] window(tumbling(millis(10)).offset(millis(1))) -> sum(|r| r.level);
        totals -> discard();
        totals.late -> discard();
        keyed -> #[drop_late] #[allowed_lateness(secs(1))] window(sliding(millis(20), millis(10)))
            -> top(1, |r| r.level) -> discard();
        keyed -> #[drop_late] window(session(millis(5))) -> to_vec() -> discard();
        let rises = keyed -> #[drop_late] #[skip_past_match] pattern(secs(1)) {
            first: _,
            greedy higher[1..]: r if r.level > first.level,
            until Reading { time: 20.., .. },
            last: r if r.time > 0,
            found => higher.len() + last.id.len(),
            timeout => first,
        };
        rises -> discard();
        rises.timeout -> discard();
        keyed -> #[drop_late] pattern(secs(1)) { only: _, not _, found => only.time } -> discard();
        range(0..1) -> wall_time() -> #[drop_late] window_all(tumbling(secs(1))) -> count() -> discard();
        let fired = keyed -> #[state(seen: i64 = 0)] process {
            record(r, ctx) => {
                *seen += 1;
                ctx.set_timer(r.time + millis(3));
                ctx.delete_wall_timer(ctx.set_wall_timer(hours(1)));
            }
            timer(time, ctx) => ctx.emit(time),
            wall_timer(_, ctx) => ctx.clear_state(),
            end(ctx) => ctx.emit(*seen),
        } -> window_all(until_end()) -> count() -> collect();
    };
    assert_eq!(job.run().map(|out| out.fired).ok(), Some(vec![8]));
}

fn with_two_inputs() {
    let job = dataflow! {
        let timed = elements(readings()) -> event_time(|r| r.time, secs(0));
        let keyed = timed -> key_by(|r| r.id);
        connect(timed, range(0..2)) -> co_flat_map { left(r) => Some(r.time), right(n) => 0..n } -> discard();
        connect(keyed, keyed) -> #[drop_late] interval_join(-millis(1)..=millis(1)) -> discard();
        connect(keyed, keyed) -> #[drop_late] window_join(tumbling(secs(1))) -> discard();
        connect(keyed, keyed) -> join().outer() -> discard();
        connect(keyed -> #[drop_late] in_time_order(), keyed) -> #[drop_late] as_of_join() -> discard();
        connect(keyed, keyed) -> window(until_end()) -> to_vec() -> discard();
        let names: &str = connect(timed, timed) -> co_map { left(r) => &r.id, right(_) => "right" };
        names -> discard();
        let passed = connect(timed, #[first] #[broadcast] elements([3.5]))
            -> #[broadcast_state(limit: f64 = 0.0)] co_process {
                left(r, ctx) => if r.level > *limit { ctx.emit(r.time) },
                right(new) => *limit = new,
            } -> window_all(until_end()) -> count() -> collect();
    };
    assert_eq!(job.run().map(|out| out.passed).ok(), Some(vec![2]));
}
