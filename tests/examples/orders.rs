//! The example `orders`: with no broker, and then between topics.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use dataflow::prelude::*;
use dataflow::testing::Script;
use serde_json::{Value, json};

use crate::common::{at, eventually, sorted, within_deadline};

#[allow(dead_code)]
#[path = "../../examples/orders.rs"]
mod example;

fn orders() -> Vec<Value> {
    let orders = [
        (1, "ada", 10, "EUR", 1),
        (2, "eve", 99, "EUR", 2), // Blocked.
        (3, "ada", 10, "GBP", 6),
        (1, "ada", 10, "EUR", 7), // A repeat.
        (1, "bob", 5, "EUR", 70), // Its id has been forgotten.
    ];
    let order = |(id, customer, amount, currency, minute)| {
        let time = mins(minute).as_millis();
        json!({ "id": id, "customer": customer, "amount": amount, "currency": currency, "time": time })
    };
    orders.map(order).into()
}

fn rate(currency: &str) -> f64 {
    if currency == "GBP" { 1.5 } else { 1.0 }
}

fn check(totals: Vec<example::Total>) {
    let totals = totals.iter().map(|total| format!("{} until {}: {}", total.key, total.end / 60_000, total.value));
    let expected = ["ada until 10: 25", "ada until 15: 15", "ada until 5: 10", "bob until 75: 5", "bob until 80: 5"];
    assert_eq!(sorted(totals.collect()), expected);
}

#[test]
fn repeats_and_blocked_customers_are_left_out_of_the_totals() {
    within_deadline(|| {
        let orders =
            Script::new().records(orders().into_iter().map(|order| serde_json::from_value(order).unwrap())).source();
        let (folder, totals) = (tempfile::tempdir().unwrap(), Collected::new());
        example::totals(orders, elements(["eve".to_owned()]), async |currency| Ok(rate(currency)), totals.clone())
            .run_with(at(2).checkpoint_dir(folder.path()))
            .unwrap();
        check(totals.take());
    });
}

#[test]
fn the_same_totals_reach_the_topic() {
    within_deadline(|| {
        let (broker, service) = (kafka::EmbeddedBroker::start().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (brokers, rates) = (broker.address(), service.local_addr().unwrap().to_string());
        std::thread::spawn(move || {
            for mut socket in service.incoming().flatten() {
                let currency = BufReader::new(&socket).lines().next().unwrap().unwrap();
                write!(socket, "{}", rate(&currency)).unwrap();
            }
        });
        ["orders", "blocked", "totals"].into_iter().for_each(|topic| broker.create_topic(topic, 1).unwrap());
        for (topic, values) in [("orders", orders()), ("blocked", vec![json!("eve")])] {
            let topic = kafka::sink(&brokers, topic).json();
            dataflow! { elements(values) -> topic; }.run_with(at(1)).unwrap();
        }

        let folder = tempfile::tempdir().unwrap();
        let job = example::over_kafka(&brokers, rates).spawn_with(at(2).checkpoint_dir(folder.path()));
        let has_read = || job.report().operator("orders").is_some_and(|source| source.records_out == 5);
        eventually("the orders are read", || has_read() || job.is_finished());
        job.drain();
        job.join().unwrap();

        let totals = kafka::source(&brokers, "totals").json::<example::Total>().until_end();
        check(dataflow! { let totals = totals -> collect(); }.run().unwrap().totals);
    });
}
