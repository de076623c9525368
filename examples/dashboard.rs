//! A shop's order stream with four things wrong, for the dashboard to find. It runs until Ctrl-C.
//!
//!     cargo run --release --features web --example dashboard -- --web 8081
//!
//! The fraud check is slow, one product is far more popular than the rest, some tills report late, and after ten
//! seconds the refunds fall silent, which keeps the windows from firing. `#[idle_after(secs(2))]` on their
//! `event_time` cures the last.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use dataflow::prelude::*;

#[derive(Clone)]
struct Sale {
    product: u32,
    cents: i64,
    time: i64,
}

fn sale() -> Sale {
    let now = Span::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).as_millis();
    let delay = if fastrand::u32(..500) == 0 { 60_000 } else { fastrand::i64(0..500) };
    let product = if fastrand::u32(..10) < 6 { 0 } else { fastrand::u32(..5000) };
    Sale { product, cents: fastrand::i64(100..20_000), time: now - delay }
}

fn refund() -> Sale {
    let sale = sale();
    Sale { cents: -sale.cents, ..sale }
}

/// Stands for a call to another service, which only the largest orders need.
fn is_honest(sale: &Sale) -> bool {
    if sale.cents > 19_900 {
        sleep(Duration::from_millis(1));
    }
    sale.cents % 50 != 0
}

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![name("shop")]
        #![parallelism(4)]

        let orders = #[name("orders")] generate(|_, _| std::iter::repeat_with(sale))
            -> #[name("order time")] event_time(|sale| sale.time, secs(1))
            -> #[rebalance] #[name("fraud check")] split {
                sale if is_honest(&sale) => honest,
                _ => suspect,
            };
        let refunded = #[name("refunds")] source(|out| {
                let start = Instant::now();
                while !out.is_stopping() {
                    if start.elapsed() < Duration::from_secs(10) {
                        out.emit(refund())?;
                    }
                    sleep(Duration::from_millis(20));
                }
                Ok(())
            })
            -> #[name("refund time")] event_time(|refund| refund.time, secs(1));

        union(orders.honest, refunded) -> key_by(|sale| sale.product)
            -> #[name("revenue")] #[drop_late] window(tumbling(secs(2))) -> sum(|sale| sale.cents)
            -> #[name("ledger")] #[parallelism(1)] discard();
        orders.suspect -> #[name("review queue")] #[parallelism(1)] discard();
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
