//! The user's settings for a connection, and the clients that are made from them. No error or `Debug` shows a secret.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use dataflow_core::Cause;
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;

use super::events::{Connection, Events};
use super::oauth::TokenProvider;
use super::topics::Topics;

/// Short, since a broker that does not answer at the start is usually a wrong address.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a broker to restart, or for its partitions to find new leaders.
pub(super) const OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The bounds of one request's time. The upper one is the default of Java's clients.
const REQUEST_TIMEOUTS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

/// Properties on which our guarantees rest, each with what to do instead of changing it.
const RESERVED: &[(&str, &str)] = &[
    ("bootstrap.servers", "give the brokers as the first argument"),
    ("group.id", "use `.group(id)` on a source"),
    ("auto.offset.reset", "use `.start(..)`, which skips no records unnoticed"),
    ("enable.auto.commit", "`.group(id)` commits offsets once their records have been published"),
    ("enable.auto.offset.store", "`.group(id)` commits offsets once their records have been published"),
    ("enable.partition.eof", "use `.until_end()` to stop at the end"),
    ("delivery.report.only.error", "the sink needs every delivery report"),
    ("transactional.id", "the sink of a job with checkpoints names its own, after `.transaction_prefix(..)`"),
];

/// Properties that we set only for tuning. One that conflicts with a property of the user's is left to librdkafka.
const TUNING: &[&str] =
    &["fetch.max.bytes", "linger.ms", "reconnect.backoff.max.ms", "session.timeout.ms", "socket.timeout.ms"];

/// Other names for properties that we set or read. librdkafka would take both names, in no fixed order.
const ALIASES: &[(&str, &str)] = &[
    ("metadata.broker.list", "bootstrap.servers"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("compression.codec", "compression.type"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
];

/// A property with one of these in its name holds a secret.
const SECRET_WORDS: &[&str] = &["pass", "secret", "token", "key", "pem", "config", "username"];

/// The methods that a source and a sink have alike. Each keeps its [`Settings`] in `request.settings`.
macro_rules! setters {
    () => {
        /// Sets a librdkafka property, such as `security.protocol`, `sasl.password` or `compression.type`.
        pub fn set(mut self, property: impl Into<String>, value: impl Into<String>) -> Self {
            self.request.settings.set(property.into(), value.into());
            self
        }

        /// Logs in by OAUTHBEARER, with the [`Token`](crate::kafka::Token) that `fetch` returns. `fetch` runs on a thread
        /// of its own, first when the job starts and then whenever half of the last token's lifetime has passed.
        /// The connections use TLS unless `security.protocol` is set.
        pub fn oauth_token(
            mut self,
            fetch: impl Fn() -> Result<$crate::kafka::Token, dataflow_core::Cause> + Send + Sync + 'static,
        ) -> Self {
            self.request.settings.tokens = Some($crate::kafka::oauth::TokenProvider::new(fetch).into());
            self
        }

        /// How long the brokers may make no progress before the job fails. The default is 10 s at the start, and 60 s
        /// after that.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.request.settings.set_timeout(timeout);
            self
        }
    };
}
pub(super) use setters;

#[derive(Clone)]
pub(super) struct Settings {
    brokers: String,
    pub topics: Topics,
    properties: BTreeMap<String, String>,
    timeout: Option<Duration>,
    pub tokens: Option<Arc<TokenProvider>>,
}

impl Settings {
    pub fn new(brokers: String, topics: Topics) -> Self {
        Self { brokers, topics, properties: BTreeMap::new(), timeout: None, tokens: None }
    }

    /// The topic of a sink, which has only one.
    pub fn topic(&self) -> &str {
        self.topics.only().unwrap_or_default()
    }

    /// How an error names one of the topics.
    pub fn describe(&self, topic: &str) -> String {
        format!("{} at {}", Topics::named([topic]), self.shown_brokers())
    }

    pub fn set(&mut self, property: String, value: String) {
        let alias = ALIASES.iter().find(|(alias, _)| *alias == property);
        self.properties.insert(alias.map_or(property, |(_, name)| (*name).to_owned()), value);
    }

    /// What the user set a property to.
    pub fn get(&self, property: &str) -> Option<&str> {
        self.properties.get(property).map(String::as_str)
    }

    /// What the user set a numeric property to. librdkafka refuses a value that is no number.
    pub fn number(&self, property: &str) -> Option<u64> {
        self.get(property)?.trim().parse().ok()
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        // librdkafka counts milliseconds in an `int`, and reads 0 as for ever.
        self.timeout = Some(timeout.clamp(Duration::from_millis(100), Duration::from_millis(i32::MAX as u64)));
    }

    /// How long to wait for an answer while the job starts.
    pub fn start_timeout(&self) -> Duration {
        self.timeout.unwrap_or(START_TIMEOUT)
    }

    /// How long to wait for an answer once it runs.
    pub fn outage_timeout(&self) -> Duration {
        self.timeout.unwrap_or(OUTAGE_TIMEOUT)
    }

    /// How long one request may take. It is a part of the outage timeout, so that a request which went to a silent
    /// broker can be repeated at the next leader.
    pub fn request_timeout(&self) -> Duration {
        (self.outage_timeout() / 6).clamp(REQUEST_TIMEOUTS.0, REQUEST_TIMEOUTS.1)
    }

    /// Makes a client, which connects in the background. The user's properties replace those in `ours`.
    pub fn client<T>(&self, ours: &[(&str, &str)]) -> Result<Arc<T>, Cause>
    where
        T: Connection + FromClientConfigAndContext<Events>,
    {
        let mut config = self.config(ours)?;
        let client = loop {
            let reason = match config.create_with_context(Events::default()) {
                Ok(client) => break Arc::new(client),
                // This error would print the value, which may be a secret under a misspelt name.
                Err(KafkaError::ClientConfig(_, reason, property, _)) => {
                    let reason = self.without_secrets(&reason);
                    return Err(format!("cannot set the Kafka property `{property}`: {reason}").into());
                }
                Err(error) => error.to_string(),
            };
            // librdkafka names the properties that conflict.
            let is_ours = |property: &str| config.get(property).is_some() && self.get(property).is_none();
            match TUNING.iter().find(|property| is_ours(property) && reason.contains(&format!("`{property}`"))) {
                Some(property) => _ = config.remove(property),
                None => return Err(format!("cannot make a Kafka client: {}", self.without_secrets(&reason)).into()),
            }
        };
        if let Some(tokens) = self.tokens.clone() {
            tokens.supply(&client)?;
        }
        Ok(client)
    }

    fn config(&self, ours: &[(&str, &str)]) -> Result<ClientConfig, Cause> {
        self.check()?;
        let mut config = ClientConfig::new();
        if config.log_level as i32 <= RDKafkaLogLevel::Error as i32 {
            // `Events` needs the warnings, even if the program logs none.
            config.set_log_level(RDKafkaLogLevel::Warning);
        }
        config.set("bootstrap.servers", &self.brokers).set("client.id", "dataflow");
        // A misspelt topic is a mistake to report, and a broker that is back should be found well within the timeout.
        config.set("allow.auto.create.topics", "false").set("reconnect.backoff.max.ms", "1000");
        let request_timeout = self.request_timeout().as_millis().to_string();
        config.set("socket.timeout.ms", &request_timeout).set("socket.connection.setup.timeout.ms", &request_timeout);
        if self.tokens.is_some() {
            config.set("security.protocol", "SASL_SSL").set("sasl.mechanism", "OAUTHBEARER");
        }
        for (property, value) in ours {
            config.set(*property, *value);
        }
        for (property, value) in &self.properties {
            let reserved = RESERVED.iter().find(|(name, _)| name == property);
            if let Some((_, remedy)) = reserved.filter(|_| config.get(property) != Some(value)) {
                return Err(format!("the Kafka property `{property}` cannot be set: {remedy}").into());
            }
            config.set(property, value);
        }
        let is_sasl = config.get("security.protocol").is_some_and(|name| name.to_lowercase().starts_with("sasl"));
        match (is_sasl && config.get("sasl.mechanism") == Some("OAUTHBEARER"), &self.tokens) {
            (true, None) => Err("logging in to Kafka by OAUTHBEARER needs `.oauth_token(..)`".into()),
            (false, Some(_)) => Err("`.oauth_token(..)` needs the mechanism OAUTHBEARER, over SASL".into()),
            _ => Ok(config),
        }
    }

    /// These settings with one property replaced, whatever the user set it to.
    pub fn with(&self, property: &str, value: &str) -> Self {
        let mut settings = self.clone();
        settings.set(property.to_owned(), value.to_owned());
        settings
    }

    fn check(&self) -> Result<(), Cause> {
        if self.brokers.trim().is_empty() {
            return Err("no Kafka broker is named: give `host:port`, or several with commas between them".into());
        }
        if self.brokers.contains('@') {
            return Err("a Kafka address takes no credentials: set `sasl.username` and `sasl.password`".into());
        }
        self.topics.check()
    }

    /// Makes a message from librdkafka or a broker fit to show. They quote parts of values, so this goes word by word.
    pub fn without_secrets(&self, text: &str) -> String {
        let secrets = self.properties.iter().filter(|(name, _)| SECRET_WORDS.iter().any(|word| name.contains(word)));
        let mut words: Vec<&str> = secrets.flat_map(|(_, value)| value.split_whitespace()).collect();
        // A password may contain the user's name.
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        words.into_iter().fold(text.to_owned(), |text, word| text.replace(word, "[hidden]"))
    }

    fn shown_brokers(&self) -> &str {
        if self.brokers.contains('@') { "[hidden]" } else { &self.brokers }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.topics, self.shown_brokers())
    }
}

/// Shows no property's value, since a secret may stand under any name.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("brokers", &self.shown_brokers())
            .field("topics", &self.topics.label())
            .field("properties", &self.properties.keys())
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
