//! Splits sensor readings into hot and cool, then brings them together again in two ways: `connect` takes two record
//! types, and `union` takes one.
//!
//! `cargo run --example sensors`, and with `-- --plan` for its graph.

use dataflow::prelude::*;

const SENSORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/sensors.csv");

#[derive(Clone, Debug, serde::Deserialize)]
struct Reading {
    id: String,
    timestamp: i64,
    temperature: f64,
}

fn main() -> dataflow::Result<()> {
    let limit = 30.0;
    let job = dataflow! {
        #![name("sensors")]

        let temps = read_csv::<Reading>(SENSORS) -> split {
            r if r.temperature > limit => high,
            _ => low,
        };
        let warnings = temps.high -> map(|r| (r.id, r.temperature));

        connect(warnings, temps.low) -> co_map {
            left((id, temperature)) => format!("{id}: {temperature} is too hot"),
            right(r) => format!("{}: {} at {}", r.id, r.temperature, r.timestamp),
        } -> print("connect");

        union(temps.high, temps.low) -> #[rebalance] #[parallelism(4)] print("union");
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
