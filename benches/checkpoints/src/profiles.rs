//! The job that `../disk` times beside `../../flink/Profiles.java`: a visit count and a token of 96 characters for each user.

use std::fmt::Write;

use dataflow::Cause;
use dataflow::prelude::*;
use peers::mix;

/// The first `users` records are one for each user. Of the later ones, `hot_percent` go to one user in a hundred.
fn user_of(index: u64, users: u64, hot_percent: u64) -> u64 {
    match mix(index) {
        _ if index < users => index,
        random if (random >> 40) % 100 < hot_percent => random % (users / 100) * 100,
        random => random % users,
    }
}

fn token_of(user: u64) -> String {
    let mut token = String::with_capacity(96);
    (0..6).for_each(|part| _ = write!(token, "{:016x}", mix(6 * user + part)));
    token
}

/// Prints the sum that shows the result to be right.
pub fn run(users: u64, visits: u64, hot_percent: u64, mebibytes: u64, folder: &str) -> Result<(), Cause> {
    let job = dataflow! {
        #![checkpointed]
        let total = range(0..users + visits).unordered() -> map(|index| user_of(index, users, hot_percent)) -> key_by(|user| *user)
            -> #[state(count: u64 = 0, token: String = String::new())] map(|user| {
                if token.is_empty() {
                    *token = token_of(user);
                }
                *count += 1;
                *count + u64::from(token.as_bytes()[95])
            })
            -> window_all(until_end()) -> sum(|value| *value) -> collect();
    };
    let options = Options::default().parallelism(2).checkpoint_dir(folder).checkpoint_interval(secs(10));
    println!("profiles count={} sum={}", users + visits, job.run_with(options.state_memory(mebibytes << 20))?.total[0]);
    Ok(())
}
