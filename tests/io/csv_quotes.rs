//! CSV files with quotes that do not enclose a field.

use dataflow::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[derive(Debug, Deserialize)]
struct Film {
    title: String,
    #[expect(dead_code, reason = "it only has to be a number")]
    year: u32,
}

fn films(titles: &[&str], delimiter: char) -> String {
    let rows = titles.iter().map(|title| format!("7{delimiter}{title}{delimiter}1990\n"));
    format!("id{delimiter}title{delimiter}year\n{}", rows.collect::<String>())
}

fn titles(source: impl SourceOf<Film> + 'static) -> dataflow::Result<Vec<String>> {
    Ok(records_of(source, 2)?.into_iter().map(|film| film.title).collect())
}

#[test]
fn a_stray_quote_is_refused_with_its_line_and_no_quotes_gives_the_rows() {
    let scratch = Scratch::new();
    for (written, delimiters, cause) in [
        (&["Dawn", "\"Rolling home", "Noon", "The 12\" single", "Dusk"][..], ",;\t|", "text follows the closing quote"),
        (&["Dawn", "\"Weird Al\" live"], ",;\t|", "column `title`: text follows the closing quote"),
        (&["Dawn", "\"Rolling home", "Noon"], ",;\t|", "never closed"),
        (&["Dawn", "\"Rolling home", "Noon", "The 12\"", "Dusk"], "\t|", "3 lines could be one row"),
        (&["Dawn", "\"", "\""], "\t|", "2 lines could be one row"),
    ] {
        for delimiter in delimiters.chars() {
            let path = scratch.file("in.csv", films(written, delimiter));
            for block_size in [1, 4096] {
                let source = || read_csv::<Film>(&path).block_size(block_size);
                assert_fails(titles(source()), &["in.csv, line 3:", cause, ".no_quotes()"]);
                assert_eq!(titles(source().no_quotes()).unwrap(), written);
            }
        }
    }
}

#[test]
fn stray_quotes_in_two_columns_or_in_the_header_are_refused() {
    let scratch = Scratch::new();
    let read = |text: &str| titles(read_csv::<Film>(scratch.file("in.csv", text)));
    assert_fails(read("title,note,year\n\"a,b,1990\nc,d\",1991\n"), &["line 2: quotes join 2 lines", ".no_quotes()"]);
    assert_fails(read("title,year,\"note\na,1990,12\" wide\nb,1991,\n"), &["line 1: in the header", ".no_quotes()"]);
    let headless = read_csv::<Vec<String>>(scratch.file("in.csv", "a\t\"b\" c\nd\te\n"));
    assert_fails(records_of(headless, 1), &["line 1: column 2: text follows the closing quote"]);
}

#[test]
fn quotes_that_follow_the_standard_are_no_strays() {
    let scratch = Scratch::new();
    let path = scratch.file("in.tsv", films(&["The 12\" single", "\"two\nlines\"", "\"a \"\"b\"\"\" "], '\t'));
    assert_eq!(titles(read_csv(path)).unwrap(), ["The 12\" single", "two\nlines", "a \"b\""]);
    let path = scratch.file("in.csv", films(&["\"a", "b\""], ','));
    assert_eq!(titles(read_csv(path)).unwrap(), ["a,1990\n7,b"]);
    let path = scratch.file("in.tsv", films(&["\"a", "b\""], '\t'));
    assert_eq!(titles(read_csv(path).quotes()).unwrap(), ["a\t1990\n7\tb"]);
}
