//! A small broker inside the program, for examples and tests.
//!
//! It speaks one version of each request that the source and the sink make. This file has the connections and the
//! journal, [`requests`] decodes and answers the requests, and [`state`] holds the topics, offsets and transactions.

mod requests;
mod state;
mod wire;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use dataflow_core::Result;

use self::state::State;
use self::wire::{framed, read_frame};
use crate::lock;

/// A Kafka broker for trying a job out. It listens on loopback until it is dropped.
///
/// It has one node, no logins and no limits, and keeps every record in memory. It answers only the requests that
/// [`source`](super::source) and [`sink`](super::sink) make.
pub struct EmbeddedBroker {
    shared: Arc<Shared>,
    listener: Option<JoinHandle<()>>,
}

struct Shared {
    address: SocketAddr,
    state: Mutex<State>,
    /// Every request that has changed `state`, in order. It is locked only while `state` is.
    journal: Option<Mutex<File>>,
    /// Wakes the fetches that wait for records.
    changed: Condvar,
    is_closed: AtomicBool,
}

impl EmbeddedBroker {
    /// Starts a broker with no topics, which forgets everything when it is dropped.
    pub fn start() -> Result<Self> {
        Ok(Self::listen(State::default(), None).map_err(|error| format!("cannot start a Kafka broker: {error}"))?)
    }

    /// Starts a broker that also writes everything to `folder`, and begins with what is there. A job with checkpoints
    /// can then resume after the whole program was killed.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let opened = replay(folder).and_then(|(state, journal)| Self::listen(state, Some(journal)));
        Ok(opened.map_err(|error| format!("cannot start a Kafka broker in `{}`: {error}", folder.display()))?)
    }

    /// What to give as `brokers` to [`source`](super::source) and [`sink`](super::sink).
    pub fn address(&self) -> String {
        self.shared.address.to_string()
    }

    /// Adds an empty topic, unless there is one with this name and this number of partitions.
    pub fn create_topic(&self, name: &str, partitions: u16) -> Result<()> {
        let cannot = |reason: String| format!("cannot create the topic `{name}`: {reason}");
        if partitions == 0 {
            return Err(cannot("it needs at least one partition".to_owned()).into());
        }
        self.shared.answer(&requests::create_topic(name, partitions)).map_err(|error| cannot(error.to_string()))?;
        match lock(&self.shared.state).topics.get(name).map_or(0, Vec::len) {
            count if count == usize::from(partitions) => Ok(()),
            count => Err(cannot(format!("it exists, with {count} partitions")).into()),
        }
    }

    fn listen(state: State, journal: Option<File>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let shared = Arc::new(Shared {
            address: listener.local_addr()?,
            state: Mutex::new(state),
            journal: journal.map(Mutex::new),
            changed: Condvar::new(),
            is_closed: AtomicBool::new(false),
        });
        let server = Arc::clone(&shared);
        let listener = thread::Builder::new().name("kafka-broker".into()).spawn(move || server.accept(&listener))?;
        Ok(Self { shared, listener: Some(listener) })
    }
}

impl Drop for EmbeddedBroker {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::SeqCst);
        // The listener sees the flag when its next connection comes.
        if let Some((_, listener)) = TcpStream::connect(self.shared.address).ok().zip(self.listener.take()) {
            _ = listener.join();
        }
    }
}

/// Locks the journal in `folder`, and rebuilds the state from it.
fn replay(folder: &Path) -> io::Result<(State, File)> {
    fs::create_dir_all(folder)?;
    let journal = File::options().read(true).append(true).create(true).open(folder.join("journal"))?;
    journal.try_lock().map_err(|_| io::Error::other("another broker is using the folder"))?;
    let (mut state, mut reader, mut whole) = (State::default(), BufReader::new(&journal), 0);
    while let Some(request) = read_frame(&mut reader)? {
        requests::apply(&request, &mut state, 0).ok_or_else(|| io::Error::other("its journal is damaged"))?;
        whole = reader.stream_position()?;
    }
    // A kill may have cut the last request short. It was not answered, so no client counts on it.
    journal.set_len(whole)?;
    Ok((state, journal))
}

impl Shared {
    /// Serves each connection on a thread of its own, until the broker is dropped.
    fn accept(&self, listener: &TcpListener) {
        let connections = &Mutex::new(HashMap::new());
        thread::scope(|scope| {
            let incoming = listener.incoming().take_while(|_| !self.is_closed.load(Ordering::SeqCst));
            for (number, connection) in incoming.flatten().map(Arc::new).enumerate() {
                lock(connections).insert(number, Arc::clone(&connection));
                scope.spawn(move || {
                    // The client sees the connection close, and reports that.
                    _ = self.serve(&connection);
                    lock(connections).remove(&number);
                });
            }
            lock(connections).values().for_each(|connection| _ = connection.shutdown(Shutdown::Both));
        });
    }

    fn serve(&self, mut connection: &TcpStream) -> io::Result<()> {
        connection.set_nodelay(true)?;
        while let Some(request) = read_frame(&mut connection)? {
            if let Some(reply) = self.answer(&request)? {
                connection.write_all(&framed(&reply))?;
            }
        }
        Ok(())
    }

    fn answer(&self, request: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let apply =
            |state: &mut State| requests::apply(request, state, self.address.port()).ok_or(io::ErrorKind::InvalidData);
        let mut state = lock(&self.state);
        let mut outcome = apply(&mut state)?;
        if let Some(wait) = outcome.wait {
            state = self.changed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
            outcome = apply(&mut state)?;
        }
        if outcome.is_change {
            if let Some(journal) = &self.journal {
                lock(journal).write_all(&framed(request))?;
            }
            self.changed.notify_all();
        }
        Ok(outcome.reply)
    }
}
