//! Logging in over TLS, and keeping secrets out of errors and plans.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use base64::prelude::*;
use dataflow::Cause;
use dataflow::prelude::*;

use crate::apache::{self, PASSWORD as SECRET};
use crate::broker::{Broker, Topic, fresh_name};
use crate::support::*;

/// A source and a sink for `topic` that connect over TLS.
fn over_tls(topic: &Topic, properties: &[(&str, String)]) -> (kafka::TopicSource, kafka::TopicSink) {
    let brokers = apache::variable("KAFKA_TLS_BROKERS");
    let source = kafka::source(&brokers, &topic.name).group(fresh_name()).timeout(Duration::MAX);
    let ends = (source, kafka::sink(&brokers, &topic.name).timeout(Duration::MAX));
    properties.iter().fold(ends, |(source, sink), (name, value)| (source.set(*name, value), sink.set(*name, value)))
}

fn errors((source, sink): (kafka::TopicSource, kafka::TopicSink)) -> [String; 2] {
    [read_all(source, 1).unwrap_err().to_string(), failure(dataflow! { elements(["record"]) -> sink; })]
}

#[test]
fn a_job_logs_in_by_scram_over_tls_and_a_wrong_password_or_certificate_is_reported() {
    let broker = Broker::real();
    let (topic, folder) = (broker.topic(3), Folder::new());
    let (source, sink) = over_tls(&topic, &apache::scram_login(SECRET));
    Running::with(dataflow! { #![checkpointed] range(0..100_i64) -> sink.json(); }, folder.often(2)).join().unwrap();
    assert!(sorted(read_all(source.json::<i64>().until_end(), 2).unwrap()).into_iter().eq(0..100));

    for error in errors(over_tls(&topic, &apache::scram_login("wrong-swordfish"))) {
        assert_says(&error, &["SASL authentication"]);
        assert!(!error.contains("swordfish"), "{error}");
    }
    with_enough_time(SHORT, |timeout| {
        // The first property is the one that trusts the brokers' certificate.
        let (source, _) = over_tls(&topic, &apache::scram_login(SECRET)[1..]);
        says(read_all(source.timeout(timeout), 1).unwrap_err().to_string(), &["certificate verify failed"])
    });
}

/// An unsigned token, which the test's brokers accept. They end its connections when it expires.
fn token(lifetime: Duration) -> kafka::Token {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let claims = format!(r#"{{"sub":"bob","iat":{},"exp":{}}}"#, now.as_secs() - 1, (now + lifetime).as_secs_f64());
    let [header, claims] = [r#"{"alg":"none"}"#, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    kafka::Token::new(format!("{header}.{claims}."), lifetime).extension("logicalCluster", "test")
}

#[test]
fn an_idle_job_outlives_its_oauth_tokens_and_one_failure_to_fetch_the_next() {
    with_enough_time(SHORT, |lifetime| {
        let broker = Broker::real();
        let (input, output, folder) = (broker.topic(3), broker.topic(3), Folder::new());
        let (counts, failing) = ([(); 2].map(|()| Arc::new(AtomicU32::new(0))), Seen::new());
        let fetch = |count: &Arc<AtomicU32>| {
            let (count, failing) = (Arc::clone(count), failing.clone());
            move || -> Result<_, Cause> {
                count.fetch_add(1, Ordering::SeqCst);
                if failing.take().is_empty() { Ok(token(lifetime)) } else { Err("the token service is down".into()) }
            }
        };
        let trust = &apache::scram_login(SECRET)[..1];
        let (source, seen) = (over_tls(&input, trust).0.oauth_token(fetch(&counts[0])).text(), Seen::new());
        let (sink, out) = (over_tls(&output, trust).1.oauth_token(fetch(&counts[1])), seen.clone());
        let job =
            dataflow! { #![checkpointed] #[name("in")] source -> inspect(|_| out.push(())) -> #[name("out")] sink; };
        let job = Running::with(job, folder.seldom(2));
        input.write(0, 0..10);
        let job = job.until("the first records have come", || seen.count() == 10)?;
        failing.push(());
        let fetched = || counts.each_ref().map(|count| count.load(Ordering::SeqCst));
        let before = fetched();
        let job =
            job.until("the tokens have expired", || fetched().iter().zip(before).all(|(now, then)| *now > then + 4))?;
        (0..3).for_each(|partition| input.write(partition, [10 + partition]));
        job.until("the last records have come", || seen.count() == 13)?.stop();
        assert!(output.numbers().into_iter().eq(0..13));
        Ok(())
    });
}

#[test]
fn a_token_that_cannot_be_fetched_or_is_refused_fails_the_job_with_the_cause() {
    type Fetch = fn() -> Result<kafka::Token, Cause>;
    let broker = Broker::real();
    let (topic, trust) = (broker.topic(1), &apache::scram_login(SECRET)[..1]);
    let mistakes: [(Fetch, &str); 5] = [
        (|| Err("the token service is down".into()), "the token service is down"),
        (|| panic!("on purpose"), "panicked"),
        (|| Ok(kafka::Token::new(SECRET, DEADLINE)), "SASL authentication"),
        (|| Ok(kafka::Token::new(SECRET, Duration::ZERO)), "unexpired"),
        (|| Ok(token(DEADLINE).extension("no spaces", "")), "extension"),
    ];
    for (fetch, phrase) in mistakes {
        let (source, sink) = over_tls(&topic, trust);
        for error in errors((source.oauth_token(fetch), sink.oauth_token(fetch))) {
            assert_says(&error, &[phrase]);
            assert!(!error.contains("swordfish"), "{error}");
        }
    }
    let without = [("security.protocol", "SASL_SSL".to_owned()), ("sasl.mechanisms", "OAUTHBEARER".to_owned())];
    errors(over_tls(&topic, &without)).iter().for_each(|error| assert_says(error, &["needs `.oauth_token(..)`"]));
    assert!(!format!("{:?}", kafka::Token::new(SECRET, DEADLINE)).contains("swordfish"));
}

#[test]
fn no_secret_shows_in_debug_a_plan_or_an_error() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    let jaas = format!("PlainLoginModule required password=\"{SECRET}\";");
    let token = format!("principal=alice {SECRET}");
    let oauth = [("sasl.mechanism", "OAUTHBEARER"), ("enable.sasl.oauthbearer.unsecure.jwt", "true")];
    let mistakes: [&[(&str, &str)]; 5] = [
        &[("sasl.pasword", SECRET)],
        &[("sasl.jaas.config", &jaas)],
        &[("sasl.password", &format!("{SECRET}\0"))],
        &[("security.protocol", "SSL"), ("ssl.key.pem", SECRET), ("ssl.key.password", SECRET)],
        &[("security.protocol", "SASL_PLAINTEXT"), oauth[0], oauth[1], ("sasl.oauthbearer.config", &token)],
    ];
    let mut ends: Vec<_> = mistakes
        .iter()
        .map(|properties| {
            let ends = (topic.source().timeout(SHORT), topic.sink().timeout(SHORT));
            properties
                .iter()
                .fold(ends, |(source, sink), &(name, value)| (source.set(name, value), sink.set(name, value)))
        })
        .collect();
    let address = format!("alice:{SECRET}@{}", broker.address);
    ends.push((kafka::source(&address, "t"), kafka::sink(&address, "t")));

    for (source, sink) in ends {
        let mut shown = format!("{source:?} {sink:#?}");
        for job in [dataflow! { source -> discard(); }, dataflow! { elements(["record"]) -> sink; }] {
            shown += &format!("{} {}", job.plan(), job.plan().to_json());
            let error = run(job, 1).unwrap_err();
            shown += &format!("{error} {:?}", error.cause());
        }
        assert!(!shown.contains("swordfish"), "{shown}");
    }
}
