//! Builds and starts the examples.

use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::common::within_deadline;

pub const TUTORIALS: [&str; 10] = [
    "connect_sources",
    "default_rebalance",
    "even_odd",
    "names_and_ages",
    "odd_only",
    "partitioners",
    "sensors",
    "side_output",
    "socket_words",
    "union_ranges",
];

const FEATURES: &[(&str, bool)] = &[
    ("avro", cfg!(feature = "avro")),
    ("cluster", cfg!(feature = "cluster")),
    ("kafka", cfg!(feature = "kafka")),
    ("parquet", cfg!(feature = "parquet")),
    ("postgres", cfg!(feature = "postgres")),
    ("protobuf", cfg!(feature = "protobuf")),
    ("tokio", cfg!(feature = "tokio")),
    ("web", cfg!(feature = "web")),
];

const ABOUT_TIME: [&str; 6] =
    ["broadcast_rules", "fraud_and_unpaid", "fraud_detection", "revenue", "sensor_averages", "taxi"];

/// `cargo test --test examples` builds no example, so this asks Cargo for them. After `cargo test` they are fresh.
static BINARIES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args([
        "build",
        "--offline",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.args(TUTORIALS.iter().chain(&ABOUT_TIME).map(|name| format!("--example={name}")));
    cargo.args(["--example=components", "--example=settings"]);
    cargo.args(cfg!(feature = "tokio").then_some("--example=async_lookups"));
    cargo.args(cfg!(feature = "tokio").then_some("--example=web_service"));
    cargo.args(cfg!(feature = "cluster").then_some("--example=cluster"));
    // The profile and the features of this test, so that nothing is built a second time.
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    cargo.args(FEATURES.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!("--features={name}")));
    let built = cargo.output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    messages.filter_map(|message| message.unwrap()["executable"].as_str().map(PathBuf::from)).collect()
});

/// Starts an example outside the checkout, with its output piped.
pub fn start(name: &str, args: &[&str]) -> Child {
    let binary = BINARIES.iter().find(|path| path.file_stem().unwrap() == name).unwrap();
    let mut command = Command::new(binary);
    command.args(args).current_dir(std::env::temp_dir()).stdout(Stdio::piped()).stderr(Stdio::piped());
    crate::program::take_ctrl_c(&mut command);
    command.spawn().unwrap()
}

pub fn finish(child: Child) -> Output {
    within_deadline(|| child.wait_with_output().unwrap())
}

/// What an example prints, if it succeeds and complains of nothing.
pub fn text(name: &str, args: &[&str]) -> String {
    let output = finish(start(name, args));
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""), "{name}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn lines(name: &str, args: &[&str]) -> Vec<String> {
    text(name, args).lines().map(str::to_owned).collect()
}
