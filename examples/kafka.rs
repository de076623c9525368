//! Reads sensor readings from a Kafka topic, parses them at parallelism 2 and filters them at parallelism 4.
//!
//!     cargo run --example kafka --features kafka
//!
//! That starts a broker inside the program, feeds it and reads it to the end. With `KAFKA_BROKERS=host:port` the job
//! follows the topic `sensors` there instead, until Ctrl-C. Its records are lines such as `sensor_1,1547718199,35.8`.

use dataflow::prelude::*;

const TOPIC: &str = "sensors";

#[derive(Debug)]
struct Reading {
    id: String,
    timestamp: i64,
    temperature: f64,
}

fn parse(line: &str) -> Result<Reading, String> {
    let mut fields = line.split(',').map(str::trim);
    let mut read = || {
        let (id, timestamp, temperature) = (fields.next()?, fields.next()?, fields.next()?);
        Some(Reading { id: id.to_owned(), timestamp: timestamp.parse().ok()?, temperature: temperature.parse().ok()? })
    };
    read().ok_or_else(|| format!("{line:?} is not `id,timestamp,temperature`"))
}

fn main() -> dataflow::Result<()> {
    let embedded;
    let topic = match std::env::var("KAFKA_BROKERS") {
        Ok(brokers) if !brokers.is_empty() => kafka::source(brokers, TOPIC),
        _ => {
            embedded = broker_with_readings()?;
            kafka::source(embedded.address(), TOPIC).until_end()
        }
    };

    let job = dataflow! {
        #![name("kafka")]

        #[parallelism(2)] topic.group("dataflow-example").text()
            -> #[parallelism(2)] try_map(|line| parse(line))
            -> #[parallelism(4)] filter(|r| r.temperature > 30.0)
            -> #[parallelism(4)] map(|r| format!("{} read {} at {}", r.id, r.temperature, r.timestamp))
            -> #[parallelism(4)] print("hot");
    };
    job.run_with(Options::from_args())?;
    Ok(())
}

fn broker_with_readings() -> dataflow::Result<kafka::EmbeddedBroker> {
    let broker = kafka::EmbeddedBroker::start()?;
    broker.create_topic(TOPIC, 2)?;
    let address = broker.address();
    let feed = dataflow! {
        elements(0..20_i64) -> map(|n| {
            let id = format!("sensor_{}", n % 5);
            let line = format!("{id},{},{}.5", 1_547_718_199 + n, 20 + n * 7 % 17);
            kafka::Message::new(line).with_key(id)
        }) -> kafka::sink(address, TOPIC);
    };
    feed.run()?;
    Ok(broker)
}
