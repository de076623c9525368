//! A record that goes to several places is `Clone`.

use dataflow::prelude::*;

#[derive(Debug)]
struct Order(u32);

fn two_readers(orders: Vec<Order>) {
    let _ = dataflow! {
        let orders = elements(orders);
        orders -> print("all");
        orders -> filter(|order| order.0 > 100) -> print("large");
    };
}

fn three_readers(orders: Vec<Order>) {
    let _ = dataflow! {
        let large = elements(orders) -> filter(|order| order.0 > 100);
        large -> print("one");
        large -> print("two");
        large -> print("three");
    };
}

fn two_tags(orders: Vec<Order>) {
    let _ = dataflow! {
        let orders = elements(orders) -> split { _ => [billed, shipped] };
        orders.billed -> print();
        orders.shipped -> print();
    };
}

fn broadcast(orders: Vec<Order>) {
    let _ = dataflow! {
        elements(orders) -> #[broadcast] print();
    };
}

fn running_aggregate(orders: Vec<Order>) {
    let _ = dataflow! {
        elements(orders) -> key_by(|order| order.0) -> reduce(|first, _| first) -> print();
    };
}

fn sliding_window(orders: Vec<Order>) {
    let _ = dataflow! {
        elements(orders) -> wall_time() -> #[drop_late] window_all(sliding(secs(2), secs(1))) -> to_vec() -> print();
    };
}

fn main() {}
