use super::{build, valid};
use crate::graph::{Keying, Width};

/// Whether the last stage of a job finds its input keyed, and timed.
fn facts_after(stages: &str) -> (bool, bool) {
    let graph = valid(&format!("input -> {stages} -> discard();"));
    let input = &graph.nodes.last().unwrap().inputs[0];
    (input.key.is_some(), input.facts.timed)
}

#[test]
fn keys_last_only_through_filter_and_inspect() {
    assert_eq!(facts_after("key_by(f) -> filter(f) -> inspect(f)"), (true, false));
    assert_eq!(facts_after("key_by(f) -> filter(f) -> map(f)"), (false, false));
    assert_eq!(facts_after("key_by(f) -> wall_time()"), (false, true));
}

#[test]
fn a_union_is_one_input_with_an_edge_for_each_stream_and_is_timed_if_all_are() {
    let graph = valid("let a = x -> wall_time(); union(a, union(a, a)) -> discard(); union(a, y) -> discard();");
    let inputs = graph.nodes.iter().filter(|node| node.label == "discard").map(|node| &node.inputs[0]);
    assert_eq!(inputs.map(|input| (input.edges.len(), input.facts.timed)).collect::<Vec<_>>(), [(3, true), (2, false)]);
}

#[test]
fn key_by_is_an_edge_unless_its_reader_takes_no_keys() {
    let labels = |text| valid(text).nodes.into_iter().map(|node| node.label).collect::<Vec<_>>();
    assert_eq!(labels("input -> key_by(f) -> count() -> out;"), ["input", "count", "out"]);
    assert_eq!(labels("input -> key_by(f) -> out;"), ["input", "key_by", "out"]);
    let graph = valid("input -> key_by(f) -> filter(f) -> count() -> out;");
    assert!(matches!(graph.nodes[2].inputs[0].key, Some(Keying::Kept((1, 0)))));
}

#[test]
fn a_name_may_be_shadowed_and_may_be_that_of_its_source() {
    let graph = valid("let s = s; let s = s -> map(f); s -> out;");
    let senders: Vec<_> = graph.nodes.iter().flat_map(|node| node.edges()).map(|edge| edge.stream).collect();
    assert_eq!((graph.nodes.len(), senders), (3, vec![0, 1]));
}

#[test]
fn stages_before_time_follow_their_source_and_those_after_window_all_run_alone() {
    let graph = valid(
        "input -> map(f) -> event_time(f, d) -> map(f) -> #[drop_late] window_all(session(d)) -> count() -> map(f)
            -> key_by(f) -> count() -> out;",
    );
    let widths: Vec<Width> = graph.nodes[1..7].iter().map(|node| node.width).collect();
    assert_eq!(widths, [Width::Input, Width::Input, Width::Default, Width::One, Width::One, Width::Default]);
}

#[test]
fn a_window_over_results_needs_no_way_out_for_late_records_unless_they_can_fire_again() {
    let job = |lateness| {
        format!(
            "input -> wall_time() -> #[drop_late] {lateness} window_all(tumbling(d)) -> count()
                -> window_all(tumbling(d)) -> count() -> out;"
        )
    };
    valid(&job(""));
    assert!(build(&job("#[allowed_lateness(d)]")).1[0].starts_with("records can come too late"));
}

#[test]
fn a_broken_stream_causes_no_further_error_but_other_mistakes_are_still_found() {
    let (_, errors) = build(
        "let a = x; let b = a -> mpa(f); let c = b -> split { _ => [d, e] }; c.d -> out;
         let unread = y;",
    );
    assert_eq!(errors.len(), 2, "{errors:?}");
    assert!(errors[0].contains("`mpa`") && errors[1].contains("nothing reads `unread`"), "{errors:?}");
}

#[test]
fn a_source_or_sink_of_the_users_may_resemble_a_word_or_a_stream() {
    valid("let line = lines; line -> prints(); onion(layers) -> joint(parts); let b = line -> map(f); b -> name();");
}

#[test]
fn a_context_that_may_stand_for_something_else_is_left_to_its_type() {
    valid("input -> map(|r, ctx| { let ctx = other(ctx); ctx.timestamp() }) -> out;");
    valid("input -> map(|r, env| (r, env.subtask())) -> map(|r, unused| r) -> out;");
}

#[test]
fn unions_of_unions_are_refused_before_they_grow_without_bound() {
    let (_, errors) = build(&format!("let s = x; {} s -> out;", "let s = union(s, s);".repeat(64)));
    assert_eq!(errors, ["this `union` has 2048 inputs in all, and may have 1024"]);
}

#[test]
fn state_without_keys_is_a_list_or_belongs_to_one_subtask() {
    let job = |annotations| format!("input -> {annotations} map(f) -> out;");
    valid(&job("#[state(a: Vec<u8> = make(), b = std::collections::VecDeque::new(), c = vec![])]"));
    valid(&job("#[parallelism(1)] #[state(n: u8 = 0)]"));
    valid(&job("window_all(until_end()) -> count() -> #[state(n: u8 = 0)]"));
    for mistake in
        ["#[state(a: Option<Vec<u8>> = None)]", "#[state(a = Vec::new(), n = 0)]", "#[parallelism(2)] #[state(n = 0)]"]
    {
        assert!(build(&job(mistake)).1[0].contains("To keep it for each subtask"), "{mistake}");
    }
    assert!(build(&job("#[state(a = Vec::new())] #[ttl(d)]")).1[0].starts_with("`#[ttl]` drops the state of a key"));
    assert!(build(&job("#[state(a = Vec::new())] #[queryable(q)]")).1[0].contains("a question names a key"));
}

#[test]
fn a_migration_leads_from_a_typed_old_name_to_one_of_the_variables() {
    let job = |annotations| format!("input -> key_by(f) -> {annotations} map(f) -> out;");
    let graph = valid(&job("#[state(n = 0)] #[migrate(drop(a, b), n = |mut c: Map<K, V>| f(c, 1), drop(d))]"));
    let migrations = &graph.nodes[1].annotations.migrations;
    assert_eq!(migrations.iter().map(|migration| migration.from.to_string()).collect::<String>(), "abcd");
    let mistakes = [
        ("#[migrate(drop(a))]", "it goes before an operator with `#[state(..)]`"),
        ("#[state(total = 0)] #[migrate(totl = |old: u8| 1)]", "did you mean `total`?"),
        ("#[state(n = 0)] #[migrate(n = |n: u8| 1)]", "give the variable a new name"),
        ("#[state(n = 0)] #[migrate(drop(n))]", "only a variable that is gone"),
        ("#[state(n = 0)] #[migrate(n = |old| 1)]", "the name and the type of the saved variable"),
        ("#[state(n = 0)] #[migrate(n = convert)]", "the name and the type of the saved variable"),
        ("#[state(n = 0)] #[migrate(n)]", "this annotation is written"),
        ("#[state(n = 0)] #[migrate(drop(a + b))]", "this annotation is written"),
    ];
    for (annotations, reason) in mistakes {
        let errors = build(&job(annotations)).1;
        assert!(errors.len() == 1 && errors[0].contains(reason), "{annotations}: {errors:?}");
    }
}

#[test]
fn state_by_entry_needs_keys_and_is_neither_queried_nor_converted() {
    valid("input -> key_by(f) -> #[state(a: MapState<u8, u8>, b: u8 = 0, c: dataflow::ListState<u8>)] map(f) -> out;");
    for (stages, words) in [
        ("#[parallelism(1)]", "this stream is not keyed"),
        ("key_by(f) -> #[queryable(q)]", "`#[queryable]` cannot copy it"),
        ("key_by(f) -> #[migrate(list = |old: u8| old)]", "cannot be made by a `#[migrate]`"),
    ] {
        let (_, errors) = build(&format!("input -> {stages} #[state(list: ListState<u8>)] map(f) -> out;"));
        assert!(errors.len() == 1 && errors[0].contains(words), "{errors:?}");
    }
}
