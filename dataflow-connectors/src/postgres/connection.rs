//! One session with a server. After an error it is dropped, which rolls back its transaction.

use std::time::Instant;

use bytes::{Buf, BufMut, BytesMut};
use dataflow_core::Cause;
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;

use super::outage::{Patience, ServerError};
use super::socket::Socket;
use super::url::Server;

pub(super) const BUFFER_BYTES: usize = 64 << 10;

/// The answer to `START_REPLICATION`, which `postgres-protocol` does not know.
const COPY_BOTH_RESPONSE: u8 = b'W';

/// Values travel as text, so their spelling must not depend on how the server or the role is set up.
const SETTINGS: &str = "SET DateStyle = ISO; SET IntervalStyle = iso_8601; SET TimeZone = UTC; SET bytea_output = hex; \
                        SET extra_float_digits = 3; SET client_min_messages = error";

/// A row of an answer, in which NULL is empty.
pub(super) type Row = Vec<String>;

pub(super) struct Connection {
    socket: Socket,
    incoming: BytesMut,
    outgoing: BytesMut,
    buffer: Box<[u8]>,
    /// Whether answers may take any time.
    pub is_patient: bool,
    has_logged_in: bool,
}

impl Connection {
    pub fn open(server: &Server, patience: &Patience) -> Result<Self, Cause> {
        Self::start(server, patience, None)
    }

    /// A session that takes the commands of logical replication, and SQL without parameters.
    pub fn open_for_replication(server: &Server, patience: &Patience) -> Result<Self, Cause> {
        Self::start(server, patience, Some(("replication", "database")))
    }

    fn start(server: &Server, patience: &Patience, mode: Option<(&str, &str)>) -> Result<Self, Cause> {
        let mut connection = Self {
            socket: Socket::connect(server, patience)?,
            incoming: BytesMut::new(),
            outgoing: BytesMut::new(),
            buffer: vec![0; BUFFER_BYTES].into(),
            is_patient: false,
            has_logged_in: false,
        };
        let parameters = [
            ("user", server.user.as_str()),
            ("database", &server.database),
            ("application_name", &server.application_name),
            ("options", &server.options),
            ("client_encoding", "UTF8"),
        ];
        let parameters = parameters.into_iter().chain(mode).filter(|(_, value)| !value.is_empty());
        frontend::startup_message(parameters, &mut connection.outgoing)?;
        connection.log_in(server)?;
        connection.execute(SETTINGS)?;
        Ok(connection)
    }

    fn log_in(&mut self, server: &Server) -> Result<(), Cause> {
        let password = server.password.as_deref().map(str::as_bytes);
        let password = password.ok_or("the server asks for a password; put it in the URL, or in `PGPASSWORD`");
        let mut scram = None;
        loop {
            self.send()?;
            match (self.receive()?, &mut scram) {
                (Message::AuthenticationCleartextPassword, None) => {
                    frontend::password_message(password?, &mut self.outgoing)?;
                }
                (Message::AuthenticationMd5Password(body), None) => {
                    let hash = md5_hash(server.user.as_bytes(), password?, body.salt());
                    frontend::password_message(hash.as_bytes(), &mut self.outgoing)?;
                }
                (Message::AuthenticationSasl(_), None) => {
                    let exchange = scram.insert(ScramSha256::new(password?, ChannelBinding::unsupported()));
                    frontend::sasl_initial_response(SCRAM_SHA_256, exchange.message(), &mut self.outgoing)?;
                }
                (Message::AuthenticationSaslContinue(body), Some(exchange)) => {
                    exchange.update(body.data())?;
                    frontend::sasl_response(exchange.message(), &mut self.outgoing)?;
                }
                (Message::AuthenticationSaslFinal(body), Some(exchange)) => {
                    exchange.finish(body.data())?;
                    scram = None;
                }
                (Message::AuthenticationOk, None) => {
                    self.has_logged_in = true;
                    return self.rows().map(drop);
                }
                _ => return Err("the server asks for a login other than by password or certificate".into()),
            }
        }
    }

    /// Runs any number of statements that have no parameters.
    pub fn execute(&mut self, sql: &str) -> Result<Vec<Row>, Cause> {
        self.begin_command(sql)?;
        self.rows()
    }

    pub fn query(&mut self, sql: &str, parameters: &[&str]) -> Result<Vec<Row>, Cause> {
        self.begin_query(sql, parameters)?;
        self.rows()
    }

    /// The first row of a query that has `N` columns.
    pub fn query_one<const N: usize>(&mut self, sql: &str, parameters: &[&str]) -> Result<Option<[String; N]>, Cause> {
        self.query(sql, parameters)?.into_iter().next().map(fields).transpose()
    }

    pub fn begin_command(&mut self, sql: &str) -> Result<(), Cause> {
        frontend::query(sql, &mut self.outgoing)?;
        self.send()
    }

    /// Sends a query, whose rows [`next_row`](Self::next_row) then gives.
    pub fn begin_query(&mut self, sql: &str, parameters: &[&str]) -> Result<(), Cause> {
        let as_text = |value: &&str, out: &mut BytesMut| {
            out.put_slice(value.as_bytes());
            Ok(IsNull::No)
        };
        frontend::parse("", sql, [], &mut self.outgoing)?;
        frontend::bind("", "", [], parameters, as_text, [], &mut self.outgoing).or(Err("a value is too long"))?;
        frontend::execute("", 0, &mut self.outgoing)?;
        frontend::sync(&mut self.outgoing);
        self.send()
    }

    pub fn next_row(&mut self) -> Result<Option<DataRowBody>, Cause> {
        loop {
            match self.receive()? {
                Message::DataRow(row) => return Ok(Some(row)),
                Message::ReadyForQuery(_) => return Ok(None),
                _ => {}
            }
        }
    }

    fn rows(&mut self) -> Result<Vec<Row>, Cause> {
        let mut rows = Vec::new();
        while let Some(row) = self.next_row()? {
            let text = |range: Option<_>| Ok(String::from_utf8_lossy(&row.buffer()[range.unwrap_or(0..0)]).into());
            rows.push(row.ranges().map(text).collect()?);
        }
        Ok(rows)
    }

    /// Runs a `COPY .. FROM STDIN`, whose rows `send` is to give to [`send_copy_data`](Self::send_copy_data).
    pub fn copy_in(&mut self, sql: &str, send: impl FnOnce(&mut Self) -> Result<(), Cause>) -> Result<(), Cause> {
        self.begin_command(sql)?;
        while !matches!(self.receive()?, Message::CopyInResponse(_)) {}
        send(self)?;
        frontend::copy_done(&mut self.outgoing);
        self.send()?;
        self.rows().map(drop)
    }

    pub fn send_copy_data(&mut self, data: &[u8]) -> Result<(), Cause> {
        frontend::CopyData::new(data)?.write(&mut self.outgoing);
        self.send()
    }

    fn send(&mut self) -> Result<(), Cause> {
        let sent = self.socket.write(&self.outgoing);
        self.outgoing.clear();
        sent
    }

    fn receive(&mut self) -> Result<Message, Cause> {
        let mut silent_since = None;
        loop {
            if let Some(message) = self.next_buffered()? {
                return Ok(message);
            } else if self.fill()? || self.is_patient {
                silent_since = None;
            } else {
                self.check_silence(*silent_since.get_or_insert_with(Instant::now))?;
            }
        }
    }

    pub fn check_silence(&self, since: Instant) -> Result<(), Cause> {
        self.socket.check_silence(since)
    }

    /// Waits a moment for more bytes, and says whether any came.
    pub fn fill(&mut self) -> Result<bool, Cause> {
        let read = self.socket.read(&mut self.buffer)?;
        self.incoming.extend_from_slice(&self.buffer[..read]);
        Ok(read > 0)
    }

    /// The next message, if all of it has been read.
    pub fn next_buffered(&mut self) -> Result<Option<Message>, Cause> {
        while let Some(header) = Header::parse(&self.incoming)? {
            let len = header.len() as usize + 1;
            if !self.has_logged_in && len > BUFFER_BYTES {
                return Err("the server's answer is not PostgreSQL's".into());
            } else if self.incoming.len() < len {
                break;
            } else if header.tag() == COPY_BOTH_RESPONSE {
                self.incoming.advance(len);
                continue;
            }
            match Message::parse(&mut self.incoming)? {
                Some(Message::ErrorResponse(body)) => return Err(server_error(&body)?.into()),
                Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => {}
                message => return Ok(message),
            }
        }
        Ok(None)
    }
}

/// Says goodbye, so that the server does not log a lost connection.
impl Drop for Connection {
    fn drop(&mut self) {
        if self.has_logged_in {
            // A server that has stopped reading is not waited for.
            self.socket.patience.timeout = std::time::Duration::ZERO;
            frontend::terminate(&mut self.outgoing);
            self.send().ok();
        }
    }
}

pub(super) fn fields<const N: usize>(row: Row) -> Result<[String; N], Cause> {
    row.try_into().map_err(|_| "the server's answer has the wrong number of columns".into())
}

fn server_error(body: &ErrorResponseBody) -> Result<ServerError, Cause> {
    let (mut error, mut fields) = (ServerError::default(), body.fields());
    let mut remarks = Vec::new();
    while let Some(field) = fields.next()? {
        let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
        match field.type_() {
            b'C' => error.code = text,
            b'M' => error.message = text,
            // The detail, the hint, and where it happened.
            b'D' | b'H' | b'W' => remarks.push(text),
            _ => {}
        }
    }
    if !remarks.is_empty() {
        error.message = format!("{} ({})", error.message, remarks.join(" "));
    }
    Ok(error)
}
