//! Prints the median rates of writing and reading an Avro file, with deflate at its fastest level.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::time::Instant;

use dataflow::prelude::*;
use dataflow::{Cause, read_avro, write_avro};
use serde::{Deserialize, Serialize};
use serde_avro_fast::object_container_file_encoding::{Compression, CompressionLevel, Reader, write_all};

const ROWS: i64 = 3_000_000;
const SCHEMA: &str = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"},
    {"name": "shop", "type": "string"}, {"name": "cents", "type": "int"}, {"name": "weight", "type": "double"}]}"#;

#[derive(Serialize, Deserialize)]
struct Order {
    id: i64,
    shop: String,
    cents: i32,
    weight: f64,
}

fn order(id: i64) -> Order {
    Order {
        id,
        shop: format!("shop number {}", id % 1000),
        cents: (id * 7919 % 100_000) as i32,
        weight: id as f64 / 8.0,
    }
}

fn report(case: &str, run: impl Fn() -> Result<(), Cause>) -> Result<(), Cause> {
    let mut times = Vec::new();
    for _ in 0..3 {
        let began = Instant::now();
        run()?;
        times.push(began.elapsed());
    }
    times.sort();
    println!("{case:20} {:.2} M records/s", ROWS as f64 / times[1].as_secs_f64() / 1e6);
    Ok(())
}

fn main() -> Result<(), Cause> {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("orders.avro");
    report("write: plain loop", || {
        let (file, deflate) =
            (BufWriter::new(File::create(path)?), Compression::Deflate { level: CompressionLevel::new(1) });
        Ok(write_all(&SCHEMA.parse()?, deflate, file, (0..ROWS).map(order))?.into_inner()?.sync_all()?)
    })?;
    report("write: job", || {
        Ok(dataflow! { range(0..ROWS) -> map(order) -> write_avro(path, SCHEMA); }.run().map(drop)?)
    })?;

    let total = (0..ROWS).sum::<i64>();
    report("read: plain loop", || {
        let mut reader = Reader::from_reader(BufReader::with_capacity(64 << 10, File::open(path)?))?;
        assert_eq!(reader.deserialize().map(|order| order.map(|it: Order| it.id)).sum::<Result<i64, _>>()?, total);
        Ok(())
    })?;
    report("read: job", || {
        let job = dataflow! {
            let sums = read_avro::<Order>(path) -> map(|order| order.id) -> window_all(until_end()) -> sum(|id| *id) -> collect();
        };
        assert_eq!(job.run()?.sums, [total]);
        Ok(())
    })
}
