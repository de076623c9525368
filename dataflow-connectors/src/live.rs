//! Lines from a socket or the standard input, read on a thread of their own.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use dataflow_core::{Cause, Feed, Opening, Reader, Source, Subtask, Text};

use crate::format::lines::Lines;
use crate::text::{BLOCK_BYTES, Cut, Decoding, Framing, MAX_RECORD_BYTES, Stream};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The longest wait before a look at whether the job still runs.
const READ_TIMEOUT: Duration = Duration::from_millis(50);

/// The lines of the standard input, as `&str`. They end at `\n`, `\r\n` or `\r`, as in a file.
pub fn stdin_lines() -> StdinLines {
    StdinLines { decoding: Decoding::default(), max_record: MAX_RECORD_BYTES }
}

/// The source that [`stdin_lines`] makes.
#[derive(Debug)]
pub struct StdinLines {
    decoding: Decoding,
    max_record: usize,
}

impl StdinLines {
    /// The text's encoding, in place of UTF-8. It takes the same labels as [`FileSource::encoding`](crate::FileSource::encoding).
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.decoding.label = Some(label.into());
        self
    }

    /// Replaces bytes that cannot be decoded with `�`, where they would fail the job.
    pub fn lossy(mut self) -> Self {
        self.decoding.lossy = true;
        self
    }

    /// The longest line to accept, 64 MiB by default. A longer one fails the job.
    pub fn max_record_size(self, bytes: usize) -> Self {
        Self { max_record: bytes, ..self }
    }
}

impl Source for StdinLines {
    type Batch = Text;

    fn open(&mut self, _: &mut Opening) -> Result<(), Cause> {
        self.decoding.encoding().map(drop)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Text>, Cause> {
        let (name, lossy) = ("the standard input".into(), self.decoding.lossy);
        let stream = Stream::new(Box::new(io::stdin()), name, Framing::Lines, &self.decoding, self.max_record)?;
        Ok(Reader::detached(subtask, move |feed| forward(stream, lossy, feed)))
    }
}

/// The lines that the TCP server at `host:port` sends until it closes, as `&str`. They end at `\n` or `\r\n`.
pub fn socket_lines(address: impl Display) -> SocketLines {
    SocketLines {
        address: address.to_string(),
        decoding: Decoding::default(),
        max_record: MAX_RECORD_BYTES,
        socket: None,
    }
}

/// The source that [`socket_lines`] makes.
#[derive(Debug)]
pub struct SocketLines {
    address: String,
    decoding: Decoding,
    max_record: usize,
    socket: Option<TcpStream>,
}

impl SocketLines {
    /// The text's encoding, in place of UTF-8. It takes the same labels as [`FileSource::encoding`](crate::FileSource::encoding).
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.decoding.label = Some(label.into());
        self
    }

    /// Replaces bytes that cannot be decoded with `�`, where they would fail the job.
    pub fn lossy(mut self) -> Self {
        self.decoding.lossy = true;
        self
    }

    /// The longest line to accept, 64 MiB by default. A longer one fails the job.
    pub fn max_record_size(self, bytes: usize) -> Self {
        Self { max_record: bytes, ..self }
    }
}

impl Source for SocketLines {
    type Batch = Text;

    fn open(&mut self, _: &mut Opening) -> Result<(), Cause> {
        self.decoding.encoding()?;
        let socket = connect(&self.address).map_err(|error| format!("cannot connect to {}: {error}", self.address))?;
        socket.set_read_timeout(Some(READ_TIMEOUT))?;
        self.socket = Some(socket);
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Text>, Cause> {
        let socket = self.socket.as_ref().ok_or("the socket was not opened")?.try_clone()?;
        let (socket, name) = (Box::new(Timed(socket)), self.address.as_str().into());
        let stream = Stream::new(socket, name, Framing::Newlines, &self.decoding, self.max_record)?;
        Ok(Reader::blocking(subtask, |feed| forward(stream, self.decoding.lossy, feed)))
    }
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut connection = Err(io::Error::other("the name has no address"));
    for address in address.to_socket_addrs()? {
        connection = connection.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    connection
}

/// A socket whose read timeout shows as `WouldBlock` on every system.
struct Timed(TcpStream);

impl io::Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if cfg!(windows) && error.kind() == ErrorKind::TimedOut => Err(ErrorKind::WouldBlock.into()),
            outcome => outcome,
        }
    }
}

fn forward(mut stream: Stream, lossy: bool, feed: &Feed<Text>) -> Result<(), Cause> {
    let lines = if lossy { Lines::LOSSY } else { Lines::default() };
    let mut bytes = Vec::new();
    while !feed.is_stopping() {
        match stream.cut(BLOCK_BYTES, &mut bytes)? {
            Cut::Block { block: start, .. } => {
                let text = lines.to_text(&mut bytes, stream.framing(), |lines| Ok(start.below(lines)))?;
                bytes = feed.emit_with(|batch| Lines::add(text, stream.framing(), batch))?;
            }
            Cut::Busy | Cut::Pending => {}
            Cut::End => return Ok(()),
        }
    }
    Err(dataflow_core::Stopping.into())
}
