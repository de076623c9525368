//! Jobs that only read a topic or only write one, with default settings.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use dataflow::prelude::*;

use crate::schemas::{AVRO, PROTO, registry};
use crate::{Event, RECORD_BYTES, Work};

/// Returns how many records the job handled.
pub fn run(work: &Work) -> crate::Result<u64> {
    let (topic, sink) =
        (kafka::source(&work.brokers, &work.input).until_end(), kafka::sink(&work.brokers, &work.output));
    let (records, total, registry) = (work.records, &AtomicU64::new(0), registry()?);
    let job = match work.case.as_str() {
        "read-text" => dataflow! { topic.text() -> #[local(n = Tally(0, total))] for_each(|text| n.add(text)); },
        "read-json" => {
            dataflow! { topic.json::<Event>() -> #[local(n = Tally(0, total))] for_each(|event| n.add(event)); }
        }
        "read-message" => dataflow! { topic -> #[local(n = Tally(0, total))] for_each(|message| n.add(message)); },
        "read-avro" => dataflow! {
            topic.avro::<Event>(registry) -> #[local(n = Tally(0, total))] for_each(|event| n.add(event));
        },
        "read-protobuf" => dataflow! {
            topic.protobuf::<Event>() -> #[local(n = Tally(0, total))] for_each(|event| n.add(event));
        },
        "write-avro" => dataflow! {
            range(0..records) -> #[local(n = Tally(0, total))] map(|number| n.event(number)) -> sink.avro(registry, AVRO);
        },
        "write-protobuf" => dataflow! {
            range(0..records) -> #[local(n = Tally(0, total))] map(|number| n.event(number))
                -> sink.protobuf(registry, PROTO, "Event");
        },
        "write-text" => dataflow! {
            range(0..records) -> #[local(n = Tally(0, total))] map(|number| {
                n.add(number);
                "x".repeat(RECORD_BYTES as usize)
            }) -> sink;
        },
        _ => dataflow! {
            #![checkpointed]
            range(0..records) -> #[local(n = Tally(0, total))] map(|number| n.event(number)) -> #[name("events")] sink.json();
        },
    };
    job.run_with(work.options())?;
    Ok(total.load(Ordering::Relaxed))
}

/// One subtask's count of records, which joins the total at the end.
struct Tally<'a>(u64, &'a AtomicU64);

impl Tally<'_> {
    fn add<T>(&mut self, record: T) {
        black_box(record);
        self.0 += 1;
    }

    fn event(&mut self, number: u64) -> Event {
        self.add(number);
        Event::numbered(number)
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.1.fetch_add(self.0, Ordering::Relaxed);
    }
}
