//! The examples that need a server.

use dataflow::prelude::*;
use tempfile::tempdir;

use crate::common::{at, within_deadline};
use crate::server::{database, saving_to};

#[path = "../../examples/postgres/ledger.rs"]
pub mod ledger;
#[allow(dead_code)]
#[path = "../../examples/postgres/lookups.rs"]
mod lookups;
#[allow(dead_code)]
#[path = "../../examples/postgres_changes.rs"]
mod takings;

#[test]
fn the_takings_are_those_that_sql_finds() {
    let (database, folder) = (database(include_str!("../../examples/postgres/shop.sql")), tempdir().unwrap());
    let add = |from: u32, to: u32| {
        database.run(&format!(
            "INSERT INTO orders (shop, cents, placed) SELECT 's' || n % 3, n, to_timestamp(1700000040 + 7 * n) \
             FROM generate_series({from}, {to}) n"
        ))
    };
    // The last order is in a minute that is still open.
    let closed = "SELECT shop, date_trunc('minute', placed) AS minute, sum(cents) FROM orders GROUP BY 1, 2 \
                  HAVING date_trunc('minute', placed) < (SELECT date_trunc('minute', max(placed)) FROM orders)";
    let agree = format!("NOT EXISTS (({closed} EXCEPT TABLE takings) UNION (TABLE takings EXCEPT {closed}))");
    add(0, 100);
    for change in ["UPDATE orders SET cents = 1 WHERE id % 9 = 0", "DELETE FROM orders WHERE id = 1"] {
        let running = takings::job(database.url()).spawn_with(saving_to(folder.path()));
        database.wait_for(&agree);
        database.run(change);
        database.wait_for(&agree);
        running.stop();
        within_deadline(|| running.join()).unwrap();
        add(101, 160);
    }
}

#[test]
fn each_order_gets_its_customers_name() {
    let database = database("CREATE TABLE customers AS SELECT id, 'c' || id AS name FROM generate_series(1, 9) id");
    let lines = Collected::<String>::default();
    let sink = lines.clone();
    within_deadline(move || lookups::run(database.url(), sink, at(2))).unwrap();
    let name = |customer| if customer == 0 { "unknown".to_owned() } else { format!("c{customer}") };
    assert_eq!(lines.take(), Vec::from_iter((0..1000).map(|order| format!("{order}: {}", name(order % 10)))));
}
