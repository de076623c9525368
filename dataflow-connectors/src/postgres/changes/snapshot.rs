//! Reads a table's rows as they were at one place in the log, in the order of their keys.

use dataflow_core::Cause;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::DataRowBody;
use serde::de::DeserializeOwned;

use super::decode::{Cells, Layout, Tuple};
use super::handover::Landmark;
use super::replicator::{NO_TIME_LIMITS, Replicator};
use super::setup::{KeyColumn, Order, Setup};
use crate::Change;
use crate::format::on_bad::OnBad;
use crate::postgres::connection::Connection;
use crate::postgres::outage::{Outage, Patience};
use crate::postgres::table::{list, quoted};

/// A batch of large rows is sent before it has all the records that the job wants.
const BATCH_BYTES: usize = 256 << 10;

/// A transaction that sees the table as it was at `lsn`.
pub(super) struct Snapshot {
    connection: Connection,
    pub lsn: u64,
}

impl Snapshot {
    pub fn import(setup: &Setup, patience: &Patience, name: &str, lsn: u64) -> Result<Self, Cause> {
        let mut connection = Connection::open(&setup.server, patience)?;
        if !name.chars().all(|character| character.is_ascii_hexdigit() || character == '-') {
            return Err(format!("`{name}` is not the name of a snapshot").into());
        }
        // With `row_security` off, a policy that would hide rows is an error. The query takes the table's lock.
        connection.execute(&format!("{NO_TIME_LIMITS}; SET row_security = off"))?;
        connection.execute(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '{name}'; {} LIMIT 0",
            setup.select()
        ))?;
        // A table that has been rewritten since the snapshot looks empty in it.
        let sql = "SELECT FROM pg_class WHERE oid = $1 AND relfilenode = pg_relation_filenode(oid)";
        if connection.query(sql, &[&setup.table.oid.to_string()])?.is_empty() {
            return Err(Outage("it was rewritten as its snapshot began".into()).into());
        }
        // The server may have to sort the whole table before it gives a row.
        connection.is_patient = true;
        Ok(Self { connection, lsn })
    }
}

impl Setup {
    pub fn select(&self) -> String {
        format!("SELECT {} FROM ONLY {}", list(self.needed_columns(), |column| column), self.table.sql())
    }

    /// If it `resumes`, the query takes the last key as its parameters.
    fn select_in_order(&self, resumes: bool) -> String {
        let sides = |(column, number): (&KeyColumn, usize)| {
            let name = quoted(&column.name);
            match column.order {
                Order::Number => (name, format!("${number}::bigint")),
                Order::Uuid => (name, format!("${number}::uuid")),
                // `concat` spells a value as the log does, where a cast to `text` may not.
                Order::Text => {
                    (format!("convert_to(concat({name}), 'UTF8')"), format!("convert_to(${number}, 'UTF8')"))
                }
            }
        };
        let (key, last): (Vec<_>, Vec<_>) = self.names.key.iter().zip(1..).map(sides).unzip();
        let (key, last) = (key.join(", "), last.join(", "));
        let rest = if resumes { format!("WHERE ({key}) > ({last})") } else { String::new() };
        format!("{} {rest} ORDER BY {key}", self.select())
    }
}

impl<T: DeserializeOwned, B: OnBad<Change<T>>> Replicator<'_, T, B> {
    /// Gives the rows that follow the position's last key.
    pub fn read_snapshot(&mut self, Snapshot { mut connection, lsn }: Snapshot) -> Result<(), Cause> {
        let last_key = self.outbox.progress.last_key.iter().flatten().map(String::as_str).collect::<Vec<_>>();
        connection.begin_query(&self.setup.select_in_order(!last_key.is_empty()), &last_key)?;
        (self.outbox.progress.lsn, self.outbox.progress.changes) = (lsn, 0);
        self.outbox.progress.landmark = Landmark { lsn, committed_at: None };

        let layout = Layout::new(self.setup, &self.setup.needed_columns().collect::<Vec<_>>());
        let (mut cells, mut bytes, mut previous) = (Cells::new(), 0, None);
        while let Some(row) = connection.next_row()? {
            if let Some(previous) = previous.as_ref().filter(|_| self.outbox.is_full() || bytes >= BATCH_BYTES) {
                let last_key = layout.key(tuple(previous, &mut cells)?)?;
                // A table without a primary key may have equal rows, and no position lies between those.
                if last_key != layout.key(tuple(&row, &mut cells)?)? {
                    (self.outbox.progress.last_key, self.has_heard, bytes) = (Some(last_key), true, 0);
                    self.outbox.send()?;
                }
            }
            self.give(layout.decode(tuple(&row, &mut cells)?).map(Change::Snapshot))?;
            bytes += row.buffer().len();
            previous = Some(row);
        }
        self.outbox.progress.last_key = None;
        Ok(self.outbox.send()?)
    }
}

fn tuple<'a>(row: &'a DataRowBody, cells: &'a mut Cells) -> Result<Tuple<'a>, Cause> {
    let mut ranges = row.ranges();
    cells.clear();
    while let Some(range) = ranges.next()? {
        cells.push(range);
    }
    Ok(Tuple { bytes: row.buffer(), cells })
}
