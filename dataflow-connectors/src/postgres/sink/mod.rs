//! Writing a table.
//!
//! The one [`writer`] turns each record into a [`row`] and gathers the rows in batches. The [`loader`] commits each batch
//! exactly once.

mod binary;
mod latest;
mod loader;
mod row;
mod siblings;
mod value;
mod writer;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dataflow_core::error::describe;
use dataflow_core::random::unique_id;
use dataflow_core::{Cause, Checkpoint, Sink, Subtask};
use serde::{Deserialize, Serialize};

use self::loader::{Batch, Loader, Target};
use self::row::RowEncoder;
pub use self::writer::TableWriter;
use super::connection::Connection;
use super::fields::Fields;
use super::outage::{Patience, TIMEOUT};
use super::start_anew;
use super::table::{Column, Table};
use super::url::{Server, Url};
use crate::lock;

/// Large enough that the pauses between transactions do not matter.
const CHECKPOINT_BYTES: usize = 16 << 20;

/// Appends a row to `table` for each record, with each field in the column of its name.
///
/// `url` is `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, and `table` is named as in SQL. In a job with checkpoints each
/// record is written exactly once, and appears with the checkpoint that follows it.
///
/// Records are structs with `Serialize` and `Deserialize`, or else see [`TableSink::columns`].
pub fn sink(url: impl Into<String>, table: impl Into<String>) -> TableSink {
    let (url, table) = (Url(url.into()), table.into());
    let request = Request { url, table, keys: None, timeout: TIMEOUT, checkpoint_bytes: CHECKPOINT_BYTES };
    TableSink { request, columns: OwnFields, job_id: None, restored: Mutex::new(None), opened: None }
}

/// The sink that [`sink`] makes.
#[must_use = "a sink does nothing until it ends a pipeline"]
pub struct TableSink<C = OwnFields> {
    request: Request,
    columns: C,
    /// `Some` if the job takes checkpoints.
    job_id: Option<String>,
    /// What the run resumes from, until that has been committed.
    restored: Mutex<Option<Restored>>,
    opened: Option<Arc<Opened>>,
}

/// What the user asked for.
#[derive(Debug)]
struct Request {
    url: Url,
    table: String,
    keys: Option<Vec<String>>,
    timeout: Duration,
    checkpoint_bytes: usize,
}

struct Restored {
    target: Target,
    batch: Batch,
    has_gone_back: bool,
    /// Whether it is another job's, which keeps its own mark.
    is_inherited: bool,
}

/// What the sink shares with its writer.
struct Opened {
    /// How each error begins.
    failure: String,
    target: Target,
    encoder: RowEncoder,
    checkpoint_bytes: usize,
    /// The number of the last batch with rows from earlier runs.
    previous: u64,
    loader: Mutex<Loader>,
    /// The rows of the checkpoint that is being taken.
    prepared: Mutex<Option<Batch>>,
    /// The buffer of the last committed batch. Using it again is much quicker than getting fresh pages.
    spare: Mutex<Vec<u8>>,
}

impl Opened {
    fn explain(&self, cause: impl Into<Cause>) -> Cause {
        describe(&self.failure, cause)
    }

    /// Has the server check a checkpoint's rows, in a transaction that [`commit_prepared`](Self::commit_prepared) ends.
    fn prepare(&self, batch: Batch) -> Result<(), Cause> {
        let mut holders = siblings::beside(self);
        holders.retain(|sink| lock(&sink.loader).has_sent());
        let mut loader = lock(&self.loader);
        if holders.is_empty() || !loader.try_send(&batch).map_err(|cause| self.explain(cause))? {
            holders.iter().for_each(|sink| lock(&sink.loader).roll_back());
            loader.send(&batch).map_err(|cause| self.explain(cause))?;
        }
        drop(loader);
        *lock(&self.prepared) = Some(batch);
        Ok(())
    }

    fn commit_prepared(&self) -> Result<(), Cause> {
        let Some(batch) = lock(&self.prepared).take() else { return Ok(()) };
        lock(&self.loader).commit(&batch).map_err(|cause| self.explain(cause))?;
        *lock(&self.spare) = batch.rows;
        Ok(())
    }
}

/// The columns are the fields of the record's struct. This is the default.
#[derive(Debug)]
pub struct OwnFields;

/// The columns are those given to [`TableSink::columns`].
#[derive(Debug)]
pub struct Listed(Vec<String>);

/// A way for a sink to know the columns of a `T` before it has seen one.
#[diagnostic::on_unimplemented(
    message = "`postgres::sink` cannot tell the columns of `{T}`",
    note = "derive `Deserialize` too, which lists a struct's fields, or name the columns with `.columns([..])`"
)]
pub trait Columns<T>: Send + Sync {
    #[doc(hidden)]
    fn names(&self) -> Names<'_>;
}

#[doc(hidden)]
pub enum Names<'a> {
    Listed(&'a [String]),
    /// `None` for a type that is no plain struct.
    Fields(Option<Fields>),
}

#[diagnostic::do_not_recommend]
impl<'de, T: Deserialize<'de>> Columns<T> for OwnFields {
    fn names(&self) -> Names<'_> {
        Names::Fields(Fields::of::<T>())
    }
}

impl<T> Columns<T> for Listed {
    fn names(&self) -> Names<'_> {
        Names::Listed(&self.0)
    }
}

impl TableSink {
    /// Names the columns to write, for records that are tuples, maps, or structs with a flattened field or without
    /// `Deserialize`. A tuple fills them in order, and the others by name. A column that a record leaves out is NULL.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> TableSink<Listed> {
        let columns = Listed(names.into_iter().map(Into::into).collect());
        TableSink { request: self.request, columns, job_id: self.job_id, restored: self.restored, opened: self.opened }
    }
}

impl<C> TableSink<C> {
    /// Replaces the row that has the same values in the columns `keys`, if there is one. Those need a unique index, such
    /// as the primary key. Of several records with one key, the last stays.
    pub fn upsert(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.keys = Some(keys.into_iter().map(Into::into).collect());
        self
    }

    /// How long to wait for an answer, and how long to go on trying after a failure. The default is 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout = timeout;
        self
    }

    /// In a job with checkpoints, how many bytes of rows may wait for the next one. When they are reached, it is taken
    /// early. The default is 16 MiB. A run works up to this from 2 MiB.
    pub fn checkpoint_bytes(mut self, bytes: usize) -> Self {
        self.request.checkpoint_bytes = bytes;
        self
    }

    fn opened(&self) -> Result<&Arc<Opened>, Cause> {
        Ok(self.opened.as_ref().ok_or("the PostgreSQL sink has not been opened")?)
    }
}

impl<C> fmt::Debug for TableSink<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TableSink").field(&self.request).finish()
    }
}

// An error that lists the sinks should read the same with every set of features.
#[diagnostic::do_not_recommend]
impl<T: Serialize, C: Columns<T>> Sink<T> for TableSink<C> {
    type Writer = TableWriter;

    // One connection keeps the records' order, and the server is far slower than the writer.
    const PARALLEL: bool = false;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        let saved = checkpoint.values().next().transpose()?;
        let (has_gone_back, is_inherited) = (checkpoint.is_superseded(), checkpoint.is_inherited());
        self.job_id = Some(checkpoint.job_id().to_owned());
        self.restored =
            Mutex::new(saved.map(|(target, batch)| Restored { target, batch, has_gone_back, is_inherited }));
        Ok(())
    }

    fn open(&mut self) -> Result<(), Cause> {
        let server = Server::parse(&self.request.url)?;
        let failure = format!("cannot write the table `{}` in {server}", self.request.table);
        let opened = self.request.open(server, self.columns.names(), lock(&self.restored).as_ref(), failure.clone());
        let opened = self.opened.insert(Arc::new(opened.map_err(|cause| describe(failure, cause))?));
        if let Some(job_id) = &self.job_id {
            siblings::register(job_id, opened);
        }
        Ok(())
    }

    fn writer(&self, subtask: &Subtask) -> Result<TableWriter, Cause> {
        TableWriter::new(Arc::clone(self.opened()?), subtask)
    }

    fn commit(&self, _: &Checkpoint<'_>) -> Result<(), Cause> {
        let opened = self.opened()?;
        if let Some(Restored { target, mut batch, has_gone_back, is_inherited }) = lock(&self.restored).take() {
            if is_inherited {
                // The new job may write to a database that never had the earlier job's rows.
                batch.previous = 0;
            }
            // The saved rows have the columns of the program that made them.
            let mut loader = lock(&opened.loader).with_target(target);
            loader.has_gone_back = has_gone_back;
            return loader.commit(&batch).map_err(|cause| opened.explain(cause));
        }
        if lock(&opened.prepared).is_some() && !lock(&opened.loader).has_sent() {
            let siblings = siblings::beside(opened);
            siblings.iter().filter(|sink| lock(&sink.loader).has_sent()).try_for_each(|sink| sink.commit_prepared())?;
        }
        opened.commit_prepared()
    }
}

impl Request {
    fn open(
        &self,
        server: Server,
        names: Names<'_>,
        restored: Option<&Restored>,
        failure: String,
    ) -> Result<Opened, Cause> {
        let patience = Patience::new(self.timeout, Subtask::is_cancelled);
        let mut connection = Connection::open(&server, &patience)?;
        let table = Table::find(&mut connection, &self.table)?;
        if let Some(Restored { target: old, .. }) = restored
            && (&old.schema, &old.table) != (&table.schema, &table.name)
        {
            let (schema, table, remedy) = (&old.schema, &old.table, start_anew("sink"));
            return Err(format!("the checkpoint is of a sink to `{schema}.{table}`; to change that, {remedy}").into());
        }
        let columns = columns_to_write(&mut connection, &table, names)?;
        let keys = self.find_keys(&columns)?;
        let restored = restored.filter(|restored| !restored.is_inherited);
        let target = Target {
            sink: restored.map_or_else(unique_id, |restored| restored.target.sink.clone()),
            schema: table.schema,
            table: table.name,
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            keys: self.keys.clone().unwrap_or_default(),
        };
        let loader = Loader::new(server, patience, target.clone());
        loader.rehearse(connection)?;
        Ok(Opened {
            failure,
            target,
            encoder: RowEncoder::new(columns, keys),
            checkpoint_bytes: self.checkpoint_bytes,
            previous: restored.map_or(0, |restored| restored.batch.last_with_rows()),
            loader: Mutex::new(loader),
            prepared: Mutex::new(None),
            spare: Mutex::default(),
        })
    }

    fn find_keys(&self, columns: &[Column]) -> Result<Vec<usize>, Cause> {
        if self.keys.as_ref().is_some_and(Vec::is_empty) {
            return Err("`.upsert(..)` names no column".into());
        }
        let find = |key: &String| {
            let position = columns.iter().position(|column| column.name == *key);
            position.ok_or_else(|| format!("the key `{key}` is not among the columns that the sink writes").into())
        };
        self.keys.iter().flatten().map(find).collect()
    }
}

fn columns_to_write(connection: &mut Connection, table: &Table, names: Names<'_>) -> Result<Vec<Column>, Cause> {
    let columns = match names {
        Names::Listed(names) => names.iter().map(|name| table.column(name).cloned()).collect::<Result<_, _>>()?,
        Names::Fields(Some(fields)) => table.columns_of(fields)?,
        Names::Fields(None) => Vec::new(),
    };
    if columns.is_empty() {
        return Err("the records' type does not tell their columns; name those with `.columns([..])`".into());
    }
    let is_left_out = |column: &&Column| column.is_required && columns.iter().all(|ours| ours.name != column.name);
    // A trigger may fill the column in.
    let triggers = "SELECT FROM pg_trigger WHERE tgrelid = $1 AND NOT tgisinternal";
    if let Some(Column { name, .. }) = table.columns.iter().find(is_left_out)
        && connection.query(triggers, &[&table.oid.to_string()])?.is_empty()
    {
        return Err(format!("its column `{name}` is NOT NULL and has no default, but the records lack it").into());
    }
    Ok(columns)
}
