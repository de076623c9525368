//! Following a table by logical replication.
//!
//! The source checks the server's [`setup`]. A thread then runs the [`replicator`], which reads a [`snapshot`] and the
//! [`stream`] of later changes, [`decode`]s their rows, and passes them to the worker through the [`handover`].

mod cell;
mod decode;
mod handover;
mod pgoutput;
mod replicator;
mod setup;
mod snapshot;
mod stream;

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use dataflow_core::error::describe;
use dataflow_core::{BoxSource, Cause, Intake, Meter, Opening, Polled, Reader, Replay, Source, Stopping, Subtask};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::handover::{Progress, Shared, handover};
use self::replicator::Replicator;
use self::setup::{Names, Setup, drop_slot};
use super::fields::Fields;
use super::outage::TIMEOUT;
use super::url::{Server, Url};
use crate::format::on_bad::OnBad;
use crate::{Change, FailOnBad, KeepBad, lock};

/// The rows of `table` at one moment, and then each [`Change`] to them, in the order of the commits. Each field of `T`
/// gets the column of its name.
///
/// `url` is `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, and `table` is named as in SQL. The server needs
/// `wal_level = logical`, and the table `REPLICA IDENTITY FULL`.
///
/// A job with checkpoints keeps a replication slot on the server, and resumes exactly where it was. Any other job leaves
/// no slot behind, and each run starts with a new snapshot.
pub fn changes<T>(url: impl Into<String>, table: impl Into<String>) -> TableChanges<T> {
    let (url, table) = (Url(url.into()), table.into());
    let request = Request { url, table, slot: None, publication: None, timeout: TIMEOUT, takes_checkpoints: false };
    TableChanges { request, restored: None, opened: None, record: PhantomData }
}

/// The source that [`changes`] makes.
#[must_use = "a source does nothing until it starts a pipeline"]
pub struct TableChanges<T, B = FailOnBad> {
    request: Request,
    restored: Option<TablePosition>,
    opened: Option<Opened>,
    record: PhantomData<fn() -> (T, B)>,
}

/// What the user asked for.
#[derive(Debug)]
struct Request {
    url: Url,
    table: String,
    slot: Option<String>,
    publication: Option<String>,
    timeout: Duration,
    takes_checkpoints: bool,
}

struct Opened {
    /// How each error begins.
    failure: String,
    setup: Setup,
    shared: Shared,
    meter: Meter,
}

/// What a checkpoint holds of a [`TableChanges`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TablePosition {
    names: Names,
    progress: Progress,
}

impl<T> TableChanges<T> {
    /// Gives `Result<Change<T>, BadRecord>`, where a row that does not fit `T` would fail the job.
    pub fn keep_bad(self) -> TableChanges<T, KeepBad> {
        TableChanges { request: self.request, restored: self.restored, opened: self.opened, record: PhantomData }
    }
}

impl<T, B> TableChanges<T, B> {
    /// Names the replication slot of a job with checkpoints. The default is `dataflow_` and the table's name, so a second
    /// job on the same table needs this.
    pub fn slot(mut self, name: impl Into<String>) -> Self {
        self.request.slot = Some(name.into());
        self
    }

    /// Uses a publication that exists, which must have all of the table's changes. By default the source makes one, under
    /// the slot's default name.
    pub fn publication(mut self, name: impl Into<String>) -> Self {
        self.request.publication = Some(name.into());
        self
    }

    /// How long to wait for an answer, and how long to go on trying after a failure. The default is 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout = timeout;
        self
    }

    /// The position at which an earlier run was drained. The source is then not opened, as its slot may be gone.
    fn ended(&self) -> Option<&TablePosition> {
        self.restored.as_ref().filter(|position| position.progress.has_ended)
    }

    fn opened(&self) -> Result<&Opened, Cause> {
        Ok(self.opened.as_ref().ok_or("the PostgreSQL source has not been opened")?)
    }
}

impl<T, B> fmt::Debug for TableChanges<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TableChanges").field(&self.request).finish()
    }
}

impl<T: DeserializeOwned, B: OnBad<Change<T>, Record: Send>> Source for TableChanges<T, B> {
    type Batch = Vec<B::Record>;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        if self.ended().is_some() {
            return Ok(());
        }
        let server = Server::parse(&self.request.url)?;
        let failure = format!("cannot follow the table `{}` in {server}", self.request.table);
        let setup = Setup::check(server, &self.request, Fields::of::<T>(), self.restored.as_ref());
        let setup = setup.map_err(|cause| describe(&failure, cause))?;
        let shared = Shared::new(self.restored.take().map(|position| position.progress));
        self.opened = Some(Opened { failure, setup, shared, meter: opening.meter() });
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        if self.ended().is_some() {
            return Ok(Reader::polled(|_: &mut Intake<'_, Self::Batch>| Ok(Polled::End)));
        }
        let Opened { failure, setup, shared, meter } = self.opened()?;
        let (outbox, reader) = handover(shared, subtask, setup.lsn_at_start);
        Ok(Reader::polled(reader).with_thread(subtask, move |subtask| {
            match Replicator::<T, B>::new(setup, outbox, meter, subtask).run() {
                Err(cause) if !cause.is::<Stopping>() => Err(describe(failure, cause)),
                outcome => outcome,
            }
        }))
    }

    fn close(&self) -> Result<(), Cause> {
        if !self.request.takes_checkpoints {
            return Ok(());
        }
        // The job was drained, so no run will read the slot again.
        let (server, position) = (Server::parse(&self.request.url)?, self.position()?);
        drop_slot(&server, self.request.timeout, &position).map_err(|cause| {
            describe(format_args!("cannot drop the replication slot `{}` in {server}", position.names.slot), cause)
        })
    }

    /// A run may fail between a drain's last checkpoint and `close`. The next run must then drop the slot.
    fn remembers_its_end(&self) -> bool {
        true
    }

    fn input_name(&self) -> Option<String> {
        Some(self.request.table.clone())
    }

    fn boxed(self) -> BoxSource<B::Record>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

// An error that lists the sources which can replay should read the same with every set of features.
#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned, B: OnBad<Change<T>, Record: Send>> Replay for TableChanges<T, B> {
    type Position = TablePosition;

    fn resume(&mut self, mut positions: Vec<TablePosition>) -> Result<(), Cause> {
        (self.request.takes_checkpoints, self.restored) = (true, positions.pop());
        Ok(())
    }

    fn position(&self) -> Result<TablePosition, Cause> {
        if let Some(position) = self.ended() {
            return Ok(position.clone());
        }
        let Opened { setup, shared, .. } = self.opened()?;
        Ok(TablePosition { names: setup.names.clone(), progress: lock(&shared.read).clone() })
    }

    fn acknowledge(&self, position: TablePosition) -> Result<(), Cause> {
        if let Some(Opened { shared, .. }) = &self.opened {
            *lock(&shared.durable) = Some(position.progress.lsn);
        }
        Ok(())
    }
}
