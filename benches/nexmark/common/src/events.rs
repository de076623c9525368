//! The events of an auction site. Each depends only on its number, so any thread can make any of them.
//!
//! `flink/Events.java` makes the same events, and must change with this file.

use std::sync::LazyLock;

use crate::mix;

/// The time of the first event, a minute before midnight in UTC. There is one event in each millisecond.
const START: i64 = 1_735_775_940_000;

/// Of every fifty events, one is a person, three are auctions and the rest are bids.
const ROUND: i64 = 50;
const AUCTIONS_IN_ROUND: i64 = 3;

const FIRST_ID: i64 = 1_000;
const ACTIVE_PEOPLE: i64 = 1_000;
const ACTIVE_AUCTIONS: i64 = 100;
/// An event may name so many people or auctions that are still to come.
const LEAD: i64 = 10;
/// One person and one auction in so many are popular, until the next such one appears.
const HOT_EVERY: i64 = 100;
const CHANNELS: i64 = 10_000;

/// In milliseconds. About `ACTIVE_AUCTIONS` are then open at a time.
pub const LONGEST_AUCTION: i64 = 2 * ACTIVE_AUCTIONS * ROUND / AUCTIONS_IN_ROUND;

const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const HOT_CHANNELS: [&str; 4] = ["Google", "Facebook", "Baidu", "Apple"];

#[derive(Clone)]
pub struct Person {
    pub id: i64,
    pub name: String,
    pub email: String,
    pub credit_card: String,
    pub city: String,
    pub state: String,
    pub time: i64,
    pub extra: String,
}

#[derive(Clone)]
pub struct Auction {
    pub id: i64,
    pub item: String,
    pub description: String,
    pub initial_bid: i64,
    pub reserve: i64,
    pub time: i64,
    pub expires: i64,
    pub seller: i64,
    pub category: i64,
    pub extra: String,
}

#[derive(Clone)]
pub struct Bid {
    pub auction: i64,
    pub bidder: i64,
    pub price: i64,
    pub channel: String,
    pub url: String,
    pub time: i64,
    pub extra: String,
}

#[derive(Clone)]
pub enum Event {
    Person(Person),
    Auction(Auction),
    Bid(Bid),
}

impl Event {
    #[inline]
    pub fn time(&self) -> i64 {
        match self {
            Self::Person(person) => person.time,
            Self::Auction(auction) => auction.time,
            Self::Bid(bid) => bid.time,
        }
    }

    #[inline]
    pub fn into_bid(self) -> Option<Bid> {
        if let Self::Bid(bid) = self { Some(bid) } else { None }
    }
}

/// Every text that is made up is a copy of a piece of these letters.
static LETTERS: LazyLock<String> =
    LazyLock::new(|| (0..1 << 16).map(|index| char::from(b'a' + ((mix(index) >> 1) % 26) as u8)).collect());

/// The name and the URL of each channel. The popular ones come first.
static CHANNEL_TEXTS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| (0..CHANNELS).map(channel).collect());

fn channel(index: i64) -> (String, String) {
    let mut random = Random::of(-1 - index);
    let folders = [random.text(3, 5), random.text(3, 5), random.text(3, 5)].join("/");
    let url = format!("https://www.example.com/{folders}/item.htm?query=1");
    match HOT_CHANNELS.get(index as usize) {
        Some(&name) => (name.to_owned(), url),
        None if index % 10 == 0 => (format!("channel-{index}"), url),
        None => (format!("channel-{index}"), format!("{url}&channel_id={}", random.below(1 << 30))),
    }
}

/// The random numbers of one event.
struct Random(u64);

impl Random {
    fn of(number: i64) -> Self {
        Self((number << 5) as u64)
    }

    fn below(&mut self, bound: i64) -> i64 {
        self.0 = self.0.wrapping_add(1);
        (((mix(self.0) >> 32) * bound as u64) >> 32) as i64
    }

    fn text(&mut self, shortest: i64, longest: i64) -> String {
        let len = shortest + self.below(longest - shortest + 1);
        let start = self.below(LETTERS.len() as i64 - longest);
        LETTERS[start as usize..(start + len) as usize].to_owned()
    }

    /// From a dollar to a million, in cents. Each power of ten is as likely as another.
    fn price(&mut self) -> i64 {
        let least = [100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000][self.below(6) as usize];
        least + self.below(9 * least)
    }

    /// One of the last `active` up to `latest`, or one of the next few.
    fn recent(&mut self, latest: i64, active: i64) -> i64 {
        let first = (latest - active + 1).max(0);
        first + self.below(latest - first + 1 + LEAD)
    }

    /// Three times in four it is the popular one, of whom the seller and the bidder differ by `offset`.
    fn person(&mut self, latest: i64, offset: i64) -> i64 {
        let (is_hot, any) = (self.below(4) > 0, self.recent(latest, ACTIVE_PEOPLE));
        FIRST_ID + if is_hot { latest / HOT_EVERY * HOT_EVERY + offset } else { any }
    }

    fn auction(&mut self, latest: i64) -> i64 {
        let (is_hot, any) = (self.below(2) > 0, self.recent(latest, ACTIVE_AUCTIONS));
        FIRST_ID + if is_hot { latest / HOT_EVERY * HOT_EVERY } else { any }
    }
}

/// The event with this number. If it were inlined, the compiler could leave out the fields that a query does not read.
#[inline(never)]
pub fn event(number: i64) -> Event {
    let (mut random, round, time) = (Random::of(number), number / ROUND, START + number);
    match number % ROUND {
        0 => Event::Person(Person {
            id: FIRST_ID + round,
            name: random.text(8, 14),
            email: random.text(12, 18),
            credit_card: random.text(19, 19),
            city: random.text(4, 13),
            state: STATES[random.below(6) as usize].to_owned(),
            time,
            extra: random.text(110, 166),
        }),
        place @ 1..=AUCTIONS_IN_ROUND => {
            let initial_bid = random.price();
            Event::Auction(Auction {
                id: FIRST_ID + round * AUCTIONS_IN_ROUND + place - 1,
                item: random.text(3, 19),
                description: random.text(3, 99),
                initial_bid,
                reserve: initial_bid + random.price(),
                time,
                expires: time + 1 + random.below(LONGEST_AUCTION),
                seller: random.person(round, 0),
                category: 10 + random.below(5),
                extra: random.text(312, 468),
            })
        }
        _ => {
            let among = if random.below(2) > 0 { HOT_CHANNELS.len() as i64 } else { CHANNELS };
            let (channel, url) = CHANNEL_TEXTS[random.below(among) as usize].clone();
            Event::Bid(Bid {
                auction: random.auction((round + 1) * AUCTIONS_IN_ROUND - 1),
                bidder: random.person(round, 1),
                price: random.price(),
                channel,
                url,
                time,
                extra: random.text(54, 82),
            })
        }
    }
}
