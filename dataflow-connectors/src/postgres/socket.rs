//! The bytes to and from a server: by TCP, TLS or a Unix socket. No call blocks for longer than the job needs it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use dataflow_core::Cause;
use postgres_protocol::message::frontend;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use socket2::{SockRef, TcpKeepalive};

use super::outage::{LOOK_AGAIN, Outage, Patience};
use super::url::{Server, TlsFiles};
use crate::tls;

/// Short, since a server that does not answer is usually a wrong address, and this wait cannot be interrupted.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

pub(super) struct Socket {
    stream: Box<dyn Stream>,
    pub patience: Patience,
}

impl Socket {
    pub fn connect(server: &Server, patience: &Patience) -> Result<Self, Cause> {
        let unreachable = |error: io::Error| Outage(format!("cannot connect: {error}"));
        let socket = |stream: Box<dyn Stream>| Self { stream, patience: patience.clone() };
        #[cfg(unix)]
        if server.host.starts_with('/') {
            let path = format!("{}/.s.PGSQL.{}", server.host, server.port);
            let stream = std::os::unix::net::UnixStream::connect(path).map_err(unreachable)?;
            limit_waits(&SockRef::from(&stream)).map_err(unreachable)?;
            return Ok(socket(Box::new(stream)));
        }
        let tcp = connect_tcp(server, patience.timeout.min(CONNECT_TIMEOUT)).map_err(unreachable)?;
        let Some(files) = &server.tls else { return Ok(socket(Box::new(tcp))) };

        let (mut plain, mut request, mut answer) = (socket(Box::new(tcp.try_clone()?)), BytesMut::new(), [0]);
        frontend::ssl_request(&mut request);
        plain.write(&request)?;
        // Exactly one byte is read, so nothing that came before the handshake can pass for encrypted.
        plain.persist(|stream| stream.read_exact(&mut answer))?;
        if answer != *b"S" {
            return Err("the server does not offer TLS; to connect without it, add `sslmode=disable` to the URL".into());
        }
        let tls = ClientConnection::new(Arc::new(tls_config(files)?), ServerName::try_from(server.host.clone())?)?;
        Ok(socket(Box::new(StreamOwned::new(tls, tcp))))
    }

    /// Reads what has come, or gives 0 after a moment of silence.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Cause> {
        match self.stream.read(buffer) {
            Ok(0) => Err(broken(ErrorKind::UnexpectedEof.into())),
            Ok(read) => Ok(read),
            Err(error) if is_silence(&error) => Ok(self.patience.check().map(|()| 0)?),
            Err(error) => Err(broken(error)),
        }
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<(), Cause> {
        while !bytes.is_empty() {
            match self.persist(|stream| stream.write(bytes))? {
                0 => return Err(broken(ErrorKind::WriteZero.into())),
                written => bytes = &bytes[written..],
            }
        }
        self.persist(|stream| stream.flush())
    }

    /// Fails if the server has been silent for too long.
    pub fn check_silence(&self, since: Instant) -> Result<(), Cause> {
        let timeout = self.patience.timeout;
        if since.elapsed() < timeout { Ok(()) } else { Err(Outage(format!("no answer for {timeout:?}")).into()) }
    }

    fn persist<T>(&mut self, mut call: impl FnMut(&mut dyn Stream) -> io::Result<T>) -> Result<T, Cause> {
        let began = Instant::now();
        loop {
            match call(&mut *self.stream) {
                Err(error) if is_silence(&error) => self.patience.check()?,
                outcome => return outcome.map_err(broken),
            }
            self.check_silence(began)?;
        }
    }
}

fn is_silence(error: &io::Error) -> bool {
    // Windows reports a read's time limit as `TimedOut`. Elsewhere that means a dead peer.
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
        || (cfg!(windows) && error.kind() == ErrorKind::TimedOut)
}

fn broken(error: io::Error) -> Cause {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(refusal @ rustls::Error::InvalidCertificate(_)) => {
            let remedy = "name the host as its certificate does, and give its authority's file as `sslrootcert`";
            format!("cannot verify the server ({refusal}); {remedy}").into()
        }
        Some(other) => format!("TLS failed: {other}").into(),
        None => Outage(format!("the connection was lost: {error}")).into(),
    }
}

fn connect_tcp(server: &Server, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in (server.host.as_str(), server.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    let socket = SockRef::from(&stream);
    // A wait that has no time limit, as for a snapshot's first row, must still notice a dead server.
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(30)))?;
    limit_waits(&socket)?;
    Ok(stream)
}

fn limit_waits(socket: &SockRef<'_>) -> io::Result<()> {
    socket.set_read_timeout(Some(LOOK_AGAIN))?;
    socket.set_write_timeout(Some(LOOK_AGAIN))
}

fn tls_config(files: &TlsFiles) -> Result<ClientConfig, Cause> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(tls::roots(files.roots.as_deref().filter(|&path| path != "system"))?);
    let builder = ClientConfig::builder_with_provider(tls::provider());
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    match (&files.certificate, &files.key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(certificate), Some(path)) => {
            // The parser's error may quote the file.
            let key = PrivateKeyDer::from_pem_file(path).map_err(|_| format!("cannot read a key from `{path}`"))?;
            Ok(builder.with_client_auth_cert(tls::certificates(certificate)?, key)?)
        }
        _ => Err("the URL must have both `sslcert` and `sslkey`, or neither".into()),
    }
}
