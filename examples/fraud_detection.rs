//! Flags a card on which a tiny payment, made to test it, is followed at once by a large one.
//!
//! Each card's state is its latest payment if that was tiny, and a timer forgets it after a minute.
//!
//! `cargo run --example fraud_detection`

use dataflow::prelude::*;

const TINY: u64 = 100;
const LARGE: u64 = 50_000;
const WATCH: Span = mins(1);

#[derive(Clone, Copy)]
struct Payment {
    card: u32,
    time: i64,
    cents: u64,
}

fn payments() -> impl Iterator<Item = Payment> {
    let payments = [
        (1, 0, 50),
        (2, 5, 20),
        (3, 10, 99),
        (2, 15, 2_500), // An ordinary payment comes between.
        (1, 30, 89_900),
        (2, 35, 70_000),
        (3, 95, 64_000), // More than a minute has passed.
        (4, 100, 1),
        (4, 150, 2), // The minute starts again.
        (4, 200, 120_000),
    ];
    payments.into_iter().map(|(card, second, cents)| Payment { card, time: secs(second).as_millis(), cents })
}

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![name("fraud detection")]

        elements(payments()) -> event_time(|payment| payment.time, secs(0)) -> key_by(|payment| payment.card)
            -> #[state(probe: Option<Payment> = None)] process {
                record(payment, ctx) => {
                    if let Some(tiny) = probe.take() {
                        ctx.delete_timer(tiny.time + WATCH);
                        // The watermark trails the records, so the timer may be overdue and not yet have fired.
                        if payment.cents >= LARGE && payment.time <= tiny.time + WATCH {
                            ctx.emit(format!("card {}: {} cents, then {}", payment.card, tiny.cents, payment.cents));
                        }
                    }
                    if payment.cents < TINY {
                        *probe = Some(payment);
                        ctx.set_timer(payment.time + WATCH);
                    } else {
                        ctx.clear_state();
                    }
                }
                timer(_, ctx) => ctx.clear_state(),
            }
            -> #[parallelism(1)] print("alert");
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
