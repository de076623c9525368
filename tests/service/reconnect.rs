//! `socket_lines(..).reconnect()`, against servers on loopback.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use dataflow::Handle;
use dataflow::prelude::*;

use crate::common::{at, eventually, within_deadline};

type Line = Result<String, BadRecord>;

/// Sends each text on a connection of its own. The last connection stays open until the client leaves.
fn serve(texts: &'static [&'static [u8]]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (index, text) in texts.iter().enumerate() {
            let mut socket = listener.accept().unwrap().0;
            socket.write_all(text).unwrap();
            if index + 1 == texts.len() {
                let _ = socket.read(&mut [0]);
            }
        }
    });
    address
}

fn start(source: impl SourceOf<Line> + 'static) -> (Handle, Collected<Line>) {
    let lines = Collected::new();
    let out = lines.clone();
    (dataflow! { source -> out; }.spawn_with(at(1)), lines)
}

/// The first `count` records, after which the job must stop without an error.
fn first(count: usize, (job, lines): (Handle, Collected<Line>)) -> Vec<Line> {
    let mut got = Vec::new();
    eventually("the lines arrive", || {
        got.extend(lines.take());
        got.len() >= count || job.is_finished()
    });
    job.stop();
    within_deadline(|| job.join()).unwrap();
    got
}

#[test]
fn a_cut_line_is_a_bad_record_and_never_joins_the_next_connection() {
    let address = serve(&[b"a\nb\r\n", b"", b"c\n12", b"34\n\xFF\nd\n"]);
    let got = first(7, start(socket_lines(address).reconnect().keep_bad()));
    let good: Vec<Option<&str>> = got.iter().map(|line| line.as_deref().ok()).collect();
    assert_eq!(good, [Some("a"), Some("b"), Some("c"), None, Some("34"), None, Some("d")]);
    let [cut, invalid] = [3, 5].map(|index| got[index].clone().unwrap_err());
    assert_eq!((cut.raw, cut.place), (b"12".to_vec(), format!("{address}, connection 3, line 2")));
    assert_eq!((invalid.raw, invalid.place), (vec![0xFF], format!("{address}, connection 4, line 2")));
}

#[test]
fn a_close_between_the_bytes_of_a_character_cuts_the_line() {
    let cases: [(&str, &'static [&'static [u8]]); 4] = [
        ("shift_jis", &[b"\x82\xA0\nb\x82", b"\x82", b"c\n"]),
        ("utf-8", &[b"\xE3\x81\x82\nb\xE3\x81", b"\xEF", b"c\n"]),
        // Half of a line end, and then half of a byte-order mark.
        ("utf-16le", &[b"\x42\x30\n\0b\0\n", b"\xFF", b"c\0\n\0"]),
        // Half of a surrogate pair, and then half of a code unit.
        ("utf-16be", &[b"\x30\x42\0\n\0b\xD8\x3D", b"\0", b"\0c\0\n"]),
    ];
    for (label, texts) in cases {
        let got = first(4, start(socket_lines(serve(texts)).encoding(label).reconnect().keep_bad()));
        let got: Vec<Result<&str, &[u8]>> = got.iter().map(|line| line.as_deref().map_err(|bad| &*bad.raw)).collect();
        assert_eq!(got, [Ok("あ"), Err("b�".as_bytes()), Err("�".as_bytes()), Ok("c")], "{label}");
    }
}

#[test]
fn invalid_bytes_in_a_whole_line_are_not_taken_for_a_cut() {
    let source = socket_lines(serve(&[b"a\x82\n", b""])).encoding("shift_jis").reconnect();
    let error = within_deadline(|| dataflow! { source -> discard(); }.run_with(at(1))).unwrap_err();
    assert!(error.to_string().contains("line 1: invalid Shift_JIS"), "{error}");
}

#[test]
fn a_cut_line_fails_a_job_that_keeps_no_bad_records() {
    let address = serve(&[b"a\n", b"b\nhal", b""]);
    let job = dataflow! { socket_lines(address).reconnect() -> discard(); };
    let error = within_deadline(|| job.run_with(at(1))).unwrap_err();
    assert_eq!(error.cause().downcast_ref::<BadRecord>().unwrap().raw, b"hal");
    assert!(error.to_string().contains("`.keep_bad()`"), "{error}");
}

#[test]
fn a_server_that_resets_and_then_is_away_is_found_again() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (job, lines) = start(socket_lines(address).reconnect().keep_bad());
    let socket = listener.accept().unwrap().0;
    drop(listener);
    let socket = tokio::net::TcpSocket::from_std_stream(socket);
    socket.set_zero_linger().unwrap();
    drop(socket);
    // Long enough for some attempts to be refused. The result does not depend on it.
    thread::sleep(std::time::Duration::from_millis(200));
    let listener = TcpListener::bind(address).unwrap();
    within_deadline(move || listener.accept().unwrap().0.write_all(b"back\n").unwrap());
    assert_eq!(first(1, (job, lines)), [Ok("back".to_owned())]);
}

#[test]
fn a_silent_connection_is_left_for_a_new_one() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let running = start(socket_lines(listener.local_addr().unwrap()).reconnect_after_silence(millis(300)).keep_bad());
    let _open = within_deadline(move || {
        let silent = listener.accept().unwrap().0;
        listener.accept().unwrap().0.write_all(b"second\n").unwrap();
        (silent, listener)
    });
    assert_eq!(first(1, running), [Ok("second".to_owned())]);
}

#[test]
fn an_address_that_can_never_work_is_refused() {
    let error = dataflow! { socket_lines("localhost").reconnect() -> discard(); }.run().unwrap_err().to_string();
    assert!(error.contains("cannot connect to localhost: expected `HOST:PORT`"), "{error}");
}
