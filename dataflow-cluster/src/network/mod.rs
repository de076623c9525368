//! The runtime's [`Network`], on timely's communication layer, with one encrypted [`Channel`] to each other process.
//!
//! A message travels in these steps:
//!
//! 1. The sending thread puts timely's header before it, with the endpoint as its target, and adds it to the queue of
//!    its connection.
//! 2. A thread that runs timely's `send_loop` writes that queue to the socket, which encrypts it.
//! 3. In the other process, a thread that runs timely's `recv_loop` adds it to a queue of the endpoint.
//! 4. The endpoint's thread is woken, and takes the message without copying it.
//!
//! timely's `Allocator` would wire up the same parts, but it moves no message until the thread of every endpoint has
//! started. The control plane must talk before the workers exist, so it would need a connection of its own.

mod socket;

use std::cell::RefCell;
use std::io::{self, Write};
use std::net::Shutdown;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use dataflow_core::sync::lock;
use dataflow_runtime::network::{Frame, Network, Waker};
use timely_communication::Hooks;
use timely_communication::allocator::zero_copy::bytes_exchange::{BytesPull, BytesPush, MergeQueue};
use timely_communication::allocator::zero_copy::bytes_slab::{BytesRefill, BytesSlab};
use timely_communication::allocator::zero_copy::tcp::{recv_loop, send_loop};
use timely_communication::buzzer::Buzzer;
use timely_communication::networking::MessageHeader;

use self::socket::Socket;
use crate::channel::Channel;

thread_local! {
    /// The buffers, of 1 MiB each, that this thread's messages wait in. Neighbours in one buffer leave in one write.
    static SLAB: RefCell<BytesSlab> = RefCell::new(BytesSlab::new(20, refill()));
}

/// How each thread that sends or receives gets its buffers, and how many emptied ones it keeps.
fn refill() -> BytesRefill {
    BytesRefill { limit: Some(4), ..Hooks::default().refill }
}

pub(crate) struct TimelyNetwork {
    process: usize,
    /// One for each process. It is `None` for this process.
    channels: Vec<Option<Arc<Channel>>>,
    /// For each process, the queue that its `send_loop` empties. Dropping a queue ends that loop.
    outgoing: Vec<Mutex<Option<MergeQueue>>>,
    /// For each endpoint, a queue for each other process.
    incoming: OnceLock<Vec<Mutex<Vec<MergeQueue>>>>,
    lost_process: Arc<OnceLock<(usize, String)>>,
    bytes_sent: AtomicU64,
    /// Each of the network's threads holds a sender of this channel, so it disconnects when the last has ended.
    threads: Mutex<Option<mpsc::Receiver<()>>>,
}

impl TimelyNetwork {
    pub fn new(process: usize, channels: Vec<Option<Channel>>) -> Self {
        Self {
            process,
            outgoing: channels.iter().map(|_| Mutex::default()).collect(),
            channels: channels.into_iter().map(|channel| channel.map(Arc::new)).collect(),
            incoming: OnceLock::new(),
            lost_process: Arc::default(),
            bytes_sent: AtomicU64::new(0),
            threads: Mutex::default(),
        }
    }

    /// Starts the thread that writes to `peer`, and gives the queue that it empties.
    fn start_sender(&self, peer: usize, socket: Socket, alive: mpsc::Sender<()>) -> io::Result<MergeQueue> {
        let (process, (promise, queue)) = (self.process, mpsc::channel());
        thread::Builder::new().name("dataflow-send".into()).spawn(move || {
            send_loop(socket, vec![promise], process, peer, None, None);
            drop(alive);
        })?;
        queue.recv().map_err(io::Error::other)
    }

    /// Starts the thread that reads from `peer`, and gives the queues that it fills, one for each endpoint.
    fn start_receiver(&self, peer: usize, socket: Socket, alive: mpsc::Sender<()>) -> io::Result<Vec<MergeQueue>> {
        let (process, lost_process, (promise, queues)) = (self.process, self.lost_process.clone(), mpsc::channel());
        thread::Builder::new().name("dataflow-receive".into()).spawn(move || {
            let connection = Arc::clone(&socket.connection);
            let (mut targets, mut readers) = (Vec::new(), Vec::new());
            for _ in connection.wakers.iter() {
                // A `Buzzer` can wake only the thread that made it, so the socket wakes the endpoints instead.
                let (writer, reader) = MergeQueue::new_pair(Buzzer::default(), None, None);
                let (sender, target) = mpsc::channel();
                let _ = sender.send(writer);
                targets.push(target);
                readers.push(reader);
            }
            let _ = promise.send(readers);
            recv_loop(socket, targets, 0, process, peer, refill(), None);
            if let Some(failure) = connection.failure.get() {
                lost_process.get_or_init(|| (peer, failure.clone()));
            }
            connection.wakers.iter().for_each(|wake| wake());
            drop(alive);
        })?;
        queues.recv().map_err(io::Error::other)
    }
}

impl Network for TimelyNetwork {
    fn open(&self, wakers: Vec<Waker>) -> io::Result<()> {
        let incoming = self.incoming.get_or_init(|| wakers.iter().map(|_| Mutex::default()).collect());
        let (wakers, (alive, threads)) = (Arc::from(wakers), mpsc::channel());
        *lock(&self.threads) = Some(threads);
        for (peer, channel) in self.channels.iter().enumerate() {
            let Some(channel) = channel else { continue };
            let (writer, reader) = Socket::pair(Arc::clone(channel), Arc::clone(&wakers))?;
            *lock(&self.outgoing[peer]) = Some(self.start_sender(peer, writer, alive.clone())?);
            for (endpoint, queue) in incoming.iter().zip(self.start_receiver(peer, reader, alive.clone())?) {
                lock(endpoint).push(queue);
            }
        }
        Ok(())
    }

    fn send(&self, process: usize, endpoint: usize, message: &[u8]) {
        assert!(!message.is_empty(), "timely takes an empty message for the end of a connection");
        let header = header(endpoint, message.len());
        let bytes = SLAB.with_borrow_mut(|slab| {
            slab.ensure_capacity(header.required_bytes());
            let mut space = slab.empty();
            header.write_to(&mut space).and_then(|()| space.write_all(message)).expect("the slab has made room");
            slab.make_valid(header.required_bytes());
            slab.extract(header.required_bytes())
        });
        if let Some(queue) = &mut *lock(&self.outgoing[process]) {
            self.bytes_sent.fetch_add(bytes.len() as u64, Relaxed);
            queue.extend([bytes]);
        }
    }

    fn receive(&self, endpoint: usize, take: &mut dyn FnMut(Frame)) {
        let (incoming, mut arrived) = (self.incoming.get().expect("the network is open"), Vec::new());
        lock(&incoming[endpoint]).iter_mut().for_each(|queue| queue.drain_into(&mut arrived));
        for mut messages in arrived {
            while let Some(header) = MessageHeader::try_read(&messages) {
                messages.extract_to(header.header_bytes());
                take(Box::new(messages.extract_to(header.length)));
            }
        }
    }

    fn lost_process(&self) -> Option<(usize, String)> {
        self.lost_process.get().cloned()
    }

    fn bytes_sent(&self) -> u64 {
        self.bytes_sent.load(Relaxed)
    }

    fn close(&self, timeout: Duration) {
        let Some(threads) = lock(&self.threads).take() else { return };
        self.outgoing.iter().for_each(|queue| *lock(queue) = None);
        let _ = threads.recv_timeout(timeout);
        for channel in self.channels.iter().flatten() {
            // This ends the threads that are left. It fails if the peer has already gone.
            let _ = channel.stream.shutdown(Shutdown::Both);
        }
        let _ = threads.recv();
    }
}

impl Drop for TimelyNetwork {
    fn drop(&mut self) {
        self.close(Duration::ZERO);
    }
}

/// The header of a message of `length` bytes. With a length of 0 it ends the connection.
fn header(endpoint: usize, length: usize) -> MessageHeader {
    MessageHeader { channel: 0, source: 0, target_lower: endpoint, target_upper: endpoint + 1, length, seqno: 0 }
}
