//! `bucket-bench LINES ROUNDS` times jobs beside plain loops, in the bucket `test` of the server that
//! `tests/recovery/buckets/server` starts. A row has the loop's best time, and the job's best at parallelism 1 and 2.

use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::time::Instant;

use dataflow::Cause;
use dataflow::prelude::*;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStoreExt, WriteMultipart};

const URL: &str = "s3://test/lines.txt";
const FOLDERS: u64 = 24;

struct Line(u64);

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sensor_{},{},{}", self.0 % 1000, 1_547_718_199_000 + self.0, self.0 % 397)
    }
}

async fn plain_write(store: &AmazonS3, lines: u64) -> Result<u64, Cause> {
    let mut upload = WriteMultipart::new_with_chunk_size(store.put_multipart(&"lines.txt".into()).await?, 8 << 20);
    let mut buffer = Vec::new();
    for line in 0..lines {
        writeln!(buffer, "{}", Line(line))?;
        if buffer.len() >= 128 << 10 || line + 1 == lines {
            upload.wait_for_capacity(4).await?;
            upload.write(&buffer);
            buffer.clear();
        }
    }
    upload.finish().await?;
    Ok(lines)
}

/// Checks that each line is UTF-8 and counts them, as the job does.
async fn plain_read(store: &AmazonS3) -> Result<u64, Cause> {
    let (mut chunks, mut text, mut lines) = (store.get(&"lines.txt".into()).await?.into_stream(), Vec::new(), 0);
    while let Some(chunk) = chunks.try_next().await? {
        text.extend_from_slice(&chunk);
        let whole = memchr::memrchr(b'\n', &text).map_or(0, |end| end + 1);
        lines += str::from_utf8(&text[..whole])?.lines().count() as u64;
        text.drain(..whole);
    }
    Ok(lines)
}

fn plain_partition(lines: u64) -> Result<u64, Cause> {
    let (out, mut files) = (tempfile::tempdir()?, HashMap::new());
    for key in 0..FOLDERS {
        let folder = out.path().join(format!("key={key}"));
        fs::create_dir(&folder)?;
        files.insert(key, BufWriter::with_capacity(128 << 10, File::create(folder.join("part.txt"))?));
    }
    for line in 0..lines {
        writeln!(files.get_mut(&(line % FOLDERS)).ok_or("no such folder")?, "{}", Line(line))?;
    }
    files.into_values().try_for_each(|file| file.into_inner()?.sync_all())?;
    Ok(lines)
}

/// Each side gives how many lines it had.
fn compare(
    name: &str,
    rounds: usize,
    plain: impl Fn() -> Result<u64, Cause>,
    job: impl Fn(Options) -> Result<u64, Cause>,
) -> Result<(), Cause> {
    let mut best = [f64::INFINITY; 3];
    for _ in 0..rounds {
        let mut counts = Vec::new();
        for (parallelism, best) in best.iter_mut().enumerate() {
            let began = Instant::now();
            counts.push(if parallelism == 0 { plain()? } else { job(Options::default().parallelism(parallelism))? });
            *best = best.min(began.elapsed().as_secs_f64());
        }
        if counts.iter().any(|&count| count != counts[0]) {
            return Err(format!("{name}: the counts {counts:?} differ").into());
        }
    }
    println!("| {name} | {:.2} s | {:.2} s | {:.2} s |", best[0], best[1], best[2]);
    Ok(())
}

fn main() -> Result<(), Cause> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let is_local = std::env::var("AWS_ENDPOINT").is_ok_and(|endpoint| endpoint.starts_with("http://127.0.0.1:"));
    let ([lines, rounds], true) = (&arguments[..], is_local && std::env::var_os("AWS_ACCESS_KEY_ID").is_some()) else {
        return Err("usage: tests/recovery/buckets/server bucket-bench LINES ROUNDS".into());
    };
    let (lines, rounds): (u64, usize) = (lines.parse()?, rounds.parse()?);
    let write = |options: Options| -> Result<u64, Cause> {
        dataflow! { #![checkpointed] range(0..lines) -> map(Line) -> write_lines(URL); }.run_with(options)?;
        Ok(lines)
    };
    // This also gives the HTTP client its TLS provider.
    write(Options::default().no_checkpoints())?;
    let (runtime, store) =
        (tokio::runtime::Runtime::new()?, AmazonS3Builder::from_env().with_bucket_name("test").build()?);

    let plain = || runtime.block_on(plain_write(&store, lines));
    compare("write_lines", rounds, plain, |options| write(options.no_checkpoints()))?;
    compare("write_lines, with checkpoints", rounds, plain, |options| {
        write(options.checkpoint_dir(tempfile::tempdir()?.path()))
    })?;
    let read = |options| -> Result<u64, Cause> {
        let job = dataflow! { let counts = read_lines(URL) -> window_all(until_end()) -> count() -> collect(); };
        Ok(job.run_with(options)?.counts[0])
    };
    compare("read_lines", rounds, || runtime.block_on(plain_read(&store)), read)?;
    let partition = |options| -> Result<u64, Cause> {
        let out = tempfile::tempdir()?;
        let sink = write_lines(out.path()).partition_by(|line: &Line| ("key", line.0 % FOLDERS));
        dataflow! { range(0..lines) -> map(Line) -> sink; }.run_with(options)?;
        Ok(lines)
    };
    compare("partition_by", rounds, || plain_partition(lines), partition)
}
