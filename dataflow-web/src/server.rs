//! The server's thread and its connections.

use std::convert::Infallible;
use std::future;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use dataflow_core::Cause;
use dataflow_runtime::metrics::Monitor;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::{runtime, time};

use crate::front::Front;
use crate::routes::Site;
use crate::{address, history};

/// Clients must not use up the file descriptors that the job needs. Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 128;
/// How long a connection may take to send a request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a connection is kept before it must make room, and then how long its last answer may take to be read.
const CONNECTION_LIFE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A server of one job's dashboard, JSON API and metrics. It stops when dropped, which takes up to two seconds if
/// an open page has yet to see the job's end.
///
/// `--web` and `Options::web` start one. Start your own from an observer to keep it after the job's end, or to learn
/// the port that it was given.
#[derive(Debug)]
pub struct Dashboard {
    address: SocketAddr,
    front: Arc<Front>,
    runtime: runtime::Handle,
    /// Dropping the sender ends the thread.
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Dashboard {
    /// Serves `job` at a port on loopback, where `0` is any free one, or at `HOST:PORT`.
    ///
    /// # Errors
    /// If the address is malformed or in use.
    pub fn start(address: &str, job: Monitor) -> Result<Self, Cause> {
        Self::listen(address).inspect(|dashboard| dashboard.show(job))
    }

    /// As [`start`](Self::start), for a job that has yet to begin. Until [`show`](Self::show) is called, the server says
    /// only that it is starting.
    pub fn listen(address: &str) -> Result<Self, Cause> {
        let listener = address::listen(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let front = Arc::new(Front::default());
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(accept(listener, Arc::clone(&front)));
        let (handle, served) = (runtime.handle().clone(), Arc::clone(&front));
        let (running, until) = oneshot::channel();
        let serve = async move {
            let _ = until.await;
            time::sleep(served.time_to_show_end()).await;
        };
        let thread = thread::Builder::new().name("dataflow-web".into()).spawn(move || runtime.block_on(serve))?;
        tracing::info!(target: "dataflow::web", %address, "dashboard listening");
        Ok(Self { address, front, runtime: handle, running: Some((running, thread)) })
    }

    /// Serves `job` from now on, such as the next attempt of a supervised job.
    pub fn show(&self, job: Monitor) {
        let site = Arc::new(Site::new(job.clone(), self.address.ip().to_canonical().is_loopback()));
        self.runtime.spawn(keep_history(Arc::clone(&site)));
        self.front.show(job, site);
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What to open in a browser on this machine.
    pub fn url(&self) -> String {
        let ip = if self.address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { self.address.ip() };
        format!("http://{}/", SocketAddr::new(ip, self.address.port()))
    }
}

impl Drop for Dashboard {
    /// Waits for the thread, so that the next job finds the port free.
    fn drop(&mut self) {
        if let Some((running, thread)) = self.running.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

async fn keep_history(site: Arc<Site>) {
    while !site.record().has_ended() {
        time::sleep(history::STEP).await;
    }
}

async fn accept(listener: TcpListener, front: Arc<Front>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&room).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let front = Arc::clone(&front);
                tokio::spawn(async move {
                    converse(stream, &front).await;
                    drop(permit);
                });
            }
            Err(error) => {
                tracing::warn!(target: "dataflow::web", %error, "cannot accept a connection");
                time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, front: &Front) {
    let service = service_fn(|request| future::ready(Ok::<_, Infallible>(front.answer(&request))));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIMEOUT).half_close(true);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if time::timeout(CONNECTION_LIFE, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = time::timeout(CONNECTION_LIFE, connection).await;
    }
}
