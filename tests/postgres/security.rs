//! Passwords and TLS.

use std::fs;
use std::process::Command;

use dataflow::postgres;
use dataflow::prelude::*;
use tempfile::tempdir;

use crate::changes::{ACCOUNTS, Account, Follower};
use crate::server::{Server, assert_fails, database};
use crate::sink::{ITEMS, item};

fn write(url: &str) -> dataflow::Result<Report> {
    dataflow! { range(0..5000_i64) -> map(item) -> postgres::sink(url, "items"); }.run()
}

#[test]
fn logins_work_and_the_server_is_verified() {
    let (server, keys) = (Server::start(""), tempdir().unwrap());
    let database = server.database(&format!(
        "{ITEMS}; {ACCOUNTS}; INSERT INTO accounts VALUES (1, 10); CREATE ROLE certified SUPERUSER LOGIN;
         CREATE ROLE scram SUPERUSER LOGIN PASSWORD 's3cr@t/?'; CREATE ROLE plain SUPERUSER LOGIN PASSWORD 's3cret';
         SET password_encryption = md5; CREATE ROLE md5 SUPERUSER LOGIN PASSWORD 's3cret'"
    ));
    let issue = |name: &str, extra: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.crt {extra}"
        );
        let output = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&keys).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    let signed = "-CA root.crt -CAkey root.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    [("root", ""), ("other", ""), ("server", signed), ("certified", signed)]
        .iter()
        .for_each(|(it, how)| issue(it, how));
    for name in ["root.crt", "server.crt", "server.key"] {
        server.write(name, &fs::read_to_string(keys.path().join(name)).unwrap());
    }
    let rules = "local all admin trust\nhost all admin all trust\nhostssl all scram all scram-sha-256\n\
                 host all md5 all md5\nhost all plain all password\nhostssl all certified all cert\n";
    server.write("pg_hba.conf", rules);
    server.write("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'root.crt'\n");
    server.control("restart", "fast");

    let keys = keys.path().display();
    let verified = |login| format!("{}?sslrootcert={keys}/root.crt", database.url_for(login));
    let scram = verified("scram:s3cr%40t%2F%3F");
    write(&scram).unwrap();
    write(&database.url_for("md5:s3cret")).unwrap();
    write(&database.url_for("plain:s3cret")).unwrap();
    write(&format!("{}&sslcert={keys}/certified.crt&sslkey={keys}/certified.key", verified("certified"))).unwrap();
    write(&format!("postgres://admin@:{}/{}?host={}", server.port, database.name, server.folder.display())).unwrap();
    assert_eq!(database.run("SELECT count(*) FROM items"), ["25000"]);
    let follower = Follower::start(postgres::changes::<Account>(&scram, "accounts"), None);
    follower.take(1);
    database.run("DELETE FROM accounts");
    assert_eq!(follower.take(1).len(), 1);
    follower.stop();

    for (url, words) in [
        (scram.replace("root.crt", "other.crt"), "cannot verify the server"),
        (scram.replace("127.0.0.1", "localhost"), "cannot verify the server"),
        (format!("{}?sslmode=require", database.url_for("md5:s3cret")), "cannot verify the server"),
        (verified("scram:s3cret"), "password authentication failed"),
    ] {
        assert!(!assert_fails(write(&url), words).contains("s3cr"));
    }
}

#[test]
fn no_error_shows_a_password() {
    let database = database(ITEMS);
    let url = database.url_for("admin:s3cret");
    for (url, words) in [
        (format!("{url}?sslmode=verify-full"), "the server does not offer TLS"),
        (format!("{url}?sslmode=prefer"), "use `verify-full` or `disable`"),
        (format!("{url}?pasword=s3cret"), "has a parameter other than"),
        (format!("{url}x"), "does not exist"),
        (database.url_for("admin:s3cret/s3cret"), "write `/`, `?` and `@` as"),
        ("postgres://admin:s3cret".to_owned(), "has a port that is no number"),
        ("password=s3cret".to_owned(), "has the wrong form"),
    ] {
        let shown = format!("{:?} {:?}", postgres::sink(&url, "items"), postgres::changes::<Account>(&url, "items"));
        let error = assert_fails(write(&url), words);
        assert!(!error.contains("s3cret") && !shown.contains("s3cret"), "{error}; {shown}");
    }
}
