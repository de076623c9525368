//! What a checkpoint writes after 1% of the keys have changed, and how large the folder grows.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use dataflow::Cause;
use dataflow::prelude::*;
use dataflow::testing::Script;
use peers::mix;

/// Enough for all runs to be merged into one several times.
const ROUNDS: u64 = 300;

/// The length of each file in the checkpoints. Hard links to one file have one name.
fn files(folder: &Path) -> Result<HashMap<String, u64>, Cause> {
    let mut files = HashMap::new();
    for checkpoint in fs::read_dir(folder)? {
        let checkpoint = checkpoint?;
        if checkpoint.file_name().to_string_lossy().starts_with("checkpoint-") {
            for file in fs::read_dir(checkpoint.path())? {
                let file = file?;
                files.insert(format!("{:?} {}", file.file_name(), file.metadata()?.ino()), file.metadata()?.len());
            }
        }
    }
    Ok(files)
}

pub fn run(keys: u64, options: Options) -> Result<(), Cause> {
    let (folder, script) = (tempfile::tempdir()?, Script::new());
    let (rounds, checkpoints) = (script.left_open(), folder.path().join("checkpoints"));
    let job = dataflow! {
        #![checkpointed]
        rounds -> flat_map(|round: u64| {
            let count = if round == 0 { keys } else { keys / 100 };
            (0..count).map(move |index| if round == 0 { index } else { mix(round * keys + index) % keys })
        }) -> key_by(|key| *key) -> sum(|key| *key) -> discard();
    };
    let running = job.spawn_with(options.parallelism(2).checkpoint_dir(&checkpoints).checkpoint_interval(hours(1)));
    let (mut before, mut written, mut state, mut largest) = (HashMap::new(), Vec::new(), 0, 0);
    for round in 0..=ROUNDS {
        script.records([round]).settle();
        // A savepoint is the way to ask for a checkpoint. The copy is not needed.
        running.savepoint(folder.path().join("savepoint"))?;
        fs::remove_dir_all(folder.path().join("savepoint"))?;
        let now = files(&checkpoints)?;
        let new: u64 = now.iter().filter(|(name, _)| !before.contains_key(*name)).map(|(_, len)| len).sum();
        if round == 0 {
            state = new
        } else {
            written.push(new)
        }
        (largest, before) = (largest.max(now.values().sum()), now);
    }
    running.stop();
    running.join()?;

    written.sort_unstable();
    let percent = |bytes: u64| 100.0 * bytes as f64 / state as f64;
    let (median, mean) = (percent(written[written.len() / 2]), percent(written.iter().sum::<u64>() / ROUNDS));
    println!("| keys | state | median written | mean written | largest folder |\n|---|---|---|---|---|");
    println!("| {keys} | {state} | {median:.1}% | {mean:.1}% | {:.2}x |", percent(largest) / 100.0);
    Ok(())
}
