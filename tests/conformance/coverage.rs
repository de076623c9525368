//! No recorded case is left without a test.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn every_case_is_named_by_a_test() {
    let sources = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"), "rs");
    let code: String = sources.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let words: HashSet<&str> = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();

    let cases = files(Path::new(crate::case::FOLDER), "json");
    assert!(!cases.is_empty());
    let names = cases.iter().map(|path| path.file_stem().unwrap().to_str().unwrap());
    assert_eq!(names.filter(|name| !words.contains(name)).collect::<Vec<_>>(), [""; 0], "no test names these cases");
}
