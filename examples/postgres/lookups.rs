//! Prints a thousand orders with their customers' names, which it looks up in PostgreSQL. Each name is asked for once.
//!
//! ```text
//! export DATABASE_URL=postgres://USER@localhost/DATABASE
//! psql $DATABASE_URL -c "CREATE TABLE customers AS SELECT id, 'customer ' || id AS name FROM generate_series(1, 9) id"
//! cargo run -p dataflow-postgres-tests --features postgres --example postgres_lookups
//! ```

use std::sync::Arc;
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::{Cause, lookup};
use tokio::sync::Mutex;
use tokio_postgres::{Client, NoTls};

/// One connection, which carries many queries at once. It is made anew when it has been lost.
struct Database {
    url: String,
    client: Mutex<Option<Arc<Client>>>,
}

impl Database {
    async fn client(&self) -> Result<Arc<Client>, Cause> {
        let mut kept = self.client.lock().await;
        if let Some(client) = kept.as_ref().filter(|client| !client.is_closed()) {
            return Ok(Arc::clone(client));
        }
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await?;
        tokio::spawn(connection);
        Ok(Arc::clone(kept.insert(Arc::new(client))))
    }

    async fn name_of(self: Arc<Self>, customer: i32) -> Result<Option<String>, Cause> {
        let row = self.client().await?.query_opt("SELECT name FROM customers WHERE id = $1", &[&customer]).await?;
        Ok(row.map(|row| row.try_get(0)).transpose()?)
    }
}

pub(crate) fn run(url: String, sink: impl Sink<String>, options: Options) -> dataflow::Result<Report> {
    let database = Arc::new(Database { url, client: Mutex::new(None) });
    let names = lookup(move |customer| Arc::clone(&database).name_of(customer)).ttl(Duration::from_secs(600));
    let job = dataflow! {
        range(0..1000)
            -> map_async(100, |order| names.attach(order % 10, order))
            -> try_map(|found| found)
            -> map(|(order, name)| format!("{order}: {}", name.as_deref().unwrap_or("unknown")))
            -> #[parallelism(1)] sink;
    };
    job.run_with(options)
}

fn main() -> dataflow::Result<()> {
    let url = std::env::var("DATABASE_URL").or(Err("set `DATABASE_URL`"))?;
    run(url, write_lines("/dev/stdout"), Options::from_args()).map(drop)
}
