use std::collections::HashMap;
use std::fmt::Debug;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::*;

/// Sends each batch through one column, checks that it arrives as it was, and gives the format of each.
fn formats<T: Serialize + DeserializeOwned + PartialEq + Debug, const N: usize>(batches: [Vec<T>; N]) -> [Format; N] {
    let mut column = Column::default();
    batches.map(|batch| {
        let mut bytes = vec![7];
        column.encode(&batch, &mut bytes).unwrap();
        assert_eq!(Column::decode::<T>(&bytes[1..]).unwrap(), batch);
        column.format
    })
}

fn refusal<T: Serialize + DeserializeOwned>(value: T) -> String {
    Column::default().encode(&[value], &mut Vec::new()).unwrap_err().to_string()
}

#[test]
fn numbers_take_no_more_bytes_than_their_batch_needs() {
    let size = |batch: Vec<u64>| {
        assert_eq!(formats([batch.clone(), vec![]]), [Format::Compact; 2]);
        Format::Compact.encode(&batch).unwrap().len() / batch.len()
    };
    assert_eq!([size((0..100).collect()), size((0..100).map(|n| u64::MAX / (n + 1)).collect())], [1, 8]);
}

#[test]
fn ordinary_types_need_no_names() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Event {
        Tick,
        Visit { page: String, from: IpAddr, tags: HashMap<String, Vec<u8>>, patch: Option<Option<i128>> },
    }
    let tags = (0..20).map(|n| (n.to_string(), vec![n; n.into()])).collect();
    let visit = Event::Visit { page: "ä".into(), from: [10, 0, 0, 1].into(), tags, patch: Some(None) };
    assert_eq!(formats([vec![Event::Tick, visit]]), [Format::Compact]);
    assert_eq!(formats([vec![(); 5], vec![(); 70_000]]), [Format::Compact, Format::Named]);
}

#[test]
fn a_field_that_is_left_out_only_later_moves_the_column_to_names() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<u8>,
        rest: (u8, u8),
    }
    let sparse = |note| Sparse { note, rest: (0, 1) };
    let batches = [vec![sparse(Some(1))], vec![sparse(Some(2)), sparse(None)], vec![sparse(Some(3))]];
    assert_eq!(formats(batches), [Format::Compact, Format::Named, Format::Named]);
}

#[test]
fn a_json_value_deep_in_a_later_record_is_found() {
    let batches = [vec![(1, vec![None])], vec![(2, vec![None, Some(json!({"a": [1, -2.5, null, "x"]}))])]];
    assert_eq!(formats::<(u8, Vec<Option<Value>>), 2>(batches), [Format::Compact, Format::Named]);
}

/// A panic of bitcode's would be caught here, but would end a program that aborts on panics.
#[test]
fn records_that_would_make_bitcode_panic_never_reach_it() {
    #[derive(Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        rest: HashMap<u8, u8>,
    }
    fn are_regular(values: &[impl Data]) -> bool {
        let mut shapes = Shapes::default();
        shapes.add(values).unwrap();
        shapes.are_regular()
    }
    assert!(!are_regular(&[json!([1, "x"])]) && !are_regular(&[json!({"a": [], "b": {}})]));
    assert!(!are_regular(&[(None, json!(1)), (Some(1), json!("x"))]) && !are_regular(&[Flat { rest: HashMap::new() }]));
    assert!(are_regular(&[(vec![Ok(1), Err('x')], None), (vec![], Some((1.5, 'x')))]));
}

#[test]
fn flattened_tagged_and_untagged_types_arrive_intact() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Id {
        Number(u64),
        Pair { left: u8, right: u8 },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Body {
        Login { from: IpAddr },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Entry {
        id: Id,
        #[serde(flatten)]
        body: Body,
    }
    let entry = |id| Entry { id, body: Body::Login { from: [10, 0, 0, 1].into() } };
    formats([vec![entry(Id::Number(7)), entry(Id::Pair { left: 1, right: 2 })]]);
    formats([vec![Id::Number(u64::MAX)]]);
}

#[test]
fn fields_and_variants_that_only_one_side_skips_shift_nothing() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Level {
        #[serde(skip)]
        #[allow(dead_code)]
        Internal,
        Low,
        High,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Login {
        #[serde(default, skip_serializing)]
        password: u64,
        user: u64,
    }
    formats([vec![Level::Low, Level::High]]);
    formats([vec![Login { password: 0, user: 5 }]]);
}

#[test]
fn a_record_that_no_format_gives_back_is_refused_by_its_type() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Alike {
        Narrow(u32),
        Wide(u64),
    }
    let refusal_of_alike = refusal(Alike::Wide(1));
    assert!(refusal_of_alike.contains("Alike` cannot be sent") && refusal_of_alike.contains("come back as another"));
    assert!(refusal((json!(1), Some(None::<u8>))).contains("`Some(None)`"));
}

#[test]
fn a_record_whose_deserialize_changes_a_value_is_refused_even_if_the_first_is_unchanged() {
    #[derive(Serialize, Deserialize)]
    struct Reading(#[serde(deserialize_with = "seconds_as_millis")] i64);
    fn seconds_as_millis<'de, D: serde::Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
        i64::deserialize(input).map(|seconds| seconds * 1000)
    }
    let mut column = Column::default();
    let mut send = |seconds| column.encode(&[seconds; 100].map(Reading), &mut Vec::new());
    (0..10).for_each(|_| send(0).unwrap());
    assert!(send(7).unwrap_err().to_string().contains("`deserialize_with`"));
}

#[test]
fn one_record_of_a_variant_that_would_arrive_as_its_twin_is_refused_among_many() {
    #[derive(Clone, Copy, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Twins {
        Credit(u32),
        Debit(u32),
    }
    let mut column = Column::default();
    (0..100).for_each(|_| column.encode(&[Twins::Credit(1); 100], &mut Vec::new()).unwrap());
    let refusal = column.encode(&[Twins::Debit(1)], &mut Vec::new()).unwrap_err();
    assert!(refusal.to_string().contains("come back as another"));
}

#[test]
fn a_field_that_is_written_but_not_read_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Visit {
        page: String,
        #[serde(skip_deserializing)]
        country: String,
    }
    assert!(refusal(Visit { page: "/".into(), country: "fi".into() }).contains("come back as another"));
}
