//! The example `web_service`, over HTTP and across a restart.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::binaries::start;
use crate::common::{DEADLINE, eventually};
use crate::processes::Running;

/// The status and the body of the answer, as in `200 text`.
fn request(address: &str, method_and_path: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    write!(stream, "{method_and_path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    format!("{} {}", &answer[9..12], answer.split_once("\r\n\r\n").unwrap().1).trim_end().to_owned()
}

#[test]
fn every_accepted_order_is_in_the_totals_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    for before in ["404 no orders", "200 20 orders, 210 cents"] {
        let arguments = ["--listen", "127.0.0.1:0", "--checkpoint-dir", folder.path().to_str().unwrap()];
        let mut service = Running(start("web_service", &arguments));
        let line = BufReader::new(service.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address = line.strip_prefix("listening at ").unwrap();
        assert_eq!(request(address, "GET /totals/ada"), before);
        for cents in 1..=20 {
            assert_eq!(request(address, &format!("POST /orders/ada/{cents}")), "202");
        }
        assert!(request(address, "POST /orders/ada/many").starts_with("400"));
        assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", service.0.id())]).status().unwrap().success());
        eventually("the service ends", || service.0.try_wait().unwrap().is_some());
        assert!(service.0.wait().unwrap().success());
    }
}
