//! The manual: the pages of `docs/`, whose examples run as tests.
//!
//! # In the source only
//!
//! rustdoc cannot carry pictures, so these are in the package's source: `docs/performance.md`, with the figures and how
//! to reproduce them; the pictures in `docs/`; and `docs/architecture.md`. In a clone, `book/build` makes a book that
//! has them all.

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
    recipe_top_n,
    recipe_sessions,
    recipe_enriching,
    recipe_fraud,
    #[cfg(any(feature = "parquet", not(doctest)))]
    recipe_log_to_parquet,
    #[cfg(any(all(feature = "kafka", feature = "postgres"), not(doctest)))]
    recipe_kafka_to_postgres,
    recipe_upgrading,
    language,
    operators,
    operator_examples,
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
    #[cfg(any(feature = "postgres", not(doctest)))]
    postgres,
    transactional,
    two_phase_sink,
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
