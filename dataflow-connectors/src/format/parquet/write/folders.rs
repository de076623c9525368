//! Leaves out the columns that a part's folders hold, as Hive, Spark and DuckDB do. pyarrow refuses a column that is in
//! both places with different types.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, downcast_integer_array};
use arrow_schema::{DataType, Schema};
use dataflow_core::Cause;

use crate::format::names::normalize;

/// The name and the value of each folder of a part, below the sink's own.
pub(super) type Folders = [(String, Option<Arc<str>>)];

/// Which of the records' columns a file stores.
pub(super) struct Stored {
    pub columns: Vec<usize>,
    /// The other columns, each with its folder's value.
    in_folders: Vec<(usize, Option<Arc<str>>)>,
}

impl Stored {
    pub fn new(schema: &Schema, folders: &Folders) -> Result<Self, Cause> {
        let (mut columns, mut in_folders) = (Vec::new(), Vec::new());
        for (column, field) in schema.fields().iter().enumerate() {
            match folders.iter().find(|(name, _)| normalize(name) == normalize(field.name())) {
                Some((_, value)) => in_folders.push((column, value.clone())),
                None => columns.push(column),
            }
        }
        if columns.is_empty() && !in_folders.is_empty() {
            return Err("`partition_by` names every field of the records, which leaves no column for the file".into());
        }
        Ok(Self { columns, in_folders })
    }

    /// The stored columns of `batch`. It is an error if the folders do not have the values of the others.
    pub fn select(&self, batch: RecordBatch) -> Result<RecordBatch, Cause> {
        if self.in_folders.is_empty() {
            return Ok(batch);
        }
        for (column, value) in &self.in_folders {
            let array = batch.column(*column);
            let Some(rest) = array.len().checked_sub(1) else { continue };
            if !is_first(array, value.as_deref()) || *array.slice(0, rest) != *array.slice(1, rest) {
                let name = batch.schema_ref().field(*column).name();
                let rule = "give the folder the field's own value, or another name";
                return Err(format!("the field `{name}` differs from the folder that stands for it; {rule}").into());
            }
        }
        Ok(batch.project(&self.columns)?)
    }
}

/// Whether a reader would make the array's first value of a folder's.
fn is_first(array: &dyn Array, value: Option<&str>) -> bool {
    let is_null = array.data_type().is_null() || array.is_null(0);
    let Some(value) = value.filter(|_| !is_null) else { return is_null && value.is_none() };
    downcast_integer_array!(
        array => value.parse() == Ok(array.value(0)),
        DataType::Boolean => value.parse() == Ok(array.as_boolean().value(0)),
        DataType::LargeUtf8 => array.as_string::<i64>().value(0) == value,
        DataType::Dictionary(..) => {
            let names = array.as_any_dictionary();
            is_first(&names.values().slice(names.normalized_keys()[0], 1), Some(value))
        }
        _ => false,
    )
}
