//! Reads the transactions that a slot gives, and tells the server how far the job is.

use std::time::{Duration, Instant};

use dataflow_core::Cause;
use postgres_protocol::message::backend::Message;
use serde::de::DeserializeOwned;

use super::decode::{Layout, Tuple};
use super::handover::{Landmark, Progress};
use super::pgoutput::{Event, Parser, status};
use super::replicator::Replicator;
use crate::Change;
use crate::format::on_bad::OnBad;
use crate::postgres::connection::Connection;
use crate::postgres::outage::{LOOK_AGAIN, Outage};
use crate::postgres::table::quoted;

/// The server drops a reader that has been silent for its `wal_sender_timeout`.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub(super) struct Stream<'r, 'a, T, B: OnBad<Change<T>>> {
    replicator: &'r mut Replicator<'a, T, B>,
    connection: Connection,
    parser: Parser,
    layout: Option<Layout<'a>>,
    /// The place of the snapshot that is to be read next, if there is one.
    until: Option<u64>,
    /// Within a transaction, how many of its changes have come.
    changes: Option<u64>,
    /// The transaction that is coming, or that came last.
    transaction: Landmark,
    /// The transaction that an earlier stream gave last, until the server has sent it again.
    awaited: Option<Landmark>,
    /// The position at the start, until the server has come that far.
    unverified: Option<u64>,
    confirmed: u64,
    last_report: Option<Instant>,
    is_reply_wanted: bool,
}

impl<'r, 'a, T: DeserializeOwned, B: OnBad<Change<T>>> Stream<'r, 'a, T, B> {
    pub fn start(
        replicator: &'r mut Replicator<'a, T, B>,
        mut connection: Connection,
        slot: &str,
        until: Option<u64>,
    ) -> Result<Self, Cause> {
        let (setup, Progress { lsn: position, landmark, .. }) = (replicator.setup, replicator.outbox.progress.clone());
        let mut awaited = None;
        if landmark.committed_at.is_some()
            && let Some(found) = setup.find_slot(&mut connection, position)?
        {
            // An earlier connection could still move the slot past the landmark.
            if found.is_active {
                return Err(Outage(format!("the replication slot `{slot}` is active for another connection")).into());
            }
            awaited = (found.confirmed <= landmark.lsn).then_some(landmark);
        }
        let lsn = landmark.lsn;
        let (high, low, publication) = (lsn >> 32, lsn as u32, quoted(&setup.names.publication).replace('\'', "''"));
        connection.begin_command(&format!(
            "START_REPLICATION SLOT \"{slot}\" LOGICAL {high:X}/{low:X} (proto_version '1', publication_names '{publication}')"
        ))?;
        let parser = Parser::new(setup.table.oid);
        Ok(Self {
            replicator,
            connection,
            parser,
            layout: None,
            until,
            changes: None,
            transaction: Landmark::default(),
            awaited,
            unverified: Some(position),
            confirmed: 0,
            last_report: None,
            is_reply_wanted: false,
        })
    }

    /// Says whether it has reached `until`. It also returns if the job takes nothing for long.
    pub fn run(mut self) -> Result<bool, Cause> {
        let mut silent_since = None;
        while self.until != Some(self.replicator.outbox.progress.lsn) {
            match self.connection.next_buffered()? {
                Some(Message::CopyData(body)) => self.take(body.data())?,
                Some(_) => return Err(Outage("the server has ended the stream".into()).into()),
                None if !self.deliver()? => return Ok(false),
                None if self.connection.fill()? => silent_since = None,
                None => self.connection.check_silence(*silent_since.get_or_insert_with(Instant::now))?,
            }
            if self.replicator.outbox.is_full() && !self.deliver()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Sends what the outbox holds, unless the connection is better closed first.
    fn deliver(&mut self) -> Result<bool, Cause> {
        let began = Instant::now();
        loop {
            let is_sent = self.replicator.outbox.offer()?;
            self.report()?;
            // A server that is shutting down waits until its stream has been read. The job may be waiting for that
            // server, in a sink.
            let is_stuck =
                self.replicator.setup.takes_checkpoints && began.elapsed() > self.replicator.patience.timeout / 6;
            if is_sent || is_stuck {
                return Ok(is_sent);
            }
        }
    }

    fn report(&mut self) -> Result<(), Cause> {
        let Replicator { outbox, patience, .. } = &*self.replicator;
        let (received, safe) = (outbox.progress.lsn, if self.unverified.is_some() { 0 } else { outbox.safe_lsn() });
        let is_urgent = self.is_reply_wanted || safe > self.confirmed;
        let interval = if is_urgent { LOOK_AGAIN } else { HEARTBEAT.min(patience.timeout / 4) };
        if self.last_report.is_some_and(|last| last.elapsed() < interval) {
            return Ok(());
        }
        if safe > self.confirmed {
            self.connection.send_copy_data(&status(received, safe, false))?;
        }
        (self.confirmed, self.last_report, self.is_reply_wanted) = (safe, Some(Instant::now()), false);
        // A server that is shutting down waits until all is confirmed, or else received if the last report confirms
        // nothing. It must not wait for a checkpoint, which may be waiting for it.
        self.connection.send_copy_data(&status(received, 0, true))
    }

    fn take(&mut self, message: &[u8]) -> Result<(), Cause> {
        self.replicator.has_heard = true;
        match self.parser.parse(message).ok_or("the server has sent a malformed change")? {
            Event::Keepalive { lsn, wants_reply } => {
                self.is_reply_wanted |= wants_reply;
                if self.changes.is_none() {
                    self.advance(lsn)?;
                }
            }
            Event::Begin { commit_lsn, committed_at } => {
                self.transaction = Landmark { lsn: commit_lsn, committed_at: Some(committed_at) };
                self.awaited.take_if(|awaited| *awaited == self.transaction);
                self.advance(commit_lsn)?;
                self.changes = Some(0);
            }
            Event::Commit { end_lsn } => {
                self.advance(end_lsn)?;
                self.changes = None;
            }
            Event::Columns(names) => self.layout = Some(Layout::new(self.replicator.setup, &names)),
            Event::Rows { has_old, has_new } if self.count_change()? => self.give_rows(message, has_old, has_new)?,
            Event::Truncate if self.count_change()? => self.replicator.give(Ok(Change::Truncate))?,
            Event::PartialRow => {
                return Err(self.replicator.setup.beyond_repair("it was changed without `REPLICA IDENTITY FULL`"));
            }
            Event::Rows { .. } | Event::Truncate | Event::Other => {}
        }
        Ok(())
    }

    fn advance(&mut self, lsn: u64) -> Result<(), Cause> {
        if self.awaited.is_some_and(|awaited| lsn > awaited.lsn) {
            return Err(self.diverged());
        }
        self.unverified.take_if(|position| lsn >= *position);
        let (progress, lsn) = (&mut self.replicator.outbox.progress, lsn.min(self.until.unwrap_or(u64::MAX)));
        if lsn > progress.lsn {
            (progress.lsn, progress.changes) = (lsn, 0);
        }
        Ok(())
    }

    fn diverged(&self) -> Cause {
        let fault = "the server's log has other changes than the job has read, as after a restore from a backup";
        self.replicator.setup.beyond_repair(fault)
    }

    /// Says whether the change is new. A transaction that was given in part comes again from its start.
    fn count_change(&mut self) -> Result<bool, Cause> {
        let progress = &mut self.replicator.outbox.progress;
        let is_behind = self.transaction.lsn < progress.lsn;
        if self.awaited.is_some() || (is_behind && self.transaction != progress.landmark) {
            return Err(self.diverged());
        } else if is_behind {
            return Ok(false);
        }
        progress.landmark = self.transaction;
        let (given, changes) = (&mut progress.changes, self.changes.get_or_insert(0));
        *changes += 1;
        let is_new = *changes > *given;
        *given = (*given).max(*changes);
        Ok(is_new)
    }

    fn give_rows(&mut self, bytes: &[u8], has_old: bool, has_new: bool) -> Result<(), Cause> {
        let layout = self.layout.as_ref().ok_or("the server has sent a change before its columns")?;
        let last_key = self.replicator.outbox.progress.last_key.as_deref();
        // The rows beyond the last key are left to the snapshot.
        let decode = |is_there: bool, cells| -> Result<_, Cause> {
            let row = Tuple { bytes, cells };
            let is_given = is_there && last_key.map_or(Ok(true), |last| layout.is_up_to(row, last))?;
            Ok(is_given.then(|| layout.decode(row)))
        };
        let change = match (decode(has_old, &self.parser.old)?, decode(has_new, &self.parser.new)?) {
            (Some(before), Some(after)) => before.and_then(|before| Ok(Change::Update { before, after: after? })),
            (Some(before), None) => before.map(Change::Delete),
            (None, Some(after)) => after.map(Change::Insert),
            (None, None) => return Ok(()),
        };
        self.replicator.give(change)
    }
}
