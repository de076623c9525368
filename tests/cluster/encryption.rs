//! What someone sees and can do who sits between two processes.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use dataflow::prelude::*;

use crate::assert_mentions;
use crate::common::{at, eventually, sorted, within_deadline};
use crate::processes::hosts;

const RECORDS: u64 = 4000;

fn record(n: u64) -> String {
    format!("card number {n:08}")
}

fn run(options: Options) -> Result<Vec<String>, String> {
    let job = dataflow! {
        #![name("payments")]
        #![distributed]
        let all = range(0..RECORDS) -> map(record) -> #[shuffle] map(|text| text) -> collect();
    };
    job.run_with(options).map(|out| out.all).map_err(|error| error.to_string())
}

/// Passes bytes on until either side closes, and gives them. It changes a bit of the byte at `changed`.
fn relay(mut from: &TcpStream, mut to: &TcpStream, changed: Option<usize>) -> Vec<u8> {
    let (mut seen, mut buffer) = (Vec::new(), [0; 4096]);
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        let start = seen.len();
        seen.extend(&buffer[..read]);
        if let Some(byte) = changed.filter(|&at| at >= start).and_then(|at| seen.get_mut(at)) {
            *byte ^= 1;
        }
        if to.write_all(&seen[start..]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
    seen
}

/// Runs the job on two processes with a relay between them. Gives their outcomes, and the bytes of both directions.
fn run_relayed(changed: Option<usize>) -> ([Result<Vec<String>, String>; 2], Vec<u8>) {
    within_deadline(move || {
        let hosts = hosts(2);
        let options = |process| at(2).hosts(&hosts).process(process);
        thread::scope(|scope| {
            // Both must be given the same hosts. So the relay takes the call at the address of process 0, and then leaves
            // that address to its owner.
            let listener = TcpListener::bind(&hosts[0]).unwrap();
            let second = scope.spawn(|| run(options(1)));
            let caller = listener.accept().unwrap().0;
            drop(listener);
            eventually("the address is free", || TcpStream::connect(&hosts[0]).is_err());
            let first = scope.spawn(|| run(options(0)));
            let callee = crate::bootstrap::call(&hosts[0]);
            let wire = thread::scope(|scope| {
                let back = scope.spawn(|| relay(&callee, &caller, None));
                [relay(&caller, &callee, changed), back.join().unwrap()].concat()
            });
            ([first, second].map(|process| process.join().unwrap()), wire)
        })
    })
}

#[test]
fn nothing_on_the_wire_is_readable() {
    let ([first, second], wire) = run_relayed(None);
    assert!(sorted(first.unwrap()).into_iter().eq((0..RECORDS).map(record)));
    assert_eq!(second, Ok(Vec::new()));
    assert!(wire.len() > RECORDS as usize / 2 * record(0).len(), "the records went through the relay");
    for text in ["card num", "payments", "--hosts"] {
        assert!(!wire.windows(text.len()).any(|bytes| bytes == text.as_bytes()), "`{text}` is readable");
    }
    // Any plain encoding of these records would have far more of some bytes than of others.
    let mut counts = [0; 256];
    wire.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    assert!(counts.iter().all(|&count| count < 2 * wire.len() / 256), "{counts:?}");
}

#[test]
fn a_changed_byte_fails_the_job_in_both_processes() {
    for changed in [10_000, 20_001] {
        let ([first, second], _) = run_relayed(Some(changed));
        assert_mentions(&first.unwrap_err(), &["process 1 at", "what it sent was changed on the way"]);
        assert_mentions(&second.unwrap_err(), &["process 0 at"]);
    }
}
