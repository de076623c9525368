//! A job whose inputs, stages and output depend on its command line: it merges files of words into one report.
//!
//! `cargo run --example settings -- [--unique] [--json] [FILE]...`

use dataflow::prelude::*;

const TEXT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/hello.txt");

#[derive(serde::Serialize)]
struct Word {
    word: String,
    letters: usize,
}

fn main() -> dataflow::Result<()> {
    let (flags, mut paths): (Vec<String>, Vec<String>) = std::env::args().skip(1).partition(|it| it.starts_with("--"));
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    if paths.is_empty() {
        paths.push(TEXT.to_owned());
    }

    let open = |path: &String| if path == "-" { stdin_lines().boxed() } else { read_lines(path).boxed() };
    let inputs: Vec<BoxSource<String>> = paths.iter().map(open).collect();
    let out = if has("--json") { write_jsonl("/dev/stdout").boxed() } else { write_csv("/dev/stdout").boxed() };

    let job = dataflow! {
        inputs
            -> flat_map(|line| line.split_whitespace())
            -> key_by(|word| *word)
            -> #[when(has("--unique"))] dedup()
            -> map(|word| Word { word: word.to_owned(), letters: word.chars().count() })
            -> out;
    };
    job.run()?;
    Ok(())
}
