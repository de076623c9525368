//! `socket_lines`, against servers on loopback.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::thread;

use dataflow::prelude::*;

use crate::support::*;

/// The address of a server that runs `serve` on its first connection.
fn server(serve: impl FnOnce(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || serve(listener.accept().unwrap().0));
    address
}

fn sending(bytes: impl AsRef<[u8]> + Send + 'static) -> String {
    server(move |mut socket| socket.write_all(bytes.as_ref()).unwrap())
}

/// Sends one line, then waits for the client to leave.
fn silent() -> String {
    server(|mut socket| {
        socket.write_all(b"hello\n").unwrap();
        socket.peek(&mut [0]).ok();
    })
}

#[test]
fn lines_end_where_flinks_do() {
    let address = sending("unix\ndos\r\n\n  padded  \nlone\rreturn\nunterminated");
    assert_eq!(
        lines_of(socket_lines(address), 1).unwrap(),
        ["unix", "dos", "", "  padded  ", "lone\rreturn", "unterminated"]
    );
}

#[test]
fn a_burst_arrives_whole_and_in_order() {
    assert_eq!(lines_of(socket_lines(sending(text_of(&numbered(0..200_000)))), 3).unwrap(), numbered(0..200_000));
}

#[test]
fn a_refused_connection_names_the_address() {
    // The port stays ours, as one end of a connection, but nothing listens on it.
    let ours = TcpStream::connect(silent()).unwrap();
    let address = ours.local_addr().unwrap();
    assert_fails(
        run(dataflow! { socket_lines(address) -> discard(); }, 2),
        &["socket_lines", &format!("cannot connect to {address}"), "refused"],
    );
}

#[test]
fn invalid_utf8_is_named_by_its_line_unless_lossy() {
    assert_fails(lines_of(socket_lines(sending(b"a\rb\n\xFF\n")), 2), &["127.0.0.1", "line 2:", "0xFF"]);
    assert_eq!(lines_of(socket_lines(sending(b"a\n\xFF\n")).lossy(), 2).unwrap(), ["a", "\u{fffd}"]);
}

#[test]
fn a_line_that_never_ends_is_refused() {
    let address = server(|mut socket| while socket.write_all(&[b'x'; 1 << 16]).is_ok() {});
    assert_fails(lines_of(socket_lines(address), 2), &["line 1:", "64 MiB"]);
}

#[test]
fn a_silent_socket_holds_up_neither_a_stop_nor_a_failure() {
    let (job, got) = watch_lines(socket_lines(silent()), 2);
    expect(&got, &["hello"]);
    job.stop();
    finish(job).unwrap();

    let address = silent();
    let job = dataflow! { socket_lines(address) -> try_map(|line| line.parse::<u32>()) -> discard(); };
    assert_fails(run(job, 2), &["try_map", "invalid digit"]);
}
