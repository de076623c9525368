//! The queries. `../../queries.py` has each in SQL.

use std::cmp::Ordering;
use std::collections::HashMap;

use dataflow::prelude::*;
use nexmark_common::events::{Auction, Bid, Event, LONGEST_AUCTION, event};
use nexmark_common::{day, minute, utc};

use crate::output::Output;

/// Makes the job for a count of events.
type Query = fn(i64, &Output) -> Job<'_>;

const QUERIES: [Query; 23] =
    [q0, q1, q2, q3, q4, q5, q6, q7, q8, q9, q10, q11, q12, q13, q14, q15, q16, q17, q18, q19, q20, q21, q22];

pub fn named(name: &str) -> Option<Query> {
    if name == "events" {
        return Some(all_events);
    }
    QUERIES.get(name.strip_prefix('q')?.parse::<usize>().ok()?).copied()
}

stages! {
    fn events(count: i64) { range(0..count) -> map(event) }

    fn timed_events(count: i64) { use events(count) -> event_time(|event| event.time(), secs(4)) }

    fn bids(count: i64) { use events(count) -> filter_map(Event::into_bid) }

    fn timed_bids(count: i64) { use bids(count) -> event_time(|bid| bid.time, secs(4)) }

    /// A session holds an auction with all the bids that can count for it.
    fn with_their_bids(auctions, bids) {
        connect(auctions, bids) -> #[drop_late] window(session(millis(LONGEST_AUCTION))) -> to_vec()
    }

    fn write_to(self, output: &Output) { self -> #[local(part = output.part()?)] try_for_each(|row| part.add(row)) }
}

fn all_events(count: i64, output: &Output) -> Job<'_> {
    dataflow! { use events(count) -> use write_to(output); }
}

/// Passes every bid on.
fn q0(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> map(|bid| (bid.auction, bid.bidder, bid.price, bid.time, bid.extra)) -> use write_to(output);
    }
}

fn in_euros(cents: i64) -> i64 {
    cents * 908 / 1000
}

/// Converts each bid's price.
fn q1(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> map(|bid| (bid.auction, bid.bidder, in_euros(bid.price), bid.time, bid.extra))
            -> use write_to(output);
    }
}

/// The bids for a few auctions.
fn q2(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> filter(|bid| bid.auction % 123 == 0) -> map(|bid| (bid.auction, bid.price))
            -> use write_to(output);
    }
}

/// Who in three states sells in one category.
fn q3(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        let kinds = use events(count) -> split {
            Event::Person(person) if ["OR", "ID", "CA"].contains(&person.state.as_str()) => people(person),
            Event::Auction(auction) if auction.category == 10 => auctions((auction.seller, auction.id)),
            _ => [],
        };
        let people = kinds.people -> map(|person| (person.id, (person.name, person.city, person.state)));
        connect(people -> key_by(|person| person.0), kinds.auctions -> key_by(|auction| auction.0)) -> join()
            -> map(|((_, person), (_, auction))| (person, auction)) -> use write_to(output);
    }
}

/// What q4 and q6 need of an auction.
#[derive(Clone, Copy)]
struct Lot {
    id: i64,
    seller: i64,
    category: i64,
    opens: i64,
    expires: i64,
}

impl Lot {
    fn of(auction: &Auction) -> Self {
        let &Auction { id, seller, category, time, expires, .. } = auction;
        Self { id, seller, category, opens: time, expires }
    }
}

/// What they need of a bid.
#[derive(Clone, Copy)]
struct Offer {
    auction: i64,
    price: i64,
    time: i64,
}

/// An auction with its highest offer while it was open. The earlier offer wins a tie.
fn sale((lots, offers): (Vec<Lot>, Vec<Offer>)) -> Option<(Lot, Offer)> {
    let lot = *lots.first()?;
    let valid = offers.into_iter().filter(|offer| (lot.opens..=lot.expires).contains(&offer.time));
    Some((lot, valid.max_by_key(|offer| (offer.price, -offer.time))?))
}

stages! {
    fn lots_and_offers(count: i64) {
        use timed_events(count) -> split {
            Event::Auction(auction) => lots(Lot::of(&auction)),
            Event::Bid(bid) => offers(Offer { auction: bid.auction, price: bid.price, time: bid.time }),
            Event::Person(_) => [],
        }
    }
}

/// The average winning price in each category.
fn q4(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        let kinds = use lots_and_offers(count);
        use with_their_bids(kinds.lots -> key_by(|lot| lot.id), kinds.offers -> key_by(|offer| offer.auction))
            -> filter_map(|session| sale(session.value))
            -> key_by(|(lot, _)| lot.category) -> window(until_end()) -> (sum(|(_, offer)| offer.price), count())
            -> map(|(category, (total, sales))| (category, total / sales as i64)) -> use write_to(output);
    }
}

/// Adds items to `best`, which keeps all those that tie for the highest value.
fn highest<T, V: Ord>(mut best: Vec<T>, items: impl IntoIterator<Item = T>, value: impl Fn(&T) -> V) -> Vec<T> {
    for item in items {
        match best.first().map(|first| value(&item).cmp(&value(first))) {
            Some(Ordering::Less) => {}
            Some(Ordering::Greater) => best = vec![item],
            Some(Ordering::Equal) | None => best.push(item),
        }
    }
    best
}

stages! {
    /// Every record that has the highest value of its window.
    fn highest_in(self, size: Span, value: _) {
        self -> #[drop_late] window_all(tumbling(size))
            -> aggregate(Vec::new(), |best, item| highest(best, [item], value), |best, more| highest(best, more, value))
            -> flat_map(|window| window.value)
    }
}

/// The auctions with the most bids in each sliding window.
fn q5(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use timed_bids(count) -> key_by(|bid| bid.auction) -> #[drop_late] window(sliding(secs(10), secs(2))) -> count()
            -> map(|window| (window.key, window.value)) -> use highest_in(secs(2), |bids: &(i64, u64)| bids.1)
            -> use write_to(output);
    }
}

/// After each sale, the average price of its seller's last ten, in the order of the winning bids.
fn q6(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        let kinds = use lots_and_offers(count);
        use with_their_bids(kinds.lots -> key_by(|lot| lot.id), kinds.offers -> key_by(|offer| offer.auction))
            -> filter_map(|session| sale(session.value))
            // Sales come as their sessions end, which is up to a few seconds after their winning bids.
            -> event_time(|(_, offer)| offer.time, secs(10))
            -> key_by(|(lot, _)| lot.seller) -> #[drop_late] in_time_order()
            -> window(sliding_count(10, 1)) -> (sum(|(_, offer)| offer.price), count())
            -> map(|(seller, (total, sales))| (seller, total / sales as i64)) -> use write_to(output);
    }
}

/// The highest bids of each ten seconds.
fn q7(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use timed_bids(count) -> use highest_in(secs(10), |bid: &Bid| bid.price)
            -> map(|bid| (bid.auction, bid.price, bid.bidder, bid.time, bid.extra)) -> use write_to(output);
    }
}

/// The people who opened an auction in the ten seconds in which they joined.
fn q8(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        let kinds = use timed_events(count) -> split {
            Event::Person(person) => people((person.id, person.name)),
            Event::Auction(auction) => sellers(auction.seller),
            Event::Bid(_) => [],
        };
        connect(kinds.people -> key_by(|person| person.0), kinds.sellers -> key_by(|seller| *seller))
            -> #[drop_late] window(tumbling(secs(10))) -> to_vec()
            -> filter(|window| !window.value.1.is_empty())
            -> filter_map(|mut window| Some((window.value.0.pop()?, window.start))) -> use write_to(output);
    }
}

/// Each auction with its winning bid.
fn q9(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        let kinds = use timed_events(count) -> split {
            Event::Auction(auction) => auctions(auction),
            Event::Bid(bid) => bids((bid.auction, bid.bidder, bid.price, bid.time, bid.extra)),
            Event::Person(_) => [],
        };
        use with_their_bids(kinds.auctions -> key_by(|auction| auction.id), kinds.bids -> key_by(|bid| bid.0))
            -> filter_map(|session| {
                let (mut auctions, bids) = session.value;
                let auction = auctions.pop()?;
                let valid = bids.into_iter().filter(|&(.., time, _)| (auction.time..=auction.expires).contains(&time));
                let winner = valid.max_by_key(|&(_, _, price, time, _)| (price, -time))?;
                Some((auction, winner))
            }) -> use write_to(output);
    }
}

/// Writes every bid to a folder for its day and minute.
fn q10(count: i64, output: &Output) -> Job<'_> {
    type Logged = (i64, i64, i64, i64, String);
    let files = write_csv(&output.folder).partition_by(|bid: &Logged| (("dt", day(bid.3)), ("hm", minute(bid.3))));
    dataflow! { use bids(count) -> map(|bid| (bid.auction, bid.bidder, bid.price, bid.time, bid.extra)) -> files; }
}

/// How many bids each bidder made in each session.
fn q11(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use timed_bids(count) -> key_by(|bid| bid.bidder) -> #[drop_late] window(session(secs(10))) -> count()
            -> map(|session| (session.key, session.value, session.start, session.end)) -> use write_to(output);
    }
}

/// How many bids each bidder made in each ten seconds of the clock.
fn q12(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> wall_time() -> key_by(|bid| bid.bidder) -> window(tumbling(secs(10))) -> count()
            -> map(|window| (window.key, window.value, window.start, window.end)) -> use write_to(output);
    }
}

/// Looks each bid up in a table that does not change.
fn q13(count: i64, output: &Output) -> Job<'_> {
    let table: HashMap<i64, String> = (0..10_000).map(|key| (key, key.to_string())).collect();
    dataflow! {
        use bids(count)
            -> filter_map(|bid| Some((bid.auction, bid.bidder, bid.price, bid.time, table.get(&(bid.auction % 10_000))?.clone())))
            -> use write_to(output);
    }
}

/// Computes a few columns for the bids in a range of prices.
fn q14(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> filter(|bid| (1_000_001..50_000_000).contains(&in_euros(bid.price))) -> map(|bid| {
            let period = match utc(bid.time).hour() {
                8..=18 => "dayTime",
                ..=6 | 20.. => "nightTime",
                _ => "otherTime",
            };
            let letters = bid.extra.bytes().filter(|&letter| letter == b'c').count() as u64;
            (bid.auction, bid.bidder, in_euros(bid.price), period.to_owned(), bid.time, bid.extra, letters)
        }) -> use write_to(output);
    }
}

fn is_low(bid: &Bid) -> bool {
    bid.price < 10_000
}

fn is_middling(bid: &Bid) -> bool {
    !is_low(bid) && !is_high(bid)
}

fn is_high(bid: &Bid) -> bool {
    bid.price >= 1_000_000
}

/// Each day's bids, bidders and auctions, in all and in three bands of price.
fn q15(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use timed_bids(count) -> #[drop_late] window_all(tumbling(days(1))) -> (
            count(),
            count().where(is_low),
            count().where(is_middling),
            count().where(is_high),
            count_distinct(|bid| bid.bidder),
            count_distinct(|bid| bid.bidder).where(is_low),
            count_distinct(|bid| bid.bidder).where(is_middling),
            count_distinct(|bid| bid.bidder).where(is_high),
            count_distinct(|bid| bid.auction),
            count_distinct(|bid| bid.auction).where(is_low),
            count_distinct(|bid| bid.auction).where(is_middling),
            count_distinct(|bid| bid.auction).where(is_high),
        ) -> map(|window| (day(window.start), window.value)) -> use write_to(output);
    }
}

/// The same for each channel, with the minute of its last bid.
fn q16(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use timed_bids(count) -> key_by(|bid| bid.channel) -> #[drop_late] window(tumbling(days(1))) -> (
            max(|bid| bid.time),
            count().where(is_low),
            count().where(is_middling),
            count().where(is_high),
            count_distinct(|bid| bid.bidder),
            count_distinct(|bid| bid.bidder).where(is_low),
            count_distinct(|bid| bid.bidder).where(is_middling),
            count_distinct(|bid| bid.bidder).where(is_high),
            count_distinct(|bid| bid.auction),
            count_distinct(|bid| bid.auction).where(is_low),
            count_distinct(|bid| bid.auction).where(is_middling),
            count_distinct(|bid| bid.auction).where(is_high),
        ) -> map(|window| {
            let (latest, low, middling, high, b0, b1, b2, b3, a0, a1, a2, a3) = window.value;
            let bids = (low + middling + high, low, middling, high);
            (window.key, day(window.start), minute(latest), bids, (b0, b1, b2, b3), (a0, a1, a2, a3))
        }) -> use write_to(output);
    }
}

/// The bids and prices of each auction on each day.
fn q17(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use timed_bids(count) -> key_by(|bid| bid.auction) -> #[drop_late] window(tumbling(days(1))) -> (
            count(),
            count().where(is_low),
            count().where(is_middling),
            count().where(is_high),
            min(|bid| bid.price),
            max(|bid| bid.price),
            sum(|bid| bid.price),
        ) -> map(|window| {
            let (bids, low, middling, high, least, most, total) = window.value;
            (window.key, day(window.start), bids, low, middling, high, least, most, total / bids as i64, total)
        }) -> use write_to(output);
    }
}

/// Each bidder's last bid for each auction.
fn q18(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> key_by(|bid| (bid.bidder, bid.auction)) -> window(until_end()) -> max_by_key(|bid| bid.time)
            -> map(|(_, bid)| bid) -> use write_to(output);
    }
}

/// The ten highest bids for each auction, with their ranks.
fn q19(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> key_by(|bid| bid.auction) -> window(until_end()) -> top(10, |bid| bid.price)
            -> flat_map(|(_, bids)| bids.into_iter().zip(1_i64..)) -> use write_to(output);
    }
}

/// Each bid in one category, with its auction.
fn q20(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        let kinds = use events(count) -> split {
            Event::Bid(bid) => bids(bid),
            Event::Auction(auction) if auction.category == 10 => auctions(auction),
            _ => [],
        };
        connect(kinds.bids -> key_by(|bid| bid.auction), kinds.auctions -> key_by(|auction| auction.id)) -> join()
            -> use write_to(output);
    }
}

fn channel_id(bid: &Bid) -> Option<String> {
    let known = ["apple", "google", "facebook", "baidu"].iter().position(|name| bid.channel.eq_ignore_ascii_case(name));
    let in_url = || bid.url.split('&').find_map(|part| part.strip_prefix("channel_id=")).map(str::to_owned);
    known.map(|id| id.to_string()).or_else(in_url)
}

/// The bids whose channel has a known id, or one in their URL.
fn q21(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> filter_map(|bid| channel_id(&bid).map(|id| (bid.auction, bid.bidder, bid.price, bid.channel, id)))
            -> use write_to(output);
    }
}

/// The three folders in each bid's URL.
fn q22(count: i64, output: &Output) -> Job<'_> {
    dataflow! {
        use bids(count) -> map(|bid| {
            let mut folders = bid.url.split('/').skip(3);
            let mut next = || folders.next().unwrap_or_default().to_owned();
            (bid.auction, bid.bidder, bid.price, bid.channel, next(), next(), next())
        }) -> use write_to(output);
    }
}
