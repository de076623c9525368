//! Averages each sensor's temperature over ten seconds of event time, with readings that come out of order.
//!
//! A reading up to a second behind is simply waited for. For five more seconds, one corrects the average that was
//! printed. Any later one goes to the side output `late`.
//!
//! `cargo run --example sensor_averages`

use dataflow::prelude::*;

const READINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/readings.csv");

#[derive(serde::Deserialize)]
struct Reading {
    id: String,
    timestamp: i64,
    temperature: f64,
}

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![name("sensor averages")]

        let windows = read_csv::<Reading>(READINGS) -> event_time(|r| r.timestamp, secs(1)) -> key_by(|r| r.id)
            -> #[side(late)] #[allowed_lateness(secs(5))] window(tumbling(secs(10)))
            -> aggregate((0.0, 0_u32), |(sum, n), r| (sum + r.temperature, n + 1), |a, b| (a.0 + b.0, a.1 + b.1));

        windows -> map(|Windowed { key, start, end, value: (sum, n) }| {
            format!("{key} from {start} to {end}: {:.1} over {n}", sum / f64::from(n))
        }) -> #[parallelism(1)] print("average");

        windows.late -> map(|r| format!("{} at {}: {:.1}", r.id, r.timestamp, r.temperature))
            -> #[parallelism(1)] print("late");
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
