//! The entries of `--hosts`.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Where a process listens. A name is looked up at each attempt, because it may not exist until its process has started.
#[derive(Clone, PartialEq)]
pub(super) enum Address {
    Literal(SocketAddr),
    Named(String, u16),
}

impl Address {
    pub fn parse(entry: &str) -> Result<Self, String> {
        let named = || {
            let (name, port) = entry.rsplit_once(':').filter(|(name, _)| !name.is_empty() && !name.contains(':'))?;
            let port = port.parse().ok()?;
            Some(match name.to_ascii_lowercase() {
                name if name == "localhost" => Self::Literal((Ipv4Addr::LOCALHOST, port).into()),
                name => Self::Named(name, port),
            })
        };
        let address = entry.parse().ok().map(Self::Literal).or_else(named).filter(|address| address.port() != 0);
        address.ok_or_else(|| format!("`{entry}` in --hosts is not HOST:PORT, such as `node-1:7000` or `[::1]:7000`"))
    }

    fn port(&self) -> u16 {
        match self {
            Self::Literal(address) => address.port(),
            Self::Named(_, port) => *port,
        }
    }

    /// A name never counts as loopback, because the address that it resolves to may change.
    pub fn is_loopback(&self) -> bool {
        matches!(self, Self::Literal(address) if address.ip().is_loopback())
    }

    /// Listens at this address if it is one of the machine's own, and otherwise on every interface. The address may be
    /// a router's, and a name may resolve differently here than on the other hosts.
    pub fn listen(&self) -> io::Result<TcpListener> {
        let everywhere = |is_v6| {
            let any: IpAddr = if is_v6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
            TcpListener::bind((any, self.port()))
        };
        match self {
            Self::Literal(address) => match TcpListener::bind(address) {
                Err(error) if error.kind() == ErrorKind::AddrNotAvailable && !self.is_loopback() => {
                    everywhere(address.is_ipv6())
                }
                bound => bound,
            },
            Self::Named(..) => everywhere(self.resolve().is_ok_and(|all| all.iter().all(SocketAddr::is_ipv6))),
        }
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("its name has no address"));
        for address in self.resolve()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        outcome
    }

    fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        match self {
            Self::Literal(address) => Ok(vec![*address]),
            Self::Named(name, port) => Ok((name.as_str(), *port).to_socket_addrs()?.collect()),
        }
    }
}
