//! What the catalogue says of a table.
//!
//! The user's name for a table reaches the server only as a parameter. Every name in a statement is [`quoted`].

use dataflow_core::Cause;

use super::connection::{Connection, fields};
use super::fields::Fields;

const FIND: &str = "SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
                    WHERE c.oid = to_regclass($1)";

/// Follows each column's type through domains and arrays, to the type of its values.
const COLUMNS: &str = "
    WITH RECURSIVE layers(attnum, type, is_array) AS (
        SELECT attnum, atttypid, false FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, is_array OR typtype <> 'd'
        FROM layers JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typcategory = 'A')
    SELECT attname, type, is_array, attgenerated <> '',
        attnotnull AND NOT atthasdef AND attidentity = '' AND declared.typdefault IS NULL
    FROM layers JOIN pg_type t ON t.oid = type JOIN pg_attribute USING (attnum)
        JOIN pg_type declared ON declared.oid = atttypid
    WHERE attrelid = $1 AND t.typtype <> 'd' AND t.typcategory <> 'A' ORDER BY attnum";

#[derive(Clone, Debug)]
pub(super) struct Table {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: String,
    pub of: Type,
    pub is_generated: bool,
    /// Whether it is NOT NULL and has no default.
    pub is_required: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Type {
    /// For an array, that of its elements.
    pub kind: Kind,
    pub is_array: bool,
}

/// The types that are more to us than text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    Integer,
    Float,
    Bytes,
    Json,
    Timestamp,
    Uuid,
    Other,
}

impl Kind {
    /// The built-in types have the same oids in every server.
    fn of(oid: u32) -> Self {
        match oid {
            16 => Self::Bool,
            17 => Self::Bytes,
            20 | 21 | 23 => Self::Integer,
            114 | 3802 => Self::Json,
            700 | 701 => Self::Float,
            1114 | 1184 => Self::Timestamp,
            2950 => Self::Uuid,
            _ => Self::Other,
        }
    }
}

impl Table {
    /// Finds the table that SQL would take `name` for.
    pub fn find(connection: &mut Connection, name: &str) -> Result<Self, Cause> {
        let [oid, schema, name] = connection.query_one(FIND, &[name])?.ok_or(
            "there is no such table; name it as in SQL, with its schema if need be, and with double quotes around \
             capitals",
        )?;
        let column = |row| {
            let [name, oid, is_array, is_generated, is_required] = fields(row)?;
            let of = Type { kind: Kind::of(oid.parse()?), is_array: is_array == "t" };
            Ok(Column { name, of, is_generated: is_generated == "t", is_required: is_required == "t" })
        };
        let columns = connection.query(COLUMNS, &[&oid])?.into_iter().map(column).collect::<Result<_, Cause>>()?;
        Ok(Self { oid: oid.parse()?, schema, name, columns })
    }

    /// Its name in a statement.
    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.name))
    }

    pub fn column(&self, name: &str) -> Result<&Column, Cause> {
        self.columns.iter().find(|column| column.name == name).ok_or_else(|| self.lacks(&[name]))
    }

    /// The column of each of a struct's fields, by its name or by an alias.
    pub fn columns_of(&self, Fields(fields): Fields) -> Result<Vec<Column>, Cause> {
        let column_of = |names: &Vec<&str>| {
            let mut found = self.columns.iter().filter(|column| names.contains(&column.name.as_str()));
            match (found.next(), found.next()) {
                (Some(column), None) => Ok(column.clone()),
                (None, _) => Err(self.lacks(names)),
                (Some(Column { name: one, .. }), Some(Column { name: other, .. })) => {
                    Err(format!("its columns `{one}` and `{other}` are names of one field; remove the alias").into())
                }
            }
        };
        fields.iter().map(column_of).collect()
    }

    fn lacks(&self, wanted: &[&str]) -> Cause {
        let names: Vec<&str> = self.columns.iter().map(|column| column.name.as_str()).collect();
        format!("it has no column `{}`; its columns are `{}`", wanted.join("` or `"), names.join("`, `")).into()
    }
}

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// What `each` makes of the quoted `names`, with commas between.
pub(super) fn list(names: impl IntoIterator<Item = impl AsRef<str>>, each: impl Fn(String) -> String) -> String {
    names.into_iter().map(|name| each(quoted(name.as_ref()))).collect::<Vec<_>>().join(", ")
}
