//! Checks that the server can give all of a table's changes, and looks after the publication and the slot.

use std::time::Duration;

use dataflow_core::error::{describe, permanent};
use dataflow_core::{Cause, Subtask};
use serde::{Deserialize, Serialize};

use super::{Request, TablePosition};
use crate::postgres::connection::{Connection, fields};
use crate::postgres::fields::Fields;
use crate::postgres::outage::{Patience, ServerError};
use crate::postgres::start_anew;
use crate::postgres::table::{Column, Kind, Table, quoted};
use crate::postgres::url::Server;

const LONGEST_NAME: usize = 63;

const PRIMARY_KEY: &str = "
    SELECT attname FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS key(number, place), pg_attribute
    WHERE conrelid = $1 AND contype = 'p' AND attrelid = conrelid AND attnum = number ORDER BY place";

/// Whether a publication has every change of a table, and its list of columns. Servers before 15 have no such list and
/// no row filter, so both are looked up by name.
const PUBLISHED: &str = "
    SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND to_jsonb(t) ->> 'rowfilter' IS NULL,
        to_jsonb(t) ->> 'attnames'
    FROM pg_publication JOIN pg_publication_tables t USING (pubname)
    WHERE pubname = $1 AND schemaname = $2 AND tablename = $3";

/// What a position belongs to. It is part of the checkpoint format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Names {
    /// The server's `system_identifier`, which its standbys share.
    system: String,
    table: u32,
    pub slot: String,
    pub publication: String,
    /// The snapshot's order.
    pub key: Vec<KeyColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct KeyColumn {
    pub name: String,
    pub order: Order,
}

/// The orders in which both the server and we can compare values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Order {
    Number,
    /// The same as `Text`, but the server can use its index.
    Uuid,
    /// By the UTF-8 bytes of its spelling, with NULL as empty.
    Text,
}

pub(super) struct Slot {
    pub confirmed: u64,
    pub is_active: bool,
}

pub(super) struct Setup {
    pub server: Server,
    pub timeout: Duration,
    pub takes_checkpoints: bool,
    pub table: Table,
    /// The columns that a record takes.
    pub columns: Vec<Column>,
    pub names: Names,
    /// The end of the server's log when the job began.
    pub lsn_at_start: u64,
}

impl Setup {
    pub fn check(
        server: Server,
        request: &Request,
        record: Option<Fields>,
        restored: Option<&TablePosition>,
    ) -> Result<Self, Cause> {
        let Request { timeout, takes_checkpoints, .. } = *request;
        let patience = Patience::new(timeout, Subtask::is_cancelled);
        let connection = &mut Connection::open(&server, &patience)?;
        let table = Table::find(connection, &request.table)?;
        let lsn_at_start = check_server(connection)?;
        check_table(connection, &table)?;
        let replication = &mut Connection::open_for_replication(&server, &patience).map_err(|cause| {
            match ServerError::code_of(&cause) {
                Some("42501") => format!("{cause}; run `ALTER ROLE {} REPLICATION`", quoted(&server.user)).into(),
                _ => cause,
            }
        })?;

        let columns = record.map_or_else(|| Ok(stored_columns(&table)), |fields| table.columns_of(fields))?;
        if let Some(Column { name, .. }) = columns.iter().find(|column| column.is_generated) {
            return Err(format!("its column `{name}` is generated, and so is not among its changes").into());
        }
        let names = Names {
            system: identify(replication)?.0,
            table: table.oid,
            slot: request.slot.clone().unwrap_or_else(|| default_name(&table)),
            publication: request.publication.clone().unwrap_or_else(|| default_name(&table)),
            key: find_key(connection, &table)?,
        };
        if names.slot.is_empty() || names.slot.len() > LONGEST_NAME || !names.slot.chars().all(fits_a_slot) {
            return Err("a slot's name must have 1 to 63 lower-case letters, digits or `_`".into());
        }
        let setup = Self { server, timeout, takes_checkpoints, table, columns, names, lsn_at_start };
        connection.execute(&format!("SET row_security = off; {} LIMIT 0", setup.select()))?;
        match restored {
            Some(position) => setup.check_position(replication, position)?,
            None => setup.begin(connection, request.publication.is_none())?,
        }
        setup.check_publication(connection)?;
        Ok(setup)
    }

    /// Prepares the first run.
    fn begin(&self, connection: &mut Connection, makes_publication: bool) -> Result<(), Cause> {
        let Names { slot, publication, .. } = &self.names;
        if self.takes_checkpoints && self.find_slot(connection, 0)?.is_some() {
            return Err(format!(
                "the replication slot `{slot}` exists, but this job has no checkpoint of it; if another job reads it, \
                 choose another name with `.slot(..)`, and otherwise run `SELECT pg_drop_replication_slot('{slot}')`"
            )
            .into());
        }
        // Two sources may start at once.
        connection.execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('dataflow_publications'))")?;
        if makes_publication
            && connection.query("SELECT FROM pg_publication WHERE pubname = $1", &[publication])?.is_empty()
        {
            let create = format!("CREATE PUBLICATION {} FOR TABLE ONLY {}", quoted(publication), self.table.sql());
            connection
                .execute(&create)
                .map_err(|cause| describe(format_args!("its owner must run `{create}`"), cause))?;
        }
        connection.execute("COMMIT").map(drop)
    }

    fn check_position(&self, connection: &mut Connection, position: &TablePosition) -> Result<(), Cause> {
        let (TablePosition { names: then, progress }, now) = (position, &self.names);
        self.check_log(connection, then, progress.lsn)?;
        let fault = if then.table != now.table {
            "the checkpoint is of another table, or of one that has been dropped".to_owned()
        } else if (&then.slot, &then.publication) != (&now.slot, &now.publication) {
            format!("the checkpoint is of the slot `{}` and the publication `{}`", then.slot, then.publication)
        } else if then.key != now.key && progress.last_key.is_some() {
            "its primary key has changed during the snapshot".to_owned()
        } else {
            return self.find_slot(connection, progress.lsn).map(drop);
        };
        Err(self.beyond_repair(&fault))
    }

    /// Refuses a server that cannot be the one whose log was read up to `lsn`. It takes a connection for replication.
    pub fn check_log(&self, connection: &mut Connection, then: &Names, lsn: u64) -> Result<(), Cause> {
        let (system, end) = identify(connection)?;
        let fault = if system != then.system {
            format!("it is another server, whose `system_identifier` is {system} and not {}", then.system)
        } else if end < lsn {
            "the server's log ends before the job's position, as after a restore from a backup".to_owned()
        } else {
            return Ok(());
        };
        Err(self.beyond_repair(&fault))
    }

    fn check_publication(&self, connection: &mut Connection) -> Result<(), Cause> {
        let name = &self.names.publication;
        let Some([is_whole, listed]) =
            connection.query_one(PUBLISHED, &[name, &self.table.schema, &self.table.name])?
        else {
            return Err(format!("no publication `{name}` has it; name one that does with `.publication(..)`").into());
        };
        let listed: Option<Vec<String>> = serde_json::from_str(&listed).ok();
        let has_all = |listed: Vec<String>| self.needed_columns().all(|name| listed.iter().any(|it| it == name));
        if is_whole == "t" && listed.is_none_or(has_all) {
            return Ok(());
        }
        Err(format!("the publication `{name}` leaves out some of its rows, columns or kinds of change").into())
    }

    /// The slot, if it exists. It is an error unless the slot has every change from `lsn` on, where 0 asks for none.
    pub fn find_slot(&self, connection: &mut Connection, lsn: u64) -> Result<Option<Slot>, Cause> {
        let slot = &self.names.slot;
        // A connection for replication takes no parameters, so the slot is picked out here.
        let sql =
            "SELECT slot_name, wal_status, coalesce(confirmed_flush_lsn, '0/0'), active FROM pg_replication_slots";
        let found = connection.execute(sql)?.into_iter().find(|row| row.first() == Some(slot));
        let fault = match found.map(fields).transpose()? {
            None if lsn == 0 => return Ok(None),
            None => "has been dropped, or was lost in a failover",
            Some([_, status, _, _]) if lsn > 0 && status == "lost" => {
                "fell further behind than `max_slot_wal_keep_size` allows"
            }
            Some([_, _, confirmed, _]) if lsn > 0 && parse_lsn(&confirmed)? > lsn => {
                "has been read beyond this checkpoint"
            }
            Some([_, _, confirmed, active]) => {
                return Ok(Some(Slot { confirmed: parse_lsn(&confirmed)?, is_active: active == "t" }));
            }
        };
        Err(self.beyond_repair(&format!("the replication slot `{slot}` {fault}, so changes are missing")))
    }

    /// The error for a fault after which only a new snapshot can be right.
    pub fn beyond_repair(&self, fault: &str) -> Cause {
        let remedy = start_anew("source");
        permanent(format!("{fault}; to start again from a new snapshot, drop the slot if it is there, {remedy}"))
    }

    /// The record's columns, and then the key's others.
    pub fn needed_columns(&self) -> impl Iterator<Item = &str> {
        let own = || self.columns.iter().map(|column| column.name.as_str());
        let key = self.names.key.iter().map(|column| column.name.as_str());
        own().chain(key.filter(move |name| own().all(|own| own != *name)))
    }
}

/// Drops the slot that was read up to `position`. An earlier run may have done so, and another job may have made a slot of
/// the same name since. That slot is beyond the position, and is left alone.
pub(super) fn drop_slot(server: &Server, timeout: Duration, position: &TablePosition) -> Result<(), Cause> {
    let (TablePosition { names, progress }, patience) = (position, Patience::new(timeout, Subtask::is_cancelled));
    let sql = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1 \
               AND database = current_database() AND ($2::numeric = 0 OR confirmed_flush_lsn - '0/0' <= $2::numeric)";
    patience.ride_out(|| {
        if identify(&mut Connection::open_for_replication(server, &patience)?)?.0 != names.system {
            return Ok(());
        }
        Connection::open(server, &patience)?.query(sql, &[&names.slot, &progress.lsn.to_string()]).map(drop)
    })
}

/// Gives the server's `system_identifier` and the end of its log. It takes a connection for replication.
fn identify(connection: &mut Connection) -> Result<(String, u64), Cause> {
    let [system, _timeline, end, _database] = fields(connection.execute("IDENTIFY_SYSTEM")?.concat())?;
    Ok((system, parse_lsn(&end)?))
}

/// Gives the end of the server's log.
fn check_server(connection: &mut Connection) -> Result<u64, Cause> {
    let sql = "SELECT current_setting('wal_level'), pg_current_wal_flush_lsn()";
    let [level, lsn] = connection.query_one(sql, &[])?.unwrap_or_default();
    if level != "logical" {
        let remedy = "run `ALTER SYSTEM SET wal_level = logical`, and restart the server";
        return Err(format!("the server's `wal_level` is `{level}`; {remedy}").into());
    }
    parse_lsn(&lsn)
}

fn check_table(connection: &mut Connection, table: &Table) -> Result<(), Cause> {
    let sql = "SELECT relkind, relpersistence, relreplident FROM pg_class WHERE oid = $1";
    let [kind, persistence, identity] = connection.query_one(sql, &[&table.oid.to_string()])?.unwrap_or_default();
    match (kind.as_str(), persistence.as_str(), identity.as_str()) {
        ("r", "p", "f") => Ok(()),
        ("r", "p", _) => {
            let remedy = format!("run `ALTER TABLE {} REPLICA IDENTITY FULL`", table.sql());
            Err(format!("the server does not log its old rows, which updates and deletes need; {remedy}").into())
        }
        // The log does not show the rows of a partition that is attached, detached or truncated.
        ("p", ..) => Err("it is partitioned; follow each partition, and `union` them".into()),
        _ => Err("it is a view, or a table whose changes the server does not log".into()),
    }
}

fn stored_columns(table: &Table) -> Vec<Column> {
    table.columns.iter().filter(|column| !column.is_generated).cloned().collect()
}

/// The primary key, or else all columns.
fn find_key(connection: &mut Connection, table: &Table) -> Result<Vec<KeyColumn>, Cause> {
    let primary = connection.query(PRIMARY_KEY, &[&table.oid.to_string()])?.concat();
    let primary: Vec<&Column> = primary.iter().map(|name| table.column(name)).collect::<Result<_, _>>()?;
    if primary.is_empty() || primary.iter().any(|column| column.is_generated) {
        return Ok(stored_columns(table)
            .into_iter()
            .map(|it| KeyColumn { name: it.name, order: Order::Text })
            .collect());
    }
    let order = |column: &Column| match (column.of.kind, column.of.is_array) {
        (Kind::Integer, false) => Order::Number,
        (Kind::Uuid, false) => Order::Uuid,
        _ => Order::Text,
    };
    Ok(primary.into_iter().map(|column| KeyColumn { name: column.name.clone(), order: order(column) }).collect())
}

fn fits_a_slot(character: char) -> bool {
    matches!(character, 'a'..='z' | '0'..='9' | '_')
}

fn default_name(table: &Table) -> String {
    let schema = if table.schema == "public" { String::new() } else { format!("{}_", table.schema) };
    let name = format!("dataflow_{schema}{}", table.name).to_lowercase();
    name.chars().map(|it| if fits_a_slot(it) { it } else { '_' }).take(LONGEST_NAME).collect()
}

pub(super) fn parse_lsn(text: &str) -> Result<u64, Cause> {
    let (high, low) = text.split_once('/').ok_or_else(|| format!("`{text}` is no place in the server's log"))?;
    Ok(u64::from_str_radix(high, 16)? << 32 | u64::from_str_radix(low, 16)?)
}
