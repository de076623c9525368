//! An encrypted connection that never fails, as timely sees it.
//!
//! timely panics at any error of a socket. So this socket gives timely whole messages only, and when the connection
//! breaks, it notes the failure and gives timely the header that ends a connection in good order.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dataflow_runtime::network::Waker;
use timely_communication::allocator::zero_copy::stream::Stream;
use timely_communication::networking::MessageHeader;

use super::header;
use crate::channel::{Channel, MAX_MESSAGE_BYTES};

/// How long a peer may send nothing before it is taken for lost.
const SILENCE: Duration = Duration::from_secs(6);

/// The first size of the read buffer: a few batches, and small enough for a core's cache.
const BUFFER_BYTES: usize = 256 << 10;

/// What the reading and the writing socket share.
pub(super) struct Connection {
    channel: Arc<Channel>,
    /// One for each endpoint.
    pub wakers: Arc<[Waker]>,
    /// Why reading has failed, in words that follow "process 1 is lost:".
    pub failure: OnceLock<String>,
}

pub(super) struct Socket {
    pub connection: Arc<Connection>,
    /// The first `filled` bytes have been received and decrypted.
    buffer: Vec<u8>,
    filled: usize,
    /// The part of `buffer` that timely may have next. It ends with the last whole message.
    ready: Range<usize>,
    /// The endpoints that the whole messages in `buffer` are for.
    endpoints: Vec<usize>,
    /// For a reader, whether `buffer` has the last header. For a writer, whether writing has failed.
    has_ended: bool,
}

impl Socket {
    /// Two sockets for one channel: one to write to, and one to read from.
    pub fn pair(channel: Arc<Channel>, wakers: Arc<[Waker]>) -> io::Result<(Self, Self)> {
        channel.stream.set_nonblocking(false)?;
        channel.stream.set_read_timeout(Some(SILENCE))?;
        channel.stream.set_write_timeout(None)?;
        let connection = Arc::new(Connection { channel, wakers, failure: OnceLock::new() });
        Ok((Self::new(&connection), Self::new(&connection)))
    }

    fn new(connection: &Arc<Connection>) -> Self {
        let connection = Arc::clone(connection);
        Self { connection, buffer: Vec::new(), filled: 0, ready: 0..0, endpoints: Vec::new(), has_ended: false }
    }

    /// Drops the messages that timely has been given, and reads until there is another whole message.
    fn fill(&mut self) -> io::Result<()> {
        self.buffer.copy_within(self.ready.end..self.filled, 0);
        self.filled -= self.ready.end;
        self.ready = 0..0;
        self.endpoints.clear();
        while self.ready.is_empty() {
            if self.buffer.len() - self.filled < MAX_MESSAGE_BYTES {
                self.buffer.resize(BUFFER_BYTES.max(2 * self.filled), 0);
            }
            self.filled += self.connection.channel.receive(&mut self.buffer[self.filled..])?;
            while let Some(header) = MessageHeader::try_read(&self.buffer[self.ready.end..self.filled]) {
                self.ready.end += header.required_bytes();
                self.endpoints.push(header.target_lower);
                self.has_ended = header.length == 0;
            }
        }
        Ok(())
    }

    /// Notes the failure, and puts the last header in place of a message that it has cut short.
    fn fail(&mut self, error: &io::Error) -> io::Result<()> {
        self.connection.failure.get_or_init(|| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("it has been silent for {} s", SILENCE.as_secs()),
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                "its connection closed without a word, as when a process is killed or crashes".to_owned()
            }
            ErrorKind::InvalidData => error.to_string(),
            _ => format!("its connection broke: {error}"),
        });
        // The writer may be waiting for the peer to read.
        self.shutdown(Shutdown::Both)?;
        self.buffer.clear();
        header(0, 0).write_to(&mut self.buffer)?;
        (self.ready, self.has_ended) = (0..self.buffer.len(), true);
        Ok(())
    }
}

impl Read for Socket {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // timely reads again only when it has queued the messages of its previous read.
        self.endpoints.iter().for_each(|&endpoint| self.connection.wakers[endpoint]());
        if self.ready.is_empty() && !self.has_ended {
            self.fill().or_else(|error| self.fail(&error))?;
        }
        let read = (&self.buffer[self.ready.clone()]).read(out)?;
        self.ready.start += read;
        Ok(read)
    }
}

/// A failure to write is left for a reader to report, in this process or in the peer. The peer's last message may
/// still be unread, and that message gives the cause.
impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.has_ended = self.has_ended || self.connection.channel.send(bytes).is_err();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Socket {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(&self.connection))
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.connection.channel.stream.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        // It fails only if the peer has already gone.
        let _ = self.connection.channel.stream.shutdown(how);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dataflow_runtime::network::Network;

    use super::*;
    use crate::channel::tests::{frame_bytes, receiver_of};
    use crate::network::TimelyNetwork;

    #[test]
    fn a_connection_cut_at_any_byte_gives_its_whole_messages_and_then_a_lost_process() {
        let (messages, mut sent, mut ends) = ([vec![7; 3], vec![8; 5]], Vec::new(), Vec::new());
        for message in &messages {
            header(0, message.len()).write_to(&mut sent).unwrap();
            sent.extend(message);
            ends.push(sent.len());
        }
        // Each byte has a frame of its own, and the cut leaves some part of the next frame.
        let frames: Vec<&[u8]> = sent.chunks(1).collect();
        for cut in 0..=sent.len() {
            let kept = cut * frame_bytes(1) + cut % frame_bytes(1);
            let network = TimelyNetwork::new(0, vec![None, Some(receiver_of(&frames, |wire| wire.truncate(kept)))]);
            let (wake, woken) = std::sync::mpsc::channel();
            network.open(vec![Box::new(move || _ = wake.send(()))]).unwrap();
            while network.lost_process().is_none() {
                woken.recv_timeout(Duration::from_secs(60)).unwrap();
            }
            let mut received = Vec::new();
            network.receive(0, &mut |frame| received.push(frame.to_vec()));
            assert_eq!(received, messages[..ends.partition_point(|&end| end <= cut)], "cut at {cut}");
            assert_eq!(network.lost_process().unwrap().0, 1);
        }
    }
}
