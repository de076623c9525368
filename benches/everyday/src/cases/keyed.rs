//! State, aggregates and windows that need no time.

use std::collections::VecDeque;
use std::hash::Hash;

use dataflow::Cause;
use dataflow::operator::{Context, KeyedState, Operator, Record};
use dataflow::prelude::*;
use foldhash::{HashMap, HashSet};

use super::{Case, mix, visit};
use crate::digest::Digest;

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    case!("String keys, owned records", |n| { range(0..n) -> map(visit) -> key_by(|v| v.user) -> use counts() },
        counts_of((0..n).map(visit).map(|v| v.user))),
    case!("&str keys", |n| { range(0..n) -> map(word) -> key_by(|word| word) -> use counts() },
        counts_of((0..n).map(word))),
    case!("tuple keys", |n| { range(0..n) -> map(mix) -> key_by(|x| (*x as u8, (x >> 8) % 300)) -> use counts() },
        counts_of((0..n).map(mix).map(|x| (x as u8, (x >> 8) % 300)))),
    case!("struct keys", |n| { range(0..n) -> map(|i| (route(i), i)) -> key_by(|trip| trip.0) -> use counts() },
        counts_of((0..n).map(route))),
    case!("ten keys", |n| { range(0..n) -> key_by(|i| mix(*i) % 10) -> use counts() },
        counts_of((0..n).map(|i| mix(i) % 10))),
    case!("a key for each record", |n| { range(0..n) -> key_by(|i| mix(*i)) -> use counts() },
        counts_of((0..n).map(mix))),
    case!("one key has 90%", |n| { range(0..n) -> key_by(|i| skewed(*i)) -> use counts() },
        counts_of((0..n).map(skewed))),
    case!("keys chosen to collide", |n| { range(0..n) -> key_by(|i| colliding(*i)) -> use counts() },
        counts_of((0..n).map(colliding))),
    case!("transform", |n| { use sales(n) -> transform(Counting(KeyedState::new())) },
        counts_of(sales_of(n).map(|sale| sale.0))),
    case!("reduce", |n| { use sales(n) -> reduce(|a, b| (a.0, a.1 ^ b.1)) -> map(|(_, sale)| sale.1) }, {
        let mut all = HashMap::<u64, u64>::default();
        sales_of(n).map(|(shop, price)| *all.entry(shop).and_modify(|all| *all ^= price).or_insert(price)).collect()
    }),
    case!("state", |n| {
        use sales(n) -> #[state(last: u64 = 0)] map(|(_, price)| price.abs_diff(std::mem::replace(last, price)))
    }, {
        let mut last = HashMap::default();
        sales_of(n).map(|(shop, price)| price.abs_diff(last.insert(shop, price).unwrap_or(0))).collect()
    }),
    case!("dedup", |n| { range(0..n) -> map(|i| mix(i) % 1_000_000) -> key_by(|id| id) -> dedup() }, {
        let mut seen = HashSet::default();
        (0..n).map(|i| mix(i) % 1_000_000).filter(|&id| seen.insert(id)).collect()
    }),
    case!("changes", |n| { use sales(n) -> changes(|sale| sale.1 / 250) -> map(|sale| sale.1) }, {
        let mut last = HashMap::default();
        sales_of(n).filter(|&(shop, price)| last.insert(shop, price / 250) != Some(price / 250)).map(|s| s.1).collect()
    }),
    case!("with_latest", |n| { use with_rents(n, SHOPS) }, plain_with_rents(n, SHOPS)),
    case!("with_latest, half find nothing", |n| { use with_rents(n, SHOPS / 2) }, plain_with_rents(n, SHOPS / 2)),
    case!("sum by key", |n| { use sales(n) -> window(until_end()) -> sum(|sale| sale.1) },
        by_shop(n, |sum: &mut u64, price| *sum += price).collect()),
    case!("mean by key", |n| { use sales(n) -> window(until_end()) -> mean(|s| s.1) -> map(|(_, mean)| mean.to_bits()) }, {
        let sums = by_shop(n, |(sum, count): &mut (f64, f64), price| (*sum, *count) = (*sum + price as f64, *count + 1.0));
        sums.map(|(_, (sum, count))| (sum / count).to_bits()).collect()
    }),
    case!("max_by_key", |n| { use sales(n) -> window(until_end()) -> max_by_key(|sale| sale.1) -> map(|(_, sale)| sale) },
        by_shop(n, |highest: &mut u64, price| *highest = price.max(*highest)).collect()),
    case!("min by key", |n| { use sales(n) -> window(until_end()) -> min(|sale| sale.1) },
        by_shop(n, |least: &mut Option<u64>, price| *least = Some(least.map_or(price, |least| least.min(price))))
            .filter_map(|(shop, least)| Some((shop, least?))).collect()),
    case!("aggregate", |n| {
        use sales(n) -> window(until_end()) -> aggregate(0_u64, |bits, sale| bits ^ 1 << (sale.1 % 64), |a, b| a ^ b)
    }, by_shop(n, |bits: &mut u64, price| *bits ^= 1 << (price % 64)).collect()),
    case!("fold", |n| { use sales(n) -> window(until_end()) -> fold(0, |all, sale| mix(all + sale.1)) },
        by_shop(n, |all: &mut u64, price| *all = mix(*all + price)).collect()),
    case!("to_vec", |n| {
        range(0..n) -> key_by(|i| mix(*i) % SHOPS) -> window(until_end()) -> to_vec() -> map(|(_, all)| all[all.len() / 2])
    }, {
        let mut groups = HashMap::<u64, Vec<u64>>::default();
        (0..n).for_each(|i| groups.entry(mix(i) % SHOPS).or_default().push(i));
        groups.into_values().map(|all| all[all.len() / 2]).collect()
    }),
    case!("max of all", |n| { range(0..n) -> map(mix) -> window_all(until_end()) -> max(|x| *x) },
        (0..n).map(mix).max().into_iter().collect()),
    case!("top 10 of all", |n| { range(0..n) -> map(mix) -> window_all(until_end()) -> top(10, |x| *x) -> flat_map(|best| best) }, {
        let mut best = Vec::new();
        for x in (0..n).map(mix) {
            if best.len() < 10 || x > best[9] {
                best.insert(best.partition_point(|&known| known >= x), x);
                best.truncate(10);
            }
        }
        best.into_iter().collect()
    }),
    case!("top tenth of all", |n| {
        range(0..n) -> map(mix) -> window_all(until_end()) -> top(n as usize / 10, |x| *x) -> flat_map(|best| best)
    }, {
        let mut all: Vec<u64> = (0..n).map(mix).collect();
        let (best, ..) = all.select_nth_unstable_by(n as usize / 10, |a, b| b.cmp(a));
        best.sort_by(|a, b| b.cmp(a));
        best.iter().copied().collect()
    }),
    case!("tumbling_count", |n| { use sales(n) -> window(tumbling_count(10)) -> sum(|sale| sale.1) }, {
        let (mut digest, mut open) = (Digest::default(), HashMap::<u64, (u64, u64)>::default());
        for (shop, price) in sales_of(n) {
            let (count, sum) = open.entry(shop).or_default();
            (*count, *sum) = (*count + 1, *sum + price);
            if *count == 10 {
                digest.add((shop, *sum));
                open.remove(&shop);
            }
        }
        open.into_iter().for_each(|(shop, (_, sum))| digest.add((shop, sum)));
        digest
    }),
    case!("sliding_count", |n| { use sales(n) -> window(sliding_count(10, 5)) -> sum(|sale| sale.1) }, {
        let (mut digest, mut latest) = (Digest::default(), HashMap::<u64, (u64, VecDeque<u64>)>::default());
        for (shop, price) in sales_of(n) {
            let (count, prices) = latest.entry(shop).or_default();
            if prices.len() == 10 {
                prices.pop_front();
            }
            prices.push_back(price);
            *count += 1;
            if *count % 5 == 0 {
                digest.add((shop, prices.iter().sum::<u64>()));
            }
        }
        let unfired = latest.into_iter().filter(|(_, (count, _))| count % 5 != 0);
        unfired.for_each(|(shop, (_, prices))| digest.add((shop, prices.iter().sum::<u64>())));
        digest
    }),
    case!("sliding_count, 1,000 slides long", |n| { use sales(n) -> window(sliding_count(1000, 1)) -> sum(|sale| sale.1) }, {
        let mut latest = HashMap::<u64, (u64, VecDeque<u64>)>::default();
        sales_of(n).map(|(shop, price)| {
            let (sum, prices) = latest.entry(shop).or_default();
            if prices.len() == 1000 {
                *sum -= prices.pop_front().unwrap_or(0);
            }
            prices.push_back(price);
            *sum += price;
            (shop, *sum)
        }).collect()
    }),
];

stages! {
    fn counts(self) { self -> count() -> map(|(_, count)| count) }

    fn sales(records: u64) { range(0..records) -> map(sale) -> key_by(|sale| sale.0) }

    fn with_rents(records: u64, known: u64) {
        connect(use sales(records), #[first] range(0..known) -> map(rent) -> key_by(|rent| rent.0)) -> with_latest()
            -> map(|(sale, rent)| sale.1 + rent.map_or(0, |rent| rent.1))
    }
}

/// A user's own operator, which gives a running count.
struct Counting(KeyedState<u64, u64>);

impl<T> Operator<u64, T> for Counting {
    type Out = u64;

    fn on_record(&mut self, record: impl Record<u64, T>, ctx: &mut impl Context<u64, u64>) -> Result<(), Cause> {
        let count = self.0.get_or_insert_with(record.key(), || 0);
        *count += 1;
        ctx.emit(*count)
    }
}

/// Keys that all have the same hash under foldhash's fixed seed, which their second number cancels.
#[inline]
fn colliding(i: u64) -> (u64, u64) {
    (mix(i) % 100_000, 0xc0ac_29b7_c97c_50dd)
}

/// A shop and what it pays.
fn rent(shop: u64) -> (u64, u64) {
    (shop, mix(shop))
}

fn plain_with_rents(records: u64, known: u64) -> Digest {
    let rents: HashMap<u64, u64> = (0..known).map(rent).collect();
    sales_of(records).map(|(shop, price)| price + rents.get(&shop).unwrap_or(&0)).collect()
}

/// A running count for each key.
#[inline]
fn counts_of<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Digest {
    let mut counts = HashMap::<K, u64>::default();
    keys.map(|key| *counts.entry(key).and_modify(|count| *count += 1).or_insert(1)).collect()
}

const SHOPS: u64 = 5_000;

/// A shop and a price.
#[inline]
fn sale(i: u64) -> (u64, u64) {
    (mix(i) % SHOPS, (mix(i) >> 32) % 1000)
}

fn sales_of(records: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..records).map(sale)
}

#[inline]
fn by_shop<A: Default>(records: u64, add: impl Fn(&mut A, u64)) -> impl Iterator<Item = (u64, A)> {
    let mut shops = HashMap::default();
    sales_of(records).for_each(|(shop, price)| add(shops.entry(shop).or_default(), price));
    shops.into_iter()
}

#[inline]
fn skewed(i: u64) -> u64 {
    if mix(i).is_multiple_of(10) { mix(i) % 100_003 } else { 0 }
}

#[inline]
fn word(i: u64) -> &'static str {
    const TEXT: &str = "whenthatapriliswithhisshowersswootthedroughtofmarchhathpiercedtotheroot";
    &TEXT[mix(i) as usize % 56..][..3 + (mix(i) >> 32) as usize % 12]
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    from: u16,
    to: u16,
    by_night: bool,
}

#[inline]
fn route(i: u64) -> Route {
    let x = mix(i);
    Route { from: x as u16 % 100, to: (x >> 16) as u16 % 100, by_night: x >> 32 & 1 == 1 }
}
