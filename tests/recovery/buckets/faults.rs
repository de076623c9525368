//! A store that throttles, cuts downloads, loses answers and refuses keys. Each job runs in a process of its own, since
//! its endpoint comes from the environment.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use dataflow::prelude::*;

use super::support::{Remote, endpoint};
use super::writing::{check_copied, copying, with_input};
use crate::common::at;
use crate::kills::{self, Process};
use crate::support::Scratch;

/// Answers each request on loopback with what `answer` makes of its head and its body. Gives the endpoint.
pub fn serve(answer: impl Fn(&str, &[u8]) -> Vec<u8> + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            thread::spawn(move || {
                let (mut request, mut head) = (BufReader::new(&stream), String::new());
                while request.read_line(&mut head).ok()? > 2 {}
                let len = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = vec![0; len.unwrap_or(0)];
                request.read_exact(&mut body).ok()?;
                (&stream).write_all(&answer(head.strip_suffix("\r\n")?, &body)).ok()
            });
        }
    });
    endpoint
}

/// The real server's answer.
pub fn forward(head: &str, body: &[u8]) -> Vec<u8> {
    let (mut real, mut answer) = (TcpStream::connect(&endpoint()["http://".len()..]).unwrap(), Vec::new());
    // The server may hang up on a request whose condition fails, before it has read all of it.
    real.write_all(&[head.as_bytes(), b"connection: close\r\n\r\n", body].concat()).ok();
    real.read_to_end(&mut answer).ok();
    answer
}

pub fn refusal(status: &str, body: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
}

#[test]
#[ignore = "needs a server"]
fn throttling_cut_downloads_and_lost_answers_change_nothing() {
    kills::if_child(|name| {
        let options = at(2).checkpoint_dir("checkpoints").checkpoint_interval(millis(200));
        copying(&Remote::named(name)).run_with(options).map(drop)
    });
    // How many requests, large downloads and conditional writes there have been.
    let counts = Arc::new(Mutex::new([0; 3]));
    let counted = Arc::clone(&counts);
    let is_nth = move |kind: usize, nth: usize| {
        let count = &mut counted.lock().unwrap()[kind];
        *count += 1;
        *count % nth == 1
    };
    let faulty = serve(move |head, body| {
        if is_nth(0, 9) {
            return refusal("503 Slow Down", "<Error><Code>SlowDown</Code></Error>");
        }
        let mut answer = forward(head, body);
        if head.contains("\r\nrange:") && answer.len() > 5000 && is_nth(1, 2) {
            answer.truncate(answer.len() / 2);
        } else if head.contains("\r\nif-none-match:") && is_nth(2, 3) {
            answer = refusal("500 Internal Server Error", "");
        }
        answer
    });
    let (remote, scratch) = (with_input(), Scratch::new());
    let mut command = kills::child(remote.name());
    command.current_dir(&*scratch).env("AWS_ENDPOINT", faulty);
    let (status, errors) = Process::start(command).finish();
    assert!(status.success(), "{errors}");
    check_copied(&remote);
    assert!(counts.lock().unwrap().iter().all(|&count| count > 1), "{counts:?}");
}

#[test]
#[ignore = "needs a server"]
fn each_cloud_gets_its_own_credentials_and_no_error_shows_them() {
    const SECRET: &str = "c2VjcmV0c2VjcmV0";
    kills::if_child(|url| dataflow! { read_lines(url) -> discard(); }.run().map(drop));
    endpoint();
    let requests = Arc::new(Mutex::new(String::new()));
    let seen = Arc::clone(&requests);
    // Like the real ones, it quotes the request that it refuses.
    let store = serve(move |head, _| {
        seen.lock().unwrap().push_str(head);
        refusal(
            "403 Forbidden",
            &format!("<Error><Code>Denied</Code><Message>No.</Message><Request>{head}</Request></Error>"),
        )
    });
    let account = serde_json::json!({
        "gcs_base_url": store, "disable_oauth": true, "client_email": "", "private_key_id": "", "private_key": SECRET,
    });
    let (account, signature) = (account.to_string(), format!("sv=1&sig={SECRET}"));
    let environment = [
        ("AWS_ENDPOINT", &*store),
        ("AWS_SESSION_TOKEN", SECRET),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", &account),
        ("GOOGLE_ALLOW_HTTP", "true"),
        ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
        ("AZURE_STORAGE_SAS_KEY", &signature),
        ("AZURE_STORAGE_ENDPOINT", &store),
        ("AZURE_ALLOW_HTTP", "true"),
    ];
    for (url, sent) in [("s3://one/in", SECRET), ("gs://two/in", "GET /two?"), ("az://three/in", &signature[5..])] {
        let mut command = kills::child(url);
        command.envs(environment);
        let (status, errors) = Process::start(command).finish();
        assert!(!status.success() && errors.contains(&format!("cannot read {url}")), "{errors}");
        assert!(errors.contains("Denied: No.") && !errors.contains(SECRET), "{errors}");
        let requests = std::mem::take(&mut *requests.lock().unwrap());
        assert!(requests.contains(sent), "{requests}");
    }
}
