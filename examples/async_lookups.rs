//! Looks up each user's name in a slow service, many at a time, and prints the answers in the order of the input.
//!
//! The service runs inside the program, on loopback. One request after another would take it two seconds.
//!
//! `cargo run --example async_lookups --features tokio`

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;
use std::{io, thread};

use dataflow::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// An ordinary Tokio client, which knows nothing of the job.
struct Directory {
    address: SocketAddr,
}

impl Directory {
    async fn name_of(&self, user: u8) -> io::Result<String> {
        let mut socket = TcpStream::connect(self.address).await?;
        socket.write_u8(user).await?;
        let mut name = String::new();
        timeout(Duration::from_secs(30), socket.read_to_string(&mut name)).await??;
        Ok(name)
    }
}

fn main() -> dataflow::Result<()> {
    let directory = Directory { address: start_service()? };
    let job = dataflow! {
        #![name("async look-ups")]

        range(1..=20_u8)
            -> map_async(10, |user| async move { directory.name_of(user).await.map(|name| format!("{user}: {name}")) })
            -> try_map(|answer| answer)
            -> #[parallelism(1)] print();
    };
    job.run_with(Options::from_args())?;
    Ok(())
}

/// Answers each request after a pause, which is longer for the earlier users.
fn start_service() -> io::Result<SocketAddr> {
    fn answer(mut socket: std::net::TcpStream) -> io::Result<()> {
        let mut user = [0];
        io::Read::read_exact(&mut socket, &mut user)?;
        thread::sleep(Duration::from_millis(200_u64.saturating_sub(10 * u64::from(user[0]))));
        io::Write::write_fmt(&mut socket, format_args!("user-{:03}", user[0]))
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || listener.incoming().flatten().for_each(|socket| _ = thread::spawn(|| answer(socket))));
    Ok(address)
}
