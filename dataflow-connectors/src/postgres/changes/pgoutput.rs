//! The messages of logical replication, in version 1 of the plug-in `pgoutput`.

use std::time::{SystemTime, UNIX_EPOCH};

use super::decode::Cells;

/// The server's clock counts microseconds from the year 2000.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

pub(super) enum Event<'a> {
    /// The server has sent every transaction whose commit begins before `lsn`.
    Keepalive {
        lsn: u64,
        wants_reply: bool,
    },
    Begin {
        commit_lsn: u64,
        committed_at: u64,
    },
    Commit {
        end_lsn: u64,
    },
    /// The table's columns in the changes that follow.
    Columns(Vec<&'a str>),
    /// The rows are in the [`Parser`].
    Rows {
        has_old: bool,
        has_new: bool,
    },
    /// An update or a delete that does not have the whole old row.
    PartialRow,
    Truncate,
    /// It concerns another table, or nothing that we need.
    Other,
}

pub(super) struct Parser {
    table: u32,
    pub old: Cells,
    pub new: Cells,
}

impl Parser {
    pub fn new(table: u32) -> Self {
        Self { table, old: Cells::new(), new: Cells::new() }
    }

    /// `None` for a message that is malformed.
    pub fn parse<'a>(&mut self, message: &'a [u8]) -> Option<Event<'a>> {
        let mut rest = Cursor { message, at: 0 };
        match rest.byte()? {
            b'k' => return Some(Event::Keepalive { lsn: rest.lsn()?, wants_reply: rest.take(9)?[8] != 0 }),
            // Two places in the log and a time come before the plug-in's message.
            b'w' => rest.take(24)?,
            _ => return None,
        };
        Some(match rest.byte()? {
            b'B' => Event::Begin { commit_lsn: rest.lsn()?, committed_at: rest.lsn()? },
            b'C' => Event::Commit { end_lsn: rest.take(9).and_then(|_| rest.lsn())? },
            b'T' => {
                let (tables, _options) = (rest.number()?, rest.byte()?);
                let tables = (0..tables).map(|_| rest.number()).collect::<Option<Vec<_>>>()?;
                if tables.contains(&self.table) { Event::Truncate } else { Event::Other }
            }
            kind @ (b'R' | b'I' | b'U' | b'D') => match (kind, rest.number()? == self.table) {
                (_, false) => Event::Other,
                (b'R', _) => Event::Columns(rest.column_names()?),
                _ => self.rows(kind, &mut rest)?,
            },
            _ => Event::Other,
        })
    }

    fn rows<'a>(&mut self, kind: u8, rest: &mut Cursor<'_>) -> Option<Event<'a>> {
        let (has_old, has_new) = (kind != b'I', kind != b'D');
        self.old.clear();
        if has_old {
            if rest.byte()? != b'O' {
                return Some(Event::PartialRow);
            }
            rest.tuple(&mut self.old, &Cells::new())?;
        }
        if has_new {
            rest.byte().filter(|&tag| tag == b'N')?;
            rest.tuple(&mut self.new, &self.old)?;
        }
        Some(Event::Rows { has_old, has_new })
    }
}

/// Tells the server what has been `received`, and lets its slot move to `confirmed` unless that is 0.
pub(super) fn status(received: u64, confirmed: u64, wants_reply: bool) -> Vec<u8> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64 - EPOCH_MICROS;
    let numbers = [received.to_be_bytes(), confirmed.to_be_bytes(), confirmed.to_be_bytes(), now.to_be_bytes()];
    [b"r", numbers.as_flattened(), &[wants_reply.into()]].concat()
}

struct Cursor<'a> {
    message: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let bytes = self.message[self.at..].get(..len)?;
        self.at += len;
        Some(bytes)
    }

    fn byte(&mut self) -> Option<u8> {
        Some(self.take(1)?[0])
    }

    fn count(&mut self) -> Option<u16> {
        self.take(2)?.try_into().ok().map(u16::from_be_bytes)
    }

    fn number(&mut self) -> Option<u32> {
        self.take(4)?.try_into().ok().map(u32::from_be_bytes)
    }

    fn lsn(&mut self) -> Option<u64> {
        self.take(8)?.try_into().ok().map(u64::from_be_bytes)
    }

    fn name(&mut self) -> Option<&'a str> {
        let len = memchr::memchr(0, &self.message[self.at..])?;
        str::from_utf8(&self.take(len + 1)?[..len]).ok()
    }

    fn column_names(&mut self) -> Option<Vec<&'a str>> {
        let (_schema, _table, _identity, columns) = (self.name()?, self.name()?, self.byte()?, self.count()?);
        let name = |_| {
            let (_flags, name, _type) = (self.byte()?, self.name()?, self.take(8)?);
            Some(name)
        };
        (0..columns).map(name).collect()
    }

    fn tuple(&mut self, cells: &mut Cells, old: &Cells) -> Option<()> {
        cells.clear();
        for column in 0..usize::from(self.count()?) {
            cells.push(match self.byte()? {
                b'n' => None,
                // A large value that an update left alone is only in the old row.
                b'u' => old.get(column)?.clone(),
                b't' => {
                    let len = self.number()? as usize;
                    self.take(len)?;
                    Some(self.at - len..self.at)
                }
                _ => return None,
            });
        }
        Some(())
    }
}
