//! Where to listen, and whom to answer.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, TcpListener};

use hyper::http::uri::Authority;

/// Listens at `PORT` on loopback, or at `HOST:PORT`.
pub fn listen(address: &str) -> Result<TcpListener, String> {
    let bound = match address.parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(address),
    };
    bound.map_err(|error| {
        let cause = match error.kind() {
            ErrorKind::AddrInUse => "the port is in use; choose another, or 0 for any free one".to_owned(),
            ErrorKind::InvalidInput => "expected a port up to 65535, such as `8081`, or `HOST:PORT`".to_owned(),
            _ => error.to_string(),
        };
        format!("cannot serve the dashboard at `{address}`: {cause}")
    })
}

/// Whether a `Host` header names this machine. A web site can point a name of its own at 127.0.0.1, and its scripts
/// could then read the dashboard, but their requests would bear that name.
pub fn is_loopback_name(host: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_start_matches('[').trim_end_matches(']');
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}
