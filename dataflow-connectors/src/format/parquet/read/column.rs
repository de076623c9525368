//! The columns of one batch, in a form that gives each value without a look at Arrow's types.

use std::slice;
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Decimal256Type, Float16Type, Float32Type, Float64Type, Int8Type, Int16Type, UInt8Type, UInt16Type,
    UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryViewArray, FixedSizeBinaryArray, StringViewArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer, i256};
use arrow_schema::DataType;
use dataflow_core::Cause;

use super::footer::Annotation;
use super::time::{Time, TimeColumn};
use super::value::{Decimal, Value};
use crate::format::names::FieldNames;
use crate::format::shape::Key;

pub(super) struct Column {
    nulls: Option<NullBuffer>,
    pub values: Values,
    /// The values again if they are [`Values::I64`] with no null, and otherwise empty. One test then finds such a value.
    pub plain_integers: ScalarBuffer<i64>,
}

pub(super) enum Values {
    Null,
    Bool(BooleanBuffer),
    /// Every kind of integer that fits.
    I64(ScalarBuffer<i64>),
    U64(ScalarBuffer<u64>),
    F32(ScalarBuffer<f32>),
    F64(ScalarBuffer<f64>),
    Decimal {
        digits: ScalarBuffer<i128>,
        scale: i8,
    },
    WideDecimal {
        digits: ScalarBuffer<i256>,
        scale: i8,
    },
    Time(ScalarBuffer<i64>, TimeColumn),
    Text(StringViewArray),
    Bytes(BinaryViewArray),
    FixedBytes(FixedSizeBinaryArray, Annotation),
    /// The value in a folder's name, which is the same for every row.
    Constant(Arc<str>),
    List {
        offsets: OffsetBuffer<i32>,
        items: Box<Column>,
    },
    Map {
        offsets: OffsetBuffer<i32>,
        keys: Box<Column>,
        values: Box<Column>,
    },
    Struct(Fields),
}

pub(super) struct Fields {
    pub columns: Vec<Column>,
    /// A key for each column.
    pub keys: Arc<[Key]>,
    /// Whether each column is for the field of the same position, in a struct that takes its fields as a sequence.
    pub is_in_order: bool,
    /// The keys for the struct that these columns are read into, once it has told its fields.
    matched: OnceLock<Arc<[Key]>>,
}

impl Fields {
    #[inline]
    pub fn keys_for(&self, fields: &'static [&'static str]) -> &[Key] {
        self.matched.get_or_init(|| {
            let names: Vec<&str> = self.keys.iter().map(|key| key.name.as_str()).collect();
            FieldNames::new(fields).keys(&names).into()
        })
    }
}

impl Column {
    fn new(nulls: Option<NullBuffer>, values: Values) -> Self {
        let plain_integers = match &values {
            Values::I64(numbers) if nulls.is_none() => numbers.clone(),
            _ => Vec::new().into(),
        };
        Self { nulls, values, plain_integers }
    }

    /// A struct of `columns` and then `constants`, with so many `rows`. Each is moved to its entry in `places`.
    pub fn table(
        mut columns: Vec<Self>,
        rows: usize,
        constants: &[Option<Arc<str>>],
        places: &[usize],
        keys: &Arc<[Key]>,
        is_in_order: bool,
    ) -> Result<Self, Cause> {
        columns.extend(constants.iter().map(|constant| match constant {
            Some(text) => Self::new(None, Values::Constant(Arc::clone(text))),
            None => Self::new(Some(NullBuffer::new_null(rows)), Values::Null),
        }));
        if columns.len() != keys.len() {
            return Err("it has a group of columns that is empty".into());
        }
        let mut placed: Vec<_> = places.iter().zip(columns).collect();
        placed.sort_unstable_by_key(|(place, _)| **place);
        let columns = placed.into_iter().map(|(_, column)| column).collect();
        let fields = Fields { columns, keys: Arc::clone(keys), is_in_order, matched: Arc::clone(keys).into() };
        Ok(Self::new(None, Values::Struct(fields)))
    }

    /// There is an annotation for each leaf of the arrays, in order.
    pub fn each_of(arrays: &[ArrayRef], annotations: &mut slice::Iter<'_, Annotation>) -> Result<Vec<Self>, Cause> {
        arrays.iter().map(|array| Self::of(array, annotations)).collect()
    }

    fn of(array: &dyn Array, annotations: &mut slice::Iter<'_, Annotation>) -> Result<Self, Cause> {
        let mut boxed = |array: &ArrayRef| Self::of(array, annotations).map(Box::new);
        let values = match array.data_type() {
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Values::List { offsets: list.offsets().clone(), items: boxed(list.values())? }
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Values::Map { offsets: map.offsets().clone(), keys: boxed(map.keys())?, values: boxed(map.values())? }
            }
            DataType::Struct(fields) => Values::Struct(Fields {
                columns: Self::each_of(array.as_struct().columns(), annotations)?,
                keys: Key::all(fields.iter().map(|field| field.name())).into(),
                is_in_order: false,
                matched: OnceLock::new(),
            }),
            _ => leaf_values(array, annotations.next().unwrap_or(&Annotation::None))?,
        };
        Ok(Self::new(array.logical_nulls().filter(|nulls| nulls.null_count() > 0), values))
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn value(&self, row: usize) -> Value<'_> {
        match &self.values {
            _ if self.is_null(row) => Value::Null,
            Values::Null => Value::Null,
            Values::Bool(values) => Value::Bool(values.value(row)),
            Values::I64(values) => Value::I64(values[row]),
            Values::U64(values) => Value::U64(values[row]),
            Values::F32(values) => Value::F32(values[row]),
            Values::F64(values) => Value::F64(values[row]),
            &Values::Decimal { ref digits, scale } => {
                Value::Decimal(Decimal { digits: i256::from_i128(digits[row]), scale })
            }
            &Values::WideDecimal { ref digits, scale } => Value::Decimal(Decimal { digits: digits[row], scale }),
            Values::Time(ticks, column) => Value::Time(column.time(ticks[row])),
            Values::Text(values) => Value::Text(values.value(row)),
            Values::Constant(text) => Value::Text(text),
            Values::Bytes(values) => Value::Bytes(values.value(row)),
            Values::FixedBytes(values, annotation) => {
                let bytes = values.value(row);
                let annotated = match annotation {
                    Annotation::Int96 => bytes.as_array().map(Time::from_int96).map(Value::Time),
                    Annotation::Interval => bytes.as_array().map(Time::from_interval).map(Value::Time),
                    Annotation::Uuid => bytes.as_array().map(Value::Uuid),
                    _ => None,
                };
                annotated.unwrap_or(Value::Bytes(bytes))
            }
            Values::List { .. } => Value::Nested("a list"),
            Values::Map { .. } => Value::Nested("a map"),
            Values::Struct(_) => Value::Nested("a struct"),
        }
    }

    /// About how much memory its `rows` values take once they are in records. A text that a dictionary holds once counts
    /// for every row that has it.
    pub fn bytes(&self, rows: usize) -> usize {
        let items = |offsets: &OffsetBuffer<i32>| offsets[offsets.len() - 1] as usize;
        // The low 32 bits of a view are its length.
        let lengths = |views: &[u128]| views.iter().map(|&view| view as u32 as usize).sum();
        let contents = match &self.values {
            Values::Text(values) => lengths(values.views()),
            Values::Bytes(values) => lengths(values.views()),
            Values::FixedBytes(values, _) => values.value_data().len(),
            Values::List { offsets, items: column } => column.bytes(items(offsets)),
            Values::Map { offsets, keys, values } => keys.bytes(items(offsets)) + values.bytes(items(offsets)),
            Values::Struct(fields) => return fields.columns.iter().map(|column| column.bytes(rows)).sum(),
            _ => 0,
        };
        8 * rows + contents
    }
}

fn leaf_values(array: &dyn Array, annotation: &Annotation) -> Result<Values, Cause> {
    fn values<P: ArrowPrimitiveType>(array: &dyn Array) -> ScalarBuffer<P::Native> {
        array.as_primitive::<P>().values().clone()
    }
    fn widened<P: ArrowPrimitiveType<Native: Into<N>>, N: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<N> {
        array.as_primitive::<P>().values().iter().map(|&value| value.into()).collect()
    }
    let data_type = match (array.data_type(), annotation) {
        (DataType::Int32 | DataType::Int64, Annotation::Time(time)) => time,
        (data_type, _) => data_type,
    };
    if let Some(column) = TimeColumn::of(data_type) {
        return Ok(Values::Time(signed_integers(array), column));
    }
    Ok(match *data_type {
        DataType::Null => Values::Null,
        DataType::Boolean => Values::Bool(array.as_boolean().values().clone()),
        DataType::Int8 => Values::I64(widened::<Int8Type, _>(array)),
        DataType::Int16 => Values::I64(widened::<Int16Type, _>(array)),
        DataType::Int32 | DataType::Int64 => Values::I64(signed_integers(array)),
        DataType::UInt8 => Values::I64(widened::<UInt8Type, _>(array)),
        DataType::UInt16 => Values::I64(widened::<UInt16Type, _>(array)),
        DataType::UInt32 => Values::I64(widened::<UInt32Type, _>(array)),
        DataType::UInt64 => Values::U64(values::<UInt64Type>(array)),
        DataType::Float16 => Values::F32(widened::<Float16Type, _>(array)),
        DataType::Float32 => Values::F32(values::<Float32Type>(array)),
        DataType::Float64 => Values::F64(values::<Float64Type>(array)),
        DataType::Decimal128(_, scale) => Values::Decimal { digits: values::<Decimal128Type>(array), scale },
        DataType::Decimal256(_, scale) => Values::WideDecimal { digits: values::<Decimal256Type>(array), scale },
        DataType::Utf8View => Values::Text(array.as_string_view().clone()),
        DataType::BinaryView => Values::Bytes(array.as_binary_view().clone()),
        DataType::FixedSizeBinary(_) => Values::FixedBytes(array.as_fixed_size_binary().clone(), annotation.clone()),
        ref other => return Err(format!("it has a column of type {other}, which is not supported").into()),
    })
}

/// The numbers in an array of any type that is stored as signed integers of 32 or 64 bits.
fn signed_integers(array: &dyn Array) -> ScalarBuffer<i64> {
    let data = array.to_data();
    match data.data_type().primitive_width() {
        Some(4) => data.buffer::<i32>(0)[..data.len()].iter().map(|&number| i64::from(number)).collect(),
        _ => ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()),
    }
}
