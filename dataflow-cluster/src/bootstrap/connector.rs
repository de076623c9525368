//! Making and accepting connections. Each attempt has a thread of its own, so that a slow name server, peer or stranger
//! delays no other attempt.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::thread;

use super::address::Address;
use super::handshake::{HandshakeError, Hello, Key, Role, handshake};
use crate::channel::Channel;

/// How many accepted connections may be in their handshake at once. One more closes the oldest, which is a stranger's:
/// a process of the job needs only milliseconds.
const MAX_PENDING: usize = 128;

/// An attempt at a connection, which has finished.
pub(super) struct Attempt {
    pub direction: Direction,
    pub result: Result<(Channel, Hello), HandshakeError>,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    /// This process connected to the process with this index.
    To(usize),
    /// This process accepted the connection from this address.
    From(IpAddr),
}

pub(super) struct Connector {
    listener: TcpListener,
    key: Key,
    pub hello: Arc<Hello>,
    /// The accepted connections that are in their handshake, oldest first.
    pending: VecDeque<Weak<TcpStream>>,
    sender: Sender<Attempt>,
    pub attempts: Receiver<Attempt>,
}

impl Connector {
    pub fn listen(address: &Address, key: Key, hello: Hello) -> io::Result<Self> {
        let (listener, (sender, attempts)) = (address.listen()?, mpsc::channel());
        listener.set_nonblocking(true)?;
        Ok(Self { listener, key, hello: Arc::new(hello), pending: VecDeque::new(), sender, attempts })
    }

    /// Starts one attempt to connect to `process`.
    pub fn connect(&self, address: &Address, process: usize) -> io::Result<()> {
        let (address, key, hello) = (address.clone(), self.key, Arc::clone(&self.hello));
        self.spawn(Direction::To(process), move || handshake(&address.connect()?, Role::Client, &key, &hello))
    }

    /// Starts the handshake of each connection that is waiting to be accepted.
    pub fn accept(&mut self) -> io::Result<()> {
        for _ in 0..MAX_PENDING {
            // An error means that none is waiting, or else concerns one client, which will try again.
            let Ok((stream, from)) = self.listener.accept() else { break };
            self.pending.retain(|stream| stream.strong_count() > 0);
            if self.pending.len() == MAX_PENDING {
                self.pending.drain(..1).for_each(close);
            }
            let (stream, key, hello) = (Arc::new(stream), self.key, Arc::clone(&self.hello));
            self.pending.push_back(Arc::downgrade(&stream));
            self.spawn(Direction::From(from.ip()), move || {
                let met = handshake(&stream, Role::Server, &key, &hello)?;
                // Once this is the only owner, the connection can no longer be closed to make room.
                Arc::into_inner(stream).ok_or_else(|| io::Error::other("it is being closed"))?;
                Ok(met)
            })?;
        }
        Ok(())
    }

    fn spawn(
        &self,
        direction: Direction,
        attempt: impl FnOnce() -> Result<(Channel, Hello), HandshakeError> + Send + 'static,
    ) -> io::Result<()> {
        let sender = self.sender.clone();
        let report = move || drop(sender.send(Attempt { direction, result: attempt() }));
        thread::Builder::new().name("dataflow-connect".into()).spawn(report).map(drop)
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        self.pending.drain(..).for_each(close);
    }
}

fn close(stream: Weak<TcpStream>) {
    if let Some(stream) = stream.upgrade() {
        let _ = stream.shutdown(Shutdown::Both);
    }
}
