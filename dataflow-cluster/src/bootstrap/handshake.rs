//! How the two sides of a connection prove that they hold the secret, agree on keys, and then say who they are.
//!
//! Steps 2 and 3 are the handshake `NNpsk0` of the Noise protocol framework.
//!
//! 1. Each side sends its greeting.
//! 2. The client sends a new public key, with a tag that only a holder of the secret can make.
//! 3. The server says whether it accepts that tag, and only then answers in kind. So a stranger who connects gets
//!    nothing to test guesses against. The connection's keys come from the secret and both new key pairs, so a recording
//!    cannot be decrypted even by someone who learns the secret later.
//! 4. Each side sends its [`Hello`] on the encrypted [`Channel`]. Someone who replays step 2 cannot take this step.
//!    Before it, only a fixed number of bytes is read and nothing is decoded.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use dataflow_runtime::network::ProcessInfo;
use serde::{Deserialize, Serialize};
use snow::resolvers::{DefaultResolver, FallbackResolver, RingResolver};
use snow::{Builder, HandshakeState};

use crate::channel::{Channel, MAX_MESSAGE_BYTES};

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";

/// The size of both messages of that protocol: a public key and a tag.
const PROOF_BYTES: usize = 48;

/// The longest wait for each read or write.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Far more than the settings of any job take.
const MAX_HELLO_BYTES: usize = 16 << 20;

const ACCEPTED: u8 = 1;
const REFUSED: u8 = 0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Client,
    Server,
}

impl Role {
    /// The first bytes that this side sends, which end in the handshake's version. The two greetings differ, because a
    /// socket that connects to a free port of its own machine may reach itself.
    fn greeting(self) -> &'static [u8; 16] {
        match self {
            Self::Client => b"dataflow calls 3",
            Self::Server => b"dataflow hears 3",
        }
    }
}

/// The key that is derived from the secret. Anyone can derive that of an empty secret, so it keeps out only programs
/// that are not jobs, and those who merely listen.
#[derive(Clone, Copy)]
pub(crate) struct Key([u8; 32]);

impl Key {
    pub fn of(secret: &[u8]) -> Self {
        Self(blake3::derive_key("dataflow cluster handshake, version 3", secret))
    }

    fn start(&self, role: Role) -> Result<HandshakeState, snow::Error> {
        // `snow` takes everything from `ring` but X25519.
        let resolver = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
        let builder = Builder::with_resolver(PROTOCOL.parse()?, Box::new(resolver));
        let builder = builder.prologue(Role::Client.greeting())?.psk(0, &self.0)?;
        if role == Role::Client { builder.build_initiator() } else { builder.build_responder() }
    }

    /// What a client and a server have after a handshake.
    #[cfg(test)]
    pub fn ciphers() -> [snow::StatelessTransportState; 2] {
        let [mut client, mut server] = [Role::Client, Role::Server].map(|role| Self::of(b"").start(role).unwrap());
        server.read_message(&proof(&mut client).unwrap(), &mut []).unwrap();
        client.read_message(&proof(&mut server).unwrap(), &mut []).unwrap();
        [client, server].map(|side| side.into_stateless_transport_mode().unwrap())
    }
}

/// Who a process is, and what it runs. Other builds must be able to read it, in order to name the difference.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub process: usize,
    pub info: ProcessInfo,
    pub settings: Vec<(String, String)>,
}

pub(super) enum HandshakeError {
    /// The other side is the process of a job, and has another secret.
    WrongSecret,
    Io(io::Error),
}

impl From<io::Error> for HandshakeError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<snow::Error> for HandshakeError {
    fn from(error: snow::Error) -> Self {
        Self::Io(io::Error::other(error))
    }
}

/// Takes all the steps, and gives the other side's `Hello`. The channel has a handle of its own to `stream`.
pub(super) fn handshake(
    mut stream: &TcpStream,
    role: Role,
    key: &Key,
    hello: &Hello,
) -> Result<(Channel, Hello), HandshakeError> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;

    let other = if role == Role::Client { Role::Server } else { Role::Client };
    stream.write_all(role.greeting())?;
    if read(stream)? != *other.greeting() {
        return Err(io::Error::other("what answers there is not a dataflow job of this version").into());
    }

    let mut noise = key.start(role)?;
    if role == Role::Client {
        stream.write_all(&proof(&mut noise)?)?;
        if read(stream)? != [ACCEPTED] || noise.read_message(&read::<PROOF_BYTES>(stream)?, &mut []).is_err() {
            return Err(HandshakeError::WrongSecret);
        }
    } else {
        if noise.read_message(&read::<PROOF_BYTES>(stream)?, &mut []).is_err() {
            stream.write_all(&[REFUSED])?;
            return Err(HandshakeError::WrongSecret);
        }
        stream.write_all(&[&[ACCEPTED][..], &proof(&mut noise)?].concat())?;
    }
    let channel = Channel::new(stream.try_clone()?, noise.into_stateless_transport_mode()?);
    let theirs = exchange_hellos(&channel, hello)?;
    Ok((channel, theirs))
}

/// This side's message of the Noise handshake.
fn proof(noise: &mut HandshakeState) -> Result<[u8; PROOF_BYTES], snow::Error> {
    let mut message = [0; PROOF_BYTES];
    noise.write_message(&[], &mut message).map(|_| message)
}

/// A `Hello` may take several frames, so a frame with its length goes first.
fn exchange_hellos(channel: &Channel, own: &Hello) -> io::Result<Hello> {
    let own = rmp_serde::to_vec_named(own).map_err(io::Error::other)?;
    channel.send(&(own.len() as u32).to_le_bytes())?;
    channel.send(&own)?;
    let (mut frame, mut theirs) = (vec![0; MAX_MESSAGE_BYTES], Vec::new());
    let received = channel.receive(&mut frame)?;
    let len = u32::from_le_bytes(frame[..received].try_into().map_err(io::Error::other)?) as usize;
    while theirs.len() < len.min(MAX_HELLO_BYTES) {
        let received = channel.receive(&mut frame)?;
        theirs.extend_from_slice(&frame[..received]);
    }
    rmp_serde::from_slice(&theirs).map_err(io::Error::other)
}

fn read<const N: usize>(mut stream: &TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}
