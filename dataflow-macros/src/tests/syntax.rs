use super::{squeezed, tokens};
use crate::errors::{Errors, nearest};
use crate::syntax::{self, Call, Head, Job, Projection, StageBody};

fn parse(text: &str) -> (Job, Vec<String>) {
    let mut errors = Errors::default();
    (syntax::parse(tokens(text), &mut errors), errors.messages())
}

fn call(stage: &str) -> Call {
    let (mut job, errors) = parse(&format!("s -> {stage};"));
    assert_eq!(errors, [""; 0], "in {stage}");
    match job.statements.remove(0).pipeline.unwrap().stages.remove(0).unwrap().body {
        StageBody::Call(call) => *call,
        StageBody::Expression(_) => panic!("`{stage}` is no operator"),
    }
}

#[test]
fn an_arrow_in_a_type_or_a_closure_cuts_nothing() {
    let (job, errors) = parse("let s: Box<dyn Fn() -> u8> = read::<fn() -> u8>(p) -> map(|f| -> u8 { f() });");
    assert_eq!(errors, [""; 0]);
    let (statement, pipeline) = (&job.statements[0], job.statements[0].pipeline.as_ref().unwrap());
    assert_eq!(squeezed(statement.record_type.as_ref().unwrap()), "Box<dynFn()->u8>");
    assert_eq!(squeezed(&pipeline.head_tokens), "read::<fn()->u8>(p)");
    assert_eq!(pipeline.stages.len(), 1);
}

#[test]
fn commas_between_bars_and_angle_brackets_part_no_arguments() {
    let fold =
        call("fold(HashMap::<u8, u8>::new(), |map: HashMap<u8, u8>, (a, b), ctx| if a < b { map } else { map })");
    assert_eq!(fold.values.iter().map(squeezed).collect::<Vec<_>>(), ["HashMap::<u8,u8>::new()"]);
    let function = &fold.functions[0];
    assert_eq!(function.parameters.iter().map(squeezed).collect::<Vec<_>>(), ["map:HashMap<u8,u8>", "(a,b)"]);
    assert_eq!(squeezed(function.ctx.as_ref().unwrap()), "ctx");
}

#[test]
fn arms_come_in_the_order_of_the_inputs_and_a_block_needs_no_comma() {
    let process = call("co_process { end(ctx) => { last() } right(b) => two(b), left(a) => { one(a) } }");
    assert_eq!(process.functions.iter().map(|arm| squeezed(&arm.body)).collect::<Vec<_>>(), ["{one(a)}", "two(b)"]);
    assert!(process.hook("end").is_some() && process.hook("timer").is_none());
}

#[test]
fn a_route_has_its_guard_and_its_tags() {
    let split = call("split { A | B if x > 1 => [a, b(x, y), a], C => todo!(), _ => [] }");
    let [first, unfinished, dropped] = split.routes.as_slice() else { panic!("there are three arms") };
    assert_eq!((squeezed(&first.pattern), squeezed(first.guard.as_ref().unwrap())), ("A|B".into(), "x>1".into()));
    let tags: Vec<_> = first.tags.iter().map(|(tag, value)| (tag.to_string(), value.as_ref().map(squeezed))).collect();
    assert_eq!(tags, [("a".into(), None), ("b".into(), Some("(x,y)".into()))]);
    assert!(unfinished.panic.is_some() && dropped.panic.is_none() && dropped.tags.is_empty());
}

#[test]
fn a_key_is_a_part_of_its_record_only_if_looking_at_it_has_no_effect() {
    let field = |function: &str| match call(&format!("key_by({function})")).functions[0].projection() {
        Projection::Field(field) => Some(squeezed(&field)),
        Projection::Element | Projection::None => None,
    };
    for function in ["|r| r.a.b", "|r| &r.a.b", "|r| { r.a.b.clone() }"] {
        assert_eq!(field(function).as_deref(), Some("r.a.b"), "{function}");
    }
    for function in ["|r| r.a.next()", "|r| other.a", "|&r| r.a", "|r| r.a[0]", "|r| r.a + 1"] {
        assert_eq!(field(function), None, "{function}");
    }
}

#[test]
fn free_variables_include_those_in_format_strings_but_no_field_or_parameter() {
    let map = call(r#"map(|(a, b), ctx| format!("{width}{a}{}", Point { x: b.y + offset, z: ctx.subtask() }))"#);
    let free = map.functions[0].free_variables();
    assert!(["width", "offset"].iter().all(|name| free.contains(*name)), "{free:?}");
    assert!(["a", "b", "ctx", "x", "y", "subtask"].iter().all(|name| !free.contains(*name)), "{free:?}");
}

#[test]
fn parsing_goes_on_after_a_mistake() {
    let (job, errors) = parse("let = 1; a -> map() -> print(); let b = c.d let e = union(b, f.select(g, h));");
    assert_eq!(errors.len(), 3, "{errors:?}");
    assert!(matches!(job.statements[2].pipeline.as_ref().unwrap().head, Head::Tag(..)));
    let Head::Union(_, inputs) = &job.statements[3].pipeline.as_ref().unwrap().head else { panic!("it is a union") };
    assert!(matches!((&inputs[0].head, &inputs[1].head), (Head::Name(_), Head::Select(..))));
}

#[test]
fn a_suggestion_is_made_only_for_a_near_miss() {
    let suggested = |word| nearest(word, crate::table::words());
    assert_eq!(["fitler", "coFlatMap", "mpa"].map(suggested), [Some("filter"), Some("co_flat_map"), Some("map")]);
    assert_eq!(["deduplicate", "to_channel", "out"].map(suggested), [None; 3]);
}

#[test]
fn a_condition_follows_only_a_count_or_a_sum_in_a_tuple() {
    let members = call("(count().where(|r| r.0 < 2), max(f), sum(f).where(is_large))").members;
    assert_eq!(members.iter().map(|member| member.condition.is_some()).collect::<Vec<_>>(), [true, false, true]);
    for (stage, remedy) in [
        ("count().where(f)", "put a `filter` earlier"),
        ("(count(), count().where(f).where(g))", "one `.where(|record| ..)` may follow"),
        ("(count(), max(f).where(g))", "follows only `count`, `sum`"),
        ("(count(), count().filter(f))", "write `.where(|record| ..)`"),
        ("(count(), count().where())", "is written `.where(|record| ..)`"),
        ("(count(), count().where(f, g))", "is written `.where(|record| ..)`"),
    ] {
        let (_, errors) = parse(&format!("s -> {stage};"));
        assert!(matches!(&errors[..], [only] if only.contains(remedy)), "{stage}: {errors:?}");
    }
}
