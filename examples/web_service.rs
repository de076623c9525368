//! A web service that feeds a job, and serves its state. The totals survive a restart.
//!
//! ```sh
//! cargo run --features tokio --example web_service -- --checkpoint-dir /tmp/totals
//! curl -X POST localhost:3000/orders/ada/250
//! curl localhost:3000/totals/ada
//! ```

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use clap::Parser;
use dataflow::Queryable;
use dataflow::metrics::Histogram;
use dataflow::prelude::*;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

#[derive(Parser)]
struct Arguments {
    /// Where to serve
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: String,
    #[command(flatten)]
    options: Options,
}

struct Order {
    customer: String,
    cents: u32,
}

#[derive(Clone)]
struct Shop {
    orders: mpsc::Sender<Order>,
    /// For each customer, the number of orders and their sum.
    totals: Queryable<String, (u64, u64)>,
}

#[tokio::main]
async fn main() -> dataflow::Result<()> {
    let Arguments { listen, options } = Arguments::parse();
    let listener = TcpListener::bind(&listen).await.map_err(|error| format!("cannot listen at {listen}: {error}"))?;
    let shutdown = shutdown()?;
    let (orders, receiver) = mpsc::channel::<Order>(1024);
    // Each attempt of the job reads from the same channel.
    let (receiver, totals) = (Arc::new(Mutex::new(receiver)), Queryable::new());
    let shop = Shop { orders, totals: totals.clone() };

    let mut job = dataflow::spawn_supervised(options, move || {
        let receiver = Arc::clone(&receiver);
        dataflow! {
            #![checkpointed]
            from_channel(receiver).at_most_once()
                -> #[local(sizes = Histogram::new("order_cents", [100.0, 1000.0, 10_000.0])?)]
                    inspect(|order| sizes.record(order.cents.into()))
                -> key_by(|order| order.customer)
                -> #[name("totals")] #[queryable(totals)] (count(), sum(|order| u64::from(order.cents)))
                -> discard();
        }
    });

    let routes = Router::new().route("/orders/{customer}/{cents}", post(order)).route("/totals/{customer}", get(total));
    println!("listening at {}", listener.local_addr()?);
    let server = axum::serve(listener, routes.with_state(shop)).with_graceful_shutdown(shutdown);
    tokio::select! {
        served = server => served?,
        failed = &mut job => return failed.map(drop),
    }
    // The server has dropped its senders. The job takes what is left in the channel, and stops at a checkpoint.
    job.await.map(drop)
}

async fn order(State(shop): State<Shop>, Path((customer, cents)): Path<(String, u32)>) -> StatusCode {
    match shop.orders.send(Order { customer, cents }).await {
        Ok(()) => StatusCode::ACCEPTED,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn total(State(shop): State<Shop>, Path(customer): Path<String>) -> (StatusCode, String) {
    match shop.totals.get(&customer).await {
        Ok(Some((orders, cents))) => (StatusCode::OK, format!("{orders} orders, {cents} cents\n")),
        Ok(None) => (StatusCode::NOT_FOUND, "no orders\n".to_owned()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}

/// Waits for Ctrl-C or SIGTERM. The job leaves these signals to a program that handles them.
#[cfg(unix)]
fn shutdown() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn shutdown() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
