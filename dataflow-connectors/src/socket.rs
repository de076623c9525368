//! Lines from a TCP server, read on a thread of their own.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::marker::PhantomData;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};
use std::{mem, thread};

use dataflow_core::error::{describe, permanent};
use dataflow_core::{Batch, Cause, Feed, Meter, Opening, Reader, Source, Span, Subtask, Text};

use crate::live::{add_lines, for_each_block};
use crate::text::{Decoding, Framing, Line, MAX_RECORD_BYTES, Stream, invalid_utf8};
use crate::{AtMostOnce, BadRecord, FailOnBad, KeepBad};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The longest wait before a look at whether the job still runs.
const READ_TIMEOUT: Duration = Duration::from_millis(50);

/// The pause before connecting again doubles until a connection gives a whole line.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

const CUT: &str = "the connection ended in the middle of this line";

/// The lines that the TCP server at `host:port` sends until it closes, as `&str`. They end at `\n` or `\r\n`.
pub fn socket_lines(address: impl Display) -> SocketLines {
    let server = Server {
        address: address.to_string(),
        decoding: Decoding::default(),
        max_record: MAX_RECORD_BYTES,
        reconnects: false,
        max_silence: None,
    };
    SocketLines { server, socket: None, meter: Meter::default(), on_bad: PhantomData }
}

/// The source that [`socket_lines`] makes.
#[derive(Debug)]
pub struct SocketLines<B = FailOnBad> {
    server: Server,
    /// Opened with the job, unless the source reconnects.
    socket: Option<TcpStream>,
    meter: Meter,
    on_bad: PhantomData<B>,
}

#[derive(Clone, Debug)]
struct Server {
    address: String,
    decoding: Decoding,
    max_record: usize,
    reconnects: bool,
    max_silence: Option<Span>,
}

/// Whole lines, or else the start of a line whose connection has ended.
struct Block<'b> {
    bytes: &'b mut Vec<u8>,
    start: Line,
    is_cut: bool,
}

impl<B> SocketLines<B> {
    /// The text's encoding, in place of UTF-8. It takes the same labels as [`FileSource::encoding`](crate::FileSource::encoding).
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.server.decoding.label = Some(label.into());
        self
    }

    /// Replaces bytes that cannot be decoded with `�`, where they would fail the job.
    pub fn lossy(mut self) -> Self {
        self.server.decoding.lossy = true;
        self
    }

    /// The longest line to accept, 64 MiB by default. A longer one fails the job.
    pub fn max_record_size(mut self, bytes: usize) -> Self {
        self.server.max_record = bytes;
        self
    }

    /// Connects again whenever the connection closes, breaks or is refused, until the job is stopped or drained.
    ///
    /// A line that a connection ends in the middle of is a bad record. It fails the job, unless
    /// [`keep_bad`](SocketLines::keep_bad).
    pub fn reconnect(mut self) -> Self {
        self.server.reconnects = true;
        self.server.decoding.may_be_cut = true;
        self
    }

    /// As [`reconnect`](Self::reconnect), and also leaves a connection that has sent nothing for `span`. A server whose
    /// host has vanished closes nothing, so only its silence shows that it has gone.
    pub fn reconnect_after_silence(mut self, span: impl Into<Span>) -> Self {
        self.server.max_silence = Some(span.into());
        self.reconnect()
    }

    /// Lets it into a `#![checkpointed]` job. See [`AtMostOnce`].
    pub fn at_most_once(self) -> AtMostOnce<Self> {
        AtMostOnce::new(self)
    }

    fn connect(&mut self, opening: &Opening) -> Result<(), Cause> {
        let Server { address, decoding, reconnects, max_silence, .. } = &self.server;
        decoding.encoding()?;
        max_silence
            .map(|span| span.positive("the span of `reconnect_after_silence`"))
            .transpose()
            .map_err(permanent)?;
        self.meter = opening.meter();
        let failure = |error| describe(format_args!("cannot connect to {address}"), error);
        if !reconnects {
            self.socket = Some(connect(address).map_err(failure)?);
        } else if !address.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
        {
            // A server that is not there yet may come, but this address will never lead to one.
            return Err(permanent(failure(io::Error::other("expected `HOST:PORT`"))));
        }
        Ok(())
    }

    /// A reader that has `add` turn each block into records.
    fn reader_by<T: Batch + Send + 'static>(
        &self,
        subtask: &Subtask,
        add: impl Fn(Block<'_>, &Feed<T>) -> Result<(), Cause> + Send + 'static,
    ) -> Result<Reader<'_, T>, Cause> {
        let server = self.server.clone();
        let Some(socket) = self.socket.as_ref().map(TcpStream::try_clone).transpose()? else {
            // Neither looking up a name nor connecting can be interrupted.
            return Ok(Reader::detached(subtask, move |feed| server.read_for_ever(feed, add)));
        };
        Ok(Reader::blocking(subtask, move |feed| server.read(socket, &server.address, feed, |block| add(block, feed))))
    }
}

impl SocketLines {
    /// Makes the records `Result<String, BadRecord>`. A line that is not UTF-8, or that was cut under
    /// [`reconnect`](Self::reconnect), is then passed on and does not fail the job.
    pub fn keep_bad(self) -> SocketLines<KeepBad> {
        SocketLines { server: self.server, socket: self.socket, meter: self.meter, on_bad: PhantomData }
    }
}

impl Source for SocketLines {
    type Batch = Text;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        self.connect(opening)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Text>, Cause> {
        let lossy = self.server.decoding.lossy;
        self.reader_by(subtask, move |Block { bytes, start, is_cut }, feed| {
            if is_cut {
                let cause = format!("{CUT}; add `.keep_bad()` to go on after such a line");
                return Err(BadRecord { raw: mem::take(bytes), place: start.to_string(), cause }.into());
            }
            add_lines(bytes, &start, Framing::Newlines, lossy, feed)
        })
    }
}

impl Source for SocketLines<KeepBad> {
    type Batch = Vec<Result<String, BadRecord>>;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        self.connect(opening)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let (lossy, meter) = (self.server.decoding.lossy, self.meter.clone());
        self.reader_by(subtask, move |Block { bytes, start, is_cut }, feed: &Feed<Self::Batch>| {
            let mut records = Vec::new();
            Framing::Newlines.for_each_line(bytes, |line| {
                let raw = &bytes[line];
                let text = match str::from_utf8(raw) {
                    _ if is_cut => Err(CUT.to_owned()),
                    Ok(text) => Ok(text.to_owned()),
                    Err(_) if lossy => Ok(String::from_utf8_lossy(raw).into_owned()),
                    Err(error) => Err(invalid_utf8(&raw[error.valid_up_to()..])),
                };
                let place = || start.below(records.len() as u64).to_string();
                let record = text.map_err(|cause| BadRecord { raw: raw.to_vec(), place: place(), cause });
                records.push(record);
            });
            meter.add_bad_records(records.iter().filter(|record| record.is_err()).count() as u64);
            Ok(feed.emit_with(|batch| batch.append(&mut records))?)
        })
    }
}

impl Server {
    /// Reads one connection to its end.
    fn read<T: Batch>(
        &self,
        socket: TcpStream,
        name: &str,
        feed: &Feed<T>,
        mut take: impl FnMut(Block<'_>) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let max_silence = self.max_silence.map(|span| Duration::from_millis(span.as_millis().unsigned_abs()));
        let connection = Connection { socket, may_break: self.reconnects, max_silence, silent_since: None };
        let stream =
            Stream::new(Box::new(connection), name.into(), Framing::Newlines, &self.decoding, self.max_record)?;
        for_each_block(stream, feed, |bytes, start| {
            // Without reconnecting, the close is the end of the input, whose last line needs no line end.
            let is_cut = self.reconnects && !bytes.ends_with(b"\n");
            take(Block { bytes, start, is_cut })
        })
    }

    /// Reads one connection after another, until the job is stopping.
    fn read_for_ever<T: Batch>(
        &self,
        feed: &Feed<T>,
        add: impl Fn(Block<'_>, &Feed<T>) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let (address, mut pause, mut connections) = (self.address.as_str(), FIRST_PAUSE, 0_u64);
        while !feed.is_stopping() {
            match connect(address) {
                Ok(socket) => {
                    connections += 1;
                    self.read(socket, &format!("{address}, connection {connections}"), feed, |block| {
                        pause = if block.is_cut { pause } else { FIRST_PAUSE };
                        add(block, feed)
                    })?;
                    tracing::warn!(target: "dataflow", address, ?pause, "a connection has ended, and will be made again");
                }
                Err(error) => {
                    tracing::warn!(target: "dataflow", address, %error, ?pause, "cannot connect, and will try again")
                }
            }
            thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
        Ok(())
    }
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut connection = Err(io::Error::other("the name has no address"));
    for address in address.to_socket_addrs()? {
        connection = connection.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let socket = connection?;
    // While nothing listens at a local port, the system may give that port to this end, which would keep the server out.
    if socket.local_addr()? == socket.peer_addr()? {
        return Err(ErrorKind::ConnectionRefused.into());
    }
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    Ok(socket)
}

/// A socket whose read timeout shows as `WouldBlock` on every system.
struct Connection {
    socket: TcpStream,
    /// Whether an error counts as a close.
    may_break: bool,
    max_silence: Option<Duration>,
    /// Only reads that find nothing count, so a job that is behind does not take its server for silent.
    silent_since: Option<Instant>,
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let silent_since = self.silent_since.take().unwrap_or_else(Instant::now);
        let error = match self.socket.read(buffer) {
            Ok(read) => return Ok(read),
            Err(error) => error,
        };
        let timeout = if cfg!(windows) { ErrorKind::TimedOut } else { ErrorKind::WouldBlock };
        if error.kind() == timeout || error.kind() == ErrorKind::Interrupted {
            self.silent_since = Some(silent_since);
            let is_dead = self.max_silence.is_some_and(|limit| silent_since.elapsed() >= limit);
            return if is_dead { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) };
        }
        if self.may_break { Ok(0) } else { Err(error) }
    }
}
