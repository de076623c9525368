//! A connection URL. No error or `Debug` shows its password, or text that could be a part of it.

use std::net::IpAddr;
use std::{env, fmt};

use dataflow_core::Cause;
use percent_encoding::percent_decode_str;

const FORM: &str = "write it as `postgres://USER:PASSWORD@HOST:PORT/DATABASE`";
const PARAMETERS: &str = "host, port, user, password, dbname, sslmode, sslrootcert, sslcert, sslkey, application_name \
                          and options";

/// A URL as the user gave it.
#[derive(Clone)]
pub(super) struct Url(pub String);

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Server::parse(self) {
            Ok(server) => write!(f, "{server}"),
            Err(_) => f.write_str("an invalid URL"),
        }
    }
}

/// Where to connect, and as whom.
#[derive(Clone)]
pub(super) struct Server {
    /// A name, an address, or the folder of a Unix socket.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub application_name: String,
    pub options: String,
    /// `None` for a connection that is not encrypted.
    pub tls: Option<TlsFiles>,
}

#[derive(Clone, Default)]
pub(super) struct TlsFiles {
    /// `None` for the system's roots.
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the database `{}` at {}, port {}", self.database, self.host, self.port)
    }
}

impl Server {
    pub fn parse(url: &Url) -> Result<Self, Cause> {
        Self::read(&url.0).map_err(|fault| format!("the PostgreSQL URL {fault}").into())
    }

    fn read(url: &str) -> Result<Self, String> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let rest = rest.ok_or_else(|| format!("has the wrong form; {FORM}"))?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if rest.contains('@') {
            return Err("has an `@` after its host; in a password or a parameter, write `/`, `?` and `@` as `%2F`, \
                        `%3F` and `%40`"
                .into());
        }
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));

        let mut parts = vec![("host", host.trim_matches(['[', ']'])), ("port", port), ("user", user)];
        parts.extend([("password", password), ("dbname", path.trim_start_matches('/'))]);
        parts.extend(query.split('&').filter(|it| !it.is_empty()).map(|it| it.split_once('=').unwrap_or(("", it))));
        let mut take = |name: &str| -> Result<Option<String>, String> {
            let last = parts.extract_if(.., |(key, _)| *key == name).last().filter(|(_, value)| !value.is_empty());
            let decoded = last.map(|(_, value)| percent_decode_str(value).decode_utf8().map(String::from));
            decoded.transpose().map_err(|_| format!("has a {name} that is not UTF-8"))
        };

        let host = take("host")?.ok_or_else(|| format!("names no host; {FORM}"))?;
        let port = take("port")?.map_or(Ok(5432), |port| port.parse());
        let port = port.map_err(|_| format!("has a port that is no number up to 65535; {FORM}"))?;
        if host.contains(',') {
            return Err("names several hosts; give one name that leads to the primary".into());
        }
        let user = take("user")?.or_else(|| env::var("PGUSER").ok());
        let user = user.ok_or_else(|| format!("names no user; {FORM}"))?;
        let files = TlsFiles { roots: take("sslrootcert")?, certificate: take("sslcert")?, key: take("sslkey")? };
        let uses_tls = match take("sslmode")?.as_deref() {
            None => files.roots.is_some() || files.certificate.is_some() || !is_local(&host),
            Some("require" | "verify-ca" | "verify-full") => true,
            Some("disable") => false,
            Some(_) => return Err("has an `sslmode` that is not supported; use `verify-full` or `disable`".into()),
        };
        let server = Self {
            password: take("password")?.or_else(|| env::var("PGPASSWORD").ok()),
            database: take("dbname")?.unwrap_or_else(|| user.clone()),
            application_name: take("application_name")?.unwrap_or_else(|| "dataflow".to_owned()),
            options: take("options")?.unwrap_or_default(),
            tls: (uses_tls && !host.starts_with('/')).then_some(files),
            host,
            port,
            user,
        };
        if parts.is_empty() { Ok(server) } else { Err(format!("has a parameter other than {PARAMETERS}")) }
    }
}

fn is_local(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        let uses_tls = |address: &str| Server::read(&format!("postgres://u@{address}")).unwrap().tls.is_some();
        for address in ["db.example", "192.0.2.1:5433/d", "localhost.example", "[::1]?sslmode=require"] {
            assert!(uses_tls(address), "{address}");
        }
        for address in ["localhost", "127.0.0.1", "[::1]:5433", "%2Frun%2Fpostgresql", "db.example?sslmode=disable"] {
            assert!(!uses_tls(address), "{address}");
        }
    }
}
