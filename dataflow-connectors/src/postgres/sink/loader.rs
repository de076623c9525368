//! Writes each batch of rows exactly once.
//!
//! A sink has a random id, and under that a *mark* in the table `dataflow_commits`: the number and the token of the last
//! batch that it has committed. A batch takes one transaction:
//!
//! 1. The loader locks the mark. That waits for any earlier transaction of this sink whose outcome is still open.
//! 2. If the mark has the batch's token, the batch has been committed, and nothing is left to do. If the mark is behind
//!    the previous batch, the database has lost commits. If it is at this batch's number or beyond, another run has got
//!    further than this one. Either fails the job.
//! 3. It moves the mark, sends the rows, and has the server check all constraints.
//! 4. It commits. After an outage at any step, it starts again at step 1.
//!
//! With checkpoints, a batch is the rows of one checkpoint, and is saved in it. Steps 1 to 3 come before the checkpoint
//! is published, so a row that the server refuses does not get into one. Step 4 follows the publication. A run that
//! resumes takes all four steps for the saved batch.

use std::mem;

use dataflow_core::Cause;
use dataflow_core::error::describe;
use dataflow_core::random::unique_id;
use serde::{Deserialize, Serialize};

use super::binary::{self, SimpleType};
use super::latest::last_of_each_key;
use crate::postgres::connection::{BUFFER_BYTES, Connection};
use crate::postgres::outage::{Outage, Patience, ServerError};
use crate::postgres::start_anew;
use crate::postgres::table::{list, quoted};
use crate::postgres::url::Server;

const MARKS: &str = "dataflow_commits";
const MARK_COLUMNS: &str = "(sink text PRIMARY KEY, target text NOT NULL, batch bigint NOT NULL, token text NOT NULL)";

const TRIGGERS: &str = "SELECT FROM pg_trigger WHERE NOT tgisinternal \
                        AND tgrelid IN (SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1::regclass))";

/// Where an upsert's rows wait, and the column that has their order.
const STAGING: &str = "pg_temp.dataflow_rows";
const ORDER: &str = "\"dataflow order\"";

/// A smaller batch is not worth the two queries that `COPY`'s binary format needs.
const WORTH_CONVERTING: usize = 256 << 10;

/// What a sink writes to. It is part of the checkpoint format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Target {
    /// The id of the sink.
    pub sink: String,
    pub schema: String,
    pub table: String,
    pub columns: Vec<String>,
    /// Empty unless the sink upserts.
    pub keys: Vec<String>,
}

/// It is part of the checkpoint format.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    pub number: u64,
    /// The number of the last earlier batch that had rows, or 0.
    pub previous: u64,
    pub token: String,
    /// In `COPY`'s text format.
    #[serde(with = "serde_bytes")]
    pub rows: Vec<u8>,
}

impl Batch {
    pub fn new(number: u64, previous: u64, rows: Vec<u8>) -> Self {
        Self { number, previous, token: unique_id(), rows }
    }

    /// What the next batch has as its `previous`.
    pub fn last_with_rows(&self) -> u64 {
        if self.rows.is_empty() { self.previous } else { self.number }
    }
}

impl Target {
    fn in_schema(&self, name: &str) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(name))
    }

    fn upsert_sql(&self, picker: Picker) -> String {
        let (table, columns, keys) = (self.in_schema(&self.table), self.column_list(), list(&self.keys, |key| key));
        let others = self.columns.iter().filter(|column| !self.keys.contains(column));
        let action = match list(others, |column| format!("{column} = EXCLUDED.{column}")) {
            changes if changes.is_empty() => "NOTHING".to_owned(),
            changes => format!("UPDATE SET {changes}"),
        };
        let rows = match picker {
            Picker::Loader => format!("SELECT {columns} FROM {STAGING}"),
            Picker::Server => {
                format!("SELECT DISTINCT ON ({keys}) {columns} FROM {STAGING} ORDER BY {keys}, {ORDER} DESC")
            }
        };
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE {rows} ON CONFLICT ({keys}) DO {action}")
    }

    fn key_positions(&self) -> Vec<usize> {
        self.keys.iter().filter_map(|key| self.columns.iter().position(|column| column == key)).collect()
    }

    fn column_list(&self) -> String {
        list(&self.columns, |column| column)
    }
}

/// Who picks the last row of each key, since one upsert may not change a row twice.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Picker {
    /// It is quicker, but does not know that two spellings may be one key, as `1.0` and `1.00` are. The server refuses such
    /// a batch, and picks the rows itself from then on.
    Loader,
    Server,
}

pub(super) struct Loader {
    server: Server,
    pub patience: Patience,
    target: Target,
    /// Whether a mark beyond the batch is to be expected, because the job has gone back to an older checkpoint.
    pub has_gone_back: bool,
    picker: Picker,
    session: Option<Session>,
}

struct Session {
    connection: Connection,
    has_staging: bool,
    /// Whether the table or a partition had a trigger of the user's when the staging table was made.
    has_triggers: bool,
    /// Whether the transaction of the batch at hand lacks only its commit.
    is_sent: bool,
}

impl Loader {
    pub fn new(server: Server, patience: Patience, target: Target) -> Self {
        // With nothing to update, the server would not refuse a key that comes twice.
        let has_only_keys = target.columns.iter().all(|column| target.keys.contains(column));
        let picker = if has_only_keys { Picker::Server } else { Picker::Loader };
        Self { server, patience, target, has_gone_back: false, picker, session: None }
    }

    /// Another loader for the same server, with a connection of its own.
    pub fn with_target(&self, target: Target) -> Self {
        Self::new(self.server.clone(), self.patience.clone(), target)
    }

    /// Makes the table of marks if there is none. Then runs every statement without rows and rolls it back, which finds
    /// any right or index that is missing.
    pub fn rehearse(&self, connection: Connection) -> Result<(), Cause> {
        let mut session = Session::new(connection);
        let marks = self.target.in_schema(MARKS);
        let create = format!("CREATE TABLE IF NOT EXISTS {marks} {MARK_COLUMNS}");
        let grant = format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {marks} TO {}", quoted(&self.server.user));
        let lacks_marks = |cause| {
            describe(
                format_args!("the sink notes its commits in a table, for which `{create}; {grant}` must be run"),
                cause,
            )
        };
        if session.connection.query("SELECT WHERE to_regclass($1) IS NULL", &[&marks])?.len() == 1 {
            // `IF NOT EXISTS` alone fails when two sinks start at once.
            let alone = format!("SELECT pg_advisory_xact_lock(hashtext('{MARKS}')); {create}");
            session.connection.execute(&alone).map_err(lacks_marks)?;
        }
        let target = Target { sink: unique_id(), ..self.target.clone() };
        session.connection.execute("BEGIN")?;
        session.lock_mark(&target).and_then(|_| session.drop_mark(&target)).map_err(lacks_marks)?;
        session.send_rows(&target, &[], Picker::Server).map_err(|cause| match ServerError::code_of(&cause) {
            Some("42P10") => format!("to upsert, it needs a unique index on `{}`", target.keys.join("`, `")).into(),
            _ => cause,
        })?;
        session.connection.execute("ROLLBACK").map(drop)
    }

    /// Takes steps 1 to 3.
    pub fn send(&mut self, batch: &Batch) -> Result<(), Cause> {
        self.session = Some(self.patience.clone().ride_out(|| self.begin(batch, ""))?);
        Ok(())
    }

    /// Takes steps 1 to 3 and says so, unless another transaction holds a row that the batch needs.
    pub fn try_send(&mut self, batch: &Batch) -> Result<bool, Cause> {
        self.session = self.patience.clone().ride_out(|| match self.begin(batch, "SET LOCAL lock_timeout = 500") {
            Err(cause) if ServerError::code_of(&cause) == Some(ServerError::LOCK_NOT_AVAILABLE) => Ok(None),
            begun => begun.map(Some),
        })?;
        Ok(self.has_sent())
    }

    /// Gives up its transaction, and with that its locks.
    pub fn roll_back(&mut self) {
        self.session = None;
    }

    /// Whether it has a transaction that lacks only its commit.
    pub fn has_sent(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.is_sent)
    }

    /// Takes the steps that [`send`](Self::send) has not taken.
    pub fn commit(&mut self, batch: &Batch) -> Result<(), Cause> {
        self.patience.clone().ride_out(|| {
            let sent = self.session.take_if(|session| session.is_sent);
            let mut session = sent.map_or_else(|| self.begin(batch, ""), Ok)?;
            session.connection.execute("COMMIT")?;
            self.session = Some(Session { is_sent: false, ..session });
            Ok(())
        })
    }

    /// Removes the mark of a sink that no run will resume. One that is left behind does no harm.
    pub fn forget(&mut self) {
        if let Some(mut session) = self.session.take() {
            session.drop_mark(&self.target).ok();
        }
    }

    fn begin(&mut self, batch: &Batch, settings: &str) -> Result<Session, Cause> {
        let mut session = self.session.take().map_or_else(|| self.connect(), Ok)?;
        session.connection.execute(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {settings}"))?;
        let (number, token) = session.lock_mark(&self.target)?;
        if number < batch.previous {
            let (fault, remedy) = ("the database has lost rows that this job had committed", start_anew("sink"));
            return Err(format!("{fault}, or it is another database; to go on without those rows, {remedy}").into());
        }
        let is_done = token == batch.token || (self.has_gone_back && number >= batch.number);
        if !is_done && number >= batch.number {
            let fault = "it has later rows from this job, so the checkpoint folder is an old copy";
            return Err(format!("{fault}; to write those rows again, {}", start_anew("sink")).into());
        }
        if !is_done && !batch.rows.is_empty() {
            let sql = format!("UPDATE {} SET batch = $2, token = $3 WHERE sink = $1", self.target.in_schema(MARKS));
            session.connection.query(&sql, &[&self.target.sink, &batch.number.to_string(), &batch.token])?;
            let sent = session.send_rows(&self.target, &batch.rows, self.picker);
            let code = sent.as_ref().err().and_then(ServerError::code_of);
            if code == Some(ServerError::CARDINALITY_VIOLATION) && self.picker == Picker::Loader {
                self.picker = Picker::Server;
                drop(session);
                return self.begin(batch, settings);
            }
            sent?;
        }
        Ok(Session { is_sent: true, ..session })
    }

    fn connect(&self) -> Result<Session, Cause> {
        let mut connection = Connection::open(&self.server, &self.patience)?;
        // The server ends the transaction of a run that has vanished, and gives up a lock before we give up on it. A
        // commit that it reports must outlast its crash.
        let millis = self.patience.timeout.as_millis();
        connection.execute(&format!(
            "SET idle_in_transaction_session_timeout = {millis}; SET lock_timeout = {}; \
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            millis / 2
        ))?;
        Ok(Session::new(connection))
    }
}

impl Session {
    fn new(connection: Connection) -> Self {
        Self { connection, has_staging: false, has_triggers: false, is_sent: false }
    }

    /// Gives the mark's number and token.
    fn lock_mark(&mut self, target: &Target) -> Result<(u64, String), Cause> {
        let sql = format!(
            "INSERT INTO {} (sink, target, batch, token) VALUES ($1, $2, 0, '') \
             ON CONFLICT (sink) DO UPDATE SET target = $2 RETURNING batch, token",
            target.in_schema(MARKS)
        );
        let mark = self.connection.query_one(&sql, &[&target.sink, &target.table])?;
        let [number, token] = mark.ok_or_else(|| format!("a trigger or a rule hides the rows of `{MARKS}`"))?;
        Ok((number.parse()?, token))
    }

    fn drop_mark(&mut self, target: &Target) -> Result<(), Cause> {
        let sql = format!("DELETE FROM {} WHERE sink = $1", target.in_schema(MARKS));
        self.connection.query(&sql, &[&target.sink]).map(drop)
    }

    fn send_rows(&mut self, target: &Target, rows: &[u8], picker: Picker) -> Result<(), Cause> {
        let (table, columns) = (target.in_schema(&target.table), target.column_list());
        if target.keys.is_empty() {
            self.copy(&table, target, rows)?;
        } else {
            if !mem::replace(&mut self.has_staging, true) {
                // With the server's defaults, a batch would go to disk once in the table and again for its sort.
                self.connection.execute("SET temp_buffers = '64MB'; SET work_mem = '64MB'")?;
                self.connection.execute(&format!(
                    "CREATE TEMP TABLE {STAGING} ON COMMIT DELETE ROWS AS SELECT {columns} FROM {table} WITH NO DATA; \
                     ALTER TABLE {STAGING} ADD {ORDER} bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)"
                ))?;
                self.has_triggers = !self.connection.query(TRIGGERS, &[&table])?.is_empty();
            }
            // A trigger may skip one of two rows with the same key, and the server would then not refuse the other.
            let picker = if self.has_triggers { Picker::Server } else { picker };
            let picked = (picker == Picker::Loader).then(|| last_of_each_key(rows, &target.key_positions()));
            self.copy(STAGING, target, picked.as_deref().unwrap_or(rows))?;
            self.connection.execute(&target.upsert_sql(picker))?;
        }
        self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE").map(drop)
    }

    /// Sends the rows in the binary format up to the first that cannot be converted, and the rest as text.
    fn copy(&mut self, table: &str, target: &Target, mut rows: &[u8]) -> Result<(), Cause> {
        let sql = format!("COPY {table} ({}) FROM STDIN", target.column_list());
        if rows.len() >= WORTH_CONVERTING
            && let Some(types) = self.simple_types(table, target)?
        {
            let copied = self.copy_binary(&sql, &types, str::from_utf8(rows)?);
            // Only the `COPY` locks the table, so a column may have got another type just before.
            let is_outdated = match &copied {
                Ok(_) => self.simple_types(table, target)? != Some(types),
                // These say that a value has too many bytes for its type, or too few.
                Err(cause) => matches!(ServerError::code_of(cause), Some("22P03" | "08P01")),
            };
            if is_outdated {
                return Err(Outage("the type of a column has changed".to_owned()).into());
            }
            rows = copied?.as_bytes();
            if rows.is_empty() {
                return Ok(());
            }
        }
        self.connection.copy_in(&sql, |out| rows.chunks(BUFFER_BYTES).try_for_each(|chunk| out.send_copy_data(chunk)))
    }

    /// Gives the rows that are left.
    fn copy_binary<'a>(&mut self, sql: &str, types: &[SimpleType], mut rows: &'a str) -> Result<&'a str, Cause> {
        self.connection.copy_in(&format!("{sql} (FORMAT binary)"), |out| {
            let mut chunk = binary::HEADER.to_vec();
            while let Some(rest) = binary::put_row(rows, types, &mut chunk) {
                rows = rest;
                if chunk.len() >= BUFFER_BYTES {
                    out.send_copy_data(&chunk)?;
                    chunk.clear();
                }
            }
            chunk.extend(binary::TRAILER);
            out.send_copy_data(&chunk)
        })?;
        Ok(rows)
    }

    /// The types that the target's columns have in `table`, if all are simple.
    fn simple_types(&mut self, table: &str, target: &Target) -> Result<Option<Vec<SimpleType>>, Cause> {
        let sql = "SELECT attname, atttypid FROM pg_attribute WHERE attrelid = $1::regclass";
        let found = self.connection.query(sql, &[table])?;
        let type_of = |name| SimpleType::of(found.iter().find(|row| row.first() == Some(name))?.get(1)?);
        Ok(target.columns.iter().map(type_of).collect())
    }
}
