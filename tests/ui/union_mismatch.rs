use dataflow::prelude::*;

#[derive(Clone, Debug, serde::Deserialize)]
struct Reading {
    id: String,
    temperature: f64,
}

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        let temps = read_csv::<Reading>("sensors.csv") -> split {
            r if r.temperature > 30.0 => high,
            _ => low,
        };
        let warnings = temps.high -> map(|r| (r.id, r.temperature));

        union(temps.low, warnings) -> print();
    };
    job.run()?;
    Ok(())
}
