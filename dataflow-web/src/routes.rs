//! From a request to its answer.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use dataflow_core::sync::lock;
use dataflow_runtime::metrics::{Monitor, Status};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS};
use hyper::{Method, Request, Response, StatusCode};

use crate::history::History;
use crate::{address, api, prometheus};

pub const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The page may load nothing but its own files, so even a name that passed for markup could not run.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// The page polls every second, so one that is open polls again within this time.
const NEXT_POLL: Duration = Duration::from_secs(2);

macro_rules! page {
    ($($name:literal: $content_type:expr,)*) => {
        &[$((concat!("/", $name), $content_type, include_str!(concat!("../page/", $name)))),*]
    };
}

/// Each file's path, type and content.
const PAGE: &[(&str, &str, &str)] = page! {
    "index.html": "text/html; charset=utf-8",
    "style.css": "text/css; charset=utf-8",
    "icon.svg": "image/svg+xml",
    "main.js": SCRIPT,
    "chart.js": SCRIPT,
    "dom.js": SCRIPT,
    "format.js": SCRIPT,
    "graph.js": SCRIPT,
    "job.js": SCRIPT,
    "layout.js": SCRIPT,
    "panels.js": SCRIPT,
    "viewport.js": SCRIPT,
};

pub struct Site {
    job: Monitor,
    history: Mutex<History>,
    is_loopback: bool,
    /// When the page last polled a job that had not ended.
    polled_at: Mutex<Option<Instant>>,
}

impl Site {
    pub fn new(job: Monitor, is_loopback: bool) -> Self {
        Self { history: Mutex::new(History::new(job.snapshot())), job, is_loopback, polled_at: Mutex::default() }
    }

    /// Adds the present to the history.
    pub fn record(&self) -> Status {
        let snapshot = self.job.snapshot();
        let status = snapshot.status.clone();
        self.history().record(snapshot);
        status
    }

    /// How much longer to serve, so that an open page can tell a job that has ended from one that has died.
    pub fn time_to_show_end(&self) -> Duration {
        let polled_at = lock(&self.polled_at).filter(|_| self.job.snapshot().status.has_ended());
        polled_at.map_or(Duration::ZERO, |at| NEXT_POLL.saturating_sub(at.elapsed()))
    }

    pub fn answer<B>(&self, request: &Request<B>) -> Response<Full<Bytes>> {
        let host = request.headers().get(HOST);
        if self.is_loopback && !host.is_some_and(|host| address::is_loopback_name(host.as_bytes())) {
            tracing::warn!(target: "dataflow::web", ?host, "refused a request for a host that is not this machine");
            return respond(StatusCode::FORBIDDEN, TEXT, "this dashboard answers only to localhost\n");
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return respond(StatusCode::METHOD_NOT_ALLOWED, TEXT, "this dashboard is read-only\n");
        }
        if request.uri().query() == Some("page") && !self.job.snapshot().status.has_ended() {
            *lock(&self.polled_at) = Some(Instant::now());
        }
        match self.content(request.uri().path()) {
            Some((content_type, body)) => respond(StatusCode::OK, content_type, body),
            None => respond(StatusCode::NOT_FOUND, TEXT, "not found\n"),
        }
    }

    fn content(&self, path: &str) -> Option<(&'static str, Bytes)> {
        let (content_type, body) = match path {
            "/" => return self.content("/index.html"),
            "/metrics" => (METRICS, prometheus::render(&self.job.snapshot())),
            "/api/job" => {
                let (now, history) = (self.job.snapshot(), self.history());
                (JSON, api::job(history.period(&now), self.is_loopback).to_string())
            }
            "/api/history" => (JSON, api::history(&self.history_to_end().of_job()).to_string()),
            _ => match path.strip_prefix("/api/history/") {
                Some(id) => (JSON, api::history(&self.history_to_end().of_operator(id.parse().ok()?)?).to_string()),
                None => {
                    let &(_, content_type, content) = PAGE.iter().find(|&&(name, ..)| name == path)?;
                    return Some((content_type, content.into()));
                }
            },
        };
        Some((content_type, body.into()))
    }

    /// The history, with the job's last moment if it has just ended.
    fn history_to_end(&self) -> MutexGuard<'_, History> {
        let (now, mut history) = (self.job.snapshot(), self.history());
        if now.status.has_ended() {
            history.record(now);
        }
        history
    }

    fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }
}

pub fn respond(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    Response::builder()
        .status(status)
        .header(ALLOW, "GET, HEAD")
        .header(CACHE_CONTROL, "no-store")
        .header(CONTENT_SECURITY_POLICY, POLICY)
        .header(CONTENT_TYPE, content_type)
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .body(Full::new(body.into()))
        .expect("the headers are valid")
}
