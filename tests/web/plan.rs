//! The plan as text, Mermaid and Graphviz.

use dataflow::prelude::*;

use crate::common::at;
use crate::jobs::AWKWARD;
use crate::program::program;

const LINE: u32 = line!() + 4;

fn parity(name: &str) -> Job<'static> {
    dataflow! {
        let numbers = elements([1_u8]) -> map(|n| n.to_string()) -> split { n if n == "1" => odd, _ => even };
        numbers.odd -> #[name(name)] discard();
        numbers.even -> key_by(|n| n.len()) -> #[parallelism(3)] count() -> #[parallelism(3)] print();
    }
}

#[test]
fn text_lists_operators_by_chain_with_their_places_and_edges() {
    let (second, third) = (LINE + 1, LINE + 2);
    let expected = format!(
        "job
  chain 1, parallelism 1
    1. elements at tests/web/plan.rs:{LINE}:23
  chain 2, parallelism 2
    2. map at tests/web/plan.rs:{LINE}:43
         <- 1. elements, REBALANCE, u8
    3. bin at tests/web/plan.rs:{second}:38
         <- 2. map.odd, FORWARD, String
  chain 3, parallelism 3
    4. count at tests/web/plan.rs:{third}:66
         <- 2. map.even, HASH, String
    5. print at tests/web/plan.rs:{third}:95
         <- 4. count, FORWARD, (usize, u64)"
    );
    assert_eq!(parity("bin").plan_with(&at(2)).to_string(), expected);
}

#[test]
fn drawings_have_a_box_for_each_chain_and_a_label_on_each_edge() {
    let plan = parity("bin").plan_with(&at(2));
    let (mermaid, dot) = (plan.to_mermaid(), plan.to_dot());
    assert_eq!((mermaid.matches("subgraph").count(), mermaid.matches("-->").count()), (3, 4));
    assert!(mermaid.contains(&format!("n2[\"map<br>tests/web/plan.rs:{LINE}\"]")), "{mermaid}");
    assert!(mermaid.contains("n2 -->|\"even, HASH<br>String\"| n4"), "{mermaid}");
    assert_eq!((dot.matches("subgraph cluster_").count(), dot.matches(" -> ").count()), (3, 4));
    assert!(dot.contains(&format!("n2 [label=\"map\\ntests/web/plan.rs:{LINE}\"]")), "{dot}");
    assert!(dot.contains("n2 -> n4 [label=\"even, HASH\\nString\"]"), "{dot}");
}

#[test]
fn names_stay_text_in_every_format() {
    let (plan, plain) = (parity(AWKWARD).plan(), parity("bin").plan());
    assert_eq!(plan.to_string().lines().count(), plain.to_string().lines().count());
    let mermaid = "#60;img src#61;x#62; #34;a#92;N#34; #38;lt#59; #35;1#59;#92;n#96;b#96;";
    assert_eq!(plan.to_mermaid(), plain.to_mermaid().replace("bin", mermaid));
    assert_eq!(plan.to_dot(), plain.to_dot().replace("bin", r#"<img src=x> \"a\\N\" &amp;lt; #1;\\n`b`"#));
    let json: serde_json::Value = serde_json::from_str(&plan.to_json()).unwrap();
    assert_eq!(json["nodes"][2]["type"], format!("Sink: {AWKWARD}"));
}

#[test]
fn the_plan_flag_opens_no_source_or_sink() {
    let folder = tempfile::tempdir().unwrap();
    for (format, mark) in [("", "chain 1"), ("json", "\"pact\""), ("mermaid", "flowchart LR"), ("dot", "digraph {")] {
        let mut command = program(&format!("--plan {format}"), |options| {
            dataflow! { read_lines("missing.txt") -> write_lines("out.txt"); }.run_with(options).map(drop)
        });
        let output = command.current_dir(&folder).output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains(mark), "{output:?}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
