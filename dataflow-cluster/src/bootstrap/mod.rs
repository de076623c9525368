//! Connecting the processes of a cluster. This is the first of the steps in the runtime's `cluster` module.
//!
//! 1. Every process listens at its own entry of `--hosts`, and connects to each process before it in that list. It
//!    retries until that process answers (`connector`).
//! 2. On each connection, both sides prove that they hold the secret, and then send a `Hello` (`handshake`). The
//!    `Hello` and all that follows it are encrypted.
//! 3. Each side compares the other's build and settings with its own (`settings`). If they differ, it stays for a moment
//!    so that the remaining processes find the difference too, and then fails.
//! 4. A process that is connected to all the others sends each of them one byte, which says that it is ready.
//! 5. A process that has sent and received that byte on every connection stops listening, and hands its connections to
//!    the `network`.
//!
//! Before step 5, a connection that closes goes back to step 1. So processes may start, end and start again in any order.

mod address;
mod connector;
mod handshake;
mod settings;

use std::io::{self, ErrorKind, Write};
use std::net::IpAddr;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{env, mem};

use dataflow_core::error::permanent;
use dataflow_core::{Cause, Stopping};
use dataflow_runtime::network::{Cluster, ClusterConfig, ProcessInfo};

use self::address::Address;
use self::connector::{Attempt, Connector, Direction};
pub(crate) use self::handshake::Key;
use self::handshake::{HandshakeError, Hello};
use crate::channel::{Channel, MAX_MESSAGE_BYTES};
use crate::network::TimelyNetwork;

const SECRET: &str = "DATAFLOW_SECRET";

/// Whoever overhears a handshake can test guesses of the secret against it, so a short one protects nothing.
const MIN_SECRET_BYTES: usize = 16;

/// How long a process that has found a difference stays, so that the other processes find it too.
const LINGER: Duration = Duration::from_secs(2);

/// After this long, a process says which others it is waiting for.
const LONG_WAIT: Duration = Duration::from_secs(3);

/// Waits until all the processes of `config` are connected, or its timeout has passed.
pub fn bootstrap(config: &ClusterConfig<'_>) -> Result<Cluster, Cause> {
    let ClusterConfig { hosts, process, info, .. } = *config;
    let addresses = hosts.iter().map(|host| Address::parse(host)).collect::<Result<Vec<_>, _>>().map_err(permanent)?;
    if let Some(twice) = (0..hosts.len()).find(|&at| addresses[..at].contains(&addresses[at])) {
        return Err(permanent(format!("--hosts has `{}` twice; give each process a port of its own", hosts[twice])));
    }
    let secret = env::var_os(SECRET).unwrap_or_default();
    let remote = addresses.iter().position(|address| !address.is_loopback());
    if let Some(remote) = remote.filter(|_| secret.len() < MIN_SECRET_BYTES) {
        return Err(permanent(format!(
            "`{}` is not a loopback address, so the processes need a secret: set {SECRET} to the same random text for \
             each, of at least {MIN_SECRET_BYTES} characters, such as that of `openssl rand -hex 32`",
            hosts[remote]
        )));
    }
    let hello = Hello { process, info, settings: settings::of(config)? };
    let connector = Connector::listen(&addresses[process], Key::of(secret.as_encoded_bytes()), hello)
        .map_err(|error| format!("process {process} cannot listen at {}: {error}", hosts[process]))?;
    let peer = |address| Peer {
        address,
        connection: None,
        retry_at: Some(Instant::now()),
        info: None,
        is_refused: false,
        last_error: None,
    };
    Bootstrap { config, connector, peers: addresses.into_iter().map(peer).collect(), refusal: None, stranger: None }
        .run()
}

struct Bootstrap<'a> {
    config: &'a ClusterConfig<'a>,
    connector: Connector,
    /// One for each process. The entry for this process is unused.
    peers: Vec<Peer>,
    /// Why the job cannot run, and when that was found.
    refusal: Option<(String, Instant)>,
    /// The address of the latest client that had another secret.
    stranger: Option<IpAddr>,
}

struct Peer {
    address: Address,
    connection: Option<Connection>,
    /// When to try to connect next. It is `None` while an attempt is under way.
    retry_at: Option<Instant>,
    /// Set once the peer has connected, even if it has left again.
    info: Option<ProcessInfo>,
    is_refused: bool,
    /// Why the latest attempt to connect failed.
    last_error: Option<io::Error>,
}

/// A connection that has passed step 3. Its stream does not block.
struct Connection {
    channel: Channel,
    has_sent_ready: bool,
    has_received_ready: bool,
}

impl Connection {
    /// Step 4: says that this process is ready if it `is_ready`, and looks for the peer's byte. Fails if the peer has left.
    fn exchange_ready(&mut self, is_ready: bool) -> io::Result<()> {
        if is_ready && !mem::replace(&mut self.has_sent_ready, true) {
            self.channel.send(&[1])?;
        }
        // What follows the peer's byte belongs to the job, and must stay unread.
        let looked = match self.has_received_ready {
            true => self.channel.check_open(),
            false => self.channel.receive(&mut vec![0; MAX_MESSAGE_BYTES]).map(drop),
        };
        match looked {
            Ok(()) => self.has_received_ready = true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Peer {
    fn is_ready(&self) -> bool {
        self.connection.as_ref().is_some_and(|it| it.has_sent_ready && it.has_received_ready)
    }
}

impl Bootstrap<'_> {
    fn run(mut self) -> Result<Cluster, Cause> {
        let (started, mut has_reported_wait) = (Instant::now(), false);
        loop {
            // The pause is short at first, when the others may be starting at the same moment.
            let pause = (started.elapsed() / 16).clamp(Duration::from_micros(500), Duration::from_millis(100));
            self.connector.accept()?;
            self.connect()?;
            let mut attempt = self.connector.attempts.recv_timeout(pause).ok();
            while let Some(finished) = attempt {
                self.handle(finished, pause)?;
                attempt = self.connector.attempts.try_recv().ok();
            }
            if let Some((refusal, since)) = &self.refusal {
                let all_know = self.others().all(|(_, peer)| peer.is_refused || peer.connection.is_some());
                if all_know || since.elapsed() >= LINGER {
                    return Err(refusal.as_str().into());
                }
            } else if self.exchange_ready() {
                return Ok(self.into_cluster());
            } else if self.config.is_stopped.load(SeqCst) {
                return Err(Stopping.into());
            } else if started.elapsed() >= self.config.timeout {
                let stranger = self.stranger.map(|from| format!("; a caller from {from} had a different {SECRET}"));
                let (timeout, absent) = (self.config.timeout, self.absent());
                return Err(format!("waited {timeout:?} in vain for {absent}{}", stranger.unwrap_or_default()).into());
            } else if started.elapsed() >= LONG_WAIT && !mem::replace(&mut has_reported_wait, true) {
                let absent = self.absent();
                tracing::info!(target: "dataflow", absent, "waiting for processes");
                if self.config.owns_terminal {
                    let _ = writeln!(io::stderr(), "waiting for {absent}");
                }
            }
        }
    }

    fn others(&self) -> impl Iterator<Item = (usize, &Peer)> {
        self.peers.iter().enumerate().filter(|(process, _)| *process != self.config.process)
    }

    fn name(&self, process: usize) -> String {
        let host = self.config.hosts.get(process).map(|host| format!(" at {host}"));
        format!("process {process}{}", host.unwrap_or_default())
    }

    /// Step 1: starts the attempts that are due.
    fn connect(&mut self) -> io::Result<()> {
        for (process, peer) in self.peers[..self.config.process].iter_mut().enumerate() {
            let is_missing = peer.connection.is_none() && !peer.is_refused;
            if peer.retry_at.take_if(|moment| is_missing && *moment <= Instant::now()).is_some() {
                self.connector.connect(&peer.address, process)?;
            }
        }
        Ok(())
    }

    fn handle(&mut self, Attempt { direction, result }: Attempt, pause: Duration) -> io::Result<()> {
        if let Direction::To(process) = direction {
            self.peers[process].retry_at = Some(Instant::now() + pause);
        }
        match (direction, result) {
            (Direction::To(process), Ok((channel, hello))) => self.admit(process, channel, &hello)?,
            (Direction::From(_), Ok((channel, hello))) if hello.process > self.config.process => {
                self.admit(hello.process, channel, &hello)?;
            }
            (Direction::To(process), Err(HandshakeError::WrongSecret)) => {
                self.refuse(process, &format!("has a different secret; give every process the same {SECRET}"));
            }
            (Direction::To(process), Err(HandshakeError::Io(error))) => self.peers[process].last_error = Some(error),
            (Direction::From(from), Err(HandshakeError::WrongSecret)) => {
                tracing::warn!(target: "dataflow", %from, "refused a caller that has a different secret");
                self.stranger = Some(from);
            }
            (Direction::From(_), _) => {}
        }
        Ok(())
    }

    /// Step 3. A new connection replaces an older one, because its process has started again.
    fn admit(&mut self, process: usize, channel: Channel, hello: &Hello) -> io::Result<()> {
        let misplaced = (hello.process != process).then(|| format!("was started with --process {}", hello.process));
        if let Some(reason) = settings::difference(&self.connector.hello.settings, &hello.settings).or(misplaced) {
            self.refuse(process, &reason);
        } else if let Some(peer) = self.peers.get_mut(process) {
            channel.stream.set_nonblocking(true)?;
            peer.connection = Some(Connection { channel, has_sent_ready: false, has_received_ready: false });
            peer.info = Some(hello.info);
        }
        Ok(())
    }

    fn refuse(&mut self, process: usize, reason: &str) {
        let refusal = format!("{} {reason}", self.name(process));
        self.refusal.get_or_insert((refusal, Instant::now()));
        if let Some(peer) = self.peers.get_mut(process) {
            peer.is_refused = true;
        }
    }

    /// Step 4. Says whether all processes are ready.
    fn exchange_ready(&mut self) -> bool {
        let is_ready = self.others().all(|(_, peer)| peer.connection.is_some());
        for peer in &mut self.peers {
            peer.connection.take_if(|connection| connection.exchange_ready(is_ready).is_err());
        }
        self.others().all(|(_, peer)| peer.is_ready())
    }

    /// Names the processes that have never connected. If all have, it names those that are not ready.
    fn absent(&self) -> String {
        let all_came = self.others().all(|(_, peer)| peer.info.is_some());
        let absent = self.others().filter(|(_, peer)| match &peer.connection {
            Some(connection) => all_came && !connection.has_received_ready,
            None => all_came || peer.info.is_none(),
        });
        let described = absent.map(|(process, peer)| {
            let remark = match &peer.last_error {
                _ if peer.connection.is_some() => " (it has not met all the others)".to_owned(),
                _ if peer.info.is_some() => " (it came, and left again)".to_owned(),
                Some(error) => format!(" ({error})"),
                None => String::new(),
            };
            self.name(process) + &remark
        });
        described.collect::<Vec<_>>().join(" and ")
    }

    /// Step 5.
    fn into_cluster(self) -> Cluster {
        let processes = self.peers.iter().map(|peer| peer.info.unwrap_or(self.config.info)).collect();
        let channels = self.peers.into_iter().map(|peer| peer.connection.map(|connection| connection.channel));
        Cluster { network: Box::new(TimelyNetwork::new(self.config.process, channels.collect())), processes }
    }
}
