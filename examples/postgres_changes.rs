//! Follows the table `orders`, and keeps each shop's takings for each minute in the table `takings`, exactly once.
//!
//! The server needs `wal_level = logical`. Make the tables with the SQL in `postgres/shop.sql`, start the job, and insert
//! orders. A minute appears once an order is five seconds past its end.
//!
//! ```text
//! export DATABASE_URL=postgres://USER@localhost/DATABASE
//! psql $DATABASE_URL -f examples/postgres/shop.sql
//! cargo run --example postgres_changes --features postgres -- --checkpoint-dir checkpoints
//! psql $DATABASE_URL -c "INSERT INTO orders (shop, cents) VALUES ('north', 250)"
//! ```

use dataflow::prelude::*;
use dataflow::{Change, postgres};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    shop: String,
    cents: i64,
    /// A `timestamptz` is read and written as milliseconds since the epoch.
    placed: i64,
}

#[derive(Serialize, Deserialize)]
struct Takings {
    shop: String,
    minute: i64,
    cents: i64,
}

/// What a change adds to the takings. An order's old row counts against them.
fn entries(change: Change<Order>) -> impl Iterator<Item = Order> {
    let (before, after) = change.into_rows();
    before.map(|order| Order { cents: -order.cents, ..order }).into_iter().chain(after)
}

pub(crate) fn job(url: String) -> Job<'static, Report> {
    let (orders, takings) = (postgres::changes::<Order>(&url, "orders"), postgres::sink(&url, "takings"));
    dataflow! {
        #![checkpointed]
        #[name("orders")] orders
            -> #[parallelism(1)] flat_map(entries)
            -> #[parallelism(1)] event_time(|order| order.placed, secs(5))
            -> key_by(|order| order.shop.clone())
            // An order may be corrected for a day. Its minute is then written again.
            -> #[allowed_lateness(days(1))] #[drop_late] window(tumbling(mins(1)))
            -> sum(|order| order.cents)
            -> map(|total| Takings { shop: total.key, minute: total.start, cents: total.value })
            -> #[name("takings")] takings.upsert(["shop", "minute"]);
    }
}

fn main() -> dataflow::Result<()> {
    let url = std::env::var("DATABASE_URL").or(Err("set `DATABASE_URL`"))?;
    job(url).run_with(Options::from_args()).map(drop)
}
