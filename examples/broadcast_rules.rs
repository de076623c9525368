//! Enriches orders from a stream of discount rules, which every subtask gets a copy of.
//!
//! `#[first]` holds the orders back until the rules have arrived. Were those read from a Kafka topic or a followed file,
//! it would wait for the rules that were there at the start, and later ones would apply as they came.
//!
//! `cargo run --example broadcast_rules`

use std::collections::HashMap;

use dataflow::prelude::*;

#[derive(Clone)]
enum Rule {
    Discount { product: &'static str, percent: u64 },
    Withdraw { product: &'static str },
}

struct Order {
    number: u32,
    product: &'static str,
    cents: u64,
}

fn main() -> dataflow::Result<()> {
    let rules = [
        Rule::Discount { product: "tea", percent: 10 },
        Rule::Discount { product: "jam", percent: 50 },
        Rule::Discount { product: "tea", percent: 25 },
        Rule::Withdraw { product: "jam" },
    ];
    let orders = [(1, "tea", 400), (2, "jam", 300), (3, "bread", 250), (4, "tea", 1200)];
    let orders = orders.map(|(number, product, cents)| Order { number, product, cents });

    let job = dataflow! {
        #![name("broadcast rules")]

        connect(elements(orders), #[first] #[broadcast] elements(rules))
            -> #[broadcast_state(discounts: HashMap<&'static str, u64> = HashMap::new())] co_process {
                left(Order { number, product, cents }, ctx) => {
                    let percent = discounts.get(product).copied().unwrap_or(0);
                    ctx.emit(format!("{number}: {product}, {percent}% off, {} cents", cents * (100 - percent) / 100));
                }
                right(rule) => match rule {
                    Rule::Discount { product, percent } => _ = discounts.insert(product, percent),
                    Rule::Withdraw { product } => _ = discounts.remove(product),
                },
            }
            -> #[parallelism(1)] print("order");
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
