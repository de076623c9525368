use super::valid;

/// The stages of each chain, with `|` between chains. A chain that only hands a source's records on has none.
fn cut(text: &str) -> String {
    let graph = valid(text);
    let chains = crate::chains::cut(&graph);
    let stages = |chain| {
        let own = graph.nodes.iter().zip(&chains.of_node).filter(|&(_, &own)| own == chain);
        own.map(|(node, _)| node.label.as_str()).collect::<Vec<_>>().join(" ")
    };
    (0..chains.chains.len()).map(stages).filter(|stages| !stages.is_empty()).collect::<Vec<_>>().join(" | ")
}

#[test]
fn forward_stages_share_a_loop_and_connectors_do_not() {
    assert_eq!(cut("input -> map(f) -> filter(f) -> print();"), "input | map filter print");
    assert_eq!(cut("input -> map(f) -> #[forward] filter(f) -> out;"), "input | map filter | out");
}

#[test]
fn a_chain_ends_at_a_partitioner_or_a_key() {
    assert_eq!(cut("input -> map(f) -> #[shuffle] map(f) -> print();"), "input | map | map print");
    assert_eq!(
        cut("input -> map(f) -> key_by(f) -> filter(f) -> count() -> print();"),
        "input | map | filter count print"
    );
}

#[test]
fn stages_share_a_loop_only_if_their_parallelisms_are_seen_to_be_equal() {
    let job = |first, second| cut(&format!("x -> #[parallelism({first})] map(f) -> #[parallelism({second})] print();"));
    assert_eq!([job("2", "2"), job("2", "3"), job("n", "n")], ["x | map print", "x | map | print", "x | map | print"]);
}

#[test]
fn a_union_of_a_chains_own_branches_stays_in_it() {
    let branches = "let s = input -> map(f) -> split { 0 => a, _ => b };";
    assert_eq!(cut(&format!("{branches} union(s.a, s.b -> filter(f)) -> print();")), "input | map split filter print");
    assert_eq!(cut(&format!("{branches} union(s.a, s.b, other) -> print();")), "input | map split | other | print");
}

#[test]
fn an_operator_that_acts_without_a_record_heads_its_chain() {
    assert_eq!(cut("input -> map(f) -> process(|r, ctx| ()) -> print();"), "input | map process print");
    assert_eq!(
        cut("input -> map(f) -> process { record(r) => (), end() => () } -> print();"),
        "input | map | process print"
    );
}
