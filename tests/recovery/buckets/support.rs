//! A folder in the server's bucket, as `curl` sees it.

use std::env;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::Scratch;

/// The server's address. No test may run without it and the keys, or the client would look for a cloud.
pub fn endpoint() -> String {
    let endpoint = env::var("AWS_ENDPOINT").unwrap_or_default();
    let has_keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].iter().all(|name| env::var_os(name).is_some());
    assert!(has_keys && endpoint.starts_with("http://127.0.0.1:"), "run this by `tests/recovery/buckets/server`");
    endpoint
}

#[derive(Clone)]
pub struct Remote(String);

impl Remote {
    pub fn new() -> Self {
        Self::named(&format!("{:016x}", fastrand::u64(..)))
    }

    pub fn named(name: &str) -> Self {
        endpoint();
        Self(name.to_owned())
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn url(&self, name: &str) -> String {
        format!("s3://test/{}/{name}", self.0)
    }

    fn key(&self, name: &str) -> String {
        format!("/{}/{}", self.0, escape(name).replace("%2F", "/"))
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        request("PUT", &self.key(name), bytes.as_ref());
    }

    /// Compresses as the name asks.
    pub fn put_text(&self, name: &str, text: &str) {
        self.put(name, std::fs::read(Scratch::new().file(name, text)).unwrap());
    }

    pub fn delete(&self, name: &str) {
        request("DELETE", &self.key(name), b"");
    }

    pub fn get(&self, name: &str) -> Vec<u8> {
        request("GET", &self.key(name), b"")
    }

    /// The names that start with `start`, in order.
    pub fn list(&self, start: &str) -> Vec<String> {
        let query = format!("?list-type=2&prefix={}", escape(&format!("{}/{start}", self.0)));
        let xml = String::from_utf8(request("GET", &query, b"")).unwrap();
        assert!(xml.contains("<IsTruncated>false"));
        xml.split("<Key>").skip(1).map(|rest| rest[self.0.len() + 1..rest.find('<').unwrap()].to_owned()).collect()
    }

    /// A local copy of the objects whose names start with `start`, without the hidden pieces.
    pub fn download(&self, start: &str) -> Scratch {
        let scratch = Scratch::new();
        for name in self.list(start).iter().filter(|name| !name.contains("partial/")) {
            std::fs::create_dir_all(scratch.join(name).parent().unwrap()).unwrap();
            std::fs::write(scratch.join(name), self.get(name)).unwrap();
        }
        scratch
    }

    /// Aborts the unfinished multipart uploads of an object, as a lifecycle rule would. Says how many there were.
    pub fn abort_uploads(&self, name: &str) -> usize {
        let query = format!("?prefix={}&uploads=", escape(&format!("{}/{name}", self.0)));
        let xml = String::from_utf8(request("GET", &query, b"")).unwrap();
        let ids = xml.split("<UploadId>").skip(1).map(|rest| &rest[..rest.find('<').unwrap()]);
        ids.map(|id| request("DELETE", &format!("{}?uploadId={}", self.key(name), escape(id)), b"")).count()
    }

    /// The pieces that sinks have left.
    pub fn pieces(&self) -> Vec<String> {
        self.list("").into_iter().filter(|name| name.contains("partial/") && !name.ends_with("/owner")).collect()
    }
}

fn escape(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    text.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}

fn request(method: &str, target: &str, body: &[u8]) -> Vec<u8> {
    let user = format!("{}:{}", env::var("AWS_ACCESS_KEY_ID").unwrap(), env::var("AWS_SECRET_ACCESS_KEY").unwrap());
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail-with-body", "--max-time", "200", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
    curl.args(["--user", &user, "--request", method, "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    if method == "PUT" {
        curl.args(["--data-binary", "@-"]);
    }
    let curl = curl.arg(format!("{}/test{target}", endpoint())).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut curl = curl.spawn().unwrap();
    curl.stdin.take().unwrap().write_all(body).unwrap();
    let output = curl.wait_with_output().unwrap();
    assert!(output.status.success(), "{method} {target}: {}", String::from_utf8_lossy(&output.stdout));
    output.stdout
}
