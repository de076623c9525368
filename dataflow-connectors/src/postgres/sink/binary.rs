//! Turns rows of `COPY`'s text format into its binary format, if all their columns have simple types.
//!
//! The server is the slower side, and reads that format in about two thirds of the time. A checkpoint still holds text,
//! which stays right if a column's type is changed.

use std::str::FromStr;

/// A signature, and neither flags nor an extension.
pub(super) const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(super) const TRAILER: &[u8] = b"\xff\xff";
const NULL: i32 = -1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SimpleType {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Text,
}

impl SimpleType {
    /// The ids of built-in types are the same on every server.
    pub fn of(oid: &str) -> Option<Self> {
        Some(match oid {
            "16" => Self::Bool,
            "21" => Self::Int2,
            "23" => Self::Int4,
            "20" => Self::Int8,
            "700" => Self::Float4,
            "701" => Self::Float8,
            "25" | "1043" => Self::Text,
            _ => return None,
        })
    }

    /// None for any value that the server might read otherwise, or refuse.
    fn put(self, cell: &str, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Bool => out.push(match cell {
                "t" | "true" => 1,
                "f" | "false" => 0,
                _ => return None,
            }),
            Self::Int2 => out.extend(cell.parse::<i16>().ok()?.to_be_bytes()),
            Self::Int4 => out.extend(cell.parse::<i32>().ok()?.to_be_bytes()),
            Self::Int8 => out.extend(cell.parse::<i64>().ok()?.to_be_bytes()),
            Self::Float4 => out.extend(float(cell, f32::is_normal)?.to_be_bytes()),
            Self::Float8 => out.extend(float(cell, f64::is_normal)?.to_be_bytes()),
            Self::Text => unescape(cell.as_bytes(), out)?,
        }
        Some(())
    }
}

/// The server refuses a number that is out of range, where Rust would give zero or infinity.
fn float<F: FromStr + Copy>(cell: &str, is_normal: fn(F) -> bool) -> Option<F> {
    cell.parse().ok().filter(|&number| is_normal(number) || matches!(cell, "0" | "0.0"))
}

fn unescape(mut cell: &[u8], out: &mut Vec<u8>) -> Option<()> {
    while let Some(at) = memchr::memchr(b'\\', cell) {
        out.extend(&cell[..at]);
        out.push(match cell.get(at + 1)? {
            b'\\' => b'\\',
            b't' => b'\t',
            b'n' => b'\n',
            b'r' => b'\r',
            _ => return None,
        });
        cell = &cell[at + 2..];
    }
    out.extend(cell);
    Some(())
}

/// Adds the first of `rows` to `out`, and gives the rest. If that row is best left as text, it adds nothing.
pub(super) fn put_row<'a>(rows: &'a str, types: &[SimpleType], out: &mut Vec<u8>) -> Option<&'a str> {
    let start = out.len();
    let rest = put_cells(rows, types, out);
    if rest.is_none() {
        out.truncate(start);
    }
    rest
}

fn put_cells<'a>(mut rest: &'a str, types: &[SimpleType], out: &mut Vec<u8>) -> Option<&'a str> {
    out.extend(i16::try_from(types.len()).ok()?.to_be_bytes());
    for of in types {
        let end = memchr::memchr2(b'\t', b'\n', rest.as_bytes())?;
        out.extend(NULL.to_be_bytes());
        if &rest[..end] != "\\N" {
            let start = out.len();
            of.put(&rest[..end], out)?;
            let len = i32::try_from(out.len() - start).ok()?;
            out[start - 4..start].copy_from_slice(&len.to_be_bytes());
        }
        rest = &rest[end + 1..];
    }
    Some(rest)
}
