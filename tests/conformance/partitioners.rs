//! Which subtask gets each record.

use std::collections::{BTreeMap, BTreeSet};

use dataflow::prelude::*;

use crate::case::{Case, case};
use crate::common::{at, sorted, within_deadline};
use crate::plans::strategies;

/// The sending subtask, the number, and the receiving subtask.
type Delivery = (usize, usize, usize);

/// Runs the job of an entry named `U->D`: each of `U` subtasks sends `input` to `D` subtasks.
macro_rules! deliveries {
    ($entry:expr, $input:expr, $partitioner:meta) => {{
        let ((senders, receivers), input): (_, Vec<usize>) = (widths($entry), $input);
        let job = dataflow! {
            let got = #[parallelism(senders)] generate(|sender, _| input.iter().map(move |&n| (sender, n)))
                -> #[$partitioner] #[parallelism(receivers)] map(|(sender, n), ctx| (sender, n, ctx.subtask()))
                -> collect();
        };
        within_deadline(|| job.run()).map(|out| sorted(out.got))
    }};
}

fn widths(entry: &str) -> (usize, usize) {
    let (senders, receivers) = entry.split(',').next().unwrap().split_once("->").unwrap();
    (senders.parse().unwrap(), receivers.parse().unwrap())
}

/// For each sender, what `summary` makes of the subtasks that got its first number, its second, and so on.
fn by_sender<T>(deliveries: &[Delivery], summary: impl Fn(Vec<usize>) -> T) -> Vec<(usize, T)> {
    let senders = deliveries.chunk_by(|a, b| a.0 == b.0);
    senders.map(|sent| (sent[0].0, summary(sent.iter().map(|delivery| delivery.2).collect()))).collect()
}

fn check_routes(flink: &Case, entry: &str, deliveries: &[Delivery]) {
    assert_eq!(by_sender(deliveries, |route| route), flink.expected(entry), "{entry}");
}

#[test]
fn broadcast_gives_every_subtask_a_copy() {
    let flink = case("partition_broadcast");
    for entry in flink.entries() {
        assert_eq!(deliveries!(entry, flink.input(), broadcast).unwrap(), sorted(flink.expected(entry)), "{entry}");
    }
}

#[test]
fn global_sends_all_to_the_first_subtask() {
    let flink = case("partition_global");
    for entry in flink.entries() {
        check_routes(&flink, entry, &deliveries!(entry, flink.input(), global).unwrap());
    }
}

#[test]
fn forward_keeps_the_subtask_and_refuses_unequal_parallelisms() {
    let flink = case("partition_forward");
    for entry in flink.entries() {
        let outcome = deliveries!(entry, flink.input(), forward);
        if flink.refusal(entry).is_none() {
            check_routes(&flink, entry, &outcome.unwrap());
            continue;
        }
        let error = outcome.unwrap_err();
        assert!(error.to_string().contains("`#[forward]` needs equal parallelisms"), "{error}");
        assert_eq!(error.subtask(), None, "it is refused before any subtask runs");
    }
}

#[test]
fn a_custom_partitioner_is_obeyed_and_never_wrapped() {
    let flink = case("partition_custom");
    for entry in flink.entries() {
        let choose: fn(usize, usize) -> usize = match entry.split_once(", ").unwrap().1 {
            "(n / 2) % D" => |n, subtasks| (n / 2) % subtasks,
            "D" => |_, subtasks| subtasks,
            "-1" => |_, _| usize::MAX,
            unknown => panic!("no function for {unknown}"),
        };
        let outcome =
            deliveries!(entry, flink.input(), partition_custom(|record, subtasks| choose(record.1, subtasks)));
        match flink.refusal(entry) {
            None => check_routes(&flink, entry, &outcome.unwrap()),
            Some(_) => assert!(outcome.unwrap_err().to_string().contains("out of range"), "{entry}"),
        }
    }
}

#[test]
fn rebalance_deals_in_turn_from_the_senders_own_index() {
    let flink = case("partition_rebalance");
    for entry in flink.entries() {
        let (deliveries, (_, receivers)) = (deliveries!(entry, flink.input(), rebalance).unwrap(), widths(entry));
        let shares =
            |route: Vec<usize>| (0..receivers).map(|to| route.iter().filter(|&&got| got == to).count()).collect();
        assert_eq!(by_sender::<Vec<usize>>(&deliveries, shares), flink.expected(entry), "{entry}");
        assert!(deliveries.iter().all(|&(sender, n, receiver)| receiver == (sender + n) % receivers), "{entry}");
    }
}

#[test]
fn rescale_deals_in_turn_among_neighbours() {
    let flink = case("partition_rescale");
    for entry in flink.entries() {
        let deliveries = deliveries!(entry, flink.input(), rescale).unwrap();
        assert_eq!(by_sender(&deliveries, BTreeSet::from_iter), flink.expected(entry), "{entry}");
        for (_, route) in by_sender(&deliveries, |route| route) {
            let targets = BTreeSet::from_iter(&route).len();
            assert_eq!(route.len(), flink.input::<Vec<usize>>().len());
            assert!(
                route.windows(targets).all(|turn| BTreeSet::from_iter(turn).len() == targets),
                "{entry}: {route:?}"
            );
        }
    }
}

#[test]
fn shuffle_sends_each_record_once_at_random() {
    let flink = case("partition_shuffle");
    let deliveries = deliveries!("2->3", (0..3000).collect(), shuffle).unwrap();
    assert_eq!(by_sender(&deliveries, |route| (route.len(), BTreeSet::from_iter(route))), flink.expected("2->3"));
    assert!(deliveries.iter().map(|delivery| delivery.1).eq((0..3000).chain(0..3000)));
    assert_ne!(deliveries, deliveries!("2->3", (0..3000).collect(), shuffle).unwrap());
}

/// Our hash is not Flink's, so the subtasks' numbers differ.
#[test]
fn each_key_goes_to_one_subtask() {
    fn check<K: Ord + std::fmt::Debug>(got: Vec<(K, usize)>, flink: Vec<(K, usize)>, parallelism: usize) {
        let mut owners: BTreeMap<K, Vec<usize>> = BTreeMap::new();
        got.into_iter().for_each(|(key, subtask)| owners.entry(key).or_default().push(subtask));
        assert!(owners.keys().eq(flink.iter().map(|(key, _)| key)));
        assert!(owners.values().all(|subtasks| *subtasks == vec![subtasks[0]; parallelism]), "{owners:?}");
        assert!(BTreeSet::from_iter(owners.values()).len() > 1, "{owners:?}");
    }
    let flink = case("partition_keyby");
    for parallelism in [2, 3, 4] {
        let (strings, integers): (Vec<String>, Vec<i64>) = (flink.input_of("strings"), flink.input_of("integers"));
        // Every subtask sends every key, so they must all agree on its owner.
        let job = dataflow! {
            let strings = generate(|_, _| strings.clone()) -> key_by(|s| s) -> map(|s, ctx| (s, ctx.subtask())) -> collect();
            let integers = generate(|_, _| integers.clone()) -> key_by(|n| n) -> map(|n, ctx| (n, ctx.subtask())) -> collect();
        };
        let out = within_deadline(move || job.run_with(at(parallelism))).unwrap();
        check(out.strings, flink.expected(&format!("strings, parallelism {parallelism}")), parallelism);
        check(out.integers, flink.expected(&format!("integers, parallelism {parallelism}")), parallelism);
    }
}

#[test]
fn each_input_of_a_union_has_its_own_partitioner() {
    let flink = case("partition_union_mixed");
    let parallelism = flink.parallelism();
    let numbers = |source: &str| {
        let numbers: Vec<usize> = flink.input_of(source);
        generate(move |sender, _| numbers.clone().into_iter().map(move |n| (sender, n)))
    };
    let got = Collected::new();
    let into_map = |job: &Job<'_>| {
        let mut nodes = crate::case::plan(&job.plan_with(&at(parallelism)).to_json());
        nodes.swap_remove(nodes.len() - 2).inputs.into_iter().map(|(strategy, _)| strategy).collect::<Vec<_>>()
    };

    let (a, b, c, sink) = (numbers("a"), numbers("b"), numbers("c"), got.clone());
    let mixed = dataflow! {
        union(#[broadcast] a, #[global] b, c) -> map(|(sender, n), ctx| (sender, n, ctx.subtask())) -> sink;
    };
    // In Flink a partitioner on the union overrides those of its inputs. Here, writing both does not compile.
    let (a, b, c, sink) = (numbers("a"), numbers("b"), numbers("c"), got.clone());
    let overridden = dataflow! {
        union(a, b, c) -> #[global] map(|(sender, n), ctx| (sender, n, ctx.subtask())) -> sink;
    };
    for (entry, job) in [("mixed", mixed), ("overridden", overridden)] {
        assert_eq!(into_map(&job), flink.expected::<String>(&format!("strategies, {entry}")));
        within_deadline(move || job.run_with(at(parallelism))).unwrap();
        assert_eq!(sorted(got.take()), sorted(flink.expected::<Delivery>(entry)), "{entry}");
    }

    let (c, d) = (numbers("c"), numbers("d"));
    let plain = dataflow! { union(c, #[parallelism(1)] d) -> discard(); };
    assert_eq!(strategies(&plain, parallelism), flink.expected::<String>("strategies, no partitioners"));
}
