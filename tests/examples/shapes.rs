//! What the examples of a loop and of settings print.

use crate::binaries::lines;

#[test]
fn components_names_each_vertex_after_the_least_that_it_is_joined_to() {
    let labels = [1, 1, 1, 1, 1, 6, 6, 6, 9];
    let expected: Vec<String> = (1..).zip(labels).map(|(vertex, label)| format!("{vertex} is with {label}")).collect();
    for parallelism in ["1", "3"] {
        assert_eq!(lines("components", &["--parallelism", parallelism]), expected);
    }
}

#[cfg(unix)]
#[test]
fn settings_chooses_its_inputs_a_stage_and_its_format() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [("first", "to be"), ("second", "or not to be")].map(|(name, text)| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    });
    let sorted = |args: &[&str]| crate::common::sorted(lines("settings", args));
    assert_eq!(sorted(&[&first, &second]), ["be,2", "be,2", "not,3", "or,2", "to,2", "to,2", "word,letters"]);
    let unique = [r#"{"word":"be","letters":2}"#, r#"{"word":"to","letters":2}"#];
    assert_eq!(sorted(&["--unique", "--json", &first, &first]), unique);
}
