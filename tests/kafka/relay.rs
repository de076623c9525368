//! A loopback relay in front of the stand-in broker, for the two places where it and librdkafka disagree.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Mutex;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const FETCH: [u8; 2] = [0, 1];
const END_TXN: [u8; 2] = [0, 26];

/// Relays to `upstream`, and returns the address to connect to.
pub async fn start(upstream: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let server = TcpStream::connect(upstream).await?;
                client.set_nodelay(true)?;
                server.set_nodelay(true)?;
                translate(client, server).await
            });
        }
    });
    address
}

/// librdkafka sends `EndTxn` in version 1 and the broker reads only 3 and later, so that request and its reply are
/// framed anew. The reply to a fetch that fails ends with null records, which librdkafka reads only as empty ones.
async fn translate(client: TcpStream, server: TcpStream) -> io::Result<()> {
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = server.into_split();
    let (translated, fetches) = (Mutex::new(HashSet::new()), Mutex::new(HashSet::new()));
    let requests = pump(from_client, to_server, |frame| {
        if frame[..2] == FETCH {
            fetches.lock().unwrap().insert(frame[4..8].to_vec());
        }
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
        if let Some(start) = frame.strip_suffix(&[0xFF; 4]).filter(|_| fetches.lock().unwrap().remove(&frame[..4])) {
            return [start, &[0; 4]].concat();
        }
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
