//! What a `tracing` subscriber is told.

use std::fmt::Debug;
use std::sync::Mutex;

use dataflow::prelude::*;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Log;

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "dataflow"
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn Debug| line += &format!(" {field}={value:?}"));
        LINES.lock().unwrap().push(line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

#[test]
fn the_start_and_the_failure_of_a_job_are_logged() {
    tracing::subscriber::set_global_default(Log).unwrap();
    let job = dataflow! {
        #![name("logged")]
        range(0..9) -> try_for_each(|_| Err("no luck"));
    };
    job.run().unwrap_err();
    let lines: Vec<String> = LINES.lock().unwrap().iter().filter(|line| line.contains("\"logged\"")).cloned().collect();
    let [started, failed] = lines.as_slice() else { panic!("{lines:?}") };
    assert!(started.starts_with("INFO message=job started"), "{started}");
    assert!(failed.starts_with("ERROR message=job failed") && failed.contains("no luck"), "{failed}");
}
