//! The ways to write a function that Rust itself allows.

use std::error::Error;

use dataflow::prelude::*;

use crate::common::at;
use crate::{run, try_run};

#[test]
#[deny(unused_braces)]
fn the_braces_of_a_body_raise_no_warning() {
    let job = dataflow! {
        let sizes = elements(["ab"]) -> map(|text| -> usize { text.len() }) -> map(|n| { n + 1 }) -> collect();
    };
    assert_eq!(run(job, at(1)).sizes, [3]);
}

#[test]
fn a_fallible_function_may_end_in_branches() {
    let job = |text: &'static str| {
        dataflow! {
            let halves = elements([text])
                -> try_map(|text| {
                    let n: u8 = text.parse()?;
                    if n > 9 { Err(format!("{n} is too big").into()) } else { Ok(n) }
                })
                -> try_map(|n| match n.checked_sub(1) {
                    Some(n) => Ok(n),
                    None => Err("nothing to take".into()),
                })
                -> process(|n, ctx| match n % 2 {
                    0 => {
                        ctx.emit(n / 2);
                        Ok(())
                    }
                    1 => Err("odd".into()),
                    _ => unreachable!(),
                })
                -> collect();
        }
    };
    assert_eq!(run(job("7"), at(2)).halves, [3]);
    for (text, cause) in [("x", "invalid digit"), ("10", "10 is too big"), ("0", "nothing to take"), ("2", "odd")] {
        let error = try_run(job(text), at(2)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_error_need_not_be_send() {
    fn parse(text: &str) -> Result<u8, Box<dyn Error>> {
        Ok(text.parse()?)
    }
    let job = dataflow! { let numbers = elements(["1"]) -> try_map(parse) -> collect(); };
    assert_eq!(run(job, at(2)).numbers, [1]);
    let job = dataflow! { elements(["x"]) -> try_for_each(|text| parse(text).map(drop)); };
    let error = try_run(job, at(2)).unwrap_err().to_string();
    assert!(error.contains("try_for_each") && error.contains("invalid digit"), "{error}");
}

#[test]
fn an_early_return_may_settle_the_type_of_the_errors() {
    macro_rules! bail {
        () => {
            return Err(std::fmt::Error)
        };
    }
    let job = dataflow! {
        let numbers = elements(["7", ""])
            -> try_map(|text| {
                if !text.is_empty() {
                    return text.parse::<u8>();
                }
                Ok(0)
            })
            -> try_map(|n| if n > 9 { bail!() } else { Ok(n) })
            -> collect();
    };
    assert_eq!(run(job, at(2)).numbers, [7, 0]);
}

#[test]
fn a_parameter_does_not_hide_a_capture_from_a_macro_in_a_later_stage() {
    let key = "total";
    let job = dataflow! {
        let all = elements(["a"]) -> map(|key| key.len()) -> map(|n| serde_json::json!({ key: n, "inner": { key: 2 } }))
            -> collect();
    };
    assert_eq!(run(job, crate::common::at(1)).all, [serde_json::json!({ "total": 1, "inner": { "total": 2 } })]);
}
