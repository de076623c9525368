//! The manual: the pages of `docs/`, whose examples run as tests.
//!
//! # In the source only
//!
//! rustdoc cannot carry pictures, so these are in the package's source: `docs/performance.md`, with the figures and how
//! to reproduce them; `docs/dashboard.png`; and `docs/architecture.md`.

/// A page defines its links to others at its foot, as files. Of two definitions the first counts, so those in
/// `manual_links.md` make them lead to these modules, and make a picture an empty one.
macro_rules! pages {
    ($($(#[$condition:meta])* $page:ident,)*) => {$(
        $(#[$condition])*
        #[cfg_attr(not(doctest), doc = include_str!("manual_links.md"))]
        #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
        pub mod $page {}
    )*};
}

pages! {
    tutorial,
    language,
    operators,
    borrowing,
    reuse,
    settings,
    loops,
    extending,
    running,
    errors,
    flink,
    time,
    joins,
    patterns,
    #[cfg(any(feature = "tokio", not(doctest)))]
    async_calls,
    #[cfg(any(feature = "tokio", not(doctest)))]
    with_tokio,
    connectors,
    files,
    csv,
    #[cfg(any(feature = "parquet", not(doctest)))]
    parquet,
    partitions,
    file_recovery,
    object_storage,
    #[cfg(any(feature = "kafka", not(doctest)))]
    kafka,
    #[cfg(any(feature = "kafka", not(doctest)))]
    kafka_delivery,
    kafka_speed,
    #[cfg(any(feature = "postgres", not(doctest)))]
    postgres,
    transactional,
    #[cfg(any(all(feature = "avro", feature = "kafka"), not(doctest)))]
    schemas,
    checkpoints,
    large_state,
    savepoints,
    cluster,
    service,
    own_metrics,
    deployment,
    testing,
    operating,
}

/// Expansions suit a crate of the edition before this one's. Only a doctest can be given an edition of its own.
#[cfg(doctest)]
#[doc = concat!(
    "```edition2021\n#![deny(warnings)]\n",
    include_str!("../tests/expansion/jobs.rs"),
    "fn main() { check_all() }\n```",
)]
mod earlier_edition {}
