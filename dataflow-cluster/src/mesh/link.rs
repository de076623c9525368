//! One timely worker, as an end of the mesh.

use std::io::Write;
use std::{mem, thread};

use dataflow_runtime::network::{Frame, Link, Plug};
use timely_bytes::arc::Bytes;
use timely_communication::allocator::zero_copy::allocator::TcpBuilder;
use timely_communication::{Allocator, Bytesable, Pull, Push};

/// The last byte of every message. One that a broken connection cut short is filled up with zeros.
const WHOLE: u8 = 1;

pub(super) struct Worker {
    /// None once it is plugged in.
    builder: Option<TcpBuilder>,
    /// How many workers each process has.
    width: usize,
}

impl Worker {
    pub fn boxed(builder: TcpBuilder, width: usize) -> Box<dyn Plug> {
        Box::new(Self { builder: Some(builder), width })
    }
}

impl Plug for Worker {
    fn plug_in(mut self: Box<Self>) -> Box<dyn Link> {
        let mut allocator = Allocator::Tcp(self.builder.take().expect("it is plugged in once").build());
        let (pushers, puller) = allocator.allocate(0);
        Box::new(Channel { pushers, puller, allocator, width: self.width })
    }
}

/// timely's threads panic if a worker is never built. Each build waits for all the others, so it needs a thread.
impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(builder) = self.builder.take() {
            let _ = thread::Builder::new().name("dataflow-spare".into()).spawn(move || drop(builder.build()));
        }
    }
}

struct Channel {
    /// One for each worker of each process.
    pushers: Vec<Box<dyn Push<Message>>>,
    puller: Box<dyn Pull<Message>>,
    allocator: Allocator,
    width: usize,
}

impl Link for Channel {
    fn send(&mut self, process: usize, end: usize, message: &mut Vec<u8>) {
        message.push(WHOLE);
        let mut pushed = Some(Message::Outgoing(mem::take(message)));
        self.pushers[process * self.width + end].push(&mut pushed);
        if let Some(Message::Outgoing(buffer)) = pushed {
            *message = buffer;
        }
    }

    fn receive(&mut self, take: &mut dyn FnMut(Frame)) {
        self.allocator.receive();
        while let Some(Message::Incoming(mut bytes)) = self.puller.recv() {
            if bytes.last() == Some(&WHOLE) {
                take(Box::new(bytes.extract_to(bytes.len() - 1)));
            }
        }
        // They say which channels have messages, and pile up until they are read.
        self.allocator.events().borrow_mut().clear();
    }
}

enum Message {
    Outgoing(Vec<u8>),
    Incoming(Bytes),
}

impl Message {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Outgoing(bytes) => bytes,
            Self::Incoming(bytes) => bytes,
        }
    }
}

impl Bytesable for Message {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::Incoming(bytes)
    }

    fn length_in_bytes(&self) -> usize {
        self.bytes().len()
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        writer.write_all(self.bytes()).expect("timely has made room for the message");
    }
}
