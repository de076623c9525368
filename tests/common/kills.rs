//! Kills a job's process at seeded random moments until it gets to its end. Include it beside `common` with
//! `#[path = "../common/kills.rs"] mod kills;`.
//!
//! The process is the test's own binary, running the same test:
//!
//! ```text
//! kills::if_child(|task| job(task).run_with(..).map(drop));   // The job calls `kills::flowing()` for each record.
//! let mut killer = Killer::new(seed, Duration::from_millis(50));
//! killer.until_done(|rng| [kills::child(&format!("{}", rng.usize(1..=4)))]);
//! ```
#![allow(dead_code)]

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fmt};

use fastrand::Rng;

use crate::common::{DEADLINE, eventually};

const TASK: &str = "DATAFLOW_TEST_TASK";
const SIGKILL: i32 = 9;

/// How long the others get to notice the death of a process that they may never have met.
const A_MOMENT: Duration = Duration::from_millis(500);

/// How far a child has got. It prints each as it gets there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Loading,
    Opening,
    Flowing,
    Ended,
}

const PHASES: [Phase; 4] = [Phase::Loading, Phase::Opening, Phase::Flowing, Phase::Ended];

impl Phase {
    fn line(self) -> String {
        format!("{TASK}: {self:?}")
    }
}

/// How many kills a test should make: `quick`, unless `DATAFLOW_KILLS` says.
pub fn wanted(quick: usize) -> usize {
    env::var("DATAFLOW_KILLS").map_or(quick, |count| count.parse().expect("DATAFLOW_KILLS is a number"))
}

/// A command that runs the calling test again, in which [`if_child`] gets `task`. Call it on the test's own thread.
pub fn child(task: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    let test = thread::current().name().expect("the test's thread has its name").to_owned();
    command.args(["--exact", &test, "--nocapture", "--include-ignored"]).env(TASK, task);
    command
}

/// In a [`child`], runs `job` and exits as a `main` would. Elsewhere it does nothing.
pub fn if_child(job: impl FnOnce(&str) -> dataflow::Result<()>) {
    let Ok(task) = env::var(TASK) else { return };
    println!("\n{}", Phase::Opening.line());
    let outcome = job(&task).inspect_err(|error| eprintln!("{error}"));
    println!("{}", Phase::Ended.line());
    process::exit(outcome.is_err().into());
}

/// Tells the killer that records flow. Only a child's first call does anything.
pub fn flowing() {
    static TOLD: Once = Once::new();
    TOLD.call_once(|| env::var_os(TASK).into_iter().for_each(|_| println!("{}", Phase::Flowing.line())));
}

/// A child, which is killed if the test fails first.
pub struct Process {
    child: Child,
    phase: Arc<AtomicU8>,
    /// Follows the phase, and then gives the standard error.
    listener: Option<JoinHandle<String>>,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (out, mut err) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let phase = Arc::new(AtomicU8::new(0));
        let told = Arc::clone(&phase);
        let listener = thread::spawn(move || {
            let mut errors = Vec::new();
            thread::scope(|scope| {
                scope.spawn(|| err.read_to_end(&mut errors));
                for line in BufReader::new(out).lines().map_while(Result::ok) {
                    if let Some(phase) = PHASES.iter().position(|phase| phase.line() == line) {
                        told.store(phase as u8, Ordering::SeqCst);
                    }
                }
            });
            String::from_utf8_lossy(&errors).into_owned()
        });
        Self { child, phase, listener: Some(listener) }
    }

    fn phase(&self) -> Phase {
        PHASES[usize::from(self.phase.load(Ordering::SeqCst))]
    }

    fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    fn wait_for(&mut self, phase: Phase) {
        eventually("the child got on", || self.phase() >= phase || self.has_exited());
    }

    /// Waits for its end, and gives its standard error too.
    pub fn finish(&mut self) -> (ExitStatus, String) {
        eventually("the child ended", || self.has_exited());
        (self.child.wait().unwrap(), self.listener.take().map(|it| it.join().unwrap()).unwrap_or_default())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Kills those of `processes` that do not soon end by themselves. They may be waiting to meet one that has died.
pub fn end_after_a_moment(processes: &mut Vec<Process>) {
    let began = Instant::now();
    eventually("a moment", || began.elapsed() > A_MOMENT || processes.iter_mut().all(Process::has_exited));
    processes.clear();
}

/// What the kills hit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// A job that was opening or resuming, and had passed no record yet.
    pub opening: usize,
    pub flowing: usize,
    /// A process whose job had ended. These are not counted as kills.
    pub missed: usize,
    /// How many jobs were brought to their end.
    pub jobs: usize,
}

impl Tally {
    pub fn kills(&self) -> usize {
        self.opening + self.flowing
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { opening, flowing, missed, jobs } = self;
        write!(f, "{} kills in {jobs} jobs: {flowing} while records flowed, {opening} before", self.kills())?;
        write!(f, "; {missed} more came after the job's end")
    }
}

pub struct Killer {
    pub tally: Tally,
    rng: Rng,
    /// The longest that records flow before a job's first kill.
    window: Duration,
    /// How long the last job took to pass its first record.
    opening_time: Duration,
}

impl Killer {
    /// `window` should hold a few checkpoints, and be a small part of the whole job.
    pub fn new(seed: u64, window: Duration) -> Self {
        Self { tally: Tally::default(), rng: Rng::with_seed(seed), window, opening_time: Duration::ZERO }
    }

    /// Starts a job's processes, kills one with SIGKILL, and starts again, until all succeed. The others must give up by
    /// themselves if records had flowed. A failure that no kill caused fails the test.
    pub fn until_done<C: IntoIterator<Item = Command>>(&mut self, mut commands: impl FnMut(&mut Rng) -> C) {
        let (began, mut window) = (Instant::now(), self.window);
        while !self.run_once(&mut commands, window) {
            assert!(began.elapsed() < DEADLINE, "the job makes no progress between kills: {}", self.tally);
            // However slow the machine, some run will last until a checkpoint, and one until the end.
            window = window.mul_f64(if began.elapsed() < DEADLINE / 15 { 1.05 } else { 2.0 }).min(DEADLINE / 4);
        }
        self.tally.jobs += 1;
    }

    fn run_once<C>(&mut self, commands: &mut impl FnMut(&mut Rng) -> C, window: Duration) -> bool
    where
        C: IntoIterator<Item = Command>,
    {
        let mut processes: Vec<Process> = commands(&mut self.rng).into_iter().map(Process::start).collect();
        let mut victim = processes.swap_remove(self.rng.usize(..processes.len()));
        victim.wait_for(Phase::Opening);
        let opened = Instant::now();
        let span = if self.rng.u8(..8) == 0 {
            self.opening_time
        } else {
            victim.wait_for(Phase::Flowing);
            self.opening_time = opened.elapsed();
            window
        };
        let moment = Instant::now() + span.mul_f64(self.rng.f64());
        while Instant::now() < moment && !victim.has_exited() {
            thread::sleep(moment.saturating_duration_since(Instant::now()).min(A_MOMENT));
        }
        victim.child.kill().unwrap();

        let (status, errors) = victim.finish();
        let was_killed = status.signal() == Some(SIGKILL);
        if was_killed && victim.phase() < Phase::Flowing {
            end_after_a_moment(&mut processes);
        }
        let others: Vec<_> = processes.iter_mut().map(Process::finish).collect();
        if was_killed {
            match victim.phase() {
                Phase::Loading | Phase::Opening => self.tally.opening += 1,
                Phase::Flowing => self.tally.flowing += 1,
                Phase::Ended => {
                    assert!(errors.is_empty(), "the job failed just before it was killed: {errors}");
                    self.tally.missed += 1;
                }
            }
            return false;
        }
        for (status, errors) in others.into_iter().chain([(status, errors)]) {
            assert!(status.success(), "the job failed by itself ({status}) after {}: {errors}", self.tally);
        }
        true
    }
}
