//! Whatever is done to a job's tokens, the macro gives code or an error.

use std::sync::mpsc;
use std::time::Duration;
use std::{panic, thread};

use fastrand::Rng;
use proc_macro2::{Group, TokenStream, TokenTree};

use super::{tokens, valid};
use crate::compile::compile;

/// Between them they have every construct.
const JOBS: &[&str] = &[
    "#![name(n)] #![parallelism(2)] let a: u8 = #[name(n)] read::<T>(p).lossy() -> map(|r| -> u8 { r }); a -> out;
     a -> print(l);",
    "let s = x -> split { Ok(n) if n > 1 => [a, b], Err(e) => c(e), _ => [] }; s.select(a, b) -> print(); s.c
     -> discard();",
    "let a = x -> filter(f); let all = union(a, #[global] a -> flat_map(|r| r), y) -> try_map(|r| Ok(r)) -> collect();",
    "connect(x -> key_by(|r| r.a), #[first] #[broadcast] y)
     -> #[broadcast_state(b: B = 0)] co_map { left(l) => l, right(r) => r } -> out;",
    "let t = x -> event_time(|r| r.t, d) -> key_by(f) -> #[side(late)] window(sliding(a, b).offset(c))
     -> top(1, f); t -> out; t.late -> out;",
    "let k = x -> wall_time() -> key_by(f); connect(k, k) -> #[drop_late] interval_join(a..b) -> out;
     connect(k, k) -> window(until_end()) -> to_vec() -> out;",
    "x -> wall_time() -> key_by(f) -> #[state(s: S = 0)] #[ttl(d)] process { record(r, ctx) => { return;
     } timer(t, ctx) => ctx.emit(t), end(ctx) => () } -> out;",
    "let p = x -> #[partition_custom(|r, n| n)] #[side(a, b: B)] #[local(l = 0)] inspect(f); p -> for_each(f);
     union(p.a, p.b) -> #[forward] out;",
    "#![checkpointed] #![distributed] let k = x -> wall_time() -> key_by(f); let a = k -> dedup() -> changes(f)
     -> debounce(d) -> key_by(f); connect(a, k) -> #[ttl(d)] with_latest() -> out;",
    "let p = x -> wall_time() -> key_by(f) -> #[skip_to_last(b)] pattern(d) { a: A(n) if n, next greedy b[1..]: _, until 0,
     next not 1, not r if a, any c[2..=3]: _, d?: r if b, found => d, timeout => { c } }; p -> out; p.timeout -> out;",
    "let k = x -> wall_time() -> key_by(f) -> in_time_order() -> dedup_for(d); connect(k, k) -> join().left()
     -> sort_by_key(f) -> key_by(f) -> (last(), quantiles([0.5, q], f), count_distinct(|r| r.a), top(1, f)) -> out;",
    "#![checkpointed] let k = x -> key_by(f) -> #[when(c)] dedup_for(d); let l = y -> #[when(c)] map(f) -> iterate {
     connect(self -> key_by(f), #[first] k) -> join() -> #[when(c)] filter(f) -> split { 0 => done, n => again(n) } };
     l.done -> #[when(c)] #[local(l = 0)] for_each(f);",
    "x -> key_by(|r| r[0]) -> fold(0, |a, r| a) -> window_all(tumbling_count(2)) -> aggregate(0, add, merge) -> out;",
];

/// Every token of `stream`, and every token inside those.
fn all_tokens(stream: TokenStream) -> Vec<TokenTree> {
    let inside =
        |token: &TokenTree| if let TokenTree::Group(group) = token { all_tokens(group.stream()) } else { vec![] };
    stream.into_iter().flat_map(|token| [token.clone()].into_iter().chain(inside(&token))).collect()
}

/// `stream` with `new` in place of one token, counted as by [`all_tokens`].
fn replaced(stream: TokenStream, countdown: &mut isize, new: &[TokenTree]) -> TokenStream {
    let each = stream.into_iter().flat_map(|token| {
        *countdown -= 1;
        match token {
            _ if *countdown == -1 => new.to_vec(),
            TokenTree::Group(group) => {
                vec![Group::new(group.delimiter(), replaced(group.stream(), countdown, new)).into()]
            }
            token => vec![token],
        }
    });
    each.collect()
}

fn check(job: &TokenStream) {
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| compile(job.clone())));
    assert!(outcome.is_ok_and(|expansion| !expansion.is_empty()), "the macro panicked on: {job}");
}

fn within_deadline(test: impl FnOnce() + Send + 'static) {
    let (done, is_done) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _dropped_at_the_end = done;
        test();
    });
    assert_ne!(is_done.recv_timeout(Duration::from_secs(300)), Err(mpsc::RecvTimeoutError::Timeout), "it hangs");
    thread.join().unwrap();
}

#[test]
fn the_jobs_are_valid_and_expand_to_rust() {
    for job in JOBS {
        valid(job);
        assert!(syn::parse2::<syn::Expr>(compile(tokens(job))).is_ok(), "{job}");
    }
}

#[test]
fn any_one_token_may_be_missing() {
    within_deadline(|| {
        for job in JOBS.iter().map(|job| tokens(job)) {
            for mut index in 0..all_tokens(job.clone()).len().cast_signed() {
                check(&replaced(job.clone(), &mut index, &[]));
            }
        }
    });
}

#[test]
fn tokens_may_be_swapped_for_others_or_added() {
    within_deadline(|| {
        let mut random = Rng::with_seed(7);
        let mut pool = all_tokens(tokens(&JOBS.join(" ")));
        pool.extend(crate::table::words().flat_map(tokens));
        for _ in 0..1500 {
            let mut job = tokens(random.choice(JOBS).unwrap());
            for _ in 0..random.u8(1..=3) {
                let own = all_tokens(job.clone());
                let index = random.usize(..own.len());
                // One of the same sort most often leaves a job that gets past the parser.
                let is_alike =
                    |other: &&TokenTree| std::mem::discriminant(*other) == std::mem::discriminant(&own[index]);
                let alike: Vec<&TokenTree> = pool.iter().filter(is_alike).collect();
                let new = match random.u8(..4) {
                    0 => vec![random.choice(&pool).unwrap().clone()],
                    1 => vec![own[index].clone(), random.choice(&pool).unwrap().clone()],
                    _ => vec![random.choice(alike).unwrap().clone()],
                };
                job = replaced(job, &mut index.cast_signed(), &new);
            }
            check(&job);
        }
    });
}

#[test]
fn what_the_fuzzer_found_gives_errors() {
    let jobs = ["#[side(tag)] variable -> out;"];
    for job in jobs {
        assert!(compile(tokens(job)).to_string().contains("compile_error"), "{job}");
    }
}
