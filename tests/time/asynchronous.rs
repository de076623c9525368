//! `map_async` and `map_async_unordered`.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::testing::Script;
use fastrand::Rng;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Barrier, Semaphore};

use crate::common::{at, eventually, sorted, tightest, within_deadline};
use crate::model::{self, Shape, Windows};

/// Takes more or fewer polls, so that futures finish out of order.
async fn dawdle(n: usize) {
    for _ in 0..n * 7 % 5 {
        tokio::task::yield_now().await;
    }
}

#[test]
fn results_keep_the_order_of_the_input_at_any_parallelism() {
    within_deadline(|| {
        for options in [at(1), at(3), tightest(1), tightest(4)] {
            let text = &String::from("a");
            let job = dataflow! {
                // The future borrows a capture, and holds an `Rc` while it waits.
                let blocks = range(0..700_usize)
                    -> map_async(9, |n| async move { let n = Rc::new(n); dawdle(*n).await; *n + text.len() }) -> collect();
                let forwarded = range(0..700_usize) -> #[forward] map_async(3, async |n| { dawdle(n).await; n + 1 }) -> collect();
                let dealt = elements(["a bb ccc"; 99]) -> flat_map(|line| line.split(' '))
                    -> map_async(4, |word| async move { dawdle(word.len()).await; word }) -> collect();
            };
            let out = job.run_with(options).unwrap();
            let counts = out.report().operator("map_async").unwrap();
            assert_eq!((counts.records_in, counts.records_out), (700, 700));
            assert!(out.blocks.iter().copied().eq(1..=700) && out.forwarded == out.blocks);
            assert_eq!(out.dealt, ["a", "bb", "ccc"].repeat(99));
        }
    });
}

#[test]
fn exactly_the_limit_is_in_flight_across_batches() {
    within_deadline(|| {
        let (in_flight, most, wave) = (&AtomicUsize::new(0), &AtomicUsize::new(0), &Barrier::new(20));
        let job = dataflow! {
            range(0..200) -> map_async(20, |_| async {
                most.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
                wave.wait().await;
                in_flight.fetch_sub(1, SeqCst);
            }) -> discard();
        };
        job.run_with(tightest(1)).unwrap();
        assert_eq!(most.load(SeqCst), 20);
    });
}

#[test]
fn windows_after_either_kind_lose_no_record_to_a_watermark_that_went_ahead() {
    within_deadline(|| {
        for seed in 0..12 {
            let mut random = Rng::with_seed(seed);
            let (events, limit) = (&model::events(&mut random, 200, 3, 20), random.usize(1..30));
            let job = dataflow! {
                let all = range(0..events.len()) -> map(|i| events[i]);
                let ordered = all -> event_time(|e| e.time, millis(3))
                    -> map_async(limit, |e, ctx| async { dawdle(e.id).await; (e.key, ctx.timestamp()) })
                    -> key_by(|r| r.0) -> #[drop_late] window(tumbling(millis(10))) -> sum(|r| r.1) -> collect();
                let unordered = all -> event_time(|e| e.time, millis(20))
                    -> map_async_unordered(limit, |e| async move { dawdle(e.id).await; (e.key, e.time) })
                    -> key_by(|r| r.0) -> #[drop_late] window(tumbling(millis(10))) -> sum(|r| r.1) -> collect();
            };
            let out = job.run_with(model::options(&mut random, 1 + seed as usize % 3)).unwrap();
            for (windows, delay) in [(out.ordered, 3), (out.unordered, 20)] {
                let fired =
                    Windows::new(Shape::Sliding { size: 10, slide: 10, offset: 0 }, 0).over(events, delay).fired;
                let sums = fired.iter().map(|w| (w.key, w.start, w.events.iter().map(|e| e.time).sum::<i64>()));
                let windows = windows.iter().map(|w| (w.key, w.start, w.value));
                assert_eq!(sorted(windows.collect()), sorted(sums.collect()), "seed {seed}, delay {delay}");
            }
        }
    });
}

#[test]
fn unordered_results_pass_a_slow_future_but_the_watermark_and_a_stop_wait_for_it() {
    within_deadline(|| {
        let (script, gate, passed, windows) =
            (Script::new(), Arc::new(Semaphore::new(0)), Collected::new(), Collected::new());
        let times = script.records(0..5000_i64).left_open();
        let (slow, results, counts) = (Arc::clone(&gate), passed.clone(), windows.clone());
        let job = dataflow! {
            let looked_up = times -> event_time(|t| *t, millis(0)) -> map_async_unordered(2, |time| async move {
                if time == 3 {
                    drop(slow.acquire().await);
                }
                time
            });
            looked_up -> results;
            looked_up -> #[drop_late] window_all(tumbling(secs(1))) -> count() -> map(|w| w.value) -> counts;
        };
        let (running, mut seen) = (job.spawn_with(at(1)), 0);
        eventually("all results but one", || {
            seen += passed.take().len();
            seen == 4999
        });
        running.stop();
        assert_eq!((windows.take(), running.is_finished()), (vec![], false));
        gate.add_permits(1);
        running.join().unwrap();
        assert_eq!((passed.take(), windows.take()), (vec![3], vec![1000; 4]));
    });
}

#[test]
fn sockets_timers_and_spawned_tasks_work_also_in_a_job_started_inside_a_runtime() {
    async fn ask(address: std::net::SocketAddr, number: u32) -> std::io::Result<u32> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let mut socket = TcpStream::connect(address).await?;
        socket.write_u32(number).await?;
        tokio::spawn(async move { socket.read_u32().await }).await?
    }
    within_deadline(|| {
        let server = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        server.spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let number = socket.read_u32().await.unwrap();
                socket.write_u32(number * number).await.unwrap();
            }
        });
        let squares = || {
            let job = dataflow! { let squares = range(0..20) -> map_async(5, |n| ask(address, n)) -> try_map(|r| r) -> collect(); };
            job.run_with(at(2)).unwrap().squares
        };
        let expected: Vec<u32> = (0..20).map(|n| n * n).collect();
        assert_eq!(squares(), expected);
        // The caller's only thread waits in `run`, so it can drive nothing.
        let caller = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        assert_eq!(caller.block_on(async { squares() }), expected);
    });
}

#[test]
fn a_panic_fails_the_job_without_waiting_for_other_futures_and_a_limit_of_zero_is_refused() {
    for (limit, cause) in [(8, "no such user"), (0, "limit is 0")] {
        let job = dataflow! {
            range(0..4) -> map_async(limit, |n| async move {
                assert!(n != 3, "no such user");
                std::future::pending::<()>().await;
            }) -> discard();
        };
        let error = within_deadline(|| job.run_with(at(2)).unwrap_err());
        assert!(error.operator() == Some("map_async") && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn each_subtask_makes_shares_and_drops_its_local_inside_the_runtime() {
    /// Neither `Send` nor `Sync`. Adds its calls to a list when it is dropped.
    struct Client<'a>(Rc<std::cell::Cell<usize>>, &'a std::sync::Mutex<Vec<usize>>);

    impl Drop for Client<'_> {
        fn drop(&mut self) {
            self.1.lock().unwrap().extend(tokio::runtime::Handle::try_current().map(|_| self.0.get()));
        }
    }

    within_deadline(|| {
        let calls = &std::sync::Mutex::new(Vec::new());
        let job = dataflow! {
            let all = range(0..100_usize)
                -> #[local(client = Client(Rc::default(), calls), runtime = tokio::runtime::Handle::try_current()?)]
                map_async(8, |n| async move {
                    client.0.update(|calls| calls + 1);
                    runtime.spawn(async move { n * 2 }).await.unwrap()
                }) -> collect();
        };
        assert!(job.run_with(at(3)).unwrap().all.into_iter().eq((0..200).step_by(2)));
        let calls = calls.lock().unwrap();
        assert_eq!((calls.len(), calls.iter().sum::<usize>()), (3, 100));

        let job = dataflow! {
            range(0..9) -> #[local(port = "x".parse::<u16>()?)] map_async(1, async |_| *port) -> discard();
        };
        assert_eq!(job.run().unwrap_err().operator(), Some("map_async"));
    });
}

#[test]
fn any_number_of_futures_may_be_in_flight_and_their_wakers_may_outlive_the_job() {
    const RECORDS: usize = 5_000;
    within_deadline(|| {
        let (all, wakers) = (&Barrier::new(RECORDS), &std::sync::Mutex::new(Vec::new()));
        let job = dataflow! {
            let results = range(0..RECORDS) -> map_async(usize::MAX, |n| async move {
                let waker = std::future::poll_fn(|context| context.waker().clone().into()).await;
                wakers.lock().unwrap().push(waker);
                all.wait().await;
                n
            }) -> collect();
        };
        assert_eq!(job.run_with(at(1)).unwrap().results, Vec::from_iter(0..RECORDS));
        wakers.lock().unwrap().drain(..).for_each(std::task::Waker::wake);
    });
}

#[test]
fn little_is_queued_before_futures_that_wait_so_that_a_stop_has_little_to_wait_for() {
    for parallelism in [1, 2] {
        let (taken, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(0)));
        let (count, slow) = (Arc::clone(&taken), Arc::clone(&gate));
        let running = dataflow! {
            generate(|_, _| 0_u64..) -> inspect(|_| _ = count.fetch_add(1, SeqCst))
                -> map_async(1, |_| async { drop(slow.acquire().await) }) -> discard();
        }
        .spawn_with(at(parallelism));
        eventually("a record is taken", || taken.load(SeqCst) > 0);
        std::thread::sleep(Duration::from_millis(100));
        running.stop();
        let ahead = taken.load(SeqCst);
        gate.add_permits(1);
        within_deadline(|| running.join()).unwrap();
        assert!(ahead < 300 * parallelism, "{ahead} records at parallelism {parallelism}");
    }
}

/// A stop and a checkpoint wait for every record that has been read, so a service that turns slow must find few waiting.
#[test]
fn few_records_wait_before_a_service_that_has_been_fast() {
    use std::sync::Arc;
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::SeqCst;

    for parallelism in [1, 2, 4] {
        let (read, begun, backlog) = (AtomicU64::new(0), AtomicU64::new(0), Arc::new(AtomicU64::new(0)));
        let most = Arc::clone(&backlog);
        let job = dataflow! {
            range(0..100_000_u64) -> inspect(|_| _ = read.fetch_add(1, SeqCst)) -> #[rebalance] map(|n| n)
                -> map_async(10, |n| async {
                    let read = read.load(SeqCst);
                    backlog.fetch_max(read.saturating_sub(begun.fetch_add(1, SeqCst)), SeqCst);
                    n
                })
                -> discard();
        };
        within_deadline(move || job.run_with(at(parallelism)).unwrap());
        assert!(most.load(SeqCst) < 500 * parallelism as u64, "{most:?} waited at {parallelism}");
    }
}

/// Each block makes far more records than the queues hold, so a worker waits with a later block on one branch while the
/// earlier block waits for it on the other.
#[test]
fn a_forwarded_stage_does_not_deadlock_beside_another_branch() {
    let job = dataflow! {
        let numbers = range(0..6_u64) -> flat_map(|n| n * 500..(n + 1) * 500);
        let counts = numbers -> key_by(|n| n % 7) -> count() -> collect();
        let same = numbers -> #[forward] map_async(4, |n| async move { n }) -> collect();
    };
    let out = within_deadline(|| job.run_with(at(2).batch_size(1).queue_size(1))).unwrap();
    assert!(out.counts.len() == 3000 && out.same.into_iter().eq(0..3000));
}
