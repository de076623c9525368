use dataflow::Queryable;
use dataflow::prelude::*;

fn no_state(totals: Queryable<u32, u32>) {
    let _ = dataflow! { range(0..9_u32) -> key_by(|n| n % 2) -> #[queryable(totals)] map(|n| n) -> print(); };
}

fn window(totals: Queryable<u32, u64>) {
    let _ = dataflow! { range(0..9_u32) -> key_by(|n| n % 2) -> #[queryable(totals)] window(until_end()) -> count() -> print(); };
}

fn aggregate_with_local(totals: Queryable<u32, u32>) {
    let _ = dataflow! { range(0..9_u32) -> key_by(|n| n % 2) -> #[queryable(totals)] #[local(k = 2)] sum(|n| n * *k) -> print(); };
}

fn other_key(totals: Queryable<String, u64>) {
    let _ = dataflow! { range(0..9_u32) -> key_by(|n| n % 2) -> #[queryable(totals)] count() -> print(); };
}

fn other_value(totals: Queryable<u32, f64>) {
    let _ = dataflow! { range(0..9_u32) -> key_by(|n| n % 2) -> #[queryable(totals)] count() -> print(); };
}

fn main() {}
