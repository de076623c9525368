//! What the server has at all times: the health checks, and the site of the job's latest attempt once there is one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use dataflow_core::sync::lock;
use dataflow_runtime::metrics::{Monitor, Status};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::{Method, Request, Response, StatusCode};

use crate::routes::{Site, TEXT, respond};

const STARTING: &str = "starting";

#[derive(Debug, Default)]
pub struct Front(Mutex<Option<Attempt>>);

#[derive(Clone)]
struct Attempt {
    job: Monitor,
    site: Arc<Site>,
}

impl std::fmt::Debug for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.job.fmt(f)
    }
}

impl Front {
    pub fn show(&self, job: Monitor, site: Arc<Site>) {
        *lock(&self.0) = Some(Attempt { job, site });
    }

    /// See [`Site::time_to_show_end`].
    pub fn time_to_show_end(&self) -> Duration {
        lock(&self.0).as_ref().map_or(Duration::ZERO, |attempt| attempt.site.time_to_show_end())
    }

    /// The health checks give away one word, so they answer to any `Host`, as a probe through a proxy needs.
    pub fn answer<B>(&self, request: &Request<B>) -> Response<Full<Bytes>> {
        let attempt = lock(&self.0).clone();
        let job = attempt.as_ref().map(|attempt| &attempt.job);
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let is_well = match (request.uri().path(), &attempt) {
            ("/healthz", _) if reads => !job.is_some_and(|job| matches!(job.status(), Status::Failed(_))),
            ("/readyz", _) if reads => job.is_some_and(Monitor::is_ready),
            (_, Some(attempt)) => return attempt.site.answer(request),
            (_, None) => false,
        };
        let code = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        respond(code, TEXT, format!("{}\n", job.map_or(STARTING, word)))
    }
}

fn word(job: &Monitor) -> &'static str {
    match job.status() {
        Status::Running if !job.is_ready() => STARTING,
        status => status.word(),
    }
}
