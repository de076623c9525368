//! No file makes a reader panic, and its records are the same wherever it is cut into blocks.
//!
//! The first byte chooses the reader, the second the size of a block, and the rest are the file.
#![no_main]

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::LazyLock;

use dataflow::prelude::*;
use tempfile::NamedTempFile;

#[derive(Debug, serde::Deserialize)]
#[expect(dead_code, reason = "compared through `Debug`")]
struct Row {
    a: String,
    b: Option<f64>,
    c: Option<i32>,
}

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

/// The records, or `None` if the job fails.
fn records<T: Debug + Send>(source: impl SourceOf<T>) -> Option<Vec<String>> {
    let job = dataflow! { #![parallelism(1)] let all = source -> map(|record| format!("{record:?}")) -> collect(); };
    job.run().ok().map(|out| out.all)
}

fn read(reader: u8, block: usize) -> Option<Vec<String>> {
    let path = FILE.path();
    match reader % 7 {
        0 => {
            let lines = read_lines(path).lossy().block_size(block);
            dataflow! { #![parallelism(1)] let all = lines -> collect(); }.run().ok().map(|out| out.all)
        }
        1 => records(read_jsonl::<(String, f64)>(path).keep_bad().block_size(block)),
        2 => records(read_csv::<Row>(path).keep_bad().block_size(block)),
        3 => records(read_csv::<Row>(path).skip_lines(1).no_quotes().trim().decimal_comma().keep_bad().block_size(block)),
        4 => records(read_csv::<(String, i64)>(path).keep_bad().block_size(block)),
        5 => records(read_csv::<Vec<String>>(path).delimiter(b',').keep_bad().block_size(block)),
        _ => records(read_csv::<BTreeMap<String, String>>(path).keep_bad().block_size(block)),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [reader, block, bytes @ ..] = input else { return };
    std::fs::write(FILE.path(), bytes).unwrap();
    assert_eq!(read(*reader, usize::from(*block) + 1), read(*reader, 1 << 16));
});
