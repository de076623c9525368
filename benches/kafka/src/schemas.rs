//! The schemas of an [`Event`](crate::Event), and a stand-in for their registry, which a job asks only as it starts.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

pub const AVRO: &str =
    r#"{"type":"record","name":"Event","fields":[{"name":"id","type":"long"},{"name":"text","type":"string"}]}"#;
pub const PROTO: &str = r#"syntax = "proto3"; message Event { uint64 id = 1; string text = 2; }"#;

/// How a value begins in Confluent's wire format: a zero and the schema's id, and for Protobuf the message's index.
pub const AVRO_PREFIX: &[u8] = &[0, 0, 0, 0, 1];
pub const PROTOBUF_PREFIX: &[u8] = &[0, 0, 0, 0, 1, 0];

/// Starts a server that gives one answer to every request, and returns its URL.
pub fn registry() -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || listener.incoming().try_for_each(|client| answer(&client?)));
    Ok(url)
}

fn answer(mut client: &TcpStream) -> io::Result<()> {
    let (mut request, mut length) = (BufReader::new(client), 0);
    for line in request.by_ref().lines() {
        let line = line?.to_lowercase();
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        } else if line.is_empty() {
            break;
        }
    }
    io::copy(&mut request.take(length), &mut io::sink())?;
    let body = serde_json::json!({ "id": 1, "schema": AVRO }).to_string();
    write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}
