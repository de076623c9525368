//! Starts PostgreSQL in a temporary folder, on loopback.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use postgres::{Client, NoTls, SimpleQueryMessage};

use crate::common::eventually;

/// Debian keeps the server's programs off the `PATH`.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
        .unwrap_or_default()
});

/// For the tests that neither stop a server nor change its settings.
static SHARED: LazyLock<Server> = LazyLock::new(|| Server::start(""));

pub struct Server {
    pub folder: PathBuf,
    pub port: u16,
    /// The user and the group to run as, since the server refuses to be root.
    owner: Option<(u32, u32)>,
    /// Stops the server and removes its folder when its input closes, and so even if this process is killed.
    janitor: Child,
}

impl Server {
    pub fn start(settings: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("dataflow-postgres").tempdir().unwrap().keep();
        let nobody = (fs::metadata(&folder).unwrap().uid() == 0).then_some((65534, 65534));
        chown(&folder, nobody.map(|it| it.0), nobody.map(|it| it.1)).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut janitor = command("sh".as_ref(), nobody);
        janitor.args(["-c", r#"read _; "$0" stop -D "$1" -m immediate; rm -rf "$1""#]);
        janitor.arg(PROGRAMS.join("pg_ctl")).arg(&folder).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let server = Self { folder, port, owner: nobody, janitor };

        server.run("initdb", &["--no-sync", "--auth=trust", "--username=admin", "--encoding=UTF8", "--locale=C"]);
        // The odd spellings show whether the connectors depend on a server's defaults.
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = '{}'\nfsync = off\n\
             wal_level = logical\nmax_replication_slots = 50\nmax_wal_senders = 50\nshared_buffers = 32MB\n\
             timezone = 'Asia/Kathmandu'\ndatestyle = 'German'\nbytea_output = escape\n{settings}\n",
            server.folder.display()
        );
        server.write("postgresql.conf", &settings);
        server.control("start", "fast");
        server
    }

    /// Writes one of the server's files.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        chown(&path, self.owner.map(|it| it.0), self.owner.map(|it| it.1)).unwrap();
    }

    /// Has `pg_ctl` start, stop or restart the server. The `mode` `immediate` is a crash.
    pub fn control(&self, action: &str, mode: &str) {
        self.run("pg_ctl", &[action, "--wait", "--mode", mode, "--log", self.folder.join("log").to_str().unwrap()]);
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        let mut command = command(&PROGRAMS.join(program), self.owner);
        let output = command.args(arguments).env("PGDATA", &self.folder).output().expect("PostgreSQL is installed");
        let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        assert!(output.status.success(), "{program}: {}\n{log}", String::from_utf8_lossy(&output.stderr));
    }

    /// A new database, in which `sql` has been run.
    pub fn database(&self, sql: &str) -> Database {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", COUNT.fetch_add(1, SeqCst));
        Database { name: "postgres".to_owned(), port: self.port }.run(&format!("CREATE DATABASE {name}"));
        let database = Database { name, port: self.port };
        database.run(sql);
        database
    }
}

fn command(program: &Path, owner: Option<(u32, u32)>) -> Command {
    let mut command = Command::new(program);
    if let Some((user, group)) = owner {
        command.uid(user).gid(group);
    }
    command.current_dir("/");
    command
}

impl Drop for Server {
    fn drop(&mut self) {
        self.janitor.wait().ok();
    }
}

/// A new database on the shared server. The names of slots and roles are common to all its databases.
pub fn database(sql: &str) -> Database {
    SHARED.database(sql)
}

#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub port: u16,
}

impl Database {
    pub fn url(&self) -> String {
        self.url_for("admin")
    }

    pub fn url_for(&self, login: &str) -> String {
        format!("postgres://{login}@127.0.0.1:{}/{}", self.port, self.name)
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.url(), NoTls).unwrap()
    }

    /// Gives each row as its values with `|` between them.
    pub fn run(&self, sql: &str) -> Vec<String> {
        let line = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        };
        self.client().simple_query(sql).unwrap().into_iter().filter_map(line).collect()
    }

    /// Waits until a condition in SQL holds.
    pub fn wait_for(&self, condition: &str) {
        let (mut client, sql) = (self.client(), format!("SELECT coalesce(({condition}), false)"));
        eventually(condition, || {
            std::thread::sleep(std::time::Duration::from_millis(5));
            client.query_one(&sql, &[]).unwrap().get(0)
        });
    }
}

#[track_caller]
pub fn assert_fails<T>(outcome: dataflow::Result<T>, words: &str) -> String {
    let error = outcome.map(drop).expect_err(words).to_string();
    assert!(error.contains(words), "{error}");
    error
}

pub fn saving_to(folder: &Path) -> dataflow::Options {
    crate::common::at(2).checkpoint_dir(folder).checkpoint_interval(dataflow::millis(10))
}
