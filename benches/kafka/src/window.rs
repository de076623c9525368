//! A job from topic to topic: it parses purchases, and writes each user's total for every minute.

use std::collections::HashMap;

use dataflow::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Result, Work};

const USERS: u32 = 50_000;
const PURCHASES_PER_MILLISECOND: u64 = 10;
const WINDOW_MILLIS: i64 = 60_000;
/// Kafka Streams closes a window only when a later record comes. So the input ends with purchases from so many users
/// that every partition gets one. Totals at this time are not checked.
const CLOSING_TIME: i64 = 1_750_000_020_000;
const CLOSING_PURCHASES: u64 = 1000;

#[derive(Clone, Serialize, Deserialize)]
struct Purchase {
    id: u64,
    user: String,
    product: String,
    country: String,
    quantity: u32,
    cents: i64,
    time: i64,
}

#[derive(Serialize, Deserialize)]
struct Total {
    user: String,
    start: i64,
    cents: i64,
}

pub fn run(work: &Work) -> Result<()> {
    let purchases = kafka::source(&work.brokers, &work.input).json::<Purchase>().until_end();
    let totals = kafka::sink(&work.brokers, &work.output);
    let job = dataflow! {
        #![checkpointed]
        #[name("purchases")] purchases -> event_time(|purchase| purchase.time, millis(0))
            -> key_by(|purchase| purchase.user)
            -> #[drop_late] window(tumbling(millis(WINDOW_MILLIS))) -> sum(|purchase| purchase.cents)
            -> map(|window| Total { user: window.key, start: window.start, cents: window.value })
            -> #[name("totals")] totals.json().key(|total| total.user.clone());
    };
    job.run_with(work.options())?;
    Ok(())
}

fn purchases(count: u64) -> impl Iterator<Item = Purchase> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(move |id| Purchase {
        id,
        user: format!("user-{}", random.u32(..USERS)),
        product: format!("product-{}", random.u32(..10_000)),
        country: ["DE", "FR", "IN", "JP", "US"][random.usize(..5)].to_owned(),
        quantity: random.u32(1..10),
        cents: random.i64(100..100_000),
        time: match id + CLOSING_PURCHASES < count {
            true => 1_700_000_000_000 + (id / PURCHASES_PER_MILLISECOND) as i64,
            false => CLOSING_TIME,
        },
    })
}

/// Writes the input, keyed by user.
pub fn fill(work: &Work) -> Result<()> {
    let sink = kafka::sink(&work.brokers, &work.input).json().key(|purchase: &Purchase| purchase.user.clone());
    dataflow! { generate(|_, _| purchases(work.records)) -> sink; }.run_with(Options::default().parallelism(1))?;
    Ok(())
}

/// Fails unless the committed output is what a plain loop over the purchases gives.
pub fn check(work: &Work) -> Result<()> {
    let mut expected = HashMap::new();
    for purchase in purchases(work.records).filter(|purchase| purchase.time < CLOSING_TIME) {
        *expected.entry((purchase.user, purchase.time - purchase.time % WINDOW_MILLIS)).or_insert(0) += purchase.cents;
    }
    let totals = kafka::source(&work.brokers, &work.output).json::<Total>().until_end();
    let written = dataflow! { let all = totals -> filter(|total| total.start < CLOSING_TIME) -> collect(); }.run()?.all;
    let is_right = |total: Total| expected.remove(&(total.user, total.start)) == Some(total.cents);
    if written.into_iter().all(is_right) && expected.is_empty() {
        Ok(())
    } else {
        Err(format!("{} wrote wrong totals", work.case).into())
    }
}
