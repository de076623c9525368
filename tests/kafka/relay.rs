//! Loopback relays in front of krafka's broker, for the two things that it lacks.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

const END_TXN: [u8; 2] = [0, 26];

/// A certificate for 127.0.0.1, in PEM, and a server that shows it.
pub fn certified() -> (String, TlsAcceptor) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[allow(deprecated, reason = "the provider that krafka builds is enough for a test on loopback")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
    (made.cert.pem(), Arc::new(config).into())
}

/// Relays to `upstream`, over TLS if given, and returns the address to connect to.
pub async fn start(upstream: SocketAddr, tls: Option<TlsAcceptor>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let tls = tls.clone();
            tokio::spawn(async move {
                let server = TcpStream::connect(upstream).await?;
                client.set_nodelay(true)?;
                server.set_nodelay(true)?;
                match tls {
                    Some(tls) => translate(tls.accept(client).await?, server).await,
                    None => translate(client, server).await,
                }
            });
        }
    });
    address
}

/// librdkafka sends `EndTxn` in version 1 and the broker reads only 3 and later, so that request and its reply are
/// framed anew. Everything else passes through.
async fn translate(client: impl AsyncRead + AsyncWrite, server: TcpStream) -> io::Result<()> {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = server.into_split();
    let translated = Mutex::new(HashSet::new());
    let requests = pump(from_client, to_server, |frame| {
        if frame[..2] != END_TXN {
            return frame;
        }
        translated.lock().unwrap().insert(frame[4..8].to_vec());
        let body = 10 + i16::from_be_bytes([frame[8], frame[9]]).max(0) as usize;
        let id_length = u16::from_be_bytes([frame[body], frame[body + 1]]);
        assert!(id_length < 127, "the transactional id needs a longer varint");
        [&END_TXN[..], &[0, 3], &frame[4..body], &[0, id_length as u8 + 1], &frame[body + 2..], &[0]].concat()
    });
    let replies = pump(from_server, to_client, |frame| {
        if translated.lock().unwrap().remove(&frame[..4]) { [&frame[..4], &frame[5..11]].concat() } else { frame }
    });
    tokio::try_join!(requests, replies).map(drop)
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    edit: impl Fn(Vec<u8>) -> Vec<u8>,
) -> io::Result<()> {
    loop {
        let mut frame = vec![0; from.read_u32().await? as usize];
        from.read_exact(&mut frame).await?;
        let frame = edit(frame);
        to.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()).await?;
        to.flush().await?;
    }
}
