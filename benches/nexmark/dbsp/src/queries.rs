//! The queries. Events are never taken back, so a maximum is a `chain_aggregate`, which keeps only its result.

use dbsp::operator::Max;
use dbsp::utils::{Tup2, Tup3};
use nexmark_common::answer::Row;
use nexmark_common::events::{self, Event};
use nexmark_common::{day, struct_row};

use crate::ends::{Input, digest};

pub type Query = fn(Input);

pub const ALL: [(&str, Query); 12] = [
    ("q0", q0),
    ("q2", q2),
    ("q3", q3),
    ("q4", q4),
    ("q5", q5),
    ("q7", q7),
    ("q8", q8),
    ("q9", q9),
    ("q17", q17),
    ("q18", q18),
    ("q19", q19),
    ("q20", q20),
];

/// Declares a struct that `dbsp` can keep. It sorts rows by their fields in this order.
macro_rules! record {
    ($name:ident { $($field:ident: $type:ty),* }) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(size_of::SizeOf, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize, feldera_macros::IsNone)]
        #[archive_attr(derive(PartialEq, Eq, PartialOrd, Ord))]
        struct $name { $($field: $type),* }
    };
}

// The least bid is the highest, and of those the earliest.
record!(Bid { minus_price: i64, time: i64, auction: i64, bidder: i64, channel: String, url: String, extra: String });
record!(ShortBid { time: i64, auction: i64, bidder: i64, price: i64, extra: String });
record!(Auction {
    id: i64,
    item: String,
    description: String,
    initial_bid: i64,
    reserve: i64,
    time: i64,
    expires: i64,
    seller: i64,
    category: i64,
    extra: String
});
record!(Prices { bids: i64, low: i64, middling: i64, high: i64, least: i64, most: i64, total: i64 });

struct_row!(ShortBid: auction, bidder, price, time, extra);
struct_row!(Auction: id, item, description, initial_bid, reserve, time, expires, seller, category, extra);

impl Bid {
    fn of(events::Bid { auction, bidder, price, channel, url, time, extra }: events::Bid) -> Self {
        Self { minus_price: -price, time, auction, bidder, channel, url, extra }
    }

    fn row(&self) -> impl Row {
        (self.auction, self.bidder, -self.minus_price, &self.channel, &self.url, self.time, &self.extra)
    }
}

impl ShortBid {
    fn of(events::Bid { auction, bidder, price, time, extra, .. }: events::Bid) -> Self {
        Self { time, auction, bidder, price, extra }
    }
}

impl Auction {
    fn of(auction: events::Auction) -> Self {
        let events::Auction { id, item, description, initial_bid, reserve, time, expires, seller, category, extra } =
            auction;
        Self { id, item, description, initial_bid, reserve, time, expires, seller, category, extra }
    }
}

const SIZE: i64 = 10_000;
const SLIDE: i64 = 2_000;
const DAY: i64 = 86_400_000;

fn q0(input: Input) {
    let bids =
        input.table(|event, rows| event.into_bid().into_iter().for_each(|bid| rows.add(0_i64, ShortBid::of(bid))));
    digest(&bids, |digest, _, bid, weight| digest.add(bid, weight));
}

fn q2(input: Input) {
    let bids = input.table(|event, rows| match event {
        Event::Bid(bid) if bid.auction % 123 == 0 => rows.add(bid.auction, bid.price),
        _ => {}
    });
    digest(&bids, |digest, auction, price, weight| digest.add(&(auction, price), weight));
}

fn q3(input: Input) {
    let (people, auctions) = input.tables(|event, people, auctions| match event {
        Event::Person(person) if ["OR", "ID", "CA"].contains(&person.state.as_str()) => {
            people.add(person.id, Tup3(person.name, person.city, person.state));
        }
        Event::Auction(auction) if auction.category == 10 => auctions.add(auction.seller, auction.id),
        _ => {}
    });
    let sellers = people.join_index(&auctions, |_, person, &auction| Some((auction, person.clone())));
    digest(&sellers, |digest, auction, Tup3(name, city, state), weight| {
        digest.add(&(name, city, state, auction), weight)
    });
}

fn q4(input: Input) {
    let (auctions, bids) = input.tables(|event, auctions, bids| match event {
        Event::Auction(auction) => auctions.add(auction.id, Tup3(auction.time, auction.expires, auction.category)),
        Event::Bid(bid) => bids.add(bid.auction, Tup2(bid.time, bid.price)),
        Event::Person(_) => {}
    });
    let means = auctions
        .join_index(&bids, |&id, &Tup3(opens, expires, category), &Tup2(time, price)| {
            (opens..=expires).contains(&time).then_some((Tup2(id, category), price))
        })
        .chain_aggregate(|&price, _| price, |most: i64, &price, _| most.max(price))
        .map_index(|(&Tup2(_, category), &price)| (category, price))
        .aggregate_linear_postprocess(|&price| Tup2(price, 1_i64), |Tup2(total, sales): Tup2<i64, i64>| total / sales);
    digest(&means, |digest, category, mean, weight| digest.add(&(category, mean), weight));
}

/// The bids of an auction in one pane become one row with a weight, before that is copied to its five windows.
fn q5(input: Input) {
    let counts = input
        .table(|event, rows| event.into_bid().into_iter().for_each(|bid| rows.add(bid.time / SLIDE, bid.auction)))
        .flat_map_index(|(&pane, &auction)| (0..SIZE / SLIDE).map(move |back| (Tup2(pane - back, auction), 1_i64)))
        .aggregate_linear(|&one| one);
    let most = counts.map_index(|(&Tup2(window, _), &bids)| (window, bids)).aggregate(Max);
    let hottest = most.map_index(|(&window, &bids)| (Tup2(window, bids), 0_i64)).join_index(
        &counts.map_index(|(&Tup2(window, auction), &bids)| (Tup2(window, bids), auction)),
        |key, _, &auction| Some((auction, key.1)),
    );
    digest(&hottest, |digest, auction, bids, weight| digest.add(&(auction, bids), weight));
}

fn q7(input: Input) {
    let highest = input
        .table(|event, rows| event.into_bid().into_iter().for_each(|bid| rows.add(bid.time / SIZE, ShortBid::of(bid))))
        .chain_aggregate(
            |bid, _| vec![bid.clone()],
            |mut best: Vec<ShortBid>, bid, _| {
                if bid.price > best[0].price {
                    best.clear();
                }
                if best.first().is_none_or(|first| first.price == bid.price) {
                    best.push(bid.clone());
                }
                best
            },
        );
    digest(&highest, |digest, _, bids, weight| {
        bids.iter().for_each(|bid| digest.add(&(bid.auction, bid.price, bid.bidder, bid.time, &bid.extra), weight));
    });
}

fn q8(input: Input) {
    let (people, sellers) = input.tables(|event, people, sellers| match event {
        Event::Person(person) => people.add(Tup2(person.time / SIZE, person.id), person.name),
        Event::Auction(auction) => sellers.add(Tup2(auction.time / SIZE, auction.seller), 0_i64),
        Event::Bid(_) => {}
    });
    let new_sellers = people.join_index(&sellers.distinct(), |&key, name, _| Some((key, name.clone())));
    digest(&new_sellers, |digest, &Tup2(window, id), name, weight| digest.add(&(id, name, window * SIZE), weight));
}

/// Only the winning bids are joined with whole auctions.
fn q9(input: Input) {
    let (auctions, bids) = input.tables(|event, auctions, bids| match event {
        Event::Auction(auction) => auctions.add(auction.id, Auction::of(auction)),
        Event::Bid(bid) => bids.add(bid.auction, ShortBid::of(bid)),
        Event::Person(_) => {}
    });
    let sales = auctions
        .join_index(&bids, |&id, auction, bid| {
            (auction.time..=auction.expires).contains(&bid.time).then(|| (id, bid.clone()))
        })
        .chain_aggregate(
            |bid, _| bid.clone(),
            |best: ShortBid, bid, _| if (bid.price, -bid.time) > (best.price, -best.time) { bid.clone() } else { best },
        )
        .join_index(&auctions, |&id, bid, auction| Some((id, Tup2(bid.clone(), auction.clone()))));
    digest(&sales, |digest, _, Tup2(bid, auction), weight| digest.add(&(auction, bid), weight));
}

fn q17(input: Input) {
    fn add(sums: Prices, &price: &i64, weight: i64) -> Prices {
        let count_if = |is_met| if is_met { weight } else { 0 };
        Prices {
            bids: sums.bids + weight,
            low: sums.low + count_if(price < 10_000),
            middling: sums.middling + count_if((10_000..1_000_000).contains(&price)),
            high: sums.high + count_if(price >= 1_000_000),
            least: sums.least.min(price),
            most: sums.most.max(price),
            total: sums.total + price * weight,
        }
    }
    let prices = input
        .table(|event, rows| {
            event.into_bid().into_iter().for_each(|bid| rows.add(Tup2(bid.auction, bid.time / DAY), bid.price))
        })
        .chain_aggregate(|price, weight| add(Prices { least: i64::MAX, ..Prices::default() }, price, weight), add);
    digest(
        &prices,
        |digest, &Tup2(auction, date), &Prices { bids, low, middling, high, least, most, total }, weight| {
            digest
                .add(&(auction, day(date * DAY), bids, low, middling, high, least, most, total / bids, total), weight);
        },
    );
}

fn q18(input: Input) {
    let last = input
        .table(|event, rows| {
            event.into_bid().into_iter().for_each(|bid| rows.add(Tup2(bid.auction, bid.bidder), Bid::of(bid)))
        })
        .chain_aggregate(
            |bid, _| bid.clone(),
            |last: Bid, bid, _| if bid.time > last.time { bid.clone() } else { last },
        );
    digest(&last, |digest, _, bid, weight| digest.add(&bid.row(), weight));
}

/// `topk_asc` would keep every bid, in case one were taken back.
fn q19(input: Input) {
    let best = input
        .table(|event, rows| event.into_bid().into_iter().for_each(|bid| rows.add(bid.auction, Bid::of(bid))))
        .chain_aggregate(
            |bid, _| vec![bid.clone()],
            |mut best: Vec<Bid>, bid, _| {
                let place = best.partition_point(|other| other < bid);
                if place < 10 {
                    best.truncate(9);
                    best.insert(place, bid.clone());
                }
                best
            },
        );
    digest(&best, |digest, _, bids, weight| {
        bids.iter().zip(1_i64..).for_each(|(bid, rank)| digest.add(&(bid.row(), rank), weight));
    });
}

fn q20(input: Input) {
    let (bids, auctions) = input.tables(|event, bids, auctions| match event {
        Event::Bid(bid) => bids.add(bid.auction, Bid::of(bid)),
        Event::Auction(auction) if auction.category == 10 => auctions.add(auction.id, Auction::of(auction)),
        _ => {}
    });
    let pairs = bids.join_index(&auctions, |&id, bid, auction| Some((id, Tup2(bid.clone(), auction.clone()))));
    digest(&pairs, |digest, _, Tup2(bid, auction), weight| digest.add(&(bid.row(), auction), weight));
}
