//! Reads a file's footer, and works out what the values of each column mean.
//!
//! A file may carry its writer's Arrow schema, which can ask for any of Arrow's many layouts. That schema is not used for
//! reading, so each Parquet type arrives in one layout. Text arrives as views into its page or dictionary, without a copy.

use std::sync::Arc;

use arrow_schema::DataType;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ArrowBinaryType, ArrowStringType, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::errors::Result;
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// What the Arrow array of a leaf column does not say about its values.
#[derive(Clone, Debug)]
pub(super) enum Annotation {
    None,
    /// Twelve bytes: nanoseconds of the day, and the Julian day.
    Int96,
    /// Twelve bytes: months, days and milliseconds.
    Interval,
    Uuid,
    /// Plain integers, which the writer's Arrow schema says are times of this type. Parquet has no type for a duration,
    /// or for a time in seconds.
    Time(DataType),
}

/// The footer, and an annotation for each leaf column.
pub(super) fn read_footer(file: &impl ChunkReader) -> Result<(ArrowReaderMetadata, Vec<Annotation>)> {
    // Statistics are not used, and are most of the footer of a file with many columns.
    let without_statistics = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let footer = ParquetMetaDataReader::new().with_metadata_options(Some(without_statistics)).parse_and_finish(file)?;
    let stated = footer.file_metadata().clone();
    let row_groups = footer.into_builder().take_row_groups();
    // Some writers leave the total at 0, and the reader would then give no rows.
    let rows = row_groups.iter().fold(0, |rows: i64, group| rows.saturating_add(group.num_rows()));
    let schema = SchemaDescriptor::new(with_raw_bytes(&stated.schema_descr().root_schema_ptr())?);
    let adapted = FileMetaData::new(stated.version(), rows, None, None, Arc::new(schema), None);
    let options = ArrowReaderOptions::new()
        .with_arrow_string_type(Some(ArrowStringType::Utf8View))
        .with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
    let metadata = ArrowReaderMetadata::try_new(Arc::new(ParquetMetaData::new(adapted, row_groups)), options)?;
    Ok((metadata, annotations(&stated)))
}

/// Declares timestamps of 96 bits and intervals to be twelve plain bytes, which is how they are stored. The `parquet`
/// crate would wrap such a timestamp around after the year 2262, and drop the months of an interval.
fn with_raw_bytes(column: &TypePtr) -> Result<TypePtr> {
    let adapted = match &**column {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(with_raw_bytes).collect::<Result<_>>()?;
            Type::GroupType { basic_info: basic_info.clone(), fields }
        }
        leaf if matches!(annotation_of(leaf), Annotation::Int96 | Annotation::Interval) => {
            let bytes = Type::primitive_type_builder(leaf.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY).with_length(12);
            bytes.with_repetition(leaf.get_basic_info().repetition()).build()?
        }
        _ => return Ok(Arc::clone(column)),
    };
    Ok(Arc::new(adapted))
}

fn annotation_of(leaf: &Type) -> Annotation {
    let info = leaf.get_basic_info();
    match (leaf.get_physical_type(), info.converted_type(), info.logical_type_ref()) {
        (PhysicalType::INT96, ..) => Annotation::Int96,
        (_, ConvertedType::INTERVAL, _) => Annotation::Interval,
        (.., Some(LogicalType::Uuid)) => Annotation::Uuid,
        _ => Annotation::None,
    }
}

fn annotations(file: &FileMetaData) -> Vec<Annotation> {
    let leaves = file.schema_descr().columns();
    let mut arrow_types = Vec::new();
    if let Ok(schema) = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata()) {
        schema.fields().iter().for_each(|field| add_leaves(field.data_type(), &mut arrow_types));
    }
    let annotation = |index: usize| match (annotation_of(leaves[index].self_type()), arrow_types.get(index)) {
        (Annotation::None, Some(time)) if time.is_temporal() && arrow_types.len() == leaves.len() => {
            Annotation::Time(time.clone())
        }
        (annotation, _) => annotation,
    };
    (0..leaves.len()).map(annotation).collect()
}

fn add_leaves(data_type: &DataType, leaves: &mut Vec<DataType>) {
    use DataType::{Dictionary, FixedSizeList, LargeList, LargeListView, List, ListView, Map, Struct};
    match data_type {
        Struct(fields) => fields.iter().for_each(|field| add_leaves(field.data_type(), leaves)),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) | Map(item, _) => {
            add_leaves(item.data_type(), leaves);
        }
        Dictionary(_, values) => add_leaves(values, leaves),
        leaf => leaves.push(leaf.clone()),
    }
}
