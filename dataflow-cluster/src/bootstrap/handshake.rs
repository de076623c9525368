//! How the two sides of a connection prove that they hold the secret, and then say who they are.
//!
//! 1. Each side sends its greeting and a random challenge.
//! 2. The client sends its proof: a keyed BLAKE3 hash of its greeting and both challenges. A proof is therefore of no use
//!    on another connection.
//! 3. The server says whether it accepts that proof, and only then sends its own. So a stranger who connects gets
//!    nothing to test guesses against.
//! 4. Each side sends its [`Hello`]. Before this step, only a fixed number of bytes is read and nothing is decoded.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use dataflow_runtime::network::ProcessInfo;
use serde::{Deserialize, Serialize};

/// The longest wait for each read or write.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Far more than the settings of any job take.
const MAX_HELLO_BYTES: u32 = 16 << 20;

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
            Self::Client => b"dataflow calls 2",
            Self::Server => b"dataflow hears 2",
        }
    }
}

/// The key that is derived from the secret. Anyone can derive that of an empty secret, so it keeps out only programs
/// that are not jobs.
#[derive(Clone, Copy)]
pub(super) struct Key([u8; 32]);

impl Key {
    pub fn of(secret: &[u8]) -> Self {
        Self(blake3::derive_key("dataflow cluster handshake, version 1", secret))
    }

    /// Comparing two such hashes takes constant time.
    fn proof(&self, role: Role, challenges: &[[u8; 32]; 2]) -> blake3::Hash {
        blake3::Hasher::new_keyed(&self.0).update(role.greeting()).update(challenges.as_flattened()).finalize()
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

/// Takes all the steps, and gives the other side's `Hello`.
pub(super) fn handshake(mut stream: &TcpStream, role: Role, key: &Key, hello: &Hello) -> Result<Hello, HandshakeError> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;

    let other = if role == Role::Client { Role::Server } else { Role::Client };
    let mut challenges = [[0; 32]; 2];
    getrandom::fill(&mut challenges[role as usize]).map_err(|error| io::Error::other(error.to_string()))?;
    stream.write_all(&[&role.greeting()[..], &challenges[role as usize]].concat())?;
    if read(stream)? != *other.greeting() {
        return Err(io::Error::other("what answers there is not a dataflow job of this version").into());
    }
    challenges[other as usize] = read(stream)?;

    let (own_proof, their_proof) = (key.proof(role, &challenges), key.proof(other, &challenges));
    if role == Role::Client {
        stream.write_all(own_proof.as_bytes())?;
        if read(stream)? != [ACCEPTED] || their_proof != read(stream)? {
            return Err(HandshakeError::WrongSecret);
        }
    } else {
        if their_proof != read(stream)? {
            stream.write_all(&[REFUSED])?;
            return Err(HandshakeError::WrongSecret);
        }
        stream.write_all(&[&[ACCEPTED][..], own_proof.as_bytes()].concat())?;
    }
    Ok(exchange_hellos(stream, hello)?)
}

fn exchange_hellos(mut stream: &TcpStream, own: &Hello) -> io::Result<Hello> {
    let own = rmp_serde::to_vec_named(own).map_err(io::Error::other)?;
    stream.write_all(&[&(own.len() as u32).to_le_bytes()[..], &own].concat())?;
    let (len, mut theirs) = (u32::from_le_bytes(read(stream)?), Vec::new());
    stream.take(len.min(MAX_HELLO_BYTES).into()).read_to_end(&mut theirs)?;
    rmp_serde::from_slice(&theirs).map_err(io::Error::other)
}

fn read<const N: usize>(mut stream: &TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}
