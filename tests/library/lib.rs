//! Runs of stages and extensions that the tests use from another crate.

pub mod extensions;
pub mod formats;

/// A sale in a shop.
#[derive(Clone, Debug)]
pub struct Sale {
    /// Where.
    pub shop: String,
    /// When.
    pub time: i64,
    /// How much.
    pub cents: u64,
}

/// Reads `shop time cents`.
pub fn parse(line: &str) -> Option<Sale> {
    let mut words = line.split(' ');
    Some(Sale { shop: words.next()?.to_owned(), time: words.next()?.parse().ok()?, cents: words.next()?.parse().ok()? })
}

/// Runs need not be at the root of their crate.
pub mod sales {
    dataflow::stages! {
        /// The sales of at least `least` cents.
        pub fn large(self: crate::Sale, least: u64) {
            self -> filter(|sale| sale.cents >= least)
        }

        /// From lines to large sales, timed and keyed by shop.
        pub fn by_shop(self, least: u64) {
            self -> filter_map(|line| crate::parse(&line)) -> use crate::sales::large(least)
                -> event_time(|sale| sale.time, dataflow::secs(1)) -> key_by(|sale| sale.shop)
        }
    }
}
