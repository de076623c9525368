//! `postgres-bench URL [ROUNDS [GROUP]...]` prints each case's median rate. The groups are `append`, `text`, `upsert`,
//! `lookup` and `read`. It needs `psql` and `pg_recvlogical`, a server with `wal_level = logical`, and a database in which it may make and
//! drop the table `bench_orders`.

use std::io::{BufWriter, Write};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs};

use dataflow::prelude::*;
use dataflow::{Cause, Change, lookup};
use futures_util::{StreamExt, TryStreamExt, stream};
use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, NoTls};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

const TABLE: &str = "bench_orders";
const PLAIN: &str = "id bigint, shop text, cents int, weight float8";
const KEYED: &str = "id bigint PRIMARY KEY, shop text, cents int, weight float8";
/// A column of this type makes the sink send its rows as text.
const WITH_NUMERIC: &str = "id bigint, shop text, cents numeric, weight float8";
const APPENDS: i64 = 3_000_000;
const ROWS: i64 = 500_000;
const LOOKUPS: i64 = 50_000;
/// How many of them may be under way at once.
const OPEN_LOOKUPS: usize = 100;

#[derive(Serialize, Deserialize)]
struct Order {
    id: i64,
    shop: String,
    cents: i32,
    weight: f64,
}

fn order(id: i64) -> Order {
    Order {
        id,
        shop: format!("shop number {}", id % 1000),
        cents: (id * 7919 % 100_000) as i32,
        weight: id as f64 / 8.0,
    }
}

fn write_rows(out: impl Write) -> Result<(), Cause> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    for Order { id, shop, cents, weight } in (0..APPENDS).map(order) {
        writeln!(out, "{id}\t{shop}\t{cents}\t{weight}")?;
    }
    Ok(out.flush()?)
}

fn job(sink: dataflow::postgres::TableSink, rows: i64, takes_checkpoints: bool) -> Result<(), Cause> {
    let (folder, options) = (tempfile::tempdir()?, Options::default());
    let options = if takes_checkpoints { options.checkpoint_dir(folder.path()) } else { options.no_checkpoints() };
    dataflow! { #![checkpointed] range(0..rows) -> map(order) -> sink; }.run_with(options)?;
    Ok(())
}

async fn prepare_lookup(url: &str) -> Result<(tokio_postgres::Client, postgres::Statement), postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    let statement = client.prepare(&format!("SELECT cents FROM {TABLE} WHERE id = $1")).await?;
    Ok((client, statement))
}

fn run(command: &mut Command) -> Result<(), Cause> {
    if command.status()?.success() { Ok(()) } else { Err(format!("{:?} failed", command.get_program()).into()) }
}

fn timed(work: impl FnOnce() -> Result<(), Cause>) -> Result<Duration, Cause> {
    let began = Instant::now();
    work().map(|()| began.elapsed())
}

struct Bench {
    url: String,
    client: Client,
    /// Each case's rates, in rows a second.
    rates: Vec<(String, Vec<f64>)>,
}

impl Bench {
    fn note(&mut self, case: &str, rows: i64, time: Duration) {
        if self.rates.iter().all(|(name, _)| *name != case) {
            self.rates.push((case.to_owned(), Vec::new()));
        }
        let rates = self.rates.iter_mut().filter(|(name, _)| *name == case);
        rates.for_each(|(_, rates)| rates.push(rows as f64 / time.as_secs_f64()));
    }

    fn new_table(&mut self, columns: &str) -> Result<(), Cause> {
        Ok(self.client.batch_execute(&format!(
            "DROP TABLE IF EXISTS {TABLE}; CREATE TABLE {TABLE} ({columns}) WITH (autovacuum_enabled = off);
             ALTER TABLE {TABLE} REPLICA IDENTITY FULL; DROP PUBLICATION IF EXISTS {TABLE};
             CREATE PUBLICATION {TABLE} FOR TABLE {TABLE}; CHECKPOINT"
        ))?)
    }

    /// Times a way to fill a new table with so many `rows`.
    fn write(
        &mut self,
        case: &str,
        (columns, rows): (&str, i64),
        fill: impl FnOnce(&mut Client) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        self.new_table(columns)?;
        let time = timed(|| fill(&mut self.client))?;
        assert_eq!(self.client.query_one(&format!("SELECT count(*) FROM {TABLE}"), &[])?.get::<_, i64>(0), rows);
        self.note(case, rows, time);
        Ok(())
    }

    fn fill_table(&mut self) -> Result<(), Cause> {
        self.new_table(KEYED)?;
        job(dataflow::postgres::sink(&self.url, TABLE), ROWS, false)?;
        Ok(self.client.batch_execute(&format!("VACUUM {TABLE}"))?)
    }

    fn appends(&mut self, group: &str, columns: &str, file: &str) -> Result<(), Cause> {
        let (url, plain) = (self.url.clone(), (columns, APPENDS));
        let sink = || dataflow::postgres::sink(&url, TABLE);
        let copy = format!("\\copy {TABLE} FROM '{file}'");
        self.write(
            &format!("{group}: psql's \\copy"),
            plain,
            |_| run(Command::new("psql").args([&url, "-qc", &copy])),
        )?;
        self.write(&format!("{group}: plain loop"), plain, |client| {
            let mut copy = client.copy_in(&format!("COPY {TABLE} FROM STDIN"))?;
            write_rows(&mut copy)?;
            Ok(copy.finish().map(drop)?)
        })?;
        self.write(&format!("{group}: sink"), plain, |_| job(sink(), APPENDS, false))?;
        self.write(&format!("{group}: sink with checkpoints"), plain, |_| job(sink(), APPENDS, true))
    }

    fn upserts(&mut self) -> Result<(), Cause> {
        let (url, keyed) = (self.url.clone(), (KEYED, ROWS));
        let sink = || dataflow::postgres::sink(&url, TABLE);
        self.write("upsert: plain loop", keyed, |client| {
            let upsert = client.prepare(&format!(
                "INSERT INTO {TABLE} SELECT * FROM unnest($1::bigint[], $2::text[], $3::int[], $4::float8[]) \
                 ON CONFLICT (id) DO UPDATE SET shop = EXCLUDED.shop, cents = EXCLUDED.cents, weight = EXCLUDED.weight"
            ))?;
            for first in (0..ROWS).step_by(10_000) {
                let orders =
                    (first..ROWS.min(first + 10_000)).map(order).map(|it| (it.id, it.shop, it.cents, it.weight));
                let (ids, shops, cents, weights): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = orders.collect();
                client.execute(&upsert, &[&ids, &shops, &cents, &weights])?;
            }
            Ok(())
        })?;
        self.write("upsert: sink", keyed, |_| job(sink().upsert(["id"]), ROWS, false))?;
        self.write("upsert: sink with checkpoints", keyed, |_| job(sink().upsert(["id"]), ROWS, true))
    }

    /// Looks rows up over one connection, with a prepared statement.
    fn lookups(&mut self) -> Result<(), Cause> {
        self.fill_table()?;
        // Each case connects on the runtime that it runs on.
        let new_fetch = || {
            let database = Arc::new((self.url.clone(), OnceCell::new()));
            move |id: i64| {
                let database = Arc::clone(&database);
                async move {
                    let (client, statement) =
                        database.1.get_or_try_init(|| Box::pin(prepare_lookup(&database.0))).await?;
                    client.query_one(statement, &[&id]).await.map(|row| i64::from(row.get::<_, i32>(0)))
                }
            }
        };
        let (for_loop, for_all_keys, for_few_keys) = (new_fetch(), new_fetch(), new_fetch());
        let runtime = tokio::runtime::Runtime::new()?;
        let check = |sum: i64, keys: i64| {
            let expected: i64 = (0..LOOKUPS).map(|number| i64::from(order(number % keys).cents)).sum();
            assert_eq!(sum, expected);
        };

        let (answers, began) = (stream::iter(0..LOOKUPS).map(for_loop).buffered(OPEN_LOOKUPS), Instant::now());
        let sum = runtime.block_on(answers.try_fold(0, async |sum, cents| Ok(sum + cents)))?;
        self.note("lookup: plain loop", LOOKUPS, began.elapsed());
        check(sum, LOOKUPS);

        for (case, keys, fetch) in
            [("lookup: stage", LOOKUPS, for_all_keys), ("lookup: stage, 1,000 keys", 1000, for_few_keys)]
        {
            let (cents, began) = (lookup(fetch), Instant::now());
            let job = dataflow! {
                let all = range(0..LOOKUPS) -> map_async(OPEN_LOOKUPS, |number| cents.get(number % keys))
                    -> try_map(|found| found) -> collect();
            };
            let all = job.run_with(Options::default().parallelism(1))?.all;
            self.note(case, LOOKUPS, began.elapsed());
            check(all.iter().sum(), keys);
        }
        Ok(())
    }

    /// Reads a table, and then as many inserts, in transactions of 1,000.
    fn reads(&mut self) -> Result<(), Cause> {
        self.fill_table()?;
        let (url, folder) = (self.url.clone(), tempfile::tempdir()?);
        // Runs until the row `last` has come.
        let follow = |last: i64| -> Result<Duration, Cause> {
            let source = dataflow::postgres::changes::<Order>(&url, TABLE).slot(TABLE).publication(TABLE);
            let (sender, has_come) = mpsc::channel();
            let job = dataflow! {
                #![checkpointed]
                source -> #[parallelism(1)] filter_map(Change::after) -> #[parallelism(1)] for_each(|order| {
                    if order.id == last {
                        sender.send(()).ok();
                    }
                });
            };
            let (began, running) = (Instant::now(), job.spawn_with(Options::default().checkpoint_dir(folder.path())));
            let time = has_come.recv().map(|()| began.elapsed());
            running.stop();
            running.join()?;
            Ok(time?)
        };
        let time = timed(|| {
            let mut rows = self.client.query_raw(&format!("SELECT * FROM {TABLE} ORDER BY id"), [0; 0])?;
            while let Some(row) = rows.next()? {
                std::hint::black_box(Order { id: row.get(0), shop: row.get(1), cents: row.get(2), weight: row.get(3) });
            }
            Ok(())
        })?;
        self.note("snapshot: plain loop", ROWS, time);
        self.note("snapshot: source", ROWS, follow(ROWS - 1)?);

        self.client.batch_execute("SELECT pg_create_logical_replication_slot('bench_peer', 'pgoutput')")?;
        let insert = format!(
            "INSERT INTO {TABLE} SELECT id + {ROWS}, shop, cents, weight FROM {TABLE} WHERE id >= $1 AND id < $1 + 1000"
        );
        (0..ROWS).step_by(1000).try_for_each(|first| self.client.execute(&insert, &[&first]).map(drop))?;
        let end: String = self.client.query_one("SELECT pg_current_wal_lsn()::text", &[])?.get(0);
        let mut peer = Command::new("pg_recvlogical");
        peer.args([
            "-d",
            &url,
            "--slot=bench_peer",
            "--start",
            "--file=/dev/null",
            "--fsync-interval=0",
            "--endpos",
            &end,
        ]);
        peer.args(["-o", "proto_version=1", "-o", &format!("publication_names={TABLE}")]);
        self.note("changes: pg_recvlogical", ROWS, timed(|| run(&mut peer))?);
        self.note("changes: source", ROWS, follow(2 * ROWS - 1)?);

        let drop_slots = format!(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name IN ('bench_peer', '{TABLE}')"
        );
        // The server may take a moment to notice that a slot's reader has gone.
        std::thread::sleep(Duration::from_millis(200));
        Ok(self.client.batch_execute(&drop_slots)?)
    }
}

fn main() -> Result<(), Cause> {
    let url = env::args().nth(1).ok_or("usage: postgres-bench URL [ROUNDS [GROUP]...]")?;
    let rounds = env::args().nth(2).map_or(Ok(3), |rounds| rounds.parse())?;
    let file = tempfile::NamedTempFile::new()?;
    write_rows(fs::File::create(&file)?)?;
    let mut bench = Bench { client: Client::connect(&url, NoTls)?, url, rates: Vec::new() };
    let mut groups: Vec<String> = env::args().skip(3).collect();
    if groups.is_empty() {
        groups = ["append", "text", "upsert", "lookup", "read"].map(String::from).into();
    }
    for group in (0..rounds).flat_map(|_| &groups) {
        match group.as_str() {
            "append" => bench.appends(group, PLAIN, &file.path().to_string_lossy())?,
            "text" => bench.appends(group, WITH_NUMERIC, &file.path().to_string_lossy())?,
            "upsert" => bench.upserts()?,
            "lookup" => bench.lookups()?,
            "read" => bench.reads()?,
            _ => return Err(format!("there is no group `{group}`").into()),
        }
    }
    bench.client.batch_execute(&format!("DROP PUBLICATION IF EXISTS {TABLE}; DROP TABLE IF EXISTS {TABLE}"))?;
    for (case, mut rates) in bench.rates {
        rates.sort_by(f64::total_cmp);
        let [least, median, most] = [0, rates.len() / 2, rates.len() - 1].map(|place| rates[place] / 1e6);
        println!("{case:32} {median:.3} M rows/s ({least:.3} to {most:.3})");
    }
    Ok(())
}
