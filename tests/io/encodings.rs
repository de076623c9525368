//! `.encoding(label)`.

use dataflow::prelude::*;

use crate::support::*;

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn csv_is_read_as_excel_saves_it() {
    let scratch = Scratch::new();
    let table = |id: &[u8]| [b"id;timestamp;temperature\r\n", id, b";1;2,5\r\n"].concat();
    let tabs = "\u{feff}id\ttimestamp\ttemperature\r\n上海 €😀\t1\t2.5\r\n";
    for (label, bytes, id) in [
        ("windows-1252", table(b"K\xF6ln \x80"), "Köln €"),
        ("GBK", table(b"\xC9\xCF\xBA\xA3"), "上海"),
        // The second byte of this character is that of `|`.
        ("gbk", table(b"\x81\x7C"), "亅"),
        ("utf-16", utf16(tabs, u16::to_le_bytes), "上海 €😀"),
        ("utf-16be", utf16(&tabs[3..], u16::to_be_bytes), "上海 €😀"),
        // A byte-order mark overrides the label.
        ("utf-16", utf16(tabs, u16::to_be_bytes), "上海 €😀"),
        ("windows-1252", utf16(tabs, u16::to_le_bytes), "上海 €😀"),
        ("windows-1252", tabs.into(), "上海 €😀"),
    ] {
        for path in [scratch.file("in.csv", &bytes), scratch.file("in.csv.gz", gzip(&bytes))] {
            for block_size in [1, 7, 1 << 17] {
                let source = read_csv::<Reading>(&path).encoding(label).block_size(block_size);
                assert_eq!(records_of(source, 2).unwrap(), [reading(id, 1, 2.5)], "{label}");
            }
        }
    }
}

#[test]
fn large_files_of_lines_and_json_are_decoded_in_order() {
    let scratch = Scratch::new();
    // In UTF-16, these characters have the bytes of `\n` and `\r`.
    let lines: Vec<String> = (0..20_000).map(|n| format!("\"上 {n} \u{a0d}\u{d0a}\"")).collect();
    let path = scratch.file("in", utf16(&text_of(&lines), u16::to_le_bytes));
    assert!(lines_of(read_lines(&path).encoding("utf-16le"), 3).unwrap() == lines);
    let values = records_of(read_jsonl::<String>(&path).encoding("utf-16le"), 3).unwrap();
    assert!(values.iter().eq(lines.iter().map(|line| line.trim_matches('"'))));
}

#[test]
fn text_that_is_not_utf8_is_refused_with_the_name_of_the_option() {
    let scratch = Scratch::new();
    let header = "id,timestamp,temperature\n";
    let large = format!("\u{feff}{header}{}", "a,1,1\n".repeat(1000));
    for bytes in [[header.as_bytes(), b"K\xF6ln,1,1\n"].concat(), utf16(&large, u16::to_le_bytes)] {
        let path = scratch.file("in.csv", bytes);
        assert_fails(lines_of(read_lines(&path), 2), &["in.csv", "UTF-8", "`.encoding("]);
        assert_fails(records_of(read_csv::<Reading>(&path), 2), &["in.csv", "UTF-8", "`.encoding("]);
    }
    assert_fails(lines_of(read_lines(scratch.path("in.csv")).lossy(), 2), &["`.encoding(\"utf-16\")`"]);
    assert_fails(records_of(read_jsonl::<String>(scratch.file("in", b"\"\xF6\"")), 2), &["line 1", "`.encoding("]);
}

#[test]
fn a_label_that_cannot_be_used_fails_before_any_record() {
    let scratch = Scratch::new();
    for (label, phrase) in [("ansi", "`ansi` is not the label"), ("iso-2022-jp", "ISO-2022-JP cannot be read")] {
        assert_fails(lines_of(read_lines(scratch.root()).encoding(label).follow(), 2), &[phrase]);
        assert_fails(lines_of(stdin_lines().encoding(label), 2), &[phrase]);
    }
}

#[test]
fn undecodable_bytes_are_named_by_their_line_unless_lossy() {
    let scratch = Scratch::new();
    let lone_surrogate = [utf16("\"a\"\n\"", u16::to_le_bytes), vec![0, 0xD8], utf16("\"", u16::to_le_bytes)].concat();
    for (label, bytes) in
        [("gbk", &b"\"a\"\n\"\xFF\""[..]), ("utf-16le", &lone_surrogate), ("utf-8", b"\"a\"\n\"\xFF\"")]
    {
        let path = scratch.file("in", bytes);
        let phrases = ["in, line 2: invalid", &label.to_uppercase(), "`.lossy()`"];
        assert_fails(lines_of(read_lines(&path).encoding(label), 2), &phrases);
        assert_fails(records_of(read_jsonl::<String>(&path).encoding(label).keep_bad(), 2), &phrases);
        assert_eq!(lines_of(read_lines(&path).encoding(label).lossy(), 2).unwrap()[1], "\"\u{fffd}\"");
        assert_eq!(records_of(read_jsonl::<String>(&path).lossy().encoding(label), 2).unwrap(), ["a", "\u{fffd}"]);
        assert_eq!(records_of(read_csv::<String>(&path).encoding(label).lossy(), 2).unwrap(), ["a", "\u{fffd}"]);
    }
    assert_eq!(records_of(read_csv::<String>(scratch.path("in")).lossy(), 2).unwrap(), ["a", "\u{fffd}"]);
    assert_fails(lines_of(read_lines(scratch.file("cut", b"a\n\xC9")).encoding("gbk"), 2), &["line 2: invalid GBK"]);
}

#[test]
fn a_followed_file_may_end_in_half_a_character() {
    let scratch = Scratch::new();
    let bytes = utf16("\u{feff}一\r\n😀\n", u16::to_le_bytes);
    let path = scratch.file("log", &bytes[..11]);
    let (job, got) = watch_lines(read_lines(&path).encoding("utf-16").follow(), 2);
    expect(&got, &["一"]);
    append(&path, &bytes[11..]);
    expect(&got, &["😀"]);
    std::fs::write(&path, utf16("\u{feff}new\n", u16::to_be_bytes)).unwrap();
    expect(&got, &["new"]);
    job.stop();
    finish(job).unwrap();
}
