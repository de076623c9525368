//! Reads a table and its changes, so that a checkpoint at any moment can be resumed from.
//!
//! 1. The replicator waits until a checkpoint names the slot, and then makes the slot. So a crash cannot leave a slot
//!    that the next run does not know for its own.
//! 2. It makes a temporary slot, for which the server exports a snapshot. That has exactly the transactions that
//!    committed before some place in the log.
//! 3. It reads the snapshot's rows in the order of their keys. The position has the last key that was given.
//! 4. It streams the transactions from that place on. It confirms to the slot only the position of a durable checkpoint.
//!
//! A snapshot dies with its connection. So a run that resumes within step 3 takes step 2 again. It first streams the
//! changes between the two snapshots, but gives only those to rows up to the last key. The job then has the very rows that
//! the new snapshot has up to that key, and step 3 goes on from there.
//!
//! A server that is restored from a copy of its disk still has the slot, but writes other changes at the places that the
//! job has passed. Its log first ends before the position, which each connection checks. Later the log grows past the
//! position. So each stream starts at the last transaction that was given, unless the slot is beyond that. The server must
//! send that transaction again, and no other change before the position. Nothing is confirmed until it has.
//!
//! A job without checkpoints streams from the temporary slot, and so leaves nothing that would make the server keep its
//! log.

use std::marker::PhantomData;

use dataflow_core::random::unique_id;
use dataflow_core::{Cause, Meter, Subtask};
use serde::de::DeserializeOwned;

use super::handover::Outbox;
use super::setup::{Setup, parse_lsn};
use super::snapshot::Snapshot;
use super::stream::Stream;
use crate::format::on_bad::OnBad;
use crate::postgres::connection::{Connection, fields};
use crate::postgres::outage::{Patience, is_passing};
use crate::{BadRecord, Change};

/// A role's limits for everyday queries must not end a snapshot, which lasts as long as the job takes to read it.
pub(super) const NO_TIME_LIMITS: &str = "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";

pub(super) struct Replicator<'a, T, B: OnBad<Change<T>>> {
    pub setup: &'a Setup,
    pub outbox: Outbox<'a, B::Record>,
    pub patience: Patience,
    /// Whether the server has given anything since the last failure.
    pub has_heard: bool,
    meter: &'a Meter,
    row: PhantomData<T>,
}

impl<'a, T: DeserializeOwned, B: OnBad<Change<T>>> Replicator<'a, T, B> {
    pub fn new(setup: &'a Setup, outbox: Outbox<'a, B::Record>, meter: &'a Meter, subtask: &Subtask) -> Self {
        let patience = Patience::new(setup.timeout, Subtask::is_stopping);
        patience.follow(subtask);
        Self { setup, outbox, patience, has_heard: false, meter, row: PhantomData }
    }

    /// Returns only when the job ends or fails.
    pub fn run(mut self) -> Result<(), Cause> {
        if !self.setup.takes_checkpoints {
            return self.follow_once().map_err(|cause| match is_passing(&cause) {
                true => format!("{cause}; only a job with checkpoints can go on after that").into(),
                false => cause,
            });
        }
        self.outbox.await_checkpoint()?;
        let mut outage = None;
        loop {
            self.has_heard = false;
            match self.follow_slot() {
                Ok(()) => self.outbox.send()?,
                Err(cause) => {
                    self.outbox.rewind();
                    outage = outage.filter(|_| !self.has_heard);
                    self.patience.back_off(cause, &mut outage)?;
                }
            }
        }
    }

    fn follow_once(&mut self) -> Result<(), Cause> {
        let (mut connection, slot) = (self.connect()?, temporary_slot());
        let snapshot = self.take_snapshot(&mut connection, &slot)?;
        self.read_snapshot(snapshot)?;
        Stream::start(self, connection, &slot, None)?.run().map(drop)
    }

    /// Goes on from the outbox's position. It returns when it needs a new connection to go further.
    fn follow_slot(&mut self) -> Result<(), Cause> {
        let (setup, mut connection) = (self.setup, self.connect()?);
        let slot = &setup.names.slot;
        setup.check_log(&mut connection, &setup.names, self.outbox.progress.lsn)?;
        if setup.find_slot(&mut connection, self.outbox.progress.lsn)?.is_none() {
            create_slot(&mut connection, &format!("\"{slot}\" LOGICAL pgoutput NOEXPORT_SNAPSHOT"))?;
        }
        if self.outbox.progress.has_whole_snapshot() {
            return Stream::start(self, connection, slot, None)?.run().map(drop);
        }
        let snapshot = self.take_snapshot(&mut self.connect()?, &temporary_slot())?;
        if self.outbox.progress.last_key.is_none() {
            drop(connection);
        } else if !Stream::start(self, connection, slot, Some(snapshot.lsn))?.run()? {
            return Ok(());
        }
        self.read_snapshot(snapshot)
    }

    fn connect(&self) -> Result<Connection, Cause> {
        let mut connection = Connection::open_for_replication(&self.setup.server, &self.patience)?;
        connection.execute(NO_TIME_LIMITS)?;
        Ok(connection)
    }

    fn take_snapshot(&self, exporter: &mut Connection, slot: &str) -> Result<Snapshot, Cause> {
        let [_, lsn, name, _] = create_slot(exporter, &format!("{slot} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT"))?;
        Snapshot::import(self.setup, &self.patience, &name, parse_lsn(&lsn)?)
    }

    /// Adds a record to the outbox.
    pub fn give(&mut self, change: Result<Change<T>, BadRecord>) -> Result<(), Cause> {
        let record = match change {
            Ok(change) => B::good(change),
            Err(bad) => B::bad(bad).inspect(|_| self.meter.add_bad_records(1))?,
        };
        self.outbox.records.push(record);
        Ok(())
    }
}

fn temporary_slot() -> String {
    format!("dataflow_{}", unique_id())
}

fn create_slot(connection: &mut Connection, slot: &str) -> Result<[String; 4], Cause> {
    // The server first waits for every transaction that is under way.
    connection.is_patient = true;
    let answer = connection.execute(&format!("CREATE_REPLICATION_SLOT {slot}"))?.concat();
    connection.is_patient = false;
    fields(answer)
}
