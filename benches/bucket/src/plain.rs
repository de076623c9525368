//! The plain loops, on `object_store`. Each gives how many lines or records it had.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use arrow_schema::{FieldRef, Schema};
use dataflow::Cause;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStoreExt, WriteMultipart};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_avro_fast::object_container_file_encoding::{Compression, CompressionLevel, write_all};
use tokio::runtime::Runtime;

use crate::{FOLDERS, Line, Reading, SCHEMA, reading};

const BUFFER_BYTES: usize = 128 << 10;
const BATCH_ROWS: usize = 4096;

pub struct Plain {
    runtime: Runtime,
    store: AmazonS3,
}

/// Sends parts of 8 MiB, four at a time.
struct Upload<'a> {
    runtime: &'a Runtime,
    parts: WriteMultipart,
}

impl Write for Upload<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.runtime.block_on(async {
            self.parts.wait_for_capacity(4).await.map_err(io::Error::other)?;
            self.parts.write(bytes);
            Ok(bytes.len())
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Plain {
    pub fn connect() -> Result<Self, Cause> {
        Ok(Self { runtime: Runtime::new()?, store: AmazonS3Builder::from_env().with_bucket_name("test").build()? })
    }

    fn upload(&self, key: &str, fill: impl FnOnce(&mut BufWriter<Upload>) -> Result<(), Cause>) -> Result<(), Cause> {
        let begun = self.runtime.block_on(self.store.put_multipart(&key.into()))?;
        let upload = Upload { runtime: &self.runtime, parts: WriteMultipart::new_with_chunk_size(begun, 8 << 20) };
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, upload);
        fill(&mut out)?;
        let upload = out.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(self.runtime.block_on(upload.parts.finish()).map(drop)?)
    }

    pub fn write_lines(&self, lines: u64) -> Result<u64, Cause> {
        self.upload("lines.txt", |out| Ok((0..lines).try_for_each(|line| writeln!(out, "{}", Line(line)))?))?;
        Ok(lines)
    }

    pub fn write_parquet(&self, records: u64) -> Result<u64, Cause> {
        self.upload("readings.parquet", |out| {
            let fields = Vec::<FieldRef>::from_type::<Reading>(TracingOptions::default())?;
            let properties = WriterProperties::builder().set_compression(parquet::basic::Compression::SNAPPY).build();
            let mut writer = ArrowWriter::try_new(out, Arc::new(Schema::new(fields.clone())), Some(properties))?;
            for first in (0..records).step_by(BATCH_ROWS) {
                let readings: Vec<Reading> = (first..records).take(BATCH_ROWS).map(reading).collect();
                writer.write(&serde_arrow::to_record_batch(&fields, &readings)?)?;
            }
            Ok(writer.close().map(drop)?)
        })?;
        Ok(records)
    }

    pub fn write_avro(&self, records: u64) -> Result<u64, Cause> {
        let (schema, deflate) = (SCHEMA.parse()?, Compression::Deflate { level: CompressionLevel::new(1) });
        self.upload("readings.avro", |out| Ok(write_all(&schema, deflate, out, (0..records).map(reading)).map(drop)?))?;
        Ok(records)
    }

    /// Checks that each line is UTF-8 and counts them, as the job does.
    pub fn read_lines(&self) -> Result<u64, Cause> {
        self.runtime.block_on(async {
            let mut chunks = self.store.get(&"lines.txt".into()).await?.into_stream();
            let (mut text, mut lines) = (Vec::new(), 0);
            while let Some(chunk) = chunks.try_next().await? {
                text.extend_from_slice(&chunk);
                let whole = memchr::memrchr(b'\n', &text).map_or(0, |end| end + 1);
                lines += str::from_utf8(&text[..whole])?.lines().count() as u64;
                text.drain(..whole);
            }
            Ok(lines)
        })
    }
}

/// Writes to local folders.
pub fn partition(lines: u64) -> Result<u64, Cause> {
    let (out, mut files) = (tempfile::tempdir()?, HashMap::new());
    for key in 0..FOLDERS {
        let folder = out.path().join(format!("key={key}"));
        fs::create_dir(&folder)?;
        files.insert(key, BufWriter::with_capacity(BUFFER_BYTES, File::create(folder.join("part.txt"))?));
    }
    for line in 0..lines {
        writeln!(files.get_mut(&(line % FOLDERS)).ok_or("no such folder")?, "{}", Line(line))?;
    }
    files.into_values().try_for_each(|file| file.into_inner()?.sync_all())?;
    Ok(lines)
}
