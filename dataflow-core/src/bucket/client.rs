//! A [`Store`] on the crate `object_store`, which signs requests, follows paged listings, backs off when it is throttled,
//! and goes on with a download that was cut.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    BackoffConfig, Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion,
};
use tokio::runtime::{Builder, Runtime};

use super::completion::{ConditionalConnector, with_condition};
use super::{Condition, Entry, Pending, Store, Version, unmet_condition};

/// The most threads that sign, encrypt and send requests.
const THREADS: usize = 4;

/// How long a request is tried again. The crate's own ten tries can be over in two seconds.
const PATIENCE: Duration = Duration::from_secs(60);

/// Takes its credentials and its endpoint from the environment.
pub(super) fn connect(scheme: &str, bucket: &str) -> io::Result<Arc<dyn Store>> {
    // The HTTP client uses the process's provider. One that the program has installed stays.
    #[allow(deprecated, reason = "`ring` has no post-quantum key exchange, but needs no more than a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(10), base: 3.0 };
    let retry = RetryConfig { backoff, max_retries: 100, retry_timeout: PATIENCE };
    let store: Result<Arc<dyn Backend>, Error> = match scheme {
        "s3" => AmazonS3Builder::from_env()
            .with_http_connector(ConditionalConnector)
            .with_bucket_name(bucket)
            .with_retry(retry)
            .build()
            .map(|store| Arc::new(store) as _),
        "gs" => GoogleCloudStorageBuilder::from_env()
            .with_bucket_name(bucket)
            .with_retry(retry)
            .build()
            .map(|store| Arc::new(store) as _),
        _ => MicrosoftAzureBuilder::from_env()
            .with_container_name(bucket)
            .with_retry(retry)
            .build()
            .map(|store| Arc::new(store) as _),
    };
    Ok(Arc::new(Client(store.map_err(explain)?)))
}

/// Runs a request on threads of our own, so that the caller may be inside any other runtime, or none.
fn start<T: Send + 'static>(request: impl Future<Output = Result<T, Error>> + Send + 'static) -> Pending<T> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(THREADS);
        Builder::new_multi_thread().worker_threads(threads).thread_name("dataflow-bucket").enable_all().build()
    });
    let (answer, answered) = mpsc::sync_channel(1);
    match runtime {
        Ok(runtime) => _ = runtime.spawn(async move { answer.send(request.await.map_err(explain)).ok() }),
        Err(error) => _ = answer.send(Err(io::Error::other(format!("cannot start its threads: {error}")))),
    }
    Box::new(move || answered.recv().unwrap_or_else(|_| Err(io::Error::other("the store's client panicked"))))
}

trait Backend: ObjectStore + MultipartStore {}

impl<S: ObjectStore + MultipartStore> Backend for S {}

struct Client(Arc<dyn Backend>);

impl Client {
    fn start<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send>(
        &self,
        key: &str,
        request: impl FnOnce(Arc<dyn Backend>, Path) -> F + Send + 'static,
    ) -> Pending<T> {
        let (store, path) = (Arc::clone(&self.0), Path::parse(key));
        start(async move { request(store, path?).await })
    }
}

fn entry(meta: ObjectMeta) -> Entry {
    (meta.location.into(), meta.size, Version { e_tag: meta.e_tag, generation: meta.version })
}

/// Lets a request and its caller share the bytes.
struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Store for Client {
    fn head(&self, key: &str) -> io::Result<Entry> {
        self.start(key, |store, path| async move { store.head(&path).await.map(entry) })()
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Entry>> {
        self.start(prefix, |store, path| store.list(Some(&path)).map_ok(entry).try_collect())()
    }

    fn get(&self, key: &str) -> io::Result<(Vec<u8>, Version)> {
        self.start(key, |store, path| async move {
            let found = store.get(&path).await?;
            let (_, _, version) = entry(found.meta.clone());
            Ok((found.bytes().await?.into(), version))
        })()
    }

    fn fetch(&self, key: &str, range: Range<u64>, version: &Version) -> Pending<Vec<u8>> {
        let options = GetOptions::new().with_range(Some(range)).with_if_match(version.e_tag.clone());
        let bytes = self
            .start(key, |store, path| async move { Ok(store.get_opts(&path, options).await?.bytes().await?.into()) });
        Box::new(|| {
            bytes().map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => io::Error::other("it was replaced before all of it had been read"),
                ErrorKind::NotFound => io::Error::other("it was removed before all of it had been read"),
                _ => error,
            })
        })
    }

    fn put(&self, key: &str, bytes: Arc<Vec<u8>>, condition: &Condition) -> Pending<Version> {
        let mode = match condition.clone() {
            Condition::None => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Is(Version { e_tag, generation }) => {
                PutMode::Update(UpdateVersion { e_tag, version: generation })
            }
        };
        self.start(key, |store, path| async move {
            let put = store.put_opts(&path, Bytes::from_owner(Shared(bytes)).into(), mode.into()).await?;
            Ok(Version { e_tag: put.e_tag, generation: put.version })
        })
    }

    fn delete(&self, keys: Vec<String>) -> io::Result<()> {
        self.start("", |store, _| async move {
            let mut deleted = store.delete_stream(stream::iter(keys).map(|key| Ok(Path::parse(key)?)).boxed());
            while let Some(outcome) = deleted.next().await {
                if !matches!(outcome, Err(Error::NotFound { .. })) {
                    outcome?;
                }
            }
            Ok(())
        })()
    }

    fn begin_upload(&self, key: &str) -> io::Result<String> {
        self.start(key, |store, path| async move { store.create_multipart(&path).await })()
    }

    fn put_part(&self, key: &str, id: &str, index: usize, bytes: Vec<u8>) -> Pending<String> {
        let id = id.to_owned();
        self.start(key, move |store, path| async move {
            Ok(store.put_part(&path, &id, index, bytes.into()).await?.content_id)
        })
    }

    fn complete_upload(&self, key: &str, id: &str, tags: Vec<String>, condition: &Condition) -> io::Result<()> {
        let (id, condition) = (id.to_owned(), condition.clone());
        let parts = tags.into_iter().map(|content_id| PartId { content_id }).collect();
        self.start(key, |store, path| async move {
            with_condition(condition, store.complete_multipart(&path, &id, parts)).await.map(drop)
        })()
    }

    fn abort_upload(&self, key: &str, id: &str) {
        let id = id.to_owned();
        self.start(key, |store, path| async move { store.abort_multipart(&path, &id).await })().ok();
    }
}

fn explain(error: Error) -> io::Error {
    let kind = match error {
        Error::AlreadyExists { .. } | Error::Precondition { .. } => return unmet_condition(),
        Error::NotFound { .. } => ErrorKind::NotFound,
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    // The innermost cause, such as a refused connection or a bad certificate, is not in the error's own text.
    let mut cause: &dyn std::error::Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    let (mut told, cause) = (error.to_string(), cause.to_string());
    if !told.contains(&cause) {
        told = format!("{told}: {cause}");
    }
    if cause == "URL scheme is not allowed" {
        told += "; for an endpoint without TLS, set `AWS_ALLOW_HTTP=true`, or the same with `GOOGLE_` or `AZURE_`";
    }
    io::Error::new(kind, without_secrets(&told))
}

/// A store that refuses a request may quote all of it, with its session token. Only the code and the message are kept.
fn without_secrets(told: &str) -> String {
    let element = |name: &str| {
        let (_, rest) = told.split_once(&format!("<{name}>"))?;
        rest.split(['<', '\n']).next()
    };
    let before = told.find("<?xml").or_else(|| told.find("<Error")).map_or(told, |start| &told[..start]);
    let words = before.split_whitespace().map(|word| match word.split_once("://") {
        // An endpoint may have a password, and a query a signature.
        Some((scheme, rest)) => {
            let rest = rest.split('?').next().unwrap_or_default();
            let host = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
            format!("{scheme}://{}", &rest[host..])
        }
        None => word.to_owned(),
    });
    let details = element("Code").map(|code| format!("{code}: {}", element("Message").unwrap_or_default()));
    words.chain(details).collect::<Vec<_>>().join(" ")
}
