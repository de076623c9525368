//! Paths that are URLs, and that must not be taken for files. None of these gets as far as a request.

use dataflow::prelude::*;

/// The errors of a source, a sink and a rolling sink.
fn refusals(url: &str) -> [String; 3] {
    let jobs = [
        dataflow! { read_lines(url) -> discard(); },
        dataflow! { range(0..1) -> write_lines(url); },
        dataflow! { range(0..1) -> write_lines(url).rolling(secs(1)); },
    ];
    let refusals = jobs.map(|job| job.run().map(drop).unwrap_err().to_string());
    assert!(!std::path::Path::new(url.split('/').next().unwrap()).exists());
    refusals
}

#[cfg(not(feature = "object-store"))]
#[test]
fn a_bucket_needs_the_feature() {
    for url in ["s3://bucket/out", "gs://bucket/out", "az://bucket/out"] {
        refusals(url).iter().for_each(|told| assert!(told.contains(url) && told.contains("`object-store`"), "{told}"));
    }
}

#[test]
fn other_urls_are_refused_without_their_secrets() {
    let cases = [
        ("hdfs://host/out", "only URLs that start with `s3://`"),
        ("s3:///out", "the name of a bucket"),
        ("s3://bucket/a/../out", "a key cannot have"),
        ("s3://user:SECRET@bucket/out", "in the environment"),
        ("s3://user:SE/SECRET@bucket/out", "in the environment"),
        ("az://bucket/out?sv=1&sig=SECRET", "in the environment"),
        ("https://host/out?token=SECRET", "in the environment"),
    ];
    for (url, phrase) in cases {
        refusals(url).iter().for_each(|told| assert!(told.contains(phrase) && !told.contains("SECRET"), "{told}"));
    }
}
