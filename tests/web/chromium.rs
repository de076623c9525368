//! Drives headless Chromium by its DevTools protocol, over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::DEADLINE;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --disable-dev-shm-usage \
                     --window-size=1366,900";

/// A browser with one tab.
pub struct Chromium {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    /// What the page has thrown, or failed to load.
    pub errors: Vec<Value>,
    _profile: TempDir,
}

impl Chromium {
    /// Starts the `chromium` that is on the `PATH`.
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        // A new folder belongs to this process's user. As root, Chromium does not start with its sandbox.
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        // Chromium reads commands from descriptor 3 and answers on 4.
        let mut process = Command::new("sh")
            .args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >/dev/null", "sh"])
            .args(FLAGS.split(' ').chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let ((sender, messages), output) = (mpsc::channel(), BufReader::new(process.stdout.take().unwrap()));
        let mut parsed = output.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
        thread::spawn(move || parsed.try_for_each(|message| sender.send(message)));
        let mut browser = Self { process, messages, session: None, calls: 0, errors: Vec::new(), _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut answer = self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        answer["result"]["value"].take()
    }

    /// The text of each element that `selector` finds.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let expression = format!("[...document.querySelectorAll({})].map(it => it.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&expression)).unwrap_or_default()
    }

    /// Waits until the [`texts`](Self::texts) of `selector` are as wanted, and gives them.
    pub fn wait_for(&mut self, selector: &str, is_wanted: impl Fn(&[String]) -> bool) -> Vec<String> {
        let start = Instant::now();
        loop {
            let texts = self.texts(selector);
            if is_wanted(&texts) {
                return texts;
            }
            assert!(
                start.elapsed() < DEADLINE && self.errors.is_empty(),
                "`{selector}` is {texts:?}; {:?}",
                self.errors
            );
            thread::sleep(Duration::from_millis(100));
        }
    }

    /// Clicks the middle of an element with the mouse.
    pub fn click(&mut self, selector: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        let middle = self.evaluate(&format!(
            "{{ const it = {element}; it.scrollIntoView({{ block: 'center' }}); const box = it.getBoundingClientRect();
                [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for event in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": event, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Presses a key, given by its name in a `KeyboardEvent`.
    pub fn press(&mut self, key: &str) {
        let codes = [("Tab", 9), ("Enter", 13), (" ", 32), ("ArrowLeft", 37), ("ArrowRight", 39), ("ArrowDown", 40)];
        let (_, code) = codes.into_iter().find(|&(name, _)| name == key).unwrap();
        let text = if key == " " { key } else { "" };
        for event in ["keyDown", "keyUp"] {
            let event = json!({ "type": event, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut command = json!({ "id": self.calls, "method": method, "params": parameters });
        self.session.iter().for_each(|session| command["sessionId"] = session.clone());
        // If Chromium has gone, the wait below says so.
        let _ = self.process.stdin.as_ref().unwrap().write_all(format!("{command}\0").as_bytes());
        loop {
            let mut message = self.messages.recv_timeout(DEADLINE).expect("`chromium` is on the PATH, and answers");
            if message["id"] == self.calls {
                return message["result"].take();
            }
            // The server may close an idle connection just as a poll sets out, and the page then polls again.
            let entry = &message["params"]["entry"];
            let is_lost_poll = entry["text"].as_str().is_some_and(|text| text.contains("net::ERR_"))
                && entry["url"].as_str().is_some_and(|url| url.contains("/api/"));
            if message["method"] == "Runtime.exceptionThrown" || (entry["level"] == "error" && !is_lost_poll) {
                self.errors.push(message);
            }
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
