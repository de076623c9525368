//! Reads lines from a socket and routes their words by key: equal words always reach the same subtask.
//!
//! `cargo run --example socket_words` serves itself a few lines. To type your own, start `nc -l 9999` and add
//! `-- localhost:9999`.

use std::io::{self, Write};
use std::net::TcpListener;
use std::thread;

use clap::Parser;
use dataflow::prelude::*;

#[derive(Parser)]
struct Args {
    /// The server to read, as HOST:PORT [default: one of this program's own]
    address: Option<String>,

    #[command(flatten)]
    options: Options,
}

fn main() -> dataflow::Result<()> {
    let args = Args::parse();
    let address = match args.address {
        Some(address) => address,
        None => serve("hello flink\nhello spark hadoop\nflink hive flink\n")?,
    };
    let job = dataflow! {
        socket_lines(address)
            -> flat_map(|line| line.split_whitespace())
            -> map(|word| (word, 1))
            -> key_by(|(word, _)| word)
            -> print("StreamKeyBy");
    };
    job.run_with(args.options)?;
    Ok(())
}

/// Sends `text` to the first client of the address that it returns.
fn serve(text: &'static str) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    thread::spawn(move || listener.accept()?.0.write_all(text.as_bytes()));
    Ok(address)
}
