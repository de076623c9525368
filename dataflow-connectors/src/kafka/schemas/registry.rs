//! A client for the HTTP interface of Confluent's schema registry.

use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use base64::Engine;
use dataflow_core::Cause;
use dataflow_core::error::describe;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{Request, StatusCode, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::tls;

const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(200);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Where a schema registry is, and how to log in to it. A URL as text stands for one without a login.
#[derive(Clone)]
pub struct Registry {
    url: String,
    /// The value of the header `Authorization`.
    login: Option<String>,
    roots: Option<String>,
    timeout: Duration,
    agent: OnceLock<Agent>,
}

/// The body of a refusal.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Refusal {
    #[cfg(feature = "avro")]
    pub error_code: u32,
    message: String,
    #[serde(skip)]
    status: StatusCode,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it answers {}", self.status)?;
        if self.message.is_empty() { Ok(()) } else { write!(f, ": {:.1000}", self.message) }
    }
}

impl std::error::Error for Refusal {}

impl Registry {
    /// The registry at `url`, such as `https://registry.example:8081`. With `https`, its certificate is verified.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), login: None, roots: None, timeout: TIMEOUT, agent: OnceLock::new() }
    }

    /// Logs in by HTTP's basic scheme, as with the key and the secret of a hosted registry.
    #[must_use]
    pub fn login(mut self, user: &str, password: &str) -> Self {
        let encoded = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
        self.login = Some(format!("Basic {encoded}"));
        self
    }

    /// Trusts the authorities in this PEM file, in place of the system's.
    #[must_use]
    pub fn roots(mut self, path: impl Into<String>) -> Self {
        self.roots = Some(path.into());
        self
    }

    /// How long to go on trying while it does not answer. The default is 30 s.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(Duration::from_secs(u32::MAX.into()));
        self
    }

    /// Gives the id of the schema for the values of `topic`. One that is not yet a version of that subject becomes one.
    pub(super) fn register(&self, topic: &str, kind: &str, schema: &str) -> Result<u32, Cause> {
        #[derive(Deserialize)]
        struct Registered {
            id: u32,
        }
        let (subject, body) = (format!("{topic}-value"), json!({ "schema": schema, "schemaType": kind }));
        // Looking first needs no right to write.
        let registered = match self.ask::<Registered>(&["subjects", &subject], Some(&body))? {
            Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
                self.ask(&["subjects", &subject, "versions"], Some(&body))?
            }
            found => found,
        };
        let failed = |refusal| describe(format_args!("cannot register the schema as `{subject}` at {self:?}"), refusal);
        Ok(registered.map_err(failed)?.id)
    }

    /// Fails if there is no registry, or if it refuses the login.
    #[cfg(feature = "avro")]
    pub(super) fn check(&self, topic: &str) -> Result<(), Cause> {
        match self.ask::<Value>(&["subjects", &format!("{topic}-value"), "versions"], None)? {
            // A topic's schemas may be under other subjects, and this one may then be missing or closed to us.
            Err(refusal)
                if refusal.status == StatusCode::UNAUTHORIZED
                    || refusal.error_code < 40_000 && refusal.status != StatusCode::FORBIDDEN =>
            {
                Err(self.explain(refusal))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn explain(&self, cause: impl Into<Cause>) -> Cause {
        describe(format_args!("cannot use {self:?}"), cause)
    }

    /// Posts `body`, or else gets the path. The outer error is for a registry that has given no answer.
    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<Result<T, Refusal>, Cause> {
        self.persist(path, body).map_err(|cause| self.explain(cause))
    }

    fn persist<T: DeserializeOwned>(&self, path: &[&str], body: Option<&Value>) -> Result<Result<T, Refusal>, Cause> {
        let (agent, url, began) = (self.agent()?, self.url_of(path)?, Instant::now());
        loop {
            let request = if body.is_some() { Request::post(&url) } else { Request::get(&url) };
            let mut request = request.header(header::CONTENT_TYPE, "application/vnd.schemaregistry.v1+json");
            if let Some(login) = &self.login {
                request = request.header(header::AUTHORIZATION, login);
            }
            let response = match body {
                Some(body) => agent.run(request.body(body.to_string())?),
                None => agent.run(request.body(())?),
            };
            let failure: Cause = match response.and_then(|mut it| Ok((it.status(), it.body_mut().read_to_vec()?))) {
                Ok((status, bytes)) if status.is_success() => {
                    return Ok(Ok(
                        serde_json::from_slice(&bytes).or(Err("its answer is not that of a schema registry"))?
                    ));
                }
                Ok((status, bytes)) => {
                    let refusal = Refusal { status, ..serde_json::from_slice(&bytes).unwrap_or_default() };
                    if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                        return Ok(Err(refusal));
                    }
                    refusal.into()
                }
                // TLS reports a certificate that it refuses as invalid data.
                Err(ureq::Error::Io(error)) if error.kind() != std::io::ErrorKind::InvalidData => error.into(),
                Err(error @ (ureq::Error::Timeout(_) | ureq::Error::ConnectionFailed | ureq::Error::HostNotFound)) => {
                    error.into()
                }
                Err(error) => return Err(error.into()),
            };
            if began.elapsed() + PAUSE >= self.timeout {
                return Err(describe(format_args!("gave up after trying for {:?}", self.timeout), failure));
            }
            thread::sleep(PAUSE);
        }
    }

    fn url_of(&self, path: &[&str]) -> Result<String, Cause> {
        if !self.is_valid() {
            return Err(
                "its URL must be `http://` or `https://`, a host and perhaps a path; give a password by `.login(..)`"
                    .into(),
            );
        }
        let segments = path.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, ESCAPED)));
        Ok(self.url.trim_end_matches('/').to_owned() + &segments.collect::<String>())
    }

    fn is_valid(&self) -> bool {
        let is_web = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        !self.url.contains(['@', '?', '#']) && self.url.parse().is_ok_and(is_web)
    }

    fn agent(&self) -> Result<&Agent, Cause> {
        if let Some(agent) = self.agent.get() {
            return Ok(agent);
        }
        let roots = if self.url.starts_with("http:") { Vec::new() } else { tls::roots(self.roots.as_deref())? };
        let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots));
        let config = Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(tls::provider()).build())
            .http_status_as_error(false)
            // The login goes to the host that the user has named, and to no other.
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(self.timeout / 2));
        Ok(self.agent.get_or_init(|| config.build().new_agent()))
    }
}

impl<S: AsRef<str>> From<S> for Registry {
    fn from(url: S) -> Self {
        Self::new(url.as_ref())
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An invalid URL may have a password in it.
        if self.is_valid() {
            write!(f, "the schema registry `{}`", self.url)
        } else {
            f.write_str("the schema registry")
        }
    }
}
