//! `read_lines` on one file.

use dataflow::prelude::*;

use crate::support::*;

fn model(text: &str) -> Vec<String> {
    text.replace("\r\n", "\n").split_terminator(['\n', '\r']).map(str::to_owned).collect()
}

#[test]
fn lines_end_where_flinks_do() {
    let scratch = Scratch::new();
    let path = scratch.file("text", "unix\ndos\r\n\n  padded  \nlone\rreturn\nunterminated");
    assert_eq!(
        lines_of(read_lines(path), 1).unwrap(),
        ["unix", "dos", "", "  padded  ", "lone", "return", "unterminated"]
    );
}

#[test]
fn any_block_size_and_parallelism_give_the_same_lines() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(4);
    let long = "x".repeat(20_000);
    for round in 0..120 {
        // Short files are read as streams, and long ones at offsets.
        let pieces = if round % 2 == 0 { random.usize(0..30) } else { 3_000 };
        let mut piece = || match random.usize(0..2_000) {
            0 => long.as_str(),
            n => ["\n", "\r\n", "\r", "é", "word", "语", " "][n % 7],
        };
        let text: String = (0..pieces).map(|_| piece()).collect();
        let path = scratch.file("text", format!("{}{text}", if random.bool() { "\u{feff}" } else { "" }));
        let source = read_lines(path).block_size(1 << random.u32(0..12));
        assert_eq!(lines_of(source, random.usize(1..=5)).unwrap(), model(&text), "round {round}");
    }
}

#[test]
fn unordered_still_gives_every_line_once() {
    let scratch = Scratch::new();
    let mut lines = numbered(0..20_000);
    let mut got = lines_of(read_lines(scratch.file("text", text_of(&lines))).unordered(), 4).unwrap();
    got.sort();
    lines.sort();
    assert_eq!(got, lines);
}

#[test]
fn a_missing_file_is_named_before_any_record_flows() {
    let scratch = Scratch::new();
    let (missing, out) = (scratch.path("missing.txt"), scratch.path("out.txt"));
    let job = dataflow! { union(read_lines(missing) -> map(|line| line.len()), range(0..9)) -> write_lines(out); };
    assert_fails(run(job, 2), &["read_lines", "lines.rs", "cannot read", "missing.txt", "os error 2"]);
    assert_eq!(names_in(&scratch.root()), [""; 0]);
}

#[test]
fn invalid_utf8_is_named_by_its_line_unless_lossy() {
    let scratch = Scratch::new();
    for (before, end) in [(2, "\n"), (100_000, "\r\n"), (9_000, "\r")] {
        let path = scratch.file("latin1.txt", [format!("a{end}").repeat(before).as_bytes(), b"caf\xE9\nlast"].concat());
        assert_fails(
            lines_of(read_lines(&path), 3),
            &[&format!("latin1.txt, line {}:", before + 1), "0xE9", ".lossy()"],
        );
        assert_eq!(lines_of(read_lines(&path).lossy(), 3).unwrap()[before..], ["caf\u{fffd}", "last"]);
    }
}

#[test]
fn a_line_at_the_limit_is_read_and_one_past_it_is_refused() {
    let scratch = Scratch::new();
    for (before, after) in [(1, ""), (1, "\nz\n"), (5_000, ""), (5_000, "\r\nz")] {
        let path = scratch.file("text", format!("{}{}{after}", "a\n".repeat(before), "x".repeat(100)));
        assert_eq!(lines_of(read_lines(&path).max_record_size(100), 2).unwrap()[before].len(), 100);
        let place = format!("line {}:", before + 1);
        assert_fails(lines_of(read_lines(&path).max_record_size(99), 2), &[&place, "limit of 99 bytes"]);
    }
}

#[test]
fn a_huge_file_with_no_line_end_is_refused_at_the_default_limit() {
    let scratch = Scratch::new();
    let path = scratch.path("sparse");
    std::fs::File::create(&path).unwrap().set_len(8 << 30).unwrap();
    assert_fails(lines_of(read_lines(&path), 2), &["line 1:", "64 MiB"]);
    assert_fails(records_of(read_csv::<Reading>(&path), 2), &["line 1:", "64 MiB"]);
    assert_fails(records_of(read_jsonl::<Reading>(&path).keep_bad(), 2), &["line 1:", "64 MiB"]);
}
