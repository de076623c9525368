//! A sink that adds payments to balances exactly once. An addition cannot be repeated without harm, as an upsert can.

use dataflow::{Cause, Sink, transactional};
use postgres::{Client, NoTls};

const TABLES: &str = "CREATE TABLE IF NOT EXISTS balances (account text PRIMARY KEY, cents bigint);
                      CREATE TABLE IF NOT EXISTS batches (id text PRIMARY KEY)";
const ADD: &str =
    "INSERT INTO balances VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET cents = balances.cents + $2";

pub fn sink(url: &str) -> Result<impl Sink<(String, i64)> + use<>, Cause> {
    let mut client = Client::connect(url, NoTls)?;
    client.batch_execute(TABLES)?;
    Ok(transactional(move |id, payments: &[(String, i64)]| {
        let mut transaction = client.transaction()?;
        if transaction.execute("INSERT INTO batches VALUES ($1) ON CONFLICT DO NOTHING", &[&id])? == 1 {
            let add = transaction.prepare(ADD)?;
            for (account, cents) in payments {
                transaction.execute(&add, &[account, cents])?;
            }
        }
        Ok(transaction.commit()?)
    }))
}
