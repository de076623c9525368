//! An encrypted and authenticated TCP connection, once its Noise handshake is over.
//!
//! Bytes travel in *frames*. A frame is two Noise messages: a length, and then that many bytes. The length has a tag of
//! its own so that a change to it is noticed at once. Otherwise the reader could be left waiting for bytes that never come.
//! Each direction numbers its messages, so one that is dropped, repeated or moved does not decrypt either.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::{Mutex, PoisonError, RwLock};

use dataflow_core::sync::lock;
use snow::StatelessTransportState;

/// Noise's limit on one message, with its tag. [`Channel::receive`] needs this much room.
pub(crate) const MAX_MESSAGE_BYTES: usize = u16::MAX as usize;
const TAG_BYTES: usize = 16;
const MAX_BODY_BYTES: usize = MAX_MESSAGE_BYTES - TAG_BYTES;
const LENGTH_BYTES: usize = size_of::<u16>() + TAG_BYTES;

/// How many frames one system call may move. They fit a core's cache.
const FRAMES_AT_ONCE: usize = 3;
const BUFFER_BYTES: usize = FRAMES_AT_ONCE * (LENGTH_BYTES + MAX_MESSAGE_BYTES);

/// A direction changes its key after this many messages, which is far below the limit on AES-GCM's data for one key.
const MESSAGES_PER_KEY: u64 = 4096;

/// One thread may send while another receives.
pub(crate) struct Channel {
    pub stream: TcpStream,
    /// It is locked for writing only to change a key.
    cipher: RwLock<StatelessTransportState>,
    outgoing: Mutex<Outgoing>,
    incoming: Mutex<Incoming>,
}

struct Outgoing {
    /// The number of the next message.
    nonce: u64,
    buffer: Vec<u8>,
}

struct Incoming {
    nonce: u64,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been read from the stream and not yet decrypted.
    unread: Range<usize>,
    /// Set between a frame's two messages.
    body_len: Option<usize>,
}

impl Channel {
    pub fn new(stream: TcpStream, cipher: StatelessTransportState) -> Self {
        Self {
            stream,
            cipher: cipher.into(),
            outgoing: Outgoing { nonce: 0, buffer: vec![0; BUFFER_BYTES] }.into(),
            incoming: Incoming { nonce: 0, buffer: vec![0; BUFFER_BYTES], unread: 0..0, body_len: None }.into(),
        }
    }

    /// Sends all of `bytes`. After an error the channel can send no more.
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let Outgoing { nonce, buffer } = &mut *lock(&self.outgoing);
        for frames in bytes.chunks(FRAMES_AT_ONCE * MAX_BODY_BYTES) {
            let mut filled = 0;
            for body in frames.chunks(MAX_BODY_BYTES) {
                filled += self.encrypt(nonce, &(body.len() as u16).to_le_bytes(), &mut buffer[filled..])?;
                filled += self.encrypt(nonce, body, &mut buffer[filled..])?;
            }
            (&self.stream).write_all(&buffer[..filled])?;
        }
        Ok(())
    }

    /// Puts the next frame's bytes in `out`, which has room for [`MAX_MESSAGE_BYTES`], and says how many they are.
    ///
    /// It fails with `InvalidData` if the frame was changed on its way. After `WouldBlock` it can be called again.
    pub fn receive(&self, out: &mut [u8]) -> io::Result<usize> {
        let incoming = &mut *lock(&self.incoming);
        let body_len = match incoming.body_len {
            Some(len) => len,
            None => {
                self.decrypt(incoming, LENGTH_BYTES, out)?;
                *incoming.body_len.insert(u16::from_le_bytes([out[0], out[1]]).into())
            }
        };
        self.decrypt(incoming, body_len + TAG_BYTES, out)?;
        incoming.body_len = None;
        Ok(body_len)
    }

    /// Fails if the other side has closed the connection and left nothing to receive. It takes nothing from the stream.
    pub fn check_open(&self) -> io::Result<()> {
        if lock(&self.incoming).unread.is_empty() && self.stream.peek(&mut [0])? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    fn encrypt(&self, nonce: &mut u64, plain: &[u8], out: &mut [u8]) -> io::Result<usize> {
        let written = self.cipher.read().unwrap_or_else(PoisonError::into_inner).write_message(*nonce, plain, out);
        self.count(nonce, StatelessTransportState::rekey_outgoing);
        written.map_err(io::Error::other)
    }

    /// Reads a message of `len` bytes, and decrypts it into `out`.
    fn decrypt(&self, incoming: &mut Incoming, len: usize, out: &mut [u8]) -> io::Result<()> {
        let Incoming { nonce, buffer, unread, .. } = incoming;
        while unread.len() < len {
            if unread.start > 0 {
                buffer.copy_within(unread.clone(), 0);
                *unread = 0..unread.len();
            }
            match (&self.stream).read(&mut buffer[unread.end..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(read) => unread.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let message = &buffer[unread.start..][..len];
        let read = self.cipher.read().unwrap_or_else(PoisonError::into_inner).read_message(*nonce, message, out);
        read.map_err(|_| io::Error::new(ErrorKind::InvalidData, "what it sent was changed on the way"))?;
        unread.start += len;
        self.count(nonce, StatelessTransportState::rekey_incoming);
        Ok(())
    }

    /// Counts a message of one direction, and changes that direction's key when it is due.
    fn count(&self, nonce: &mut u64, rekey: fn(&mut StatelessTransportState)) {
        *nonce += 1;
        if nonce.is_multiple_of(MESSAGES_PER_KEY) {
            rekey(&mut self.cipher.write().unwrap_or_else(PoisonError::into_inner));
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::net::{Shutdown, TcpListener};
    use std::thread;
    use std::time::Duration;

    use super::*;
    use crate::bootstrap::Key;

    fn connected() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let far = listener.accept().unwrap().0;
        far.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        (near, far)
    }

    /// A channel that has been sent `frames` and then closed, with `alter` applied to the bytes on their way.
    pub fn receiver_of(frames: &[&[u8]], alter: impl FnOnce(&mut Vec<u8>)) -> Channel {
        let ((near, mut tap), (mut onward, far), [client, server]) = (connected(), connected(), Key::ciphers());
        let (sender, mut wire) = (Channel::new(near, client), Vec::new());
        frames.iter().for_each(|frame| sender.send(frame).unwrap());
        sender.stream.shutdown(Shutdown::Write).unwrap();
        tap.read_to_end(&mut wire).unwrap();
        alter(&mut wire);
        onward.write_all(&wire).unwrap();
        Channel::new(far, server)
    }

    /// The bytes that a frame with a body of `len` bytes takes on the wire.
    pub fn frame_bytes(len: usize) -> usize {
        LENGTH_BYTES + len + TAG_BYTES
    }

    fn receive_all(channel: &Channel) -> (Vec<u8>, ErrorKind) {
        let (mut all, mut frame) = (Vec::new(), vec![0; MAX_MESSAGE_BYTES]);
        loop {
            match channel.receive(&mut frame) {
                Ok(len) => all.extend(&frame[..len]),
                Err(error) => return (all, error.kind()),
            }
        }
    }

    #[test]
    fn bytes_of_any_length_arrive_across_changes_of_key() {
        let ((near, far), [client, server]) = (connected(), Key::ciphers());
        let long = [MAX_BODY_BYTES - 1, MAX_BODY_BYTES, MAX_BODY_BYTES + 1, 0, 3 * BUFFER_BYTES];
        let lengths = long.into_iter().chain((0..MESSAGES_PER_KEY as usize + 9).map(|n| 1 + n % 7));
        let pieces: Vec<Vec<u8>> = lengths.map(|len| (0..len).map(|at| (at % 251 + len) as u8).collect()).collect();
        let expected = pieces.concat();
        let sender = Channel::new(near, client);
        thread::spawn(move || pieces.iter().for_each(|piece| sender.send(piece).unwrap()));
        assert!(receive_all(&Channel::new(far, server)) == (expected, ErrorKind::UnexpectedEof));
    }

    #[test]
    fn a_change_to_any_byte_ends_the_channel_before_its_frame() {
        for at in 0..2 * frame_bytes(3) {
            let before = if at < frame_bytes(3) { "" } else { "one" };
            let channel = receiver_of(&[b"one", b"two"], |wire| wire[at] ^= 0x80);
            assert_eq!(receive_all(&channel), (before.into(), ErrorKind::InvalidData), "at {at}");
        }
    }

    #[test]
    fn a_frame_cannot_be_dropped_or_repeated() {
        let dropped = receiver_of(&[b"one", b"two"], |wire| drop(wire.drain(..frame_bytes(3))));
        assert_eq!(receive_all(&dropped), (Vec::new(), ErrorKind::InvalidData));
        let repeated = receiver_of(&[b"one"], |wire| wire.extend_from_within(..));
        assert_eq!(receive_all(&repeated), (b"one".into(), ErrorKind::InvalidData));
    }
}
