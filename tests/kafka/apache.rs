//! The Apache Kafka cluster that `apache/cluster run` has started.

use std::env;
use std::process::Command;

/// The password of the user `alice`.
pub const PASSWORD: &str = "hunter2-swordfish";

pub fn variable(name: &str) -> String {
    let remedy = "these tests need Apache Kafka: put `tests/kafka/apache/cluster run` before the command";
    env::var("KAFKA_CLUSTER").and(env::var(name)).expect(remedy)
}

pub fn script() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/apache/cluster"))
}

/// Does `start`, `stop`, `kill`, `freeze` or `thaw` to a broker. They count from 1.
pub fn control(action: &str, broker: usize) {
    assert!(
        script().args([action, &broker.to_string()]).status().unwrap().success(),
        "cannot {action} broker {broker}"
    );
}

/// The properties with which `alice` logs in at `KAFKA_TLS_BROKERS`.
pub fn scram_login(password: &str) -> [(&'static str, String); 5] {
    [
        ("ssl.ca.location", variable("KAFKA_CLUSTER") + "/certificate.pem"),
        ("security.protocol", "SASL_SSL".to_owned()),
        ("sasl.mechanism", "SCRAM-SHA-512".to_owned()),
        ("sasl.username", "alice".to_owned()),
        ("sasl.password", password.to_owned()),
    ]
}
